"""The run report's three kinds of chart. Each takes a frame whose column `series` says which series a row is in."""

import math
from collections.abc import Sequence

import polars as pl

from triage.report.page import Column
from triage.report.plot import Axis, Plot, Series

# In pixels.
_NAME_HEIGHT, _INTERVAL_HEIGHT = 18, 9
_SMALLEST_RADIUS, _LARGEST_RADIUS = 2, 8


def curves(
    frame: pl.DataFrame,
    x: Column,
    y: Column,
    series: Sequence[str],
    marker: float | None = None,
    from_zero: bool = True,
) -> Plot:
    """A line for each series. The dial's script moves the `marker`."""
    lines = {name: sorted(_defined(frame, name, x.key, y.key)) for name in series}
    across = [0, 1] if x.key == "coverage" else [0, *(point[0] for line in lines.values() for point in line)]
    up = [point[1] for line in lines.values() for point in line]
    if from_zero:
        up.append(0)
    return Plot(_axis(x, across), _axis(y, up), [Series(name, [line]) for name, line in lines.items()], marker=marker)


def reliability(frame: pl.DataFrame, series: Sequence[str], stated: str, observed: str) -> Plot:
    """A point for each bin, whose area grows with its records."""
    most, drawn = max(frame["records"], default=1), []
    for name in series:
        bins = sorted(_defined(frame, name, "stated", "observed", "records"))
        points = [(x, y, max(_SMALLEST_RADIUS, _LARGEST_RADIUS * math.sqrt(records / most))) for x, y, records in bins]
        drawn.append(Series(name, [[(x, y) for x, y, _ in bins]], points))
    x_axis, y_axis = (Axis.covering([0, 1], title, percent=True) for title in (stated, observed))
    return Plot(x_axis, y_axis, drawn, has_diagonal=True)


def intervals(frame: pl.DataFrame, rows: str, x: Column, series: Sequence[str]) -> Plot:
    """Under each name in the column `rows`, a point and its interval for each series."""
    row_height = _NAME_HEIGHT + _INTERVAL_HEIGHT * len(series)
    tops = {name: row_height * number for number, name in enumerate(frame[rows].unique(maintain_order=True))}
    values, drawn = [], []
    for number, name in enumerate(series):
        below_top = _NAME_HEIGHT + _INTERVAL_HEIGHT * number + 2
        ends = _defined(frame, name, rows, f"{x.key}_low", f"{x.key}_high")
        lines = [[(low, tops[row] + below_top), (high, tops[row] + below_top)] for row, low, high in ends]
        points = [(value, tops[row] + below_top, 3.5) for row, value in _defined(frame, name, rows, x.key)]
        values += [end[0] for line in lines for end in line] + [point[0] for point in points]
        drawn.append(Series(name, lines, points))
    height = row_height * len(tops)
    names = Axis("", start=height, end=0, ticks={top: name for name, top in tops.items()})
    return Plot(_axis(x, values), names, drawn, height, has_named_rows=True)


def _defined(frame: pl.DataFrame, series: str, *columns: str) -> list[tuple]:
    """These columns of one series' rows, where none is undefined."""
    return frame.filter(series=series).select(columns).drop_nans().drop_nulls().rows()


def _axis(column: Column, values: Sequence[float]) -> Axis:
    return Axis.covering(values, column.label, percent="%" in (column.form or ""))
