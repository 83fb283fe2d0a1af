"""The final table of a queue, its figures, and its grades as training labels."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from triage.config import Review, require_square
from triage.config.loading import validate
from triage.data.databases import takes_addresses
from triage.data.header import name_key
from triage.data.values import with_points
from triage.review.batch_input import MovedData, input_columns
from triage.review.figures import agreement, reviewer_figures, service_figures, system_figures
from triage.review.opening import DECISIONS
from triage.review.question import CANNOT_TELL
from triage.review.queue import Queue
from triage.review.sheets import shown
from triage.review.verification import require_whole
from triage.scoring.batch import open_batch
from triage.severity import DEFAULT_SCALE, Scale

SOURCES = ("model", "reviewer", "adjudicated", "open")


@dataclass(frozen=True)
class Results:
    table: pl.DataFrame
    """One row for each record, in order: `record_id`, `grade`, `source`, `status`, `reviewers` and `notes`."""
    figures: dict[str, Any]


def summarise(queue: Queue, confusion: Sequence[Sequence[float]] | None = None) -> Results:
    """Check the chain, then read it. `confusion`, assumed of reviewers, replaces the run's `review.confusion`."""
    require_whole(queue)
    with queue.reading():
        table, answers, head, progress = queue.settled(), queue.answers(), queue.head, queue.progress()
    about, severity = queue.definition.about, f"{DECISIONS}.parquet" in queue.definition.files
    figures: dict[str, Any] = {"synthetic": queue.definition.synthetic, "queue": asdict(progress)}
    columns = ["record_id", "grade", "source", "status"]
    scale = Scale.model_validate(about.get("scale", DEFAULT_SCALE))
    if severity:
        table = final_grades(queue.table(DECISIONS), table)
        assumed = validate(Review, {"confusion": confusion or about["confusion"]}, "Reviewers").confusion
        require_square("--reviewer-confusion", assumed, scale)
        figures["system"] = system_figures(table, np.array(about["cost"]), scale)
        figures["in_service"] = service_figures(table, scale, None if assumed is None else np.array(assumed))
        columns += ["decision", "deferred", "inclusion_probability"]
    truth = table.select("item", "truth") if severity else table.select("item", truth=pl.lit(None, pl.String))
    graded = answers.filter(kind="answer").join(truth, "item", maintain_order="left")
    by_name = sorted(graded.partition_by("reviewer", as_dict=True).items())
    figures |= {
        "records": len(table),
        "sources": {source: int((table["source"] == source).sum()) for source in SOURCES},
        "cannot_tell": int((table["status" if severity else "grade"] == CANNOT_TELL).sum()),
        "all_reviewers": reviewer_figures(graded, scale),
        "reviewers": {name: reviewer_figures(rows, scale) for (name,), rows in by_name},
        "agreement": agreement(graded, queue.question.values),
        "events": head.number,
        "head": head.hash,
    }
    people = answers.group_by("item").agg(
        reviewers=pl.col("reviewer").str.join("; "), notes=pl.col("note").str.join("; ").replace("", None)
    )
    table = table.join(people, "item", "left", maintain_order="left")
    return Results(table.select(*columns, "reviewers", "notes"), figures)


def final_grades(decisions: pl.DataFrame, settled: pl.DataFrame) -> pl.DataFrame:
    """People's grade where they gave one, and the model's where it decided and nobody disputes it. Else none."""
    rows = decisions.with_columns(item=pl.int_range(pl.len()))
    rows = rows.join(settled.drop("record_id"), "item", "left", maintain_order="left")
    judged, automatic = pl.col("grade").replace(CANNOT_TELL, None), ~pl.col("deferred")
    stands = judged.is_null() & automatic & pl.col("status").ne_missing("disputed")
    queued = pl.col("position").is_not_null()
    # A queue that does not state its probabilities, as 0.1.0's do not, drew every automatic decision with the same one.
    equal = pl.when("deferred").then(1.0).otherwise((queued & automatic).sum() / automatic.sum())
    inclusion = pl.col("inclusion_probability") if "inclusion_probability" in decisions.columns else equal
    return rows.with_columns(
        judged=judged,
        grade=pl.when(stands).then("decision").otherwise(judged),
        source=pl.when(stands).then(pl.lit("model")).when(judged.is_null()).then(pl.lit("open")).otherwise("source"),
        status=pl.when(grade=CANNOT_TELL).then("grade").otherwise("status"),
        inclusion_probability=pl.when(queued).then(inclusion),
    )


@takes_addresses("data")
def with_input_columns(
    table: pl.DataFrame, batch_path: Path, names: Sequence[str], run: Path | None = None, data: MovedData = None
) -> pl.DataFrame:
    """The final table of a scored file, with columns of its input. One whose name is taken becomes `input.NAME`."""
    batch = open_batch(batch_path)
    columns = input_columns(batch, batch.run(run), list(dict.fromkeys(names)), data)
    return table.hstack(columns.rename({name: f"input.{name}" for name in columns.columns if name in table.columns}))


def training_labels(queue: Queue) -> pl.DataFrame:
    """The records that people graded, under the input's own column names. The model's own grades are never labels."""
    graded = queue.settled().filter(pl.col("grade") != CANNOT_TELL)
    names = queue.definition.about.get("columns") or {"id": "record_id", "target": "grade", "narrative": "narrative"}
    taken = {name_key(name) for name in (*names.values(), "narrative") if name}
    content = shown(queue, graded["item"].to_list(), taken)
    if queue.definition.about.get("decimal") == ",":  # The labels may be read without that option.
        content = content.with_columns(with_points(pl.exclude("narrative")))
    content = content.rename({"narrative": names["narrative"]}) if names["narrative"] else content.drop("narrative")
    return graded.select(pl.col("record_id").alias(names["id"]), pl.col("grade").alias(names["target"])).hstack(content)
