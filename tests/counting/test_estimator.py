import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from triage.counting.design import Design
from triage.counting.estimator import Evidence, Totals, estimates, limits
from triage.counting.evidence import Reviewed
from triage.counting.precision import reviews_needed
from triage.decision.policies import Graded
from triage.review.selection import draw_queue, inclusion_probabilities
from triage.severity import DEFAULT_SCALE

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "experiments/count_coverage.py"))


@pytest.fixture(scope="module")
def pool():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([1, 1, 0.7], 5000)
    truth = (random.random((5000, 1)) > probabilities.cumsum(axis=1)[:, :2]).sum(axis=1)
    return Graded(probabilities, truth, np.ones(5000))


def evidence_of(batch, read):
    answers = np.eye(3, dtype=bool)[batch.truth] & read[:, None]
    return Evidence(batch.probabilities, answers, batch.design.review_probabilities(read), 500)


@given(st.lists(st.floats(0, 1), max_size=40), st.integers(0, 45), st.integers(0, 5))
def test_a_queue_has_exactly_the_size_that_capacity_planning_counts_on(chances, size, deferred):
    chance, in_turn = np.array(chances), np.arange(min(deferred, len(chances)))
    queue = draw_queue(in_turn, chance, size, np.random.default_rng(size))
    queued = len(in_turn) + min(size, len(chance) - len(in_turn))
    assert sorted(queue["position"].drop_nulls()) == list(range(queued))
    inclusion = inclusion_probabilities(chance, size)
    assert inclusion.sum() == pytest.approx(min(size, len(chance))) and (inclusion <= 1).all()
    assert (inclusion > 0).all() or size == 0


@pytest.mark.parametrize(("ka", "finished"), [(0.02, 1), (0.3, 0.5)])
def test_intervals_hold_the_truth_with_a_miscalibrated_model(pool, ka, finished):
    trials = 100
    batches = (SCRIPT["simulate"](pool, ka, "four times the KA odds", 2000, 0.1, seed) for seed in range(trials))
    found = [SCRIPT["measure"](batch, finished) for batch in batches]
    for name in ("KA", "O and BC", "KA by county", "O and BC by county"):
        assert np.mean([row[name] for row in found]) >= stats.binom.ppf(0.01, trials, 0.95) / trials


@pytest.mark.parametrize("model", SCRIPT["MODELS"])
def test_a_finished_queue_counts_nearly_as_well_as_a_plain_sample_of_as_many_reviews(pool, model):
    found = [SCRIPT["measure"](SCRIPT["simulate"](pool, 0.3, model, 2000, None, seed), 1) for seed in range(10)]
    assert np.mean([row["width"] / row["random sample's"] for row in found]) <= 1.3


def test_estimates_add_up_across_levels_and_groups(pool):
    batch = SCRIPT["simulate"](pool, 0.02, "four times the KA odds", 2000, 0.05, 0)
    totals = Totals.of(evidence_of(batch, batch.design.position < 400), np.eye(3), batch.county, 20)
    table = estimates(totals, 3)
    assert (table >= totals.found).all()
    assert table.sum(axis=1) == pytest.approx(np.bincount(batch.county))
    assert table.sum(axis=0) == pytest.approx(estimates(totals.overall(), 3)[0], abs=0.05)


def test_a_census_is_exact_but_for_the_levels_that_reviewers_left_open():
    answers = np.array([[1, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]], dtype=bool)
    evidence = Evidence(np.full((4, 3), 1 / 3), answers, np.ones(4), 100)
    low, high = limits(Totals.of(evidence, np.eye(3), np.zeros(4, dtype=int), 1))
    assert (low.tolist(), high.tolist()) == ([[1, 0, 1]], [[3, 2, 2]])


def test_the_first_few_reviews_move_a_count_that_rests_on_the_model_only_by_themselves():
    answers = np.zeros((1000, 3), dtype=bool)
    answers[:3, 2] = True
    evidence = Evidence(np.tile([0.6, 0.35, 0.05], (1000, 1)), answers, np.zeros(1000), 500).recalibrated()
    assert estimates(Totals.of(evidence, np.eye(3), np.zeros(1000, dtype=int), 1), 3)[0, 2] == pytest.approx(52.85)


def test_a_late_spreadsheet_and_a_stray_answer_do_not_move_the_point_that_reviewers_reached():
    reviewed = np.zeros(1000, dtype=bool)
    reviewed[200:400] = reviewed[999] = True
    chances = Design(np.arange(1000), np.ones(1000), np.arange(1000.0)).review_probabilities(reviewed)
    assert set(chances[:400]) == {0.5} and set(chances[400:]) == {0}


def test_the_reviews_said_to_be_needed_give_the_precision(pool):
    widths = []
    for seed in range(10):
        batch = SCRIPT["simulate"](pool, 0.3, "calibrated", 3000, 0.2, seed)
        started = Reviewed(evidence_of(batch, batch.design.position < 200), batch.design)
        needed = reviews_needed([started], DEFAULT_SCALE, 80, met=False)
        assert needed.sample_share is None and 0 < needed.reviews < needed.waiting
        read = batch.design.position < 200 + needed.reviews
        low, high = limits(Totals.of(evidence_of(batch, read), np.eye(3), batch.county, 20).overall())
        widths.append(high[0, 2] - low[0, 2])
    assert np.mean(widths) == pytest.approx(160, rel=0.1)
    assert reviews_needed([started], DEFAULT_SCALE, 20, met=False).sample_share > 0.2
