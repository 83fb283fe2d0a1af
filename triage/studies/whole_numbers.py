"""A column of counts."""

import polars as pl

from triage.config import ReadOptions
from triage.data.values import parse_numbers
from triage.errors import InputError

LARGEST_COUNT = 10**9


def parse_counts(column: pl.Series, place: str, options: ReadOptions) -> pl.Series:
    """Whole numbers from 0, null where blank."""
    place = f'{place}, column "{column.name}"'
    numbers = parse_numbers(column, place, options.decimal)
    for row in (~numbers.is_between(0, LARGEST_COUNT) | (numbers != numbers.round())).arg_true()[:1]:
        raise InputError(
            f"{place}: data row {row + 1:,} holds {numbers[row]:g}, which is not a count. "
            f"Give whole numbers from 0 to {LARGEST_COUNT:,}."
        )
    return numbers.cast(pl.Int64)
