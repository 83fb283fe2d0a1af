"""results.csv: one row for each split, setting, predictor, calibration, policy and coverage, on test rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from triage.config import PolicyName
from triage.config.plan import Plan
from triage.decision.forecasts import Forecast, Key, compared_policy
from triage.decision.policies import DEFERRED, Graded
from triage.evaluation.behaviour import agreement, area_under_risk_coverage
from triage.evaluation.bootstrap import Resamples
from triage.evaluation.intervals import Cells, Discordance, as_rows, defensible
from triage.evaluation.metrics import Draws, confusion, discordances, measure, record_counts, tallies, with_intervals
from triage.severity import Scale
from triage.threads import at_once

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

    def checked(self, cells: Cells, weight: np.ndarray) -> Cells:
        """The cells of figures on the records that have weight, less the intervals that those cannot support."""
        if self.plan.plain_intervals:
            return cells
        return defensible(cells, groups=int(np.count_nonzero(np.bincount(self.resamples.block, weight))))

    def discordances(self, first: "Measured", second: "Measured") -> dict[str, Discordance]:
        weight = first.sample.weight * (first.sample.answered & second.sample.answered)
        return discordances(first.sample.truth, first.action, second.action, weight, self.plan.scale)

    def difference_cells(self, first: "Measured", second: "Measured", suffix: str) -> Cells:
        """`difference` with its intervals. That of a rate leaves out 0 only where an exact test agrees."""
        cells = with_intervals(self.difference(first, second), suffix=suffix)
        if self.plan.plain_intervals:
            return cells
        for name, discordance in self.discordances(first, second).items():
            (least, most), low, high = discordance.limits(), f"{name}{suffix}_low", f"{name}{suffix}_high"
            cells[low] = np.fmin(cells[low], least).round(6).tolist()
            cells[high] = np.fmax(cells[high], most).round(6).tolist()
        return self.checked(cells, first.sample.weight)

    def exact_test(self, first: "Measured", second: "Measured") -> float:
        """McNemar's p-value for missed KA. It is undefined where records are weighted or come in groups."""
        is_simple_sample = not self.plan.data.design and self.plan.split.by != "group"
        return self.discordances(first, second)["missed_ka"].p_value if is_simple_sample else np.nan

    def difference(self, first: "Measured", second: "Measured") -> Draws:
        """First minus second, on the records that both answered, so that failing on hard ones gains nothing."""
        if not np.array_equal(first.sample.answered, second.sample.answered):
            weight = first.sample.weight * (first.sample.answered & second.sample.answered)
            first, second = (self.measure(replace(m.sample, weight=weight), m.action) for m in (first, second))
        return {name: first.figures[name] - second.figures[name] for name in COMPARED}


@dataclass(frozen=True)
class Measured:
    """One policy's actions, or a row of actions for each of several. Each cell is then a list."""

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

    def intervals(self, names: Iterable[str], suffix: str = "") -> Cells:
        cells = with_intervals({name: self.figures[name] for name in names}, tallies(self.counts, self.scale), suffix)
        return self.evaluator.checked(cells, self.sample.weight)

    def cells(self) -> Cells:
        counts, unanswered = self.counts, (self.sample.weight > 0) & ~self.sample.answered
        failures = np.full(counts.shape[:-2], unanswered.sum()).tolist()
        weighted = confusion(self.sample.truth, self.action, self.scale, self.sample.weight)
        return {"failures": failures, **self.intervals(self.figures), **record_counts(counts, weighted, self.scale)}


def policy_names(plan: Plan) -> list[PolicyName]:
    return list(dict.fromkeys(["confidence", "expected_cost", plan.decision.policy]))


def reference_predictor(plan: Plan, fitted: list[str]) -> str:
    preferred = (plan.evaluation.reference, "early_fusion", plan.decision.baseline, plan.scoring_predictor)
    return next(name for name in preferred if name in fitted)


def split_results(forecasts: Mapping[Key, Forecast], evaluator: Evaluator) -> list[Cells]:
    """The rows of one split."""
    jobs = [partial(_calibration_results, forecasts, calibration, evaluator) for calibration in CALIBRATIONS]
    return list(chain(*at_once(jobs)))


def _calibration_results(forecasts: Mapping[Key, Forecast], calibration: str, evaluator: Evaluator) -> list[Cells]:
    reference, rows = reference_predictor(evaluator.plan, [key.predictor for key in forecasts]), []
    trials = {key: _trials(forecasts, key, calibration, evaluator) for key in forecasts}
    for key, (points, measured) in trials.items():
        rivals = {"_vs_reference": key._replace(predictor=reference), "_vs_full": key._replace(setting="full")}
        alike = agreement(*(forecasts[k].graded("test", calibration) for k in (key, rivals["_vs_reference"])))
        cells = measured.cells()
        cells |= {name: [value] * len(points) for name, value in ({"reference": reference} | alike).items()}
        for suffix, rival in rivals.items():
            if rival != key and rival in trials:
                cells |= evaluator.difference_cells(measured, trials[rival][1], suffix)
        about = key._asdict() | {"calibration": calibration}
        rows += [about | point | row for point, row in zip(points, as_rows(cells), strict=True)]
    return rows


def _trials(
    forecasts: Mapping[Key, Forecast], key: Key, calibration: str, evaluator: Evaluator
) -> tuple[list[Cells], Measured]:
    """Each policy at each coverage, all measured together."""
    validation, test = (forecasts[key].graded(part, calibration) for part in ("validation", "test"))
    plan, points, actions = evaluator.plan, [], []
    for name in policy_names(plan):
        policy = compared_policy(name, forecasts, key, plan, calibration)
        (decision, risk), area = policy.decide(test.probabilities), area_under_risk_coverage(test, policy)
        thresholds = policy.thresholds(validation, np.array(plan.coverages)).tolist()
        for coverage, threshold in zip(plan.coverages, thresholds, strict=True):
            point = {"policy": name, "coverage": coverage, "penalty": policy.penalty, "threshold": threshold}
            points.append(point | {"aurc": area})
            actions.append(np.where(policy.at(threshold).defers(risk), DEFERRED, decision))
            if name == "confidence":
                points.append(points[-1] | {"policy": RANKED, "threshold": None})
                actions.append(policy.ranked_actions(test, coverage))
    return points, evaluator.measure(test, np.array(actions, dtype=np.int8))
