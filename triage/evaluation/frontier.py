"""The price of caution: the scoring predictor across coverages and penalties, beside the published rule."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from triage.config import Config
from triage.decision.forecasts import Forecast, Key, baseline_key, fit_policy, published
from triage.decision.policies import DEFERRED, Graded, Policy, accumulate
from triage.decision.workload import assumed_figures
from triage.evaluation.metrics import Figures, decision_figures, record_counts, with_intervals
from triage.evaluation.results import COMPARED, Bench, Measured, policy_names

COVERAGES = np.arange(101) / 100
# In units of the dearest error.
PENALTIES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1, 1.5, 2, 3, 5])
FLAG_FIGURES = ("flagged", "ka_precision")
PARTS = ("validation", "test")
Row = dict[str, Any]


def frontier(forecasts: Mapping[Key, Forecast], key: Key, config: Config) -> Iterator[Row]:
    own = {part: forecasts[key].graded(part) for part in PARTS}
    benches = {part: Bench.of(forecasts[key].part(part), config) for part in PARTS}
    yardstick = {part: published(forecasts, key, config, part) for part in PARTS}
    about = {"policy": "published", "predictor": baseline_key(forecasts, key, config).predictor}
    yield from _sweep(
        about, Policy(name="confidence", cost=config.decision.cost), yardstick, COVERAGES, config, benches
    )
    for name in policy_names(config):
        about = {"policy": name, "predictor": key.predictor}
        yield from _sweep(
            about,
            fit_policy(name, forecasts, key, config),
            own,
            COVERAGES,
            config,
            benches if name == config.decision.policy else None,
        )


def penalty_sweep(forecast: Forecast, chosen: Policy, config: Config) -> Iterator[Row]:
    own = {part: forecast.graded(part) for part in PARTS}
    is_penalised = chosen.name != "confidence" and chosen.flag_from is None
    for penalty in np.unique([*PENALTIES * np.max(chosen.cost), chosen.penalty]):
        policy = chosen.penalised(penalty)
        about = {"chosen": is_penalised and bool(penalty == chosen.penalty)}
        yield from _sweep(about, policy, own, np.array([config.decision.coverage]), config)


def comparison(forecasts: Mapping[Key, Forecast], key: Key, policy: Policy, bench: Bench) -> Iterator[Row]:
    """Our fixed thresholds on test rows, against the published rule made to keep just as many."""
    config = bench.config
    validation, test = (forecasts[key].graded(part) for part in PARTS)
    yardstick, by_confidence = published(forecasts, key, config, "test"), Policy(name="confidence", cost=policy.cost)
    for coverage in config.coverages:
        action = policy.covering(validation, coverage).actions(test.probabilities)
        achieved = float(np.average(action != DEFERRED, weights=test.weight))
        ours = bench.measure(test, action)
        theirs = bench.measure(yardstick, by_confidence.ranked_actions(yardstick, achieved))
        row = key._asdict() | {"policy": policy.name, "coverage": coverage, "achieved_coverage": achieved}
        for measured, suffix in [(ours, ""), (theirs, "_published")]:
            row |= with_intervals({name: measured.figures[name] for name in COMPARED}, measured.counts, suffix)
        row |= with_intervals(bench.difference(ours, theirs), suffix="_difference")
        yield row | _at_equal_attention(policy, ours, theirs, bench)


def _at_equal_attention(policy: Policy, ours: Measured, theirs: Measured, bench: Bench) -> Row:
    """A flag that is usually wrong needs a person too, so also compare with as many records reviewed or flagged."""
    further_flags = theirs.figures["flagged"][0] - ours.figures["flagged"][0]
    coverage = float(np.clip(theirs.figures["achieved_coverage"][0] - further_flags, 0, 1))
    matched = bench.measure(ours.sample, policy.ranked_actions(ours.sample, coverage))
    row = with_intervals({"missed_ka": matched.figures["missed_ka"]}, matched.counts, "_equal_attention")
    for measured, suffix in [(ours, ""), (theirs, "_published")]:
        row |= with_intervals({name: measured.figures[name] for name in FLAG_FIGURES}, measured.counts, suffix)
    return row


def _sweep(
    about: Row,
    policy: Policy,
    samples: Mapping[str, Graded],
    coverages: np.ndarray,
    config: Config,
    benches: Mapping[str, Bench] | None = None,
) -> Iterator[Row]:
    thresholds, cost = policy.thresholds(samples["validation"], coverages), np.array(policy.cost)
    for part, sample in samples.items():
        weighted = policy.confusions(sample, thresholds)
        counts = policy.confusions(Graded(sample.probabilities, sample.truth, np.ones(len(sample.truth))), thresholds)
        figures = decision_figures(weighted, cost) | assumed_figures(weighted, cost, config.review)
        draws = _resampled(policy, sample, thresholds, benches[part]) if benches else {}
        for index, coverage in enumerate(coverages):
            point = {"penalty": policy.penalty, "coverage": float(coverage), "threshold": float(thresholds[index])}
            cells = {name: float(values[index]) for name, values in figures.items()}
            cells |= with_intervals({name: values[:, index] for name, values in draws.items()}, counts[index])
            yield {"part": part} | about | point | cells | record_counts(counts[index], weighted[index])


def _resampled(policy: Policy, sample: Graded, thresholds: np.ndarray, bench: Bench) -> Figures:
    """(draws, thresholds) values of the figures that a reader chooses by."""
    (totals,) = bench.resamples.totals((policy.entering(sample, thresholds), sample.weight, 9 * (len(thresholds) + 1)))
    figures = decision_figures(accumulate(totals), np.array(policy.cost))
    return {name: figures[name] for name in ("missed_ka", "deferred_ka", "false_ka", "cost", "macro_f1")}
