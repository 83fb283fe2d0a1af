"""Lines and points on two axes, laid out as SVG.

A run's report is drawn with this, because Vega's JavaScript engine would add a second to every run.
The layout measures no font, so the same figures give the same bytes on every machine.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Self

from triage.report.templating import templates

WIDTH, HEIGHT = 290, 200
# After Okabe and Ito, whose colours stay apart under the common kinds of colour blindness.
COLOURS = ["#0b5cad", "#c4560c", "#00805f", "#5b6470", "#a8508a", "#3d9bd1", "#b58200", "#000000"]
DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [12, 4]]
FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
INK, GREY, FAINT = "#1c2530", "#8a939e", "#e6e9ed"

# A circle, a square, a triangle, a diamond and a cross, each about one unit in radius.
_SHAPES = [
    "M1,0A1,1 0 1 1 -1,0A1,1 0 1 1 1,0Z",
    "M-.9,-.9H.9V.9H-.9Z",
    "M0,-1.2L1.15,.85H-1.15Z",
    "M0,-1.2L1.2,0L0,1.2L-1.2,0Z",
    "M-.4,-1.1H.4V-.4H1.1V.4H.4V1.1H-.4V.4H-1.1V-.4H-.4Z",
]
_LETTER_WIDTH, _LINE_HEIGHT = 6.4, 16  # In pixels, of 12-pixel text.
_MOST_STEPS = 6
_LONGEST_NAME = 46


@dataclass(frozen=True)
class Axis:
    title: str
    start: float
    end: float
    ticks: Mapping[float, str]

    @classmethod
    def covering(cls, values: Sequence[float], title: str, percent: bool = False) -> Self:
        """From one round number to another, in steps of 1, 2 or 5 times a power of ten."""
        low, high = min(values, default=0.0), max(values, default=1.0)
        if math.isclose(low, high, abs_tol=1e-9):
            high = low + (abs(low) or 1)
        least_step = (high - low) / _MOST_STEPS
        steps = (digit * 10.0**power for power in count(math.floor(math.log10(least_step))) for digit in (1, 2, 5))
        step = next(step for step in steps if step >= least_step)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = {n * step: _tick_label(n * step, percent) for n in range(first, last + 1)}
        return cls(title, first * step, last * step, ticks)

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.start) / (self.end - self.start)


def _tick_label(value: float, percent: bool) -> str:
    digits = f"{value * 100 if percent else value:z.9f}".rstrip("0").rstrip(".").replace("-", "−")
    return f"{digits}%" if percent else digits


@dataclass(frozen=True)
class Series:
    """A series without points is told from the others by its dashes, and one with points by their shape."""

    name: str
    lines: Sequence[Sequence[tuple[float, float]]]
    points: Sequence[tuple[float, float, float]] = ()
    """Each as x, y and a radius in pixels."""


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    series: Sequence[Series]
    height: float = HEIGHT
    has_named_rows: bool = False
    """The y axis holds names. Each stands inside the plot, so that a long one does not widen it."""
    has_diagonal: bool = False
    marker: float | None = None
    """Where on the x axis to draw the rule that the dial's script moves."""
    heading: str = ""

    def svg(self) -> str:
        legend = self._legend()
        heading_height = _LINE_HEIGHT + 4 if self.heading else 0
        legend_height = max((y for _, y in legend), default=-_LINE_HEIGHT) + _LINE_HEIGHT
        left = 22.0
        if not self.has_named_rows:
            left += 8 + _LETTER_WIDTH * max(map(len, self.y.ticks.values()))
        return (
            templates()
            .get_template("plot.svg")
            .render(
                plot=self,
                legend=legend,
                legend_top=heading_height + 10,
                left=round(left),
                top=heading_height + legend_height + 12,
                width=WIDTH,
                across=lambda value: round(WIDTH * self.x.share(value), 1),
                down=lambda value: round(self.height * (1 - self.y.share(value)), 1),
                short=_short,
                colours=COLOURS,
                dashes=DASHES,
                shapes=_SHAPES,
                font=FONT,
                ink=INK,
                grey=GREY,
                faint=FAINT,
            )
        )

    def _legend(self) -> list[tuple[int, int]]:
        """Where each series' key goes. Keys follow each other like words, and a lone series needs none."""
        if len(self.series) < 2:
            return []
        places, x, y = [], 0, 0
        for series in self.series:
            width = round(34 + _LETTER_WIDTH * len(_short(series.name)))
            if x and x + width > WIDTH + 20:
                x, y = 0, y + _LINE_HEIGHT
            places.append((x, y))
            x += width
        return places


def _short(name: str) -> str:
    """A user's name for something, on one line and without the control characters that XML forbids."""
    printable = "".join(character if character.isprintable() else " " for character in name)
    return printable if len(printable) <= _LONGEST_NAME else printable[: _LONGEST_NAME - 1] + "…"
