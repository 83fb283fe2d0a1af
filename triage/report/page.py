"""The page that runs, comparisons and studies share: an answer in plain words, then sections of evidence.

    page = Page(
        title="Wrong-way crashes",
        answer="About 12 in 1,000 crashes involve a wrong-way driver.",
        synthetic=config.data.synthetic,
        sections=[
            PageSection("By year", [
                "A string is a paragraph.",
                Note("2020 is incomplete."),
                Table("by_year", "Rate by year", rates, [Column("year", "Year", ""), Column("rate", "Rate", ".1%")]),
                Chart("trend", "Rate by year", alt.Chart(rates).mark_line().encode(x="year:O", y="rate:Q")),
            ]),
        ],
    )
    folder.write_text(layout.REPORT, page.html())

Every string is shown as text, whatever it holds. The page is one file that makes no request. It travels without
the folder's protection, so give it no narrative and no rare value. `publish.publish` saves its tables and charts.
"""

import base64
import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import polars as pl
from markupsafe import Markup

from triage.report.drawing import draw
from triage.report.templating import asset, templates

UNDEFINED = "undefined"
SYNTHETIC = "Synthetic data: these figures show how the product works, and say nothing about real crashes."

_MOST_NAMING = 3
_SMALLEST_DRAWING = 0.85  # Of its natural width. Below that its text is too small, so it scrolls.
_Kind = TypeVar("_Kind")


def show(value: Any, form: str | None = None) -> str:
    """A value as a reader sees it. `form` is a format such as ".1%"; a missing figure is never shown as 0."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return UNDEFINED
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return str(value)
    return format(value, form if form is not None else "," if isinstance(value, int) else ",.3f")


def show_count(count: float) -> str:
    """A count of records is whole, and a weighted or expected one keeps a decimal."""
    return f"{count:,.1f}".removesuffix(".0")


class Cell(NamedTuple):
    text: str
    interval: str = ""
    order: float | None = None
    """What a number sorts by."""
    counts: str = ""
    """What a rate is made of, such as "3 of 39"."""

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".rstrip()


class Fraction(NamedTuple):
    """The columns that a rate is made of. The table shows them too, so that a reader can divide one by the other."""

    numerator: str
    denominator: str
    per: int = 1


@dataclass(frozen=True)
class Column:
    """A column of a frame.

    Where the frame also has KEY_low and KEY_high, they are shown as its interval. KEY_numerator and KEY_denominator
    are shown under a rate, unless it is a `fraction` of other columns.
    """

    key: str
    label: str
    form: str | None = None
    """By default whole numbers get thousands marks and others three decimals; "" leaves a year alone."""
    missing: str = UNDEFINED
    fraction: Fraction | None = None
    least: float | None = None
    """A smaller value, such as a p-value that would round to 0, is shown as less than this."""

    def cell(self, row: Mapping[str, Any]) -> Cell:
        value, low, high = (row.get(self.key + end) for end in ("", "_low", "_high"))
        if (text := show(value, self.form)) == UNDEFINED and not isinstance(value, str):
            return Cell(self.missing)
        ends = show(low, self.form), show(high, self.form)
        interval = "" if UNDEFINED in ends else "[{}, {}]".format(*ends)
        if not isinstance(value, int | float):
            return Cell(text, interval)
        if self.least is not None and value < self.least:
            text = f"<{show(self.least, self.form)}"
        counts = ""
        if (denominator := row.get(f"{self.key}_denominator")) is not None:
            counts = f"{show_count(row[f'{self.key}_numerator'])} of {show_count(denominator)}"
        return Cell(text, interval, float(value), counts)


@dataclass(frozen=True)
class Table:
    name: str
    """Its id on the page, and the stem of its files."""
    caption: str
    frame: pl.DataFrame
    columns: Sequence[Column] = ()
    """By default every column of the frame, under its own name."""
    note: str = ""
    folded: bool = False
    """Closed until the reader opens it."""

    @property
    def shown(self) -> Sequence[Column]:
        ends = {name + end for name in self.frame.columns for end in ("_low", "_high")}
        return self.columns or [Column(name, name) for name in self.frame.columns if name not in ends]

    @property
    def numeric(self) -> list[bool]:
        schema = self.frame.schema
        return [schema.get(column.key, pl.Float64()).is_numeric() for column in self.shown]

    @cached_property
    def cells(self) -> list[list[Cell]]:
        columns = self.shown
        return [[column.cell(row) for column in columns] for row in self.frame.iter_rows(named=True)]

    @property
    def naming_columns(self) -> int:
        """How many columns from the left tell the rows apart. On a narrow screen they stay in view together."""
        rows = [tuple(cell.text for cell in row) for row in self.cells]
        enough = (count for count in range(1, _MOST_NAMING + 1) if len({row[:count] for row in rows}) == len(rows))
        return next((count for count in enough if count < len(self.shown)), 1)

    @property
    def grid(self) -> list[Sequence[str]]:
        """The headings, then each row, as plain text."""
        return [[column.label for column in self.shown], *([str(cell) for cell in row] for row in self.cells)]


@dataclass(frozen=True)
class Chart:
    """Neighbouring charts sit side by side where there is room. Tell series apart by dash or shape, not only colour."""

    name: str
    caption: str
    """What it shows; also read out by screen readers."""
    spec: Any
    """A `Plot`, an Altair chart or a Vega-Lite mapping with its data inline."""


@dataclass(frozen=True)
class Note:
    """A caution that stands out from the prose."""

    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Facts:
    """Named values, such as provenance."""

    values: Mapping[str, Any]


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Widget:
    """A part with a template and script of its own: templates/NAME.html and templates/NAME.js."""

    name: str
    context: Mapping[str, Any]


Block = str | Table | Chart | Note | Bullets | Facts | Command | Widget


@dataclass(frozen=True)
class PageSection:
    title: str
    blocks: Sequence[Block]
    """A section with none is left out."""

    def runs(self) -> list[tuple[str, Any]]:
        """Each block with its kind, and neighbouring charts as one list."""
        runs: list[tuple[str, Any]] = []
        for block in self.blocks:
            if not isinstance(block, Chart):
                runs.append(("str" if isinstance(block, str) else type(block).__name__, block))
            elif runs and runs[-1][0] == "Charts":
                runs[-1][1].append(block)
            else:
                runs.append(("Charts", [block]))
        return runs


@dataclass(frozen=True)
class Page:
    title: str
    answer: str
    """The finding, in a sentence or two that need no statistics."""
    sections: Sequence[PageSection]
    synthetic: bool = False
    subtitle: str = ""
    opening: Sequence[Block] = ()
    """What qualifies the answer, shown straight after it."""
    opening_stands_alone: bool = False
    """In print, give the answer and the opening a sheet of their own."""
    documents: Mapping[str, str] = field(default_factory=dict)
    """Texts for the paper output, by file name."""

    def blocks(self, kind: type[_Kind]) -> Iterator[_Kind]:
        every = [*self.opening, *(block for section in self.sections for block in section.blocks)]
        return (block for block in every if isinstance(block, kind))

    def html(self) -> str:
        script = "\n".join(asset(f"{name}.js") for name in ["page", *(w.name for w in self.blocks(Widget))])
        template = templates().get_template("page.html")
        return template.render(
            page=self,
            show=show,
            svg=_svg,
            SYNTHETIC=SYNTHETIC,
            opening=PageSection("", self.opening),
            sections=[section for section in self.sections if section.blocks],
            style=Markup(asset("page.css")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def _repr_html_(self) -> str:
        """In a frame of its own, so that the page and the notebook leave each other's styles alone."""
        frame = '<iframe title="{}" sandbox="allow-scripts" style="width:100%;height:46rem;border:0" srcdoc="{}">'
        return Markup(frame + "</iframe>").format(self.title, self.html())


def _svg(chart: Chart) -> Markup:
    svg = draw(chart.spec, chart.name)
    width = float(re.findall(r'<svg[^>]* width="([\d.]+)"', svg)[0])
    return Markup(
        svg.replace("<svg", f'<svg aria-hidden="true" style="min-width:{_SMALLEST_DRAWING * width:.0f}px"', 1)
    )
