"""Records in the input's own spelling, for people. Models read a normalised one."""

from collections.abc import Sequence

import polars as pl

from triage.config import Data
from triage.data.fields import written_field
from triage.data.records import FIELD, roll_up, to_records
from triage.data.values import as_number

WRITTEN = "written_fields"


def as_written(table: pl.DataFrame, data: Data, fields: Sequence[str], first_row: int = 1) -> pl.DataFrame:
    records = to_records(table, data, "", [], first_row).select("record_id", "narrative")
    return records.hstack([written_field(table, data.reading(name), data.read).alias(FIELD + name) for name in fields])


def rolled_up(rows: pl.DataFrame, data: Data) -> pl.DataFrame:
    """One record for each id, with the cells that `roll_up` gives a model."""
    numbers = [pl.col(FIELD + name) for name in {*data.numeric, *data.bins} if FIELD + name in rows.columns]
    largest = (cell.sort_by(as_number(cell, data.read.decimal)).last().over("record_id") for cell in numbers)
    return roll_up(rows.with_columns(largest))


def written_fields(table: pl.DataFrame, data: Data, fields: Sequence[str], ids: pl.Series) -> pl.DataFrame:
    """What a run keeps, as the table `WRITTEN`, so that these records can be reviewed without its input."""
    rows = as_written(table, data, fields).filter(pl.col("record_id").is_in(ids.implode()))
    return (rolled_up(rows, data) if data.roll_up else rows).drop("narrative")
