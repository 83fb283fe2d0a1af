"""The columns that studies read: ids, dates, counts, flags and factors."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import BeforeValidator, model_validator

from triage.config import Names, ReadOptions, Section
from triage.data.records import refuse_repeated_ids
from triage.data.values import MISSING_MARKERS, as_category, parse_numbers, parse_times
from triage.errors import InputError

LARGEST_COUNT = 10**9
_FLAGS = {"y": True, "t": True, "1": True, "n": False, "f": False, "0": False}
_UNKNOWN = (*MISSING_MARKERS, "u", "9", "99")


def _as_written(values: Any) -> Any:
    """YAML reads an unquoted yes or no as true or false."""
    listed = values if isinstance(values, list) else [values]
    words = {True: "yes", False: "no"}
    return [words[value] if isinstance(value, bool) else value for value in listed]


Values = Annotated[Names, BeforeValidator(_as_written)]


class SideTable(Section):
    path: str | None = None
    """The table, relative to the config file."""
    read: ReadOptions = ReadOptions()


class Factor(Section):
    """A covariate. In a config, a column's name alone stands for a factor with that column's own levels."""

    column: str
    numeric: bool = False
    part: Literal["hour", "weekday"] | None = None
    """Take this part of a date and time. Weekdays run from 1, Monday, to 7."""
    groups: dict[str, Values] = {}
    """The values in each level. The first level is the reference; without groups, the commonest value is."""
    other: str = "other"
    """The level of values that no group lists."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_reading(self) -> Self:
        listed = [value for values in self.groups.values() for value in categories(values)]
        if len(set(listed)) < len(listed) or (self.numeric and self.groups):
            raise ValueError("a value belongs to one group at most, and a numeric factor has no groups")
        return self

    def levels(self, table: pl.DataFrame, place: str, options: ReadOptions) -> pl.Series:
        column, place = table[self.column], f'{place}, column "{self.column}"'
        if self.part:
            times = parse_times(column, place, options.date_format)
            column = (times.dt.hour() if self.part == "hour" else times.dt.weekday()).cast(pl.String)
        if self.numeric:
            return parse_numbers(column, place, options.decimal)
        value = pl.select(as_category(pl.lit(column))).to_series()
        level = {member: name for name, members in self.groups.items() for member in categories(members)}
        missing = value.is_in([marker for marker in MISSING_MARKERS if marker not in level and marker != "none"])
        if level and not value.is_in(list(level)).any():
            raise InputError(f"{place} holds none of the values in its factor's groups. List the values that it uses.")
        named = value.replace_strict(level, default=self.other) if level else value
        return named.set(missing.fill_null(True), None)


def references(factors: Mapping[str, Factor]) -> dict[str, str]:
    return {name: next(iter(factor.groups)) for name, factor in factors.items() if factor.groups}


def categories(values: Iterable[str]) -> list[str]:
    """Values from a config, spelt as `as_category` spells a table's."""
    spelt = pl.select(as_category(pl.lit(pl.Series(list(values), dtype=pl.String)))).to_series()
    return spelt.drop_nulls().unique(maintain_order=True).to_list()


def named(*columns: str | None) -> list[str]:
    """The columns that a config states, once each."""
    return list(dict.fromkeys(filter(None, columns)))


def crash_ids(column: pl.Series, place: str) -> pl.Series:
    place = f'{place}, column "{column.name}"'
    if column.has_nulls():
        raise InputError(f"{place}: {column.null_count():,} rows have no id. Give every crash one.")
    refuse_repeated_ids(column, place, "This study counts crashes, so give one row for each")
    return column


def times(column: pl.Series, place: str, options: ReadOptions) -> pl.Series:
    return parse_times(column, f'{place}, column "{column.name}"', options.date_format)


def parse_counts(column: pl.Series, place: str, options: ReadOptions) -> pl.Series:
    """Whole numbers from 0, null where blank."""
    place = f'{place}, column "{column.name}"'
    numbers = parse_numbers(column, place, options.decimal)
    is_wrong = ~numbers.is_between(0, LARGEST_COUNT) | (numbers != numbers.round())
    if is_wrong.any():
        row = is_wrong.arg_true()[0]
        raise InputError(
            f"{place}: data row {row + 1:,} holds {numbers[row]:g}, which is not a count. "
            f"Give whole numbers from 0 to {LARGEST_COUNT:,}."
        )
    return numbers.cast(pl.Int64)


def flags(column: pl.Series, place: str) -> pl.Series:
    """True, false, or null for unknown."""
    value = pl.select(as_category(pl.lit(column))).to_series()
    is_wrong = ~value.is_in([*_FLAGS, *_UNKNOWN])
    if is_wrong.any():
        row = is_wrong.arg_true()[0]
        shown = f'"{column[row]}"' if len(column[row]) <= 20 else "a long text"
        raise InputError(
            f'{place}, column "{column.name}": data row {row + 1:,} holds {shown}, which is not a flag. '
            "Write Y or N (or yes, no, 1, 0), and leave the unknown blank."
        )
    return value.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
