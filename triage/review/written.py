"""Records in the input's own spelling, for people. Models read a normalised one."""

from collections.abc import Sequence

import polars as pl

from triage.config import Data
from triage.config.plan import RecordPlan
from triage.config.tables import Table
from triage.data.cells import as_text
from triage.data.details import detail_rows, with_withheld_details, withheld_rows
from triage.data.fields import written_field
from triage.data.joining import CRASH, Joined, joined_texts
from triage.data.records import FIELD, WITHHELD_TEXT, roll_up, to_records, with_withheld_text
from triage.data.values import as_categories, as_number
from triage.data.windows import OpenTables, crash_batches
from triage.leakage.statements import Stated, worst_stated
from triage.review.explanation import OWN_ROWS, ROWS_OF

WRITTEN = "written_fields"


def with_severe_statements(records: pl.DataFrame) -> pl.DataFrame:
    """A withheld text stays out of a reviewer's sight, unless the record was held back for what it states."""
    if WITHHELD_TEXT not in records.columns:
        return records
    is_severe = worst_stated(records[WITHHELD_TEXT])["stated"] >= Stated.SEVERE_INJURY.value
    whole = pl.concat_str("narrative", pl.when(is_severe).then(WITHHELD_TEXT), separator="\n\n", ignore_nulls=True)
    return records.with_columns(narrative=whole.str.strip_chars("\n")).drop(WITHHELD_TEXT)


def as_written(table: pl.DataFrame, data: Data, fields: Sequence[str], first_row: int = 1) -> pl.DataFrame:
    records = to_records(table, data, "", [], first_row).select("record_id", "narrative")
    return records.hstack([written_field(table, data.reading(name), data.read).alias(FIELD + name) for name in fields])


def rolled_up(rows: pl.DataFrame, data: Data) -> pl.DataFrame:
    """One record for each id, with the cells that `roll_up` gives a model."""
    numbers = [pl.col(FIELD + name) for name in {*data.numeric, *data.bins} if FIELD + name in rows.columns]
    largest = (cell.sort_by(as_number(cell, data.read.decimal)).last().over("record_id") for cell in numbers)
    return roll_up(rows.with_columns(largest))


def shown_columns(plan: RecordPlan, fields: Sequence[str]) -> list[str]:
    """What stands for these fields before a reviewer: the crash's own, then one text for each detail table."""
    tables = [plan.summaries[name].table for name in fields if name in plan.summaries and plan.summaries[name].field]
    titles = [_rows_title(plan, table) for table in dict.fromkeys(tables)]
    return [*(name for name in fields if name not in plan.summaries), *titles]


def written_fields(joined: Joined, plan: RecordPlan, fields: Sequence[str], ids: pl.Series) -> pl.DataFrame:
    """What a run keeps, as the table `WRITTEN`, so that these records can be reviewed without its input."""
    own, wanted = [name for name in fields if name not in plan.summaries], ids.implode()
    rows = as_written(joined.table, plan.data, own).filter(pl.col("record_id").is_in(wanted))
    records = (rolled_up(rows, plan.data) if plan.data.roll_up else rows).drop("narrative")
    for table in plan.tables.details if plan.tables else []:
        details = detail_rows(joined, table).filter(pl.col(CRASH).is_in(wanted))
        records = _with_rows(records, details, table, plan, fields)
    return records


def written_crashes(tables: OpenTables, ids: pl.Series) -> pl.DataFrame:
    """These crashes of several scored tables, with their units and people."""
    plan, wanted = tables.plan, pl.col(CRASH).is_in(ids.implode())
    data = plan.data.model_copy(update={"id": CRASH, "narrative": tables.own_narrative})
    batches = crash_batches(tables, tables.columns[tables.schema.crashes.name])
    own = (rows.filter(wanted) for _, rows in batches)
    written = (with_withheld_text(as_written(rows, data, tables.own_fields), rows, plan) for rows in own)
    records = rolled_up(pl.concat(written), data)
    for table in tables.details:
        batches_of_table = tables.batches(table, tables.columns[table.name])
        rows = pl.concat(_as_text(rows.filter(wanted), data) for _, _, rows in batches_of_table)
        if column := tables.narrative_column(table):
            texts = joined_texts(rows, column).select(record_id=CRASH, narrative="text")
            records = records.drop("narrative").join(texts, "record_id", "left")
        if table.withheld_texts:
            records = with_withheld_details(records, withheld_rows(rows, table))
        records = _with_rows(records, rows, table, plan, tables.fields)
    return with_severe_statements(records)


def _as_text(rows: pl.DataFrame, data: Data) -> pl.DataFrame:
    return pl.DataFrame([as_text(column, data.read.decimal).alias(column.name) for column in rows])


def _rows_title(plan: RecordPlan, table: str) -> str:
    return OWN_ROWS if plan.tables and table == plan.tables.crashes.name else ROWS_OF + table


def _with_rows(
    records: pl.DataFrame, rows: pl.DataFrame, table: Table, plan: RecordPlan, fields: Sequence[str]
) -> pl.DataFrame:
    """Add a line for each of a crash's rows, in alphabetical order, as agencies may list the worst hurt first."""
    summaries = [
        plan.summaries[name]
        for name in fields
        if name in plan.summaries and plan.source_of(name) not in plan.leakage.allow
    ]
    shown = dict.fromkeys(summary.field for summary in summaries if summary.table == table.name and summary.field)
    if not shown:
        return records
    cells = []
    for name in shown:
        written = written_field(rows, table.readings[name], plan.data.read)
        meanings = as_categories([written])[written.name].replace_strict(table.labels.get(name, {}), default=None)
        cells.append(pl.lit(f"{name}: ") + pl.lit(meanings.cast(pl.String).fill_null(written)))
    lines = rows.select(record_id=CRASH, line=pl.concat_str(cells, separator="; ", ignore_nulls=True))
    text = (
        pl.col("line").str.replace_all(r"\s+", " ").sort().str.join("\n").alias(FIELD + _rows_title(plan, table.name))
    )
    return records.join(lines.group_by("record_id").agg(text), "record_id", "left", maintain_order="left")
