"""One text for each cell, whichever kind of source it came from. No cell's text depends on another cell."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from triage.errors import InputError

MAX_CELL_CHARACTERS = 1_000_000
# A spreadsheet runs text that starts like this. Apostrophes count, so that guarding can be undone exactly.
FORMULA_START = r"'*\s*[=+\-@]"

_CELL = pl.col("cell")
_TRIMMED = _CELL.str.strip_chars().replace("", None)
_WITH_NEWLINES = _CELL.str.replace_all("\r\n?", "\n")
_UNGUARDED = _CELL.str.replace(f"^'({FORMULA_START})", "${1}").str.replace(r'^="([^"]*)"$', "${1}")


def tidy(columns: Sequence[pl.Series], place: str, first_record: int, *, delimited: bool) -> pl.DataFrame:
    """Trim text and turn blanks into nulls."""

    def tidied(cells: pl.Series) -> pl.Series:
        if not delimited:
            return cells.to_frame("cell").select(_WITH_NEWLINES).select(_TRIMMED).to_series()
        if cells.str.starts_with("'").any() or cells.str.starts_with("=").any():
            cells = cells.to_frame("cell").select(_UNGUARDED).to_series()
        return cells.to_frame("cell").select(_TRIMMED).to_series()

    frame = _as_one_column(columns, tidied)
    if frame.estimated_size() > MAX_CELL_CHARACTERS:
        for column in frame:
            if (column.str.len_bytes().max() or 0) > MAX_CELL_CHARACTERS:  # type: ignore[operator]
                if len(long := (column.str.len_chars() > MAX_CELL_CHARACTERS).arg_true()):
                    raise InputError(
                        f'{place}, column "{column.name}": data row {first_record + long[0]:,} is over the limit of '
                        f"{MAX_CELL_CHARACTERS:,} characters. Shorten it, or look for an unclosed quote."
                    )
    return frame


def with_decimal_points(frame: pl.DataFrame) -> pl.DataFrame:
    """Write `1,5` as `1.5` and `1.234,5` as `1234.5`."""
    cell = pl.all()
    number = cell.str.extract(r"^[+-]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:[eE][+-]?\d+)?$", 0)
    pointed = number.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    return frame.select(pointed.fill_null(cell))


def as_text(column: pl.Series, decimal: str | None, place: str) -> pl.Series:
    """A typed column as a CSV would hold it: 1.0 is `1`, NaN is null and dates are ISO."""
    kind = column.dtype
    if kind == pl.String:
        return column
    if kind.is_float() or kind.is_decimal():
        text = column.cast(pl.String).str.replace(r"\.0+$", "").replace("NaN", None)
        return text.str.replace(".", ",", literal=True) if decimal == "," else text
    if isinstance(kind, pl.Datetime):
        text = column.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if kind.time_zone else ""))
        return text.str.strip_suffix(" 00:00:00")
    if kind == pl.Duration:
        return column.dt.to_string("iso")
    if kind == pl.Object or kind.is_nested():
        return from_objects(column.name, column.to_list(), decimal)
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError as error:
        raise InputError(f'{place}, column "{column.name}": values of type {kind} are not text or numbers.') from error


def from_objects(name: str, values: Sequence[Any], decimal: str | None) -> pl.Series:
    """Python values of mixed types, by the rules of `as_text`."""

    def text(value: Any) -> str | None:
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, float):
            return None if value != value else str(value).removesuffix(".0").replace(".", decimal or ".")
        if isinstance(value, bool):
            return str(value).lower()
        return None if (written := str(value)) in ("<NA>", "NaT") else written.removesuffix(" 00:00:00")

    return pl.Series(name, [text(value) for value in values], pl.String)


def _as_one_column(columns: Sequence[pl.Series], change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """Change all columns end to end: on a few rows, the cost of each Polars call outweighs its work."""
    if not columns:
        return pl.DataFrame()
    height = len(columns[0])
    cells = change(pl.concat(columns, rechunk=height < 1000))
    return pl.DataFrame({column.name: cells.slice(i * height, height) for i, column in enumerate(columns)})
