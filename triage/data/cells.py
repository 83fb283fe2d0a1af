"""Repairs to text cells, and the text of a typed cell. No cell's text depends on another cell."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

import polars as pl

from triage.data.values import MAYBE_THOUSANDS, comma_to_point
from triage.errors import InputError

MAX_CELL_CHARACTERS = 1_000_000
MAX_ROW_BYTES = 8 << 20
# A spreadsheet runs text that starts like this. Apostrophes count, so that guarding can be undone exactly.
FORMULA_START = r"'*\s*[=+\-@]"

FAULT = "\ufdd2"
"""Names the column that says why a row could not be read. Until then it marks that row's cells, as in `faulty`."""

_CELL = pl.col("cell")
_TRIMMED = _CELL.str.strip_chars().replace("", None)
_WITH_NEWLINES = _CELL.str.replace_all("\r\n?", "\n")
# Starts with ' or =. Comparing is several times as quick as `starts_with`.
_MAYBE_GUARDED = (_CELL.is_between(pl.lit("'"), pl.lit("(")) | _CELL.is_between(pl.lit("="), pl.lit(">"))).any()
_UNGUARDED = _CELL.str.replace(r'^="([^"]*)"$', "${1}").str.replace(f"^'({FORMULA_START})", "${1}")


def faulty(reason: str, value: str = "") -> str:
    """A cell of a row that cannot be read. Unicode reserves the mark for use inside a program."""
    return f"{FAULT}{reason}{FAULT}{value}"


def tidy(
    columns: dict[str, pl.Series], place: str, first_record: int, *, delimited: bool, lenient: bool = False
) -> pl.DataFrame:
    """Trim text, turn blanks into nulls, and in delimited text undo the guards against spreadsheets.

    Numbers pass through. With `lenient`, a last column, FAULT, gives the reason for each row that cannot be read.
    """
    height = max(map(len, columns.values()), default=0)
    texts = {name: column for name, column in columns.items() if column.dtype == pl.String}
    # All text goes end to end: on a few rows, the cost of each Polars call outweighs its work.
    cells = pl.concat([pl.Series("cell", [], pl.String), *texts.values()], rechunk=height < 1000).to_frame()
    faults = pl.Series(FAULT, [None], pl.String).new_from_index(0, height)
    if lenient and delimited and (cells["cell"].head(height) >= FAULT).any():
        faults = cells["cell"].head(height).str.extract(f"^{FAULT}(.*?){FAULT}").alias(FAULT)
        cells = cells.select(_CELL.str.replace(f"^{FAULT}.*?{FAULT}", ""))
    cells = (cells if delimited else cells.select(_WITH_NEWLINES)).select(_TRIMMED)
    if delimited and cells.select(_MAYBE_GUARDED).item():
        cells = cells.select(_UNGUARDED).select(_TRIMMED)
    text = cells.to_series()
    if text.estimated_size() > MAX_CELL_CHARACTERS and (text.str.len_bytes() > MAX_CELL_CHARACTERS).any():
        for position in (text.str.len_chars() > MAX_CELL_CHARACTERS).arg_true():
            name, row = list(texts)[position // height], position % height
            limit = f"is over the limit of {MAX_CELL_CHARACTERS:,} characters"
            # A long cell of many lines may be other records, swallowed by a stray quote.
            if not lenient or (delimited and text[position].count("\n") > 100):
                raise InputError(
                    f'{place}, column "{name}": data row {first_record + row:,} {limit}. '
                    "Shorten it, or look for an unclosed quote."
                )
            text[position], faults[row] = None, f'"{name}" {limit}'
    tidied = columns | {name: text.slice(index * height, height) for index, name in enumerate(texts)}
    return pl.DataFrame(tidied | {FAULT: faults} if lenient else tidied)


def with_decimal_points(frames: Iterable[pl.DataFrame], place: str) -> Iterator[pl.DataFrame]:
    """Write a semicolon file's `1,5` as `1.5` and `1.234,5` as `1234.5`.

    `15.000` is refused unless the file has decimal points and no decimal commas.
    """
    number = pl.all().str.extract(r"^[+-]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:[eE][+-]?\d+)?$", 0)
    commas, points, doubt = False, False, None
    for frame in frames:
        changed = frame.select(comma_to_point(number))
        commas = commas or any(column.count() for column in changed)
        for column in frame.select(pl.all().str.extract(r"^[+-]?\d+\.\d+$", 0)):
            if len(dotted := column.drop_nulls()):
                doubtful = dotted.filter(dotted.str.contains(MAYBE_THOUSANDS["."]))
                points = points or len(doubtful) < len(dotted)
                if doubt is None and len(doubtful):
                    doubt = f'column "{column.name}": the point in "{doubtful[0]}"'
        if doubt and (commas or not points):
            raise InputError(f'{place}, {doubt} may mark thousands or decimals. Set data.read.decimal to "," or ".".')
        yield frame.with_columns(pl.lit(column).fill_null(frame[column.name]) for column in changed if column.count())


def as_text(column: pl.Series, decimal: str | None, place: str = "") -> pl.Series:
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
        return from_objects(column.to_list(), decimal)
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError as error:
        raise InputError(f'{place}, column "{column.name}": values of type {kind} are not text or numbers.') from error


def from_objects(values: Iterable[Any], decimal: str | None) -> pl.Series:
    """Python values of mixed types, by the rules of `as_text`."""

    def text(value: Any) -> str | None:
        if value is None or isinstance(value, str):
            return value
        if (written := str(value)) in ("nan", "<NA>", "NaT"):
            return None
        if isinstance(value, float | Decimal) and "e" not in written:
            return re.sub(r"\.0+$", "", written).replace(".", decimal or ".")
        if isinstance(value, float) or (isinstance(value, datetime) and value.microsecond):
            return as_text(pl.Series([value]), decimal)[0]  # Python and Polars write these differently.
        return written.lower() if written in ("True", "False") else written.removesuffix(" 00:00:00")

    return pl.Series([text(value) for value in values], dtype=pl.String)
