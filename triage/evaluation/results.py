"""results.csv: one row for each split, setting, predictor, calibration, policy and coverage, on test rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from triage.config import PolicyName
from triage.config.plan import Plan
from triage.decision.forecasts import Forecast, Key, compared_policy
from triage.decision.policies import Graded
from triage.evaluation.behaviour import agreement, area_under_risk_coverage
from triage.evaluation.bootstrap import Resamples
from triage.evaluation.intervals import Discordance, defensible
from triage.evaluation.metrics import Draws, confusion, discordances, measure, record_counts, tallies, with_intervals
from triage.severity import Scale

KEYS = [*Key._fields, "calibration", "policy", "coverage"]
CALIBRATIONS = ("raw", "scaled")
RANKED = "confidence_ranked"
"""The published table, which ranks the test rows themselves to hit each coverage exactly."""
COMPARED = ("accuracy", "macro_f1", "ka_recall", "missed_ka", "ka_as_o", "false_ka", "cost", "log_loss", "brier", "ece")


@dataclass(frozen=True)
class Evaluator:
    """Measures decisions on one set of records, always with the same resamples."""

    resamples: Resamples
    plan: Plan

    @classmethod
    def of(cls, rows: pl.DataFrame, plan: Plan) -> "Evaluator":
        return cls(Resamples.draw(rows["unit"].to_numpy(), plan.evaluation.resamples, plan.seed), plan)

    def measure(self, sample: Graded, action: np.ndarray) -> "Measured":
        return Measured(sample, action, measure(sample, action, self.resamples, self.plan), self)

    def checked(self, cells: dict[str, float], weight: np.ndarray) -> dict[str, float]:
        """The cells of figures on the records that have weight, less the intervals that those cannot support."""
        if self.plan.plain_intervals:
            return cells
        return defensible(cells, groups=int(np.count_nonzero(np.bincount(self.resamples.block, weight))))

    def discordances(self, first: "Measured", second: "Measured") -> dict[str, Discordance]:
        weight = first.sample.weight * (first.sample.answered & second.sample.answered)
        return discordances(first.sample.truth, first.action, second.action, weight, self.plan.scale)

    def difference_cells(self, first: "Measured", second: "Measured", suffix: str) -> dict[str, float]:
        """`difference` with its intervals. That of a rate leaves out 0 only where an exact test agrees."""
        cells = with_intervals(self.difference(first, second), suffix=suffix)
        if self.plan.plain_intervals:
            return cells
        for name, discordance in self.discordances(first, second).items():
            if name in COMPARED:
                (least, most), low, high = discordance.limits(), f"{name}{suffix}_low", f"{name}{suffix}_high"
                cells[low] = round(float(np.fmin(cells[low], least)), 6)
                cells[high] = round(float(np.fmax(cells[high], most)), 6)
        return self.checked(cells, first.sample.weight)

    def exact_test(self, first: "Measured", second: "Measured") -> float:
        """McNemar's p-value for missed KA. It is undefined where records are weighted or come in groups."""
        missed = self.discordances(first, second).get("missed_ka")
        is_simple_sample = not self.plan.data.design and self.plan.split.by != "group"
        return missed.p_value if missed and is_simple_sample else np.nan

    def difference(self, first: "Measured", second: "Measured") -> Draws:
        """First minus second, on the records that both answered, so that failing on hard ones gains nothing."""
        if not np.array_equal(first.sample.answered, second.sample.answered):
            weight = first.sample.weight * (first.sample.answered & second.sample.answered)
            first, second = (self.measure(replace(m.sample, weight=weight), m.action) for m in (first, second))
        return {name: first.figures[name] - second.figures[name] for name in COMPARED}


@dataclass(frozen=True)
class Measured:
    sample: Graded
    action: np.ndarray
    figures: Draws
    evaluator: Evaluator

    @property
    def scale(self) -> Scale:
        return self.evaluator.plan.scale

    @property
    def counts(self) -> np.ndarray:
        """The confusion matrix in records, whatever their weights."""
        return confusion(self.sample.truth, self.action, self.scale, self.sample.weight > 0)

    def intervals(self, names: Iterable[str], suffix: str = "") -> dict[str, float]:
        cells = with_intervals({name: self.figures[name] for name in names}, tallies(self.counts, self.scale), suffix)
        return self.evaluator.checked(cells, self.sample.weight)

    def cells(self) -> dict[str, Any]:
        counts, failures = self.counts, int(((self.sample.weight > 0) & ~self.sample.answered).sum())
        weighted = confusion(self.sample.truth, self.action, self.scale, self.sample.weight)
        return {"failures": failures, **self.intervals(self.figures), **record_counts(counts, weighted, self.scale)}


def policy_names(plan: Plan) -> list[PolicyName]:
    return list(dict.fromkeys(["confidence", "expected_cost", plan.decision.policy]))


def reference_predictor(plan: Plan, fitted: list[str]) -> str:
    preferred = (plan.evaluation.reference, "early_fusion", plan.decision.baseline, plan.scoring_predictor)
    return next(name for name in preferred if name in fitted)


def split_results(forecasts: Mapping[Key, Forecast], evaluator: Evaluator) -> list[dict[str, Any]]:
    """The rows of one split."""
    plan, rows = evaluator.plan, []
    reference = reference_predictor(plan, [key.predictor for key in forecasts])
    for calibration in CALIBRATIONS:
        trials = {key: dict(_trials(forecasts, key, calibration, evaluator)) for key in forecasts}
        for key, own in trials.items():
            rivals = {"_vs_reference": key._replace(predictor=reference), "_vs_full": key._replace(setting="full")}
            alike = agreement(*(forecasts[k].graded("test", calibration) for k in (key, rivals["_vs_reference"])))
            for (policy, coverage), (about, measured) in own.items():
                row = key._asdict() | {"calibration": calibration, "policy": policy, "coverage": coverage}
                row |= about | measured.cells() | {"reference": reference} | alike
                for suffix, rival in rivals.items():
                    if rival != key and rival in trials:
                        row |= evaluator.difference_cells(measured, trials[rival][policy, coverage][1], suffix)
                rows.append(row)
    return rows


def _trials(
    forecasts: Mapping[Key, Forecast], key: Key, calibration: str, evaluator: Evaluator
) -> Iterator[tuple[tuple[str, float], tuple[dict[str, Any], Measured]]]:
    validation, test = (forecasts[key].graded(part, calibration) for part in ("validation", "test"))
    for name in policy_names(evaluator.plan):
        policy = compared_policy(name, forecasts, key, evaluator.plan, calibration)
        about = {"penalty": policy.penalty, "threshold": None, "aurc": area_under_risk_coverage(test, policy)}
        for coverage in evaluator.plan.coverages:
            fixed = policy.covering(validation, coverage)
            measured = evaluator.measure(test, fixed.actions(test.probabilities))
            yield (name, coverage), (about | {"threshold": fixed.threshold}, measured)
            if name == "confidence":
                yield (RANKED, coverage), (about, evaluator.measure(test, policy.ranked_actions(test, coverage)))
