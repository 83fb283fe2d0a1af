"""Where stored content departs from the same content worked out again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

TOLERANCE = 1e-6
"""Absolute up to 1 and relative above. Processors and libraries round differently, by far less than this."""
FIGURE_TOLERANCE = 5e-5
"""Resampling adds in single precision, and figures are stored to six decimals."""
_NAMING = ("split", "setting", "predictor", "other", "part", "calibration", "policy", "coverage", "column")


@dataclass(frozen=True)
class Difference:
    file: str
    what: str
    record_id: str | None = None

    def __str__(self) -> str:
        record = "" if self.record_id is None else f', record "{self.record_id}"'
        return f"{self.file}{record}: {self.what}"


def table_differences(
    file: str, stored: pl.DataFrame, expected: pl.DataFrame, tolerance: float = TOLERANCE, *, quote: bool = True
) -> Iterator[Difference]:
    """The first row that differs, then the one that differs most in that column. Only `quote` shows cells."""
    if odd := sorted(set(stored.columns) ^ set(expected.columns)):
        yield Difference(file, f"the columns {', '.join(odd[:8])} are either missing or unknown")
        return
    rows = min(len(stored), len(expected))
    gaps = np.column_stack([_gaps(stored[name][:rows], expected[name][:rows]) for name in expected.columns])
    wrong = np.flatnonzero((gaps > tolerance).any(axis=1)).tolist()
    first = wrong[:1]
    widest = [int(gaps[:, (gaps[row] > tolerance).argmax()].argmax()) for row in first]
    for row in dict.fromkeys(first + widest):
        name = expected.columns[(gaps[row] > tolerance).argmax()]
        cells = f"is {stored[row, name]!r}, and should be {expected[row, name]!r}" if quote else "differs"
        rank = f"{len(wrong):,} of {rows:,} rows differ" if row == wrong[0] else "this row differs most"
        yield _at(file, expected, row, f"{name} {cells} ({rank})")
    if len(stored) != len(expected):
        longer = max(stored, expected, key=len)
        what = f"there are {len(stored):,} rows, and should be {len(expected):,}"
        yield Difference(file, what) if wrong else _at(file, longer, rows, what)


def json_differences(file: str, stored: Any, expected: Any, place: str = "") -> Iterator[Difference]:
    if isinstance(stored, dict) and isinstance(expected, dict):
        for key in expected | stored:
            yield from json_differences(file, stored.get(key), expected.get(key), f"{place}.{key}")
    elif isinstance(stored, list) and isinstance(expected, list) and len(stored) == len(expected):
        for index, pair in enumerate(zip(stored, expected, strict=True)):
            yield from json_differences(file, pair[0], pair[1], f"{place}[{index}]")
    elif stored != expected:
        are_numbers = isinstance(stored, int | float) and isinstance(expected, int | float)
        if not (are_numbers and math.isclose(stored, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)):
            yield Difference(file, f"{place.lstrip('.')} is {stored!r:.200}, and should be {expected!r:.200}")


def _gaps(stored: pl.Series, expected: pl.Series) -> np.ndarray:
    """How far apart each pair of cells is: 0 where they are equal, infinite where they cannot be subtracted."""
    if not (expected.dtype.is_float() and stored.dtype.is_numeric()):
        common = pl.Float64 if expected.dtype.is_numeric() and stored.dtype.is_numeric() else pl.String
        return np.where(stored.cast(common).eq_missing(expected.cast(common)).to_numpy(), 0, np.inf)
    found, wanted = (column.cast(pl.Float64).to_numpy() for column in (stored, expected))
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.abs(found - wanted) / np.maximum(np.abs(wanted), 1)
    same = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
    return np.where(same, 0, np.where(np.isnan(gaps), np.inf, gaps))


def _at(file: str, table: pl.DataFrame, row: int, what: str) -> Difference:
    cells = table.row(row, named=True)
    names = ", ".join(f"{name} {cells[name]}" for name in _NAMING if cells.get(name) is not None)
    place = f"row {row + 1:,} ({names})" if names else f"row {row + 1:,}"
    return Difference(file, f"in {place}, {what}", cells.get("record_id"))
