"""results.csv: one row for each split, setting, predictor, calibration, policy and coverage, on test rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from triage.config import Config, PolicyName
from triage.decision.forecasts import Forecast, Key, fit_policy
from triage.decision.policies import Graded
from triage.evaluation.behaviour import agreement, area_under_risk_coverage
from triage.evaluation.bootstrap import Resamples
from triage.evaluation.metrics import Figures, confusion, measure, record_counts, with_intervals

KEYS = [*Key._fields, "calibration", "policy", "coverage"]
CALIBRATIONS = ("raw", "scaled")
RANKED = "confidence_ranked"
"""The published table, which ranks the test rows themselves to hit each coverage exactly."""
COMPARED = ("accuracy", "macro_f1", "ka_recall", "missed_ka", "ka_as_o", "false_ka", "cost", "log_loss", "brier", "ece")


@dataclass(frozen=True)
class Bench:
    """Measures decisions on one set of records, always with the same resamples."""

    resamples: Resamples
    config: Config

    @classmethod
    def of(cls, rows: pl.DataFrame, config: Config) -> "Bench":
        return cls(Resamples.draw(rows["unit"].to_numpy(), config.evaluation.resamples, config.seed), config)

    def measure(self, sample: Graded, action: np.ndarray) -> "Measured":
        cost = np.array(self.config.decision.cost)
        return Measured(sample, action, measure(sample, action, cost, self.resamples, self.config.evaluation.bins))

    def difference(self, first: "Measured", second: "Measured") -> Figures:
        """First minus second, on the records that both answered, so that failing on hard ones gains nothing."""
        if not np.array_equal(first.sample.answered, second.sample.answered):
            weight = first.sample.weight * (first.sample.answered & second.sample.answered)
            first, second = (self.measure(replace(m.sample, weight=weight), m.action) for m in (first, second))
        return {name: first.figures[name] - second.figures[name] for name in COMPARED}


@dataclass(frozen=True)
class Measured:
    sample: Graded
    action: np.ndarray
    figures: Figures

    @property
    def counts(self) -> np.ndarray:
        """The confusion matrix in records, whatever their weights."""
        return confusion(self.sample.truth, self.action, self.sample.weight > 0)

    def cells(self) -> dict[str, Any]:
        counts, failures = self.counts, int(((self.sample.weight > 0) & ~self.sample.answered).sum())
        weighted = confusion(self.sample.truth, self.action, self.sample.weight)
        return {"failures": failures, **with_intervals(self.figures, counts), **record_counts(counts, weighted)}


def policy_names(config: Config) -> list[PolicyName]:
    return list(dict.fromkeys(["confidence", "expected_cost", config.decision.policy]))


def reference_predictor(config: Config, fitted: list[str]) -> str:
    preferred = (config.evaluation.reference, "early_fusion", config.decision.baseline, config.scoring_predictor)
    return next(name for name in preferred if name in fitted)


def split_results(forecasts: Mapping[Key, Forecast], bench: Bench) -> list[dict[str, Any]]:
    """The rows of one split."""
    config, rows = bench.config, []
    reference = reference_predictor(config, [key.predictor for key in forecasts])
    for calibration in CALIBRATIONS:
        trials = {key: dict(_trials(forecasts, key, calibration, bench)) for key in forecasts}
        for key, own in trials.items():
            rivals = {"_vs_reference": key._replace(predictor=reference), "_vs_full": key._replace(setting="full")}
            alike = agreement(*(forecasts[k].graded("test", calibration) for k in (key, rivals["_vs_reference"])))
            for (policy, coverage), (about, measured) in own.items():
                row = key._asdict() | {"calibration": calibration, "policy": policy, "coverage": coverage}
                row |= about | measured.cells() | {"reference": reference} | alike
                for suffix, rival in rivals.items():
                    if rival != key and rival in trials:
                        difference = bench.difference(measured, trials[rival][policy, coverage][1])
                        row |= with_intervals(difference, suffix=suffix)
                rows.append(row)
    return rows


def _trials(
    forecasts: Mapping[Key, Forecast], key: Key, calibration: str, bench: Bench
) -> Iterator[tuple[tuple[str, float], tuple[dict[str, Any], Measured]]]:
    validation, test = (forecasts[key].graded(part, calibration) for part in ("validation", "test"))
    for name in policy_names(bench.config):
        policy = fit_policy(name, forecasts, key, bench.config, calibration)
        about = {"penalty": policy.penalty, "threshold": None, "aurc": area_under_risk_coverage(test, policy)}
        for coverage in bench.config.coverages:
            fixed = policy.covering(validation, coverage)
            measured = bench.measure(test, fixed.actions(test.probabilities))
            yield (name, coverage), (about | {"threshold": fixed.threshold}, measured)
            if name == "confidence":
                yield (RANKED, coverage), (about, bench.measure(test, policy.ranked_actions(test, coverage)))
