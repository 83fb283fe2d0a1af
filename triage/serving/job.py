"""One month's work, in a process of its own: python -m triage.serving.job FOLDER

Every step can be done again without harm, so a job that was killed is simply started anew.
"""

import logging
import re
import sys
from collections.abc import Collection
from pathlib import Path

import polars as pl
from filelock import FileLock

from triage.config import Config
from triage.config.loading import load_config
from triage.config.plan import Plan
from triage.data.folders import table_files
from triage.data.header import name_key
from triage.data.personal import personal_kind
from triage.data.reader import read_batches
from triage.data.windows import crash_cells, open_tables, schema_of
from triage.errors import CheckFailed, InputError
from triage.rechecking.queueing import write_suspects
from triage.review.opening import open_queue
from triage.runs.run import Run
from triage.scoring.file_check import UnlikeColumns
from triage.serving.months import Month

MOST_GROUPS, LONGEST_GROUP_NAME = 500, 60


def work(month: Month) -> None:
    # A job outlives a server that is killed, so the next server's job may have to wait for it.
    with FileLock(month.folder / "job.lock"):
        if (status := month.status).state != "working":
            return
        names = [file.name for file in month.files]
        try:
            run = Run(status.run, status.trust)
            names += _column_names(run.plan)
            _steps(month, run, names)
        except UnlikeColumns as error:
            month.update(state="failed", error=error.findings, unlike=error.columns)
        except (InputError, CheckFailed) as error:
            month.update(state="failed", error=without_values(str(error), names, month.inputs), unlike=[])


def _steps(month: Month, run: Run, names: list[str]) -> None:
    status, notes = month.status, []
    month.update(step="Grading the crashes")
    grades = month.table("grades")
    run.score_file(month.inputs, grades, point=month.point, read=status.read, lost=status.lost, accept=status.accept)
    month.update(step="Making the reviewers' queue")
    open_queue(grades).close()
    plan = run.plan.reading_with(status.read)
    with table_files(month.inputs, month.folder) as files:
        is_coded = plan.data.target is not None and crash_cells(files, plan, plan.data.target) is not None
        crashes = files[0]
        if schema := schema_of(plan):
            crashes = next(iter(open_tables(files, schema, plan, []).pieces[schema.crashes.name].headers))
        count_by = _grouping_columns(next(read_batches(crashes.source, status.read, lenient=True)), plan)
    if not is_coded:
        notes.append(f'The files have no column "{plan.data.target}", so there are no codes to check.')
    else:
        month.update(step="Checking the officers' codes")
        try:
            write_suspects(_recheck_config(plan), month.inputs, month.table("suspects"))
        except InputError as error:  # Too few records, say. The grades still stand.
            notes.append(f"The codes could not be checked. {without_values(str(error), names, month.inputs)}")
    month.update(state="done", step="", error="", unlike=[], notes=notes, count_by=count_by)


def _recheck_config(plan: Plan) -> Config:
    """The month's codes are read as the run's were."""
    same = {"id", "target", "narrative", "severity_map", "missing", "read"}
    return load_config(
        {"scale": plan.scale.model_dump(), "data": plan.data.model_dump(include=same, exclude_none=True)}
    )


def _grouping_columns(crashes: pl.DataFrame, plan: Plan) -> list[str]:
    """Columns with a few short values, such as a county or a month, that name no person."""
    roles = {name_key(name) for name in (plan.data.id, plan.data.narrative, plan.data.target) if name}

    def groups(column: pl.Series) -> bool:
        is_short = not (column.str.len_chars() > LONGEST_GROUP_NAME).any()
        return is_short and 0 < column.drop_nulls().n_unique() <= min(MOST_GROUPS, len(column) / 2)

    return [
        each.name for each in crashes if name_key(each.name) not in roles and groups(each) and not personal_kind(each)
    ]


def _column_names(plan: Plan) -> list[str]:
    data, tables = plan.data, plan.tables.tables if plan.tables else []
    read = [data.reading(name).column for name in data.fields]
    of_tables = [name for table in tables for name in (table.name, *table.header)]
    return [*filter(None, [data.id, data.target, data.narrative]), *data.fields, *read, *of_tables]


def without_values(message: str, names: Collection[str], folder: Path) -> str:
    """An error for the page. Errors quote cells, and a file without a header has cells for its columns' names."""
    message = re.split(r" (?:Choose from:|Did you mean)", message.replace(str(folder), "The upload"))[0]
    known = sorted(names, key=len, reverse=True)
    for number, name in enumerate(known):
        message = message.replace(f'"{name}"', f"\0{number}\0")
    # A cell may hold quotation marks of its own, so everything from the first that is left to the last must go.
    message = re.sub(r'".*"', "(a value)", message, flags=re.DOTALL)
    return re.sub("\0(\\d+)\0", lambda found: f'"{known[int(found[1])]}"', message)


class _StepReporter(logging.Handler):
    def __init__(self, month: Month) -> None:
        super().__init__(logging.INFO)
        self.month = month

    def emit(self, record: logging.LogRecord) -> None:
        self.month.update(step=record.getMessage().rstrip("."))


if __name__ == "__main__":
    this_month = Month(Path(sys.argv[1]))
    logging.getLogger("triage").addHandler(logging.NullHandler())
    (counting_rows := logging.getLogger("triage.scoring.workers")).setLevel(logging.INFO)
    counting_rows.addHandler(_StepReporter(this_month))
    work(this_month)
