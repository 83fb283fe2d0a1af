"""The price of caution: the scoring predictor across coverages and penalties, beside the published rule."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from triage.config.plan import Plan
from triage.decision.forecasts import Forecast, Key, baseline_key, compared_policy, published
from triage.decision.policies import DEFERRED, Graded, Policy, accumulate
from triage.decision.workload import assumed_figures
from triage.evaluation.intervals import as_rows
from triage.evaluation.metrics import Draws, decision_figures, record_counts, tallies, with_intervals
from triage.evaluation.results import COMPARED, Evaluator, Measured, policy_names

COVERAGES = np.arange(101) / 100
# In units of the dearest error.
PENALTIES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1, 1.5, 2, 3, 5])
FLAG_FIGURES = ("flagged", "ka_precision")
PARTS = ("validation", "test")
Row = dict[str, Any]


def frontier(forecasts: Mapping[Key, Forecast], key: Key, plan: Plan) -> Iterator[Row]:
    own = {part: forecasts[key].graded(part) for part in PARTS}
    evaluators = {part: Evaluator.of(forecasts[key].part(part), plan) for part in PARTS}
    yardstick = {part: published(forecasts, key, plan, part) for part in PARTS}
    about = {"policy": "published", "predictor": baseline_key(forecasts, key, plan).predictor}
    yield from _sweep(about, Policy.of(plan.decision, plan.scale, "confidence"), yardstick, COVERAGES, plan, evaluators)
    for name in policy_names(plan):
        about = {"policy": name, "predictor": key.predictor}
        yield from _sweep(
            about,
            compared_policy(name, forecasts, key, plan),
            own,
            COVERAGES,
            plan,
            evaluators if name == plan.decision.policy else None,
        )


def penalty_sweep(forecast: Forecast, chosen: Policy, plan: Plan) -> Iterator[Row]:
    own = {part: forecast.graded(part) for part in PARTS}
    is_penalised = chosen.name != "confidence" and chosen.flag_from is None
    for penalty in np.unique([*PENALTIES * np.max(chosen.cost), chosen.penalty]):
        policy = chosen.cautious(penalty)
        about = {"chosen": is_penalised and bool(penalty == chosen.penalty)}
        yield from _sweep(about, policy, own, np.array([plan.decision.coverage]), plan)


def comparison(forecasts: Mapping[Key, Forecast], key: Key, policy: Policy, evaluator: Evaluator) -> Iterator[Row]:
    """Our fixed thresholds on test rows, against the published rule made to keep just as many."""
    plan = evaluator.plan
    validation, test = (forecasts[key].graded(part) for part in PARTS)
    yardstick, by_confidence = (
        published(forecasts, key, plan, "test"),
        Policy.of(plan.decision, plan.scale, "confidence"),
    )
    for coverage in plan.coverages:
        action = policy.covering(validation, coverage).actions(test.probabilities)
        achieved = float(np.average(action != DEFERRED, weights=test.weight))
        ours = evaluator.measure(test, action)
        theirs = evaluator.measure(yardstick, by_confidence.ranked_actions(yardstick, achieved))
        row = key._asdict() | {"policy": policy.name, "coverage": coverage, "achieved_coverage": achieved}
        row |= ours.intervals(COMPARED + FLAG_FIGURES) | theirs.intervals(COMPARED + FLAG_FIGURES, "_published")
        row |= evaluator.difference_cells(ours, theirs, "_difference") | {
            "mcnemar_p": evaluator.exact_test(ours, theirs)
        }
        yield row | _at_equal_attention(policy, ours, theirs, evaluator)


def _at_equal_attention(policy: Policy, ours: Measured, theirs: Measured, evaluator: Evaluator) -> Row:
    """A flag that is usually wrong needs a person too, so also compare with as many records reviewed or flagged."""
    further_flags = theirs.figures["flagged"][0] - ours.figures["flagged"][0]
    coverage = float(np.clip(theirs.figures["achieved_coverage"][0] - further_flags, 0, 1))
    matched = evaluator.measure(ours.sample, policy.ranked_actions(ours.sample, coverage))
    return matched.intervals(["missed_ka"], "_equal_attention")


def _sweep(
    about: Row,
    policy: Policy,
    samples: Mapping[str, Graded],
    coverages: np.ndarray,
    plan: Plan,
    evaluators: Mapping[str, Evaluator] | None = None,
) -> Iterator[Row]:
    thresholds = policy.thresholds(samples["validation"], coverages)
    for part, sample in samples.items():
        weighted = policy.confusions(sample, thresholds)
        counts = policy.confusions(Graded(sample.probabilities, sample.truth, np.ones(len(sample.truth))), thresholds)
        figures = decision_figures(weighted, plan.cost, plan.scale, plan.absent_levels)
        figures |= assumed_figures(weighted, policy, plan.review)
        points = {"penalty": np.full(len(coverages), policy.penalty), "coverage": coverages, "threshold": thresholds}
        cells = {name: values.tolist() for name, values in (points | figures).items()}
        if evaluators:
            draws = _resampled(policy, sample, thresholds, evaluators[part])
            cells |= evaluators[part].checked(with_intervals(draws, tallies(counts, plan.scale)), sample.weight)
        yield from (
            {"part": part} | about | row for row in as_rows(cells | record_counts(counts, weighted, plan.scale))
        )


def _resampled(policy: Policy, sample: Graded, thresholds: np.ndarray, evaluator: Evaluator) -> Draws:
    """(draws, thresholds) values of the figures that a reader chooses by."""
    (cell, shape), plan = policy.entering(sample, thresholds), evaluator.plan
    (totals,) = evaluator.resamples.totals((cell, sample.weight, int(np.prod(shape))))
    figures = decision_figures(accumulate(totals.reshape(-1, *shape)), plan.cost, plan.scale, plan.absent_levels)
    return {name: figures[name] for name in ("missed_ka", "deferred_ka", "false_ka", "cost", "macro_f1")}
