"""From a table to typed records. Training and scoring both come through here.

Records have `record_id`, `narrative` and, under the prefix `field.`, the user's own columns, whose names
therefore never clash with ours. Labelled records add `truth`, `weight` and `set_aside`.
"""

from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import pairwise

import numpy as np
import polars as pl

from triage.config import LARGEST_FACTOR, Data
from triage.config.plan import RecordPlan
from triage.data.cells import FAULT, as_text
from triage.data.fields import read_fields
from triage.data.severities import severity_cells, severity_source
from triage.data.survey import design_columns
from triage.data.text import composed
from triage.data.values import parse_numbers, read_numbers
from triage.errors import InputError
from triage.severity import DEFAULT_SCALE, Scale
from triage.severity.grading import grade, level_indices, level_names

FIELD = "field."
_ODD_SHARE = 0.01

ADDED = "added"
"""True for a reviewed record that retraining added to a run. It is always a training row."""
WITHHELD_TEXT = "withheld_text"
"""The texts that no model reads, as one. Records have this column only if their plan lists such a text."""
UNREADABLE = "cannot read"
ROLL_UP_ADVICE = "If these are the people or vehicles of one crash, set data.roll_up=true to join them into one record"


class OutcomeClass(IntEnum):
    MILDEST = 0
    INJURY = 1
    SEVERE = 2


def to_records(table: pl.DataFrame, data: Data, place: str, fields: Sequence[str], first_row: int = 1) -> pl.DataFrame:
    """One typed row for each row of the table. A row without an id is named after its position.

    A table that was read leniently gives a further column, `fault`: why a record cannot be read, with its row.
    """
    row = pl.int_range(first_row, first_row + len(table))
    record_id, narrative = pl.format("row-{}", row), joined_text(table, data.texts, data.read.decimal)
    if data.id and data.id in table.columns:
        record_id = pl.lit(as_text(table[data.id], data.read.decimal)).fill_null(record_id)
    typed = read_fields(table, {name: data.reading(name) for name in fields}, place, data.read, first_row)
    faults = typed.get_column(FAULT, default=None)
    columns = {"record_id": record_id, "narrative": narrative}
    if faults is not None:
        columns["fault"] = pl.format(UNREADABLE + " data row {}: {}", row, pl.lit(faults))
    return table.select(**columns).hstack([typed[name].alias(FIELD + name) for name in fields])


def joined_text(table: pl.DataFrame, columns: Sequence[str], decimal: str | None) -> pl.Expr:
    """These columns as one text. A blank line parts them, so that no sentence runs from one into the next."""
    if not columns:
        return pl.lit("")
    texts = [pl.lit(as_text(table[column], decimal)) for column in columns]
    return composed(pl.concat_str(texts, separator="\n\n", ignore_nulls=True))


def with_withheld_text(records: pl.DataFrame, table: pl.DataFrame, plan: RecordPlan) -> pl.DataFrame:
    """`records` has a row for each of the table's. New files need not have these columns."""
    if not plan.withheld_texts:
        return records
    present = [name for name in plan.withheld_texts if name in table.columns]
    return records.with_columns(joined_text(table, present, plan.data.read.decimal).alias(WITHHELD_TEXT))


def labelled_records(table: pl.DataFrame, plan: RecordPlan, place: str) -> pl.DataFrame:
    """The records of a run, with the reason for each that it cannot use."""
    data = plan.data
    records = to_records(table, data, place, list(dict.fromkeys([*data.fields, *plan.evaluation.subgroups])))
    severities = severity_cells(table, data)
    records = records.with_columns(
        truth=grade(severities, plan.scale, f'{place}, column "{severity_source(data)}"', data.severity_map),
        weight=read_weights(table[data.weight], place, data.read.decimal) if data.weight else pl.lit(1.0),
        split_key=as_text(table[plan.split.column], data.read.decimal)
        if plan.split.column
        else pl.lit(None, pl.String),
    )
    records = with_withheld_text(records.with_columns(design_columns(table, data)), table, plan)
    if plan.split.crash:
        records = records.with_columns(crash=as_text(table[plan.split.crash], data.read.decimal))
    if plan.split_texts:
        records = records.with_columns(split_text=joined_text(table, plan.split_texts, data.read.decimal))
    if plan.scale.levels[0] != "O":
        with suppress(InputError):  # The screen must know who was hurt on any scale.
            injured = grade(severities, DEFAULT_SCALE, "", data.severity_map) > 0
            if not injured.all():
                records = records.with_columns(injured=injured)
    if data.roll_up:
        records = roll_up(records)
    else:
        refuse_repeated_ids(records["record_id"], f'{place}, column "{data.id}"', ROLL_UP_ADVICE)
    reason = (
        pl.when(pl.col("truth").is_null())
        .then(pl.lit("unknown severity"))
        .when(pl.col("weight").fill_null(0) == 0)
        .then(pl.lit("no weight"))
        .when(pl.col("split_key").is_null() & (plan.split.column is not None))
        .then(pl.lit("nothing to split by"))
    )
    return records.with_columns(truth=level_names(records["truth"], plan.scale), set_aside=reason)


def read_weights(column: pl.Series, place: str, decimal: str | None = None) -> pl.Series:
    """An odd cell or two is no weight. More are a sign of the wrong column, and are refused."""
    where = f'{place}, column "{column.name}"'
    weights, unread = read_numbers(column, where, decimal)
    if len(unread) > _ODD_SHARE * len(column):
        weights = parse_numbers(column, where, decimal)
    if (weights < 0).any():
        raise InputError(f'{place}, column "{column.name}": {(weights < 0).sum():,} weights are negative.')
    if (weights > LARGEST_FACTOR).any():
        raise InputError(
            f'{place}, column "{column.name}": some weights are over {LARGEST_FACTOR:g}. Divide them all by one number.'
        )
    return weights


def refuse_repeated_ids(ids: pl.Series, place: str, advice: str) -> None:
    repeated = ids.filter(ids.is_duplicated())
    if len(repeated):
        raise InputError(f'{place}: {len(repeated):,} rows share an id, such as "{repeated[0]}". {advice}.')


def roll_up(records: pl.DataFrame) -> pl.DataFrame:
    """One record for each id: the largest number, the commonest category, and every distinct narrative.

    Only `truth` takes the worst injury. No rule looks at row order, as agencies often list the worst hurt first.
    """

    def rule(name: str, dtype: pl.DataType) -> pl.Expr:
        column = pl.col(name)
        if name in ("narrative", "split_text", WITHHELD_TEXT):
            return column.filter(column != "").unique().sort().str.join("\n")
        return column.drop_nulls().mode().min() if dtype == pl.String else column.max()

    rules = [rule(name, dtype) for name, dtype in records.schema.items() if name != "record_id"]
    return records.group_by("record_id", maintain_order=True).agg(rules)


def model_fields(records: pl.DataFrame, data: Data, names: Sequence[str]) -> pl.DataFrame:
    """These predictors under their own names, cut into bins where the config says so."""
    binned = {name for name in data.bins if data.prefer_bins or name not in data.numeric}
    return pl.DataFrame(
        [
            (cut(records[FIELD + name], data.bins[name]) if name in binned else records[FIELD + name]).alias(name)
            for name in names
        ]
    )


def cut(numbers: pl.Series, edges: Sequence[float]) -> pl.Series:
    between = [f"over {low:g} to {high:g}" for low, high in pairwise(edges)]
    labels = pl.Series([f"up to {edges[0]:g}", *between, f"over {edges[-1]:g}", None])
    values = numbers.to_numpy()
    return labels.gather(np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values)))


def usable(records: pl.DataFrame) -> pl.DataFrame:
    kept = records.filter(pl.col("set_aside").is_null())
    if kept.is_empty():
        reasons = " or ".join(records["set_aside"].unique().sort()) or "an empty table"
        raise InputError(f"No record can be used, because of {reasons}. Check the target and data.severity_map.")
    return kept


def outcome_classes(records: pl.DataFrame, scale: Scale) -> np.ndarray:
    """Each record's `OutcomeClass`, which is what leakage control looks for on any scale."""
    level = level_indices(records["truth"], scale)
    injured = records["injured"].fill_null(False).to_numpy() if "injured" in records.columns else level > 0
    return np.select([level >= scale.severe, injured], [OutcomeClass.SEVERE, OutcomeClass.INJURY], OutcomeClass.MILDEST)
