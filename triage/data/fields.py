"""Reads a table's fields as a plan's readings say. Training and scoring both come through here."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from triage.config import Data, Reading, ReadOptions
from triage.data.cells import FAULT, as_text
from triage.data.moments import dates, hours, months, weekdays
from triage.data.values import as_categories, as_category, parse_numbers, read_numbers

# "(41.9, -87.6)" gives the latitude first, and "POINT (-87.6 41.9)" the longitude.
_PAIR = r"^\(?\s*(?P<latitude>-?\d\d?\.\d{3,})°?,\s*(?P<longitude>-?\d{1,3}\.\d{3,})°?\s*\)?$"
_POINT = r"^(?i:point) ?\((?P<longitude>-?[\d.]+) (?P<latitude>-?[\d.]+)\)$"


def source_columns(data: Data, fields: Iterable[str]) -> list[str]:
    """The table's columns that these fields are read from."""
    return list(dict.fromkeys(data.reading(name).column for name in fields))


def read_fields(
    table: pl.DataFrame, readings: Mapping[str, Reading], place: str, options: ReadOptions, first_row: int = 1
) -> pl.DataFrame:
    """One column for each reading: text for a category, Float64 for a number, and null where unknown.

    A table that was read leniently keeps its column FAULT, which then also names each cell that is not a number.
    """
    faults = table.get_column(FAULT, default=None)
    categories = {name: reading for name, reading in readings.items() if reading.kind == "category"}
    fields = as_categories([table[reading.column].alias(name) for name, reading in categories.items()])
    for name, reading in readings.items():
        column = table[reading.column]
        if reading.kind == "category":
            fields[name] = _without(fields[name], fields[name], reading.missing)
        elif reading.kind == "number":
            fields[name], unread = _numbers(column, reading, place, options, first_row, strict=faults is None)
            if faults is not None and unread:
                faults = faults.clone().scatter(unread, f'"{reading.column}" is not a number')
        else:
            fields[name] = part_of(without_codes(as_text(column, options.decimal), reading.missing), reading, options)
    columns = [fields[name].alias(name) for name in readings]
    return pl.DataFrame(columns if faults is None else [*columns, faults])


def written_field(table: pl.DataFrame, reading: Reading, options: ReadOptions) -> pl.Series:
    """A field for people: the table's own cells, or else the part of them that is read."""
    text = as_text(table[reading.column], options.decimal)
    if reading.kind in ("category", "number"):
        return text
    return as_text(part_of(without_codes(text, reading.missing), reading, options), options.decimal)


def part_of(text: pl.Series, reading: Reading, options: ReadOptions) -> pl.Series:
    """The hour, weekday, month, latitude or longitude in each cell."""
    if reading.kind == "hour":
        return hours(text)
    if reading.kind in ("weekday", "month"):
        days = dates(text, reading.day_first, options.date_format)
        return weekdays(days) if reading.kind == "weekday" else months(days)
    pair, point = (text.str.extract_groups(form).struct.field(reading.kind) for form in (_PAIR, _POINT))
    return pair.fill_null(point).cast(pl.Float64, strict=False).replace(0, None)


def without_codes(text: pl.Series, codes: Sequence[str]) -> pl.Series:
    """Null in place of these codes, however they are spelt: 99, 99.0 and 099 are one code."""
    return _without(text, as_categories([text])[text.name], codes) if codes else text


def _without(column: pl.Series, categories: pl.Series, codes: Sequence[str]) -> pl.Series:
    if not codes:
        return column
    respelt = pl.select(as_category(pl.lit(pl.Series(codes, dtype=pl.String)))).to_series()
    return column.clone().scatter(categories.is_in(respelt.implode()).arg_true(), None)


def _numbers(
    column: pl.Series, reading: Reading, place: str, options: ReadOptions, first_row: int, *, strict: bool
) -> tuple[pl.Series, Sequence[int]]:
    where = f'{place}, column "{reading.column}"'
    codes = pl.Series(reading.missing, dtype=pl.String).cast(pl.Float64, strict=False)
    if column.dtype == pl.String and codes.has_nulls():
        column = without_codes(column, reading.missing)
    unread: Sequence[int] = ()
    if strict and not reading.words_are_unknown:
        numbers = parse_numbers(column, where, options.decimal, first_record=first_row)
    else:
        numbers, unread = read_numbers(column, where, options.decimal, first_record=first_row)
    if codes.count():
        numbers = numbers.clone().scatter(numbers.is_in(codes.implode()).arg_true(), None)
    return numbers, () if reading.words_are_unknown else unread
