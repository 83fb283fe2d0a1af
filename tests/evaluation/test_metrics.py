import numpy as np
import pytest
from scipy.stats import binom
from sklearn import metrics

from triage.config.loading import load_config
from triage.config.plan import Plan
from triage.decision.policies import DEFERRED, Graded, Policy
from triage.evaluation.behaviour import area_under_risk_coverage
from triage.evaluation.bootstrap import Resamples, across_splits, interval
from triage.evaluation.intervals import as_rows
from triage.evaluation.metrics import confusion, decision_figures, measure, tallies, with_intervals
from triage.evaluation.results import Evaluator
from triage.severity import DEFAULT_SCALE

COST = np.array([[0, 1, 2], [1, 0, 2], [5, 3, 0]])
PLAN = Plan.settled(load_config(), {"scale": DEFAULT_SCALE, "decision": {"cost": COST.tolist()}})
GEMMA = np.array([[156, 91, 16, 0], [85, 213, 84, 0], [8, 19, 46, 0]])


def sample(n=718, seed=0, weighted=False):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet([2, 3, 1], n)
    truth = (random.random(n)[:, None] > probabilities.cumsum(axis=1)).sum(axis=1)
    return Graded(probabilities, truth, random.lognormal(size=n) if weighted else np.ones(n))


def figures(graded, action, unit=None):
    return measure(graded, action, Resamples.draw(np.arange(len(action)) if unit is None else unit, 200, 0), PLAN)


def test_the_published_confusion_matrix_gives_the_published_figures():
    found = decision_figures(GEMMA, COST, DEFAULT_SCALE)
    published = {"accuracy": 0.578, "macro_f1": 0.545, "ka_precision": 0.315, "ka_recall": 0.630}
    for name, value in (published | {"under_triage": 0.370, "cost": 0.659, "cost_baseline": 0.659}).items():
        assert round(float(found[name]), 3) == value
    assert found["cost_dear"] - found["cost"] == pytest.approx((8 * 3 + 19 * 2) / 718)


def test_always_answering_bc_gives_the_published_accuracy_and_no_precision():
    found = decision_figures(
        confusion(np.repeat([0, 1, 2], GEMMA.sum(axis=1)), np.ones(718, dtype=int), DEFAULT_SCALE), COST, DEFAULT_SCALE
    )
    assert round(float(found["accuracy"]), 3) == 0.532
    assert np.isnan(found["ka_precision"])


def test_missed_ka_counts_deferred_crashes_in_its_denominator():
    found = decision_figures(np.array([[5, 0, 0, 0], [0, 5, 0, 0], [9, 20, 19, 25]]), COST, DEFAULT_SCALE)
    assert (found["missed_ka"], found["ka_recall"]) == pytest.approx((29 / 73, 19 / 48))


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_agree_with_scikit_learn(weighted):
    graded = sample(weighted=weighted)
    p, y, label = graded.probabilities, graded.truth, graded.probabilities.argmax(axis=1)
    found, weights = figures(graded, label), {"sample_weight": graded.weight}
    assert found["brier"][0] == pytest.approx(metrics.brier_score_loss(y, p, **weights))
    assert found["log_loss"][0] == pytest.approx(metrics.log_loss(y, p, **weights))
    assert found["macro_f1"][0] == pytest.approx(metrics.f1_score(y, label, average="macro", **weights))
    assert found["confidence_wrong"][0] == pytest.approx(
        np.average(p.max(axis=1)[label != y], weights=graded.weight[label != y])
    )


@pytest.mark.slow
def test_ece_agrees_with_netcal():
    from netcal.metrics import ECE

    graded = sample()
    found = figures(graded, graded.probabilities.argmax(axis=1))["ece"][0]
    assert found == pytest.approx(ECE(10).measure(graded.probabilities, graded.truth))


def test_deferring_everything_leaves_figures_undefined():
    found = with_intervals(figures(sample(50), np.full(50, DEFERRED)))
    assert np.isnan([found["cost"], found["macro_f1"], found["ece"], found["cost_low"]]).all()
    assert found["missed_ka"] == 0


def test_no_misses_among_three_crashes_is_not_certainty():
    graded = Graded(np.full((6, 3), 1 / 3), np.array([0, 0, 1, 2, 2, 2]), np.ones(6))
    found = with_intervals(
        figures(graded, graded.truth), tallies(confusion(graded.truth, graded.truth, DEFAULT_SCALE), DEFAULT_SCALE)
    )
    assert found["missed_ka_high"] == pytest.approx(0.7076, abs=1e-4)


@pytest.mark.parametrize(("severe", "rate"), [(6, 0.3), (21, 0.12), (73, 0.04)])
def test_a_rate_from_few_events_is_covered(severe, rate):
    graded = Graded(np.full((severe + 50, 3), 1 / 3), np.repeat([2, 0], [severe, 50]), np.ones(severe + 50))
    covered = 0
    for missed in range(severe + 1):
        action = np.r_[[0] * missed, graded.truth[missed:]].astype(int)
        found = with_intervals(
            figures(graded, action), tallies(confusion(graded.truth, action, DEFAULT_SCALE), DEFAULT_SCALE)
        )
        covered += binom.pmf(missed, severe, rate) * (found["missed_ka_low"] <= rate <= found["missed_ka_high"])
    assert covered >= 0.95


@pytest.mark.parametrize("records", [300, 3000])
def test_intervals_cover_at_their_stated_rate(records):
    resamples = Resamples.draw(np.arange(records), 500, 0)
    values = np.random.default_rng(0).exponential(size=(300, records))
    means = (np.divide(*resamples.totals((0, row, 1), (0, np.ones(records), 1)))[:, 0] for row in values)
    assert 0.92 <= np.mean([low <= 1 <= high for low, high in map(interval, means)]) <= 0.98


def test_copies_within_a_group_do_not_narrow_an_interval():
    one = sample(100)
    tenfold = Graded(*(np.repeat(part, 10, axis=0) for part in (one.probabilities, one.truth, one.weight)))
    grouped = figures(tenfold, tenfold.probabilities.argmax(axis=1), np.repeat(np.arange(100), 10))
    assert interval(grouped["cost"]) == pytest.approx(interval(figures(one, one.probabilities.argmax(axis=1))["cost"]))


def test_overlapping_splits_widen_the_interval_of_their_mean():
    mean, low, high = across_splits(np.array([0.1, 0.2, 0.3, 0.4]), 0.15 / 0.85)
    assert (mean, high - mean, mean - low) == pytest.approx((0.25, 0.26831, 0.26831), abs=1e-4)


def test_tied_records_enter_the_risk_coverage_curve_together():
    graded = Graded(np.array([[0.9, 0.1, 0], [0.6, 0.4, 0], [0.6, 0.4, 0]]), np.array([0, 2, 0]), np.ones(3))
    assert area_under_risk_coverage(graded, Policy(name="confidence", cost=COST.tolist())) == pytest.approx(10 / 9)


def test_policies_measured_together_get_the_cells_that_each_gets_alone():
    graded, random = sample(150, weighted=True), np.random.default_rng(1)
    ours, theirs = random.integers(DEFERRED, 3, (2, 5, 150))
    ours[0] = DEFERRED
    evaluator = Evaluator(Resamples.draw(np.arange(150), 200, 0), PLAN)

    def cells(first, second):
        first, second = evaluator.measure(graded, first), evaluator.measure(graded, second)
        return first.cells() | evaluator.difference_cells(first, second, "_difference")

    for together, first, second in zip(as_rows(cells(ours, theirs)), ours, theirs, strict=True):
        assert together == pytest.approx(cells(first, second), abs=1e-5, nan_ok=True)
