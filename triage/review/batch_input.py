"""What a scored batch's input says of its records, read again as it was written."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from triage.config import ReadOptions
from triage.config.plan import Plan
from triage.data.fields import source_columns
from triage.data.folders import TableFile, table_files
from triage.data.reader import read_header
from triage.data.records import roll_up, with_withheld_text
from triage.data.windows import crash_cells, open_tables, schema_of, unjoined_batches
from triage.errors import InputError, suggestion
from triage.review.written import as_written, with_severe_statements, written_crashes
from triage.runs.run import Run
from triage.scoring.batch import Batch
from triage.severity.grading import grade

MovedData = Path | str | Sequence[Path | str] | None


def reading_plan(batch: Batch, run: Run) -> Plan:
    """The run's plan, with the options that this batch was read with."""
    return run.plan.reading_with(ReadOptions.model_validate(batch.folder.manifest.config["read"]))


def queued_records(
    files: Sequence[TableFile], plan: Plan, fields: list[str], queued: pl.DataFrame
) -> Iterable[pl.DataFrame]:
    """The `queued` rows, which are in order of `item`, each with its narrative and fields as they were written."""
    if schema := schema_of(plan):
        crashes = written_crashes(open_tables(files, schema, plan, fields), queued["record_id"])
        return [queued.join(crashes, "record_id", maintain_order="left")]
    rows = _written_rows(files, plan, fields)
    return (each.drop("record_id").join(_within(queued, each), "item", maintain_order="left") for each in rows)


def input_columns(batch: Batch, run: Run, names: Sequence[str], data_path: MovedData = None) -> pl.DataFrame:
    """These columns of the batch's crash table, as they were written, with a row for each of its records."""
    plan = reading_plan(batch, run)
    ids, columns = pl.concat(grades.select("record_id") for grades in batch.grades()), []
    with table_files(batch.source(data_path)) as files:
        for name in names:
            if (rows := crash_cells(files, plan, name)) is None:
                header = plan.tables.crashes.header if plan.tables else read_header(files[0].source, plan.data.read)
                raise InputError(
                    f'The crashes of {batch.path.name} have no column "{name}". {suggestion(name, header)}'
                )
            if schema_of(plan):
                rows = ids.join(roll_up(rows.drop_nulls("record_id")), "record_id", "left", maintain_order="left")
            columns.append(rows["cell"].alias(name))
    return pl.DataFrame(columns)


def _within(queued: pl.DataFrame, part: pl.DataFrame) -> pl.DataFrame:
    """The queued rows that a part of the input holds. Both are in order of `item`."""
    return queued.slice(queued["item"].search_sorted(part["item"][0]), len(part))


def _written_rows(files: Sequence[TableFile], plan: Plan, fields: list[str]) -> Iterator[pl.DataFrame]:
    columns, start = [*source_columns(plan.data, fields), *plan.data.texts], 0
    for _, table in unjoined_batches(files, plan, columns, typed=False):
        rows = with_severe_statements(with_withheld_text(as_written(table, plan.data, fields, start + 1), table, plan))
        yield rows.with_columns(item=pl.int_range(start, start + len(rows)))
        start += len(rows)


def coded_levels(files: Sequence[TableFile], plan: Plan, ids: pl.Series) -> pl.Series | None:
    """The index of the level that the input itself gives each record. None if it has no severities."""
    data = plan.data
    if data.target is None or (rows := crash_cells(files, plan, data.target)) is None:
        return None
    levels = grade(rows["cell"], plan.scale, f'{files[0].label}, column "{data.target}"', data.severity_map)
    if schema_of(plan):
        worst = roll_up(rows.select("record_id", level=levels))
        return ids.to_frame().join(worst, "record_id", "left", maintain_order="left")["level"]
    return levels
