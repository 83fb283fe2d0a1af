"""Guards hold back records that the policy would grade. They change `deferred` and `reason`, and nothing else."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import ClassVar, Protocol

import numpy as np
import polars as pl

from triage.data.records import WITHHELD_TEXT
from triage.decision.policies import Policy
from triage.leakage.control import Control
from triage.leakage.statements import Stated, worst_of
from triage.scoring.profile import NARRATIVE, TYPICAL, InputProfile

LOST_INPUT = "lost input"
STATED_OUTCOME = "stated outcome"
STATED_LOST = "marked as lost"
CONTROLLED = "controlled"
"""The column of narratives as the model reads them, after leakage control."""
Model = Callable[[pl.DataFrame], np.ndarray]
"""From records, with the column CONTROLLED, to their calibrated probabilities."""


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
    """Holds a record back if any of its texts states a severe injury or a death, which a model may not have read."""

    name: ClassVar[str] = STATED_OUTCOME
    replaces_other_reasons: ClassVar[bool] = True

    def suspects(self, records: pl.DataFrame) -> pl.Series:
        severe = records["stated"] >= Stated.SEVERE_INJURY.value
        # A record that cannot be read keeps that as its reason: its cells may belong to another.
        return severe & records["fault"].is_null() if "fault" in records.columns else severe

    def reasons(self, suspects: pl.DataFrame, probabilities: np.ndarray, policy: Policy) -> pl.Series:
        return f"{STATED_OUTCOME}: " + suspects["stated"].cast(pl.String)


def with_stated(records: pl.DataFrame, control: Control, clauses: pl.DataFrame) -> pl.DataFrame:
    """Records as guards take them: with the worst that each one states. `clauses` are those of their narratives."""
    if WITHHELD_TEXT in records.columns:
        clauses = pl.concat([clauses, control.read(records[WITHHELD_TEXT])])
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
        return pl.Series("suspect", self._lost(records).sum(axis=1) > 0)

    def reasons(self, suspects: pl.DataFrame, probabilities: np.ndarray, policy: Policy) -> pl.Series:
        lost = self._lost(suspects)
        actions = policy.actions(probabilities)
        hangs = np.any([policy.actions(trial) != actions for trial in self._trials(suspects, lost)], axis=0)
        causes = [loss.cause for loss in self._losses]
        reasons: list[str | None] = [None] * len(suspects)
        for row, has_lost in zip(np.flatnonzero(hangs).tolist(), lost[hangs].tolist(), strict=True):
            reasons[row] = f"{LOST_INPUT}: {', '.join(compress(causes, has_lost))}"
        return pl.Series(reasons, dtype=pl.String)

    def worst_cases(self, suspects: pl.DataFrame, probabilities: np.ndarray, policy: Policy) -> np.ndarray:
        """Probabilities that the policy defers at just those thresholds at which it, or this guard, defers each."""
        cases = np.stack([probabilities, *self._trials(suspects, self._lost(suspects))])
        grades, risks = np.stack([policy.decide(case) for case in cases], axis=1)
        worst = cases[risks.argmax(axis=0), np.arange(len(suspects))]
        worst[(grades != grades[0]).any(axis=0)] = np.nan
        return worst

    def _lost(self, records: pl.DataFrame) -> np.ndarray:
        """(records, losses): which of `_losses` each has."""
        if not self._losses:
            return np.zeros((len(records), 0), dtype=bool)
        return records.select(self._is_lost).to_numpy()

    def _trials(self, suspects: pl.DataFrame, lost: np.ndarray) -> np.ndarray:
        """(trials, records, levels): the probabilities with values of each typical risk in place of all that is lost.

        They are scored as one batch, since the suspects are usually few and each batch has a fixed cost.
        """
        risk, row = np.divmod(np.arange(len(TYPICAL) * len(suspects)), len(suspects))
        columns = {column.name: column for column in suspects[row].get_columns()}
        for place in np.flatnonzero(lost.any(axis=0)):
            stand_ins, spoilt = self._stand_ins(self._losses[place].profile), np.flatnonzero(lost[row, place])
            columns[stand_ins.name].scatter(spoilt, stand_ins[risk[spoilt]])
        return self.model(pl.DataFrame(columns)).reshape(len(TYPICAL), len(suspects), -1)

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
