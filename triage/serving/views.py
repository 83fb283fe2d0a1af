"""What the analyst's page shows of a month, and the tables that it downloads."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import polars as pl

from triage.counting.counts import BASIS_MEANS, count
from triage.data.reader import read_table
from triage.data.writer import EXCEL_ROWS, csv_bytes, workbook
from triage.errors import CheckFailed, InputError
from triage.rechecking.results import recheck_results
from triage.review import Queue
from triage.review.access import admitted
from triage.review.results import summarise, with_input_columns
from triage.scoring.batch import open_batch
from triage.scoring.drift import FEWEST_RECORDS
from triage.serving.months import LISTS, List, Month

PRECISION = 0.1
WIDEST_COLUMN = 80


def describe(month: Month, origin: str, crashed: bool) -> dict[str, Any]:
    """Figures, and the names of files, columns and reviewers. Nothing here is a value from a record."""
    status = month.status
    view = status.model_dump(include={"name", "state", "step", "error", "unlike", "notes", "count_by"})
    view |= {"number": month.number, "files": [file.name for file in month.files]}
    if crashed and status.state == "working":
        return view | {"state": "failed", "error": "The work stopped unexpectedly, perhaps for lack of memory."}
    if status.state != "done":
        return view
    try:
        return view | _results(month, origin)
    except (InputError, CheckFailed) as error:  # The other months must still be shown.
        return view | {"state": "damaged", "problem": str(error)}


def _results(month: Month, origin: str) -> dict[str, Any]:
    queues, events = {}, []
    for which in LISTS:
        if path := month.queue_path(which):
            with closing(Queue(path)) as queue:
                progress = asdict(queue.progress())
                events.append(queue.head.number)
            links = [
                {"name": person.name, "adjudicates": person.adjudicates}
                | {"link": f"{origin}/review/{month.number}/{which}/?token={token}"}
                for token, person in admitted(path).items()
            ]
            queues[which] = progress | {"links": links}
    return {"queues": queues} | _figures(month, tuple(events))


@lru_cache(maxsize=256)
def _figures(month: Month, _events: tuple[int, ...]) -> dict[str, Any]:
    """They change only when a review is added."""
    facts, counts = open_batch(month.table("grades")).facts, count(month.table("grades"), precision=PRECISION)
    figures = {
        "records": facts.records,
        "deferred": facts.deferred,
        "drift": facts.drift.warnings,
        "drift_checked": facts.records >= FEWEST_RECORDS,
        "warnings": facts.warnings,
        "counts": counts.overall.to_dicts(),
        "severe": counts.severe["level"],
        "basis": BASIS_MEANS[counts.severe["basis"]],
        "needed": counts.needed,
    }
    if path := month.queue_path("suspects"):
        with closing(Queue(path)) as queue:
            figures["recheck"] = recheck_results(queue).figures
    return figures


def final_grades(month: Month, by: Sequence[str]) -> pl.DataFrame:
    batch = open_batch(month.table("grades"))
    with closing(open_list(month, "grades")) as queue:
        table = summarise(queue).table.drop("inclusion_probability")
    table = table.hstack(pl.concat(batch.grades()).select(*batch.point.policy.scale.probability_columns, "reason"))
    return with_input_columns(table, batch.path, by) if by else table


def suspects(month: Month) -> pl.DataFrame:
    open_list(month, "suspects").close()
    return read_table(month.table("suspects")).with_columns(pl.col("doubt").cast(pl.Float64))


def corrections(month: Month) -> pl.DataFrame:
    with closing(open_list(month, "suspects")) as queue:
        return recheck_results(queue).corrections


def open_list(month: Month, which: List) -> Queue:
    if month.status.state != "done" or not (path := month.queue_path(which)):
        raise InputError(f"This month has no {which} yet.")
    return Queue(path)


def for_excel(table: pl.DataFrame, title: str) -> tuple[bytes, str]:
    """A workbook and its suffix, or a CSV file if there are more rows than a workbook holds."""
    if len(table) > EXCEL_ROWS:
        return csv_bytes(table), "csv"

    def lay_out(sheet: Any, _: Any) -> None:
        for position, column in enumerate(table):
            longest = column.head(1000).cast(pl.String).str.len_chars().to_numpy()
            width = max([len(column.name), *(length for length in longest if length > 0)])
            sheet.set_column(position, position, min(width + 3, WIDEST_COLUMN))
        sheet.autofilter(0, 0, len(table), table.width - 1)

    return workbook(table, title, title, lay_out), "xlsx"
