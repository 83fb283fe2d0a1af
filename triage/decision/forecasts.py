"""One predictor's logits on held-out records, calibrated and with its policies fixed on validation rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from triage.config import Config, PolicyName
from triage.data.records import class_indices, class_names
from triage.decision.calibration import Calibrator
from triage.decision.policies import Graded, Policy
from triage.decision.version_1 import tuned_penalty
from triage.severity import CLASSES

LOGITS = [f"logit_{name}" for name in CLASSES]
PROBABILITIES = [f"p_{name}" for name in CLASSES]


class Key(NamedTuple):
    split: int
    setting: str
    predictor: str


@dataclass(frozen=True)
class Forecast:
    rows: pl.DataFrame
    """`record_id`, `part`, `unit`, `truth`, `weight`, the logits and `failure`."""
    calibrator: Calibrator
    _graded: dict[tuple[str, str], Graded] = field(default_factory=dict, init=False, repr=False, compare=False)

    def part(self, name: str) -> pl.DataFrame:
        return self.rows.filter(pl.col("part") == name)

    def graded(self, part: str, calibration: str = "scaled") -> Graded:
        if (part, calibration) not in self._graded:
            self._graded[part, calibration] = self._grade(self.part(part), calibration)
        return self._graded[part, calibration]

    def _grade(self, rows: pl.DataFrame, calibration: str) -> Graded:
        logits = np.where(rows["failure"].is_null().to_numpy()[:, None], rows.select(LOGITS).to_numpy(), np.nan)
        calibrator = self.calibrator if calibration == "scaled" else Calibrator()
        return Graded(calibrator.probabilities(logits), class_indices(rows["truth"]), rows["weight"].to_numpy())


def calibrate(logits: pl.DataFrame, config: Config) -> dict[Key, Forecast]:
    forecasts = {}
    for key, rows in logits.partition_by(*Key._fields, as_dict=True).items():
        held_out = rows.filter(pl.col("part") == "validation", pl.col("failure").is_null())
        calibrator = Calibrator.fit(
            config.calibration,
            held_out.select(LOGITS).to_numpy(),
            class_indices(held_out["truth"]),
            held_out["weight"].to_numpy(),
        )
        forecasts[Key(*key)] = Forecast(rows, calibrator)
    return forecasts


def fit_policy(
    name: PolicyName, forecasts: Mapping[Key, Forecast], key: Key, config: Config, calibration: str = "scaled"
) -> Policy:
    """The policy at the configured coverage, from validation rows alone."""
    validation = forecasts[key].graded("validation", calibration)
    decision, penalty = config.decision, config.decision.penalty
    if name == "cautious" and penalty is None and decision.tunes_penalty:
        rival = published(forecasts, key, config, "validation")
        penalty = tuned_penalty(validation, rival, decision.cost, decision.coverage, decision.proportional)
    return Policy.named(name, decision.cost, penalty, decision.proportional).covering(validation, decision.coverage)


def baseline_key(forecasts: Mapping[Key, Forecast], key: Key, config: Config) -> Key:
    """The predictor that stands for the published system: the run's baseline if it was fitted, or else this one."""
    baseline = key._replace(predictor=config.decision.baseline)
    return baseline if baseline in forecasts else key


def published(forecasts: Mapping[Key, Forecast], key: Key, config: Config, part: str) -> Graded:
    """The class-balanced probabilities that the published rule, most probable class by confidence, decides from."""
    forecast = forecasts[baseline_key(forecasts, key, config)]
    if config.balanced and config.calibration.endswith("temperature"):
        return forecast.graded(part)
    return balanced(forecast.graded(part), forecast.graded("validation"))


def balanced(sample: Graded, validation: Graded) -> Graded:
    """The probabilities that a model trained with equal class weights would give, as the published one was."""
    shares = np.bincount(validation.truth, validation.weight, 3) / validation.weight.sum()
    odds = sample.probabilities / (shares + 0.5 / len(validation.truth))
    return replace(sample, probabilities=odds / odds.sum(axis=1, keepdims=True))


def decided(probabilities: np.ndarray, failure: pl.Series, policy: Policy) -> pl.DataFrame:
    """The columns that `score` writes after `record_id`. A deferred record keeps its provisional decision."""
    decision, risk = policy.decide(probabilities)
    expected_cost = (probabilities * np.array(policy.cost).T[decision]).sum(axis=1)
    columns = dict(zip(PROBABILITIES, probabilities.T, strict=True)) | {
        "decision": class_names(decision).set(pl.Series(np.isnan(risk)), None),
        "deferred": policy.defers(risk) | failure.is_not_null().to_numpy(),
        "expected_cost": expected_cost,
        "reason": failure.fill_null(pl.Series([None, policy.doubt]).gather(policy.defers(risk).astype(np.int64))),
    }
    return pl.DataFrame(columns, nan_to_null=True)
