"""What the guards would do with a run's own held-out records."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from triage.audit import layout
from triage.decision.policies import Graded
from triage.errors import InputError
from triage.leakage.control import Control
from triage.predictors.registry import build_in_order
from triage.runs.run import Run
from triage.scoring.guards import CONTROLLED, LOST_INPUT, LostInputGuard, guards_for, with_stated
from triage.scoring.point import OperatingPoint
from triage.scoring.profile import NARRATIVE
from triage.scoring.scorer import Scorer


def with_guards(run: Run, point: OperatingPoint, part: str) -> Graded:
    """A part of the run, with probabilities that the policy defers wherever a guard would hold the record back.

    That is exact at every threshold. But a model that is slow or outside the run is not asked, and then every record
    that has lost an input counts as held.
    """
    graded = run.forecast(run.key).graded(part)
    probabilities = graded.probabilities.copy()
    if (stored := _stored(run, part)) is None:
        return graded
    records, control = stored
    suspects = _suspects(run, records, control)
    if len(rows := np.flatnonzero(suspects[LOST_INPUT])) and (scorer := _quick_scorer(run, point)):
        del suspects[LOST_INPUT]
        guard = next(guard for guard in scorer.guards if isinstance(guard, LostInputGuard))
        lacking = records[rows].with_columns(control.apply(records[NARRATIVE][rows]).alias(CONTROLLED))
        probabilities[rows] = guard.worst_cases(lacking, probabilities[rows], point.policy)
    for held in suspects.values():
        probabilities[held] = np.nan
    return replace(graded, probabilities=probabilities)


def suspects_by_guard(run: Run, part: str) -> dict[str, np.ndarray]:
    """By a guard's name, whether it could hold back each record of the part. Empty if the folder holds no records."""
    stored = _stored(run, part)
    return _suspects(run, *stored) if stored else {}


def _stored(run: Run, part: str) -> tuple[pl.DataFrame, Control] | None:
    control_file = layout.control_file(0, run.key.setting)
    if not run.has_models or not run.files.has(layout.DATA) or not run.files.has(control_file):
        return None
    held_out = run.forecast(run.key).part(part).select("record_id")
    records = held_out.join(run.files.read_table(layout.DATA), on="record_id", how="left", maintain_order="left")
    control = Control.model_validate(run.files.read_json(control_file))
    return with_stated(records, control, control.read(records[NARRATIVE])), control


def _suspects(run: Run, records: pl.DataFrame, control: Control) -> dict[str, np.ndarray]:
    return {guard.name: guard.suspects(records).to_numpy() for guard in guards_for(run.profile, _no_model, control)}


def _no_model(records: pl.DataFrame) -> np.ndarray:
    raise AssertionError("A guard finds its suspects without the model.")


def _quick_scorer(run: Run, point: OperatingPoint) -> Scorer | None:
    with suppress(InputError):  # It needs something that the caller would have to trust or install.
        predictors = build_in_order([point.predictor], run.plan, {"fields", "narrative"}, trusted=())
        if all(predictor.thread_safe for predictor in predictors.values()):
            return run.scorer(point)
    return None
