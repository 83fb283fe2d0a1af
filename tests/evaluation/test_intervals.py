import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, multinomial

from triage.config.loading import load_config
from triage.config.plan import Plan
from triage.decision.policies import Graded
from triage.evaluation.analysis import _over_splits
from triage.evaluation.intervals import Discordance
from triage.evaluation.results import Evaluator
from triage.severity import DEFAULT_SCALE

PLAN = Plan.settled(load_config(), {"scale": DEFAULT_SCALE, "decision": {"cost": DEFAULT_SCALE.default_cost()}})
TRUTH = np.repeat([2, 0, 1], [21, 40, 39])


def missing(*counts, units=None):
    """An evaluator, and for each count the decisions that miss so many of 21 severe crashes."""
    evaluator = Evaluator.of(pl.DataFrame({"unit": np.arange(100) if units is None else units}), PLAN)
    sample = Graded(np.full((100, 3), 1 / 3), TRUTH, np.ones(100))
    return evaluator, *(evaluator.measure(sample, np.where(np.arange(100) < n, 0, TRUTH)) for n in counts)


def test_two_misses_against_six_of_21_is_within_chance():
    evaluator, two, six = missing(2, 6)
    found = evaluator.difference_cells(two, six, "")
    assert found["missed_ka_low"] < found["missed_ka"] == pytest.approx(-4 / 21)
    assert found["missed_ka_high"] > 0
    assert evaluator.exact_test(two, six) == pytest.approx(0.125)


def test_no_misses_on_either_side_is_not_certainty():
    evaluator, first, second = missing(0, 0)
    found = evaluator.difference_cells(first, second, "")
    assert found["missed_ka_high"] == -found["missed_ka_low"] > 0.1
    assert np.isnan([found["cost_low"], found["cost_high"]]).all()


@pytest.mark.parametrize("groups", [1, 2])
def test_one_or_two_groups_give_no_interval(groups):
    evaluator, two, six = missing(2, 6, units=np.arange(100) % groups)
    cells = two.cells() | evaluator.difference_cells(two, six, "_difference")
    assert np.isnan([cells[name + end] for name in cells if f"{name}_low" in cells for end in ("_low", "_high")]).all()


def test_paired_limits_leave_out_0_only_where_the_exact_test_does():
    for first in range(25):
        for second in range(1, 25):
            found, exact = Discordance(first, second, 60), binomtest(first, first + second).pvalue
            low, high = found.limits()
            assert found.p_value == pytest.approx(exact)
            assert low <= 0 <= high or exact < 0.05


@pytest.mark.parametrize(("first", "second"), [(0.02, 0.02), (0.01, 0.2), (0.1, 0.3)])
def test_paired_limits_cover_in_a_small_sample(first, second):
    outcomes = [(b, c, 21 - b - c) for b in range(22) for c in range(22 - b)]
    limits = np.array([Discordance(b, c, 21).limits() for b, c, _ in outcomes])
    holds = (limits[:, 0] <= first - second) & (first - second <= limits[:, 1])
    assert multinomial.pmf(outcomes, 21, [first, second, 1 - first - second]) @ holds >= 0.95


def test_a_mean_over_splits_stays_within_what_its_figure_can_be():
    rows = [{"policy": "confidence", "ece": ece, "ece_vs_full": ece, "accuracy": 1 - ece} for ece in (0.01, 0.09)]
    (found,) = _over_splits(rows, PLAN)
    assert (found["ece_low"], found["accuracy_high"]) == (0, 1)
    assert found["ece_vs_full_low"] < 0
