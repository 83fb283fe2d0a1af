"""Replace or keep: a run fitted again with what reviewers graded, and judged on the same held-out records."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from triage.audit import layout
from triage.audit.manifest import FORMAT_VERSION
from triage.config import ReadOptions
from triage.config.plan import Plan
from triage.counting.batches import open_batches, source_of
from triage.data.databases import takes_addresses
from triage.data.joining import Joined
from triage.data.records import ADDED, usable
from triage.data.splits import HELD_OUT, PARTS, narrative_copies, parts_of, split_records
from triage.errors import InputError
from triage.predictors.registry import for_refit
from triage.report.comparison import compare
from triage.review import CANNOT_TELL, is_queue, queue_beside
from triage.review.opening import open_queue
from triage.review.verification import require_whole
from triage.review.written import WRITTEN
from triage.runs.experiment import run_planned
from triage.runs.planning import Planned
from triage.runs.run import Run
from triage.runs.screening import screen
from triage.scoring.batch import Batch
from triage.scoring.pipeline import available_inputs
from triage.scoring.scorer import read_records

FIGURES = {"log_loss": "log loss", "cost": "cost", "missed_ka": "share of severe crashes missed"}


@dataclass(frozen=True)
class Verdict:
    replace: bool
    reason: str
    run: Path
    """The retrained run, which is sealed whatever the verdict."""
    added: int
    passed_over: int
    """Reviewed records that the run already has, or that repeat a held-out record's narrative."""
    differences: dict[str, Any]
    """The retrained run's figures less the current one's, on the test records, each with its 95% interval."""


@takes_addresses("data")
def retrain(current: Run, paths: Sequence[str | Path], out: Path | None, data: Sequence[str | Path] = ()) -> Verdict:
    """Reviewed records join the training rows and no other part. `data` names any scored files that have moved."""
    if not current.has_models or not current.folder.has(layout.DATA):
        raise InputError(f"{current.path.name} holds no training records. Name the run itself, or its full export.")
    batches, plan = open_batches(paths), _plan_to_refit(current)
    if batches[0].point.policy.scale.levels != plan.scale.levels:
        raise InputError(f"{batches[0].path.name} was reviewed on another scale than that of {current.path.name}.")
    stored = _stored_records(current)
    parts = parts_of(stored, split_records(usable(stored), plan), 0)
    screened = screen(parts["train"], plan)
    plan = for_refit(plan, available_inputs(plan, screened.fields), current.trust, current.manifest.models)

    reviewed = pl.concat(_reviewed_records(batch, plan, screened.fields, data) for batch in batches)
    added = _new_to(reviewed, stored, pl.concat(parts[part] for part in HELD_OUT))
    if added.is_empty():
        raise InputError("These batches have no reviewed record that is new to the run. Have people review them first.")
    added = added.with_columns(pl.lit(True).alias(ADDED), weight=parts["train"]["weight"].mean())
    records = pl.concat([stored, added], how="diagonal")
    note = f"{len(added):,} reviewed records were added to the training rows of the run {current.digest[:12]}."
    planned = Planned(plan, [], Joined(records, []), records, split_records(usable(records), plan), screened, [note])
    path = run_planned(
        planned,
        out,
        parents=[current.digest, *(batch.digest for batch in batches)],
        read=[file for folder in (current.folder, *(b.folder for b in batches)) for file in folder.manifest.inputs],
        written=current.table(WRITTEN) if current.folder.has(layout.table_file(WRITTEN)) else None,
    )
    paired = compare([current, Run(path, current.trust)]).paired
    if paired.is_empty():
        raise InputError(f"{current.path.name} has too few test records for a verdict. The retrained run is {path}.")
    # Each run defers other records, so their probabilities can be compared only with nothing deferred.
    at_points, undeferred = paired.to_dicts()
    differences = at_points | {name: value for name, value in undeferred.items() if name.startswith("log_loss")}
    return Verdict(*judge(differences), path, len(added), len(reviewed) - len(added), differences)


def judge(differences: dict[str, Any]) -> tuple[bool, str]:
    """Replace only if the probabilities are surely better, and neither cost nor missed severe crashes surely worse."""
    if worse := [words for name, words in FIGURES.items() if (differences[f"{name}_difference_low"] or 0) > 0]:
        return False, f"The retrained model has a higher {' and '.join(worse)}, beyond chance."
    if (differences["log_loss_difference_high"] or 0) < 0:
        return True, "Its probabilities are better beyond chance, and it is not shown to cost or miss more."
    return False, "The retrained model is not better beyond chance, and a change of model breaks the trend."


def _plan_to_refit(current: Run) -> Plan:
    """In today's format. It is mirrored to no server, since a run from someone else could name any."""
    values = current.plan.model_dump()
    values["tracking"] |= {"uri": None}
    if current.manifest.format_version < FORMAT_VERSION:
        values["split"] |= {"by": "column", "column": "part", "repeats": 1}
    return Plan.stored(values, FORMAT_VERSION, current.path.name)


def _stored_records(current: Run) -> pl.DataFrame:
    """An earlier format dealt records in another way, so each of its records is told its part."""
    records = current.folder.read_table(layout.DATA)
    if current.manifest.format_version == FORMAT_VERSION:
        return records
    dealt = current.folder.read_table(layout.SPLITS).filter(pl.col("part").is_in(PARTS), split=0)
    return records.drop("split_key").join(
        dealt.select("record_id", split_key="part"), "record_id", maintain_order="left"
    )


def _reviewed_records(batch: Batch, plan: Plan, fields: list[str], data: Sequence[str | Path]) -> pl.DataFrame:
    """The records that people graded, with that grade as their truth. The model's own grades are never labels."""
    if not is_queue(queue_beside(batch.path)):
        raise InputError(f"{batch.path.name} has no reviews. Leave it out, or start them with `triage review serve`.")
    with closing(open_queue(batch.path)) as queue:
        require_whole(queue)
        graded = queue.settled().filter(pl.col("grade") != CANNOT_TELL).select("item", truth="grade")
    read = ReadOptions.model_validate(batch.folder.manifest.config["read"])
    found, start = [], 0
    for records in read_records(source_of(batch, data), plan, fields, read):
        numbered = records.with_columns(item=pl.int_range(start, start + len(records)))
        found.append(numbered.join(graded, "item", maintain_order="left"))
        start += len(records)
    reviewed = pl.concat(found)
    if "fault" in reviewed.columns:
        reviewed = reviewed.filter(pl.col("fault").is_null())
    # A record that is named after its row has no id that another file could share.
    by_row = pl.format("row-{} of {}", pl.col("item") + 1, pl.lit(batch.digest[:12]))
    record_id = pl.when(pl.col("record_id").str.contains(r"^row-\d+$")).then(by_row).otherwise("record_id")
    return reviewed.with_columns(record_id=record_id).drop("item", "fault", strict=False)


def _new_to(reviewed: pl.DataFrame, stored: pl.DataFrame, held_out: pl.DataFrame) -> pl.DataFrame:
    first_with_text = narrative_copies(pl.concat([held_out["narrative"], reviewed["narrative"]]))[len(held_out) :]
    fresh = reviewed.filter(np.asarray(first_with_text >= len(held_out)))
    # Where records have no ids, a held-out one is known by all its values.
    values = [name for name in reviewed.columns if name not in ("record_id", "truth")]
    fresh = fresh.join(held_out, values, "anti", nulls_equal=True, maintain_order="left")
    fresh = fresh.join(stored, "record_id", "anti", maintain_order="left")
    return fresh.unique("record_id", keep="last", maintain_order=True)
