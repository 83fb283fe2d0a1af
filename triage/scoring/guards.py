"""Guards hold back records that the policy would grade. They change `deferred` and `reason`, and nothing else."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
import polars as pl

from triage.audit import layout
from triage.decision.policies import Policy
from triage.scoring.profile import NARRATIVE, TYPICAL, InputProfile

if TYPE_CHECKING:
    from triage.runs.run import Run

LOST_INPUT = "lost input"
STATED_LOST = "marked as lost"
Model = Callable[[pl.DataFrame], np.ndarray]
"""From records to their calibrated probabilities."""


class Guard(Protocol):
    """What a guard says of a record must not depend on the other records."""

    def suspects(self, records: pl.DataFrame) -> pl.Series:
        """Whether it could hold each record back, under any policy. It runs on every record, so it must be quick."""

    def reasons(self, suspects: pl.DataFrame, probabilities: np.ndarray, policy: Policy) -> pl.Series:
        """Why each of these is held back, or null if its grade may stand."""


@dataclass(frozen=True)
class _Loss:
    profile: InputProfile
    cause: str
    test: pl.Expr


@dataclass(frozen=True)
class LostInputGuard:
    """Holds a record back if it lacks an input, and a typical value in that place would change what is done with it."""

    inputs: Sequence[InputProfile]
    model: Model
    stated_lost: Collection[str] = ()
    """Inputs that are lost in every record, whatever they hold."""

    def suspects(self, records: pl.DataFrame) -> pl.Series:
        return records.with_columns(suspect=self._is_suspect)["suspect"]

    def reasons(self, suspects: pl.DataFrame, probabilities: np.ndarray, policy: Policy) -> pl.Series:
        found = suspects.with_columns(loss.test.alias(loss.cause) for loss in self._losses)
        # Three copies of each record: all that it has lost is replaced by low-risk, middling and high-risk values.
        count, causes = len(suspects), []
        trials = pl.concat([suspects] * len(TYPICAL), rechunk=True)
        for loss in self._losses:
            if len(rows := found[loss.cause].arg_true().to_numpy()):
                copy = np.repeat(np.arange(len(TYPICAL)), len(rows))
                places, values = copy * count + np.tile(rows, len(TYPICAL)), self._stand_ins(loss.profile).gather(copy)
                trials = trials.with_columns(trials[loss.profile.column].clone().scatter(places, values))
                causes.append(pl.when(found[loss.cause]).then(pl.lit(loss.cause)))
        actions = policy.actions(self.model(trials)).reshape(len(TYPICAL), count)
        hangs = (actions != policy.actions(probabilities)).any(axis=0)
        reason = pl.lit(f"{LOST_INPUT}: ") + pl.concat_str(causes, separator=", ", ignore_nulls=True)
        return pl.select(pl.when(pl.Series(hangs)).then(reason)).to_series()

    @cached_property
    def _losses(self) -> list[_Loss]:
        losses = []
        for profile in self.inputs:
            if profile.typical.is_empty():  # Training never had this input either.
                continue
            tests: dict[str, pl.Expr] = {fault: profile.tests[fault] for fault in profile.rare_losses}
            if profile.name in self.stated_lost:
                tests = {STATED_LOST: pl.lit(True)}
            losses += [_Loss(profile, f'"{profile.name}" is {fault}', test) for fault, test in tests.items()]
        return losses

    @cached_property
    def _is_suspect(self) -> pl.Expr:
        return pl.any_horizontal(False, *(loss.test for loss in self._losses)).fill_null(False)

    def _stand_ins(self, profile: InputProfile) -> pl.Series:
        return self._narrative_stand_ins if profile.column == NARRATIVE else profile.typical

    @cached_property
    def _narrative_stand_ins(self) -> pl.Series:
        """Of the sampled narratives, those that the model finds mild, middling and severe beside ordinary fields."""
        sample = next(profile.typical for profile in self.inputs if profile.column == NARRATIVE)
        records = sample.to_frame(NARRATIVE).with_columns(
            *(
                pl.lit(profile.typical[1]).alias(profile.column)
                for profile in self.inputs
                if profile.column != NARRATIVE
            ),
            record_id=pl.format("typical-{}", pl.int_range(pl.len())),
        )
        probabilities = self.model(records)
        severity = (probabilities * np.arange(probabilities.shape[1])).sum(axis=1)
        ranks = np.rint(np.array(TYPICAL) * (len(sample) - 1)).astype(np.int64)
        return sample.gather(np.argsort(severity, kind="stable")[ranks])


def guards_for(inputs: Sequence[InputProfile], model: Model, stated_lost: Collection[str] = ()) -> list[Guard]:
    """Every guard, in the order in which their reasons take precedence."""
    return [LostInputGuard(inputs, model, stated_lost)]


def guarded_records(run: "Run", part: str) -> np.ndarray:
    """Whether a guard could hold back each record of `run.forecast(run.key).part(part)`, at any operating point."""
    held_out = run.forecast(run.key).part(part).select("record_id")
    guarded = np.zeros(len(held_out), dtype=bool)
    if run.folder.manifest.kind != "run" or not run.folder.has(layout.DATA):
        return guarded
    records = held_out.join(run.folder.read_table(layout.DATA), on="record_id", how="left", maintain_order="left")
    for guard in guards_for(run.profile, _no_model):
        guarded |= guard.suspects(records).to_numpy()
    return guarded


def _no_model(records: pl.DataFrame) -> np.ndarray:
    raise AssertionError("A guard finds its suspects without the model.")
