"""Guards hold back records that the policy would grade. They change `deferred` and `reason`, and nothing else."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np
import polars as pl

from triage.audit import layout
from triage.decision.policies import Policy
from triage.leakage.control import Control
from triage.leakage.statements import Stated, worst_of
from triage.scoring.profile import NARRATIVE, TYPICAL, InputProfile

if TYPE_CHECKING:
    from triage.runs.run import Run

LOST_INPUT = "lost input"
STATED_OUTCOME = "stated outcome"
STATED_LOST = "marked as lost"
CONTROLLED = "controlled"
"""The column of narratives as the model reads them, after leakage control."""
Model = Callable[[pl.DataFrame], np.ndarray]
"""From records, with the column CONTROLLED, to their calibrated probabilities."""
HIGH_RISK_FIRST, LOW_RISK_FIRST = (2, 0, 1), (0, 2, 1)
"""Orders in which to try the places in TYPICAL."""


class Guard(Protocol):
    """What a guard says of a record must not depend on the other records."""

    name: ClassVar[str]
    """How its reasons start."""
    replaces_other_reasons: ClassVar[bool]
    """Whether it also speaks for a record that is deferred already. If so, it must hold back every suspect."""

    def suspects(self, records: pl.DataFrame) -> pl.Series:
        """Whether it could hold each record back, under any policy. It runs on every record, so it must be quick."""

    def reasons(self, suspects: pl.DataFrame, probabilities: np.ndarray, policy: Policy) -> pl.Series:
        """Why each of these is held back, or null if its grade may stand."""


class StatedOutcomeGuard:
    """Holds a record back if its narrative states a severe injury or a death, which a model may not have read."""

    name: ClassVar[str] = STATED_OUTCOME
    replaces_other_reasons: ClassVar[bool] = True

    def suspects(self, records: pl.DataFrame) -> pl.Series:
        severe = records["stated"] >= Stated.SEVERE_INJURY.value
        # A record that cannot be read keeps that as its reason: its cells may belong to another.
        return severe & records["fault"].is_null() if "fault" in records.columns else severe

    def reasons(self, suspects: pl.DataFrame, probabilities: np.ndarray, policy: Policy) -> pl.Series:
        return f"{STATED_OUTCOME}: " + suspects["stated"].cast(pl.String)


def with_stated(records: pl.DataFrame, clauses: pl.DataFrame) -> pl.DataFrame:
    """Records as guards take them: with the worst that each narrative states, from `Control.read`."""
    return records.with_columns(worst_of(clauses, len(records))["stated"])


@dataclass(frozen=True)
class _Loss:
    profile: InputProfile
    cause: str
    test: pl.Expr


@dataclass(frozen=True)
class LostInputGuard:
    """Holds a record back if it lacks an input, and a typical value in that place would change what is done with it."""

    name: ClassVar[str] = LOST_INPUT
    replaces_other_reasons: ClassVar[bool] = False

    inputs: Sequence[InputProfile]
    model: Model
    control: Control
    stated_lost: Collection[str] = ()
    """Inputs that are lost in every record, whatever they hold."""

    def suspects(self, records: pl.DataFrame) -> pl.Series:
        suspects = records.lazy().with_columns(suspect=self._is_suspect).select("suspect")
        return suspects.collect(engine="in-memory").to_series()

    def reasons(self, suspects: pl.DataFrame, probabilities: np.ndarray, policy: Policy) -> pl.Series:
        lost = suspects.lazy().select(self._is_lost).collect(engine="in-memory").to_numpy()
        actions, hangs = policy.actions(probabilities), np.zeros(len(suspects), dtype=bool)
        # One change is enough, so each record starts with the stand-ins that are likeliest to change it.
        is_graded_worst = actions == probabilities.shape[1] - 1
        for risks in np.where(is_graded_worst[:, None], LOW_RISK_FIRST, HIGH_RISK_FIRST).T:
            if len(rows := np.flatnonzero(~hangs)):
                trial = self._with_stand_ins(suspects[rows], lost[rows], risks[rows])
                hangs[rows] = policy.actions(self.model(trial)) != actions[rows]
        causes = [loss.cause for loss in self._losses]
        reasons: list[str | None] = [None] * len(suspects)
        for row, has_lost in zip(np.flatnonzero(hangs).tolist(), lost[hangs].tolist(), strict=True):
            reasons[row] = f"{LOST_INPUT}: {', '.join(compress(causes, has_lost))}"
        return pl.Series(reasons, dtype=pl.String)

    def _with_stand_ins(self, suspects: pl.DataFrame, lost: np.ndarray, risks: np.ndarray) -> pl.DataFrame:
        """The records with typical values, each of its own risk, in place of all that they have lost."""
        columns = {column.name: column for column in suspects.get_columns()}
        for place in np.flatnonzero(lost.any(axis=0)):
            stand_ins, spoilt = self._stand_ins(self._losses[place].profile), np.flatnonzero(lost[:, place])
            columns[stand_ins.name].scatter(spoilt, stand_ins[risks[spoilt]])
        return pl.DataFrame(columns)

    @cached_property
    def _losses(self) -> list[_Loss]:
        losses = []
        for profile in self.inputs:
            if profile.typical.is_empty():  # Training never had this input either.
                continue
            tests: dict[str, pl.Expr] = {fault: profile.tests[fault] for fault in profile.rare_losses}
            if profile.name in self.stated_lost:
                tests = {STATED_LOST: pl.repeat(True, pl.len())}
            losses += [_Loss(profile, f'"{profile.name}" is {fault}', test) for fault, test in tests.items()]
        return losses

    @cached_property
    def _is_lost(self) -> list[pl.Expr]:
        return [loss.test.fill_null(False).alias(loss.cause) for loss in self._losses]

    @cached_property
    def _is_suspect(self) -> pl.Expr:
        return pl.any_horizontal(False, *(loss.test for loss in self._losses)).fill_null(False)

    def _stand_ins(self, profile: InputProfile) -> pl.Series:
        return self._narrative_stand_ins if profile.column == NARRATIVE else profile.typical

    @cached_property
    def _narrative_stand_ins(self) -> pl.Series:
        """Of the sampled narratives, those that the model finds mild, middling and severe beside ordinary fields."""
        sample = next(profile.typical for profile in self.inputs if profile.column == NARRATIVE)
        sample = self.control.apply(sample).alias(CONTROLLED)
        records = sample.to_frame().with_columns(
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


def guards_for(
    inputs: Sequence[InputProfile], model: Model, control: Control, stated_lost: Collection[str] = ()
) -> list[Guard]:
    """Every guard, in the order in which their reasons take precedence."""
    return [StatedOutcomeGuard(), LostInputGuard(inputs, model, control, stated_lost)]


def guarded_records(run: "Run", part: str) -> np.ndarray:
    """Whether a guard could hold back each record of `run.forecast(run.key).part(part)`, at any operating point."""
    guarded = np.zeros(len(run.forecast(run.key).part(part)), dtype=bool)
    for suspects in suspects_by_guard(run, part).values():
        guarded |= suspects
    return guarded


def suspects_by_guard(run: "Run", part: str) -> dict[str, np.ndarray]:
    """The same for each guard, by its name. It is empty if the folder holds no records."""
    control_file = layout.control_file(0, run.key.setting)
    if not run.has_models or not run.files.has(layout.DATA) or not run.files.has(control_file):
        return {}
    held_out = run.forecast(run.key).part(part).select("record_id")
    records = held_out.join(run.files.read_table(layout.DATA), on="record_id", how="left", maintain_order="left")
    control = Control.model_validate(run.files.read_json(control_file))
    records = with_stated(records, control.read(records[NARRATIVE]))
    return {guard.name: guard.suspects(records).to_numpy() for guard in guards_for(run.profile, _no_model, control)}


def _no_model(records: pl.DataFrame) -> np.ndarray:
    raise AssertionError("A guard finds its suspects without the model.")
