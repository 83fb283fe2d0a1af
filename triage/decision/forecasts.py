"""One predictor's logits on held-out records, calibrated and with its policies fixed on validation rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from triage.config import PolicyName
from triage.config.plan import Plan
from triage.decision.calibration import Calibrator
from triage.decision.policies import Graded, Policy
from triage.decision.rule import fit_rule
from triage.decision.version_1 import tuned_penalty
from triage.severity import Scale
from triage.severity.grading import level_indices, level_names


class Key(NamedTuple):
    split: int
    setting: str
    predictor: str


@dataclass(frozen=True)
class Forecast:
    rows: pl.DataFrame
    """`record_id`, `part`, `unit`, `truth`, `weight`, the logits and `failure`."""
    calibrator: Calibrator
    scale: Scale
    _graded: dict[tuple[str, str], Graded] = field(default_factory=dict, init=False, repr=False, compare=False)

    def part(self, name: str) -> pl.DataFrame:
        return self.rows.filter(pl.col("part") == name)

    def graded(self, part: str, calibration: str = "scaled") -> Graded:
        if (part, calibration) not in self._graded:
            self._graded[part, calibration] = self._grade(self.part(part), calibration)
        return self._graded[part, calibration]

    def _grade(self, rows: pl.DataFrame, calibration: str) -> Graded:
        logits, truth, weight = _arrays(rows, self.scale)
        calibrator = self.calibrator if calibration == "scaled" else Calibrator()
        return Graded(calibrator.probabilities(logits), truth, weight)


def _arrays(rows: pl.DataFrame, scale: Scale) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The logits, which are NaN after a failure, the truth and the weights."""
    logits = np.where(
        rows["failure"].is_null().to_numpy()[:, None], rows.select(scale.logit_columns).to_numpy(), np.nan
    )
    return logits, level_indices(rows["truth"], scale), rows["weight"].to_numpy()


def fit_forecasts(logits: pl.DataFrame, plan: Plan) -> tuple[dict[Key, Forecast], dict[Key, Policy]]:
    """Each predictor's calibrated forecast and its policy, from validation rows alone."""
    forecasts, policies = {}, {}
    for key, rows in logits.partition_by(*Key._fields, as_dict=True).items():
        validation = _arrays(rows.filter(part="validation"), plan.scale)
        calibrator, policies[Key(*key)] = fit_rule(*validation, plan.scale, plan.calibration, plan.decision)
        forecasts[Key(*key)] = Forecast(rows, calibrator, plan.scale)
    if plan.tunes_penalty:
        policies = {key: compared_policy(plan.decision.policy, forecasts, key, plan) for key in forecasts}
    return forecasts, policies


def compared_policy(
    name: PolicyName, forecasts: Mapping[Key, Forecast], key: Key, plan: Plan, calibration: str = "scaled"
) -> Policy:
    """Any policy at the plan's costs and coverage, for the tables that set policies side by side."""
    validation, policy = forecasts[key].graded("validation", calibration), Policy.of(plan.decision, plan.scale, name)
    if plan.tunes_penalty and policy.flag_from is not None:
        rival = published(forecasts, key, plan, "validation")
        policy = policy.cautious(tuned_penalty(validation, rival, plan.decision))
    return policy.covering(validation, plan.decision.coverage)


def baseline_key(forecasts: Mapping[Key, Forecast], key: Key, plan: Plan) -> Key:
    """The predictor that stands for the published system: the run's baseline if it was fitted, or else this one."""
    baseline = key._replace(predictor=plan.decision.baseline)
    return baseline if baseline in forecasts else key


def published(forecasts: Mapping[Key, Forecast], key: Key, plan: Plan, part: str) -> Graded:
    """The class-balanced probabilities that the published rule, most probable class by confidence, decides from."""
    forecast = forecasts[baseline_key(forecasts, key, plan)]
    if plan.balanced and plan.calibration.endswith("temperature"):
        return forecast.graded(part)
    return balanced(forecast.graded(part), forecast.graded("validation"))


def balanced(sample: Graded, validation: Graded) -> Graded:
    """The probabilities that a model trained with equal class weights would give, as the published one was."""
    shares = np.bincount(validation.truth, validation.weight, sample.probabilities.shape[1]) / validation.weight.sum()
    odds = sample.probabilities / (shares + 0.5 / len(validation.truth))
    return replace(sample, probabilities=odds / odds.sum(axis=1, keepdims=True))


def decided(probabilities: np.ndarray, failure: pl.Series, policy: Policy) -> pl.DataFrame:
    """The columns that `score` writes after `record_id`. A deferred record keeps its provisional decision."""
    decision, risk = policy.decide(probabilities)
    expected_cost = (probabilities * np.array(policy.cost).T[decision]).sum(axis=1)
    columns = dict(zip(policy.scale.probability_columns, probabilities.T, strict=True)) | {
        "decision": level_names(decision, policy.scale).set(pl.Series(np.isnan(risk)), None),
        "deferred": policy.defers(risk) | failure.is_not_null().to_numpy(),
        "expected_cost": expected_cost,
        "reason": failure.fill_null(pl.Series([None, policy.doubt]).gather(policy.defers(risk).astype(np.int64))),
    }
    return pl.DataFrame(columns, nan_to_null=True)
