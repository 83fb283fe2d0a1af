import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.decision.policies import DEFERRED, Graded, Policy
from triage.evaluation.metrics import confusion
from triage.severity import DEFAULT_SCALE

COST = [[0, 1, 2], [1, 0, 2], [5, 3, 0]]
CONFIDENCE = Policy(name="confidence", cost=COST)
CAUTIOUS = Policy(name="expected_cost", cost=COST).cautious()
policies = st.sampled_from([CONFIDENCE, CAUTIOUS, *(Policy(name="cautious", cost=COST, penalty=p) for p in (0, 3))])


def sample(n, seed=0):
    random = np.random.default_rng(seed)
    return Graded(random.dirichlet([1, 1, 1], n), random.integers(3, size=n), np.ones(n))


@pytest.mark.parametrize(("coverage", "kept"), [(1, 718), (0.9, 646), (0.8, 574), (0.7, 503), (0, 0)])
def test_coverage_keeps_the_published_counts(coverage, kept):
    graded = sample(718)
    assert (CONFIDENCE.ranked_actions(graded, coverage) != DEFERRED).sum() == kept
    assert (CONFIDENCE.covering(graded, coverage).actions(graded.probabilities) != DEFERRED).sum() == kept


def test_cost_and_penalty_move_a_decision_towards_ka():
    probabilities = np.array([[0.45, 0.35, 0.2]])
    rules = [CONFIDENCE, Policy(name="expected_cost", cost=COST), Policy(name="cautious", cost=COST, penalty=3)]
    assert [rule.actions(probabilities)[0] for rule in rules] == [0, 1, 2]


@given(policies, st.integers(0, 99), st.floats(0, 1), st.floats(0, 1))
def test_more_coverage_never_defers_a_kept_record(policy, seed, one, other):
    new = sample(200, seed + 100).probabilities
    less, more = (policy.covering(sample(50, seed), c).actions(new) for c in sorted([one, other]))
    assert (more[less != DEFERRED] == less[less != DEFERRED]).all()


@given(policies, st.integers(0, 99))
def test_the_one_pass_frontier_equals_each_policy_applied_alone(policy, seed):
    graded = sample(80, seed)
    graded.probabilities[:5] = np.nan
    thresholds = policy.thresholds(graded, np.linspace(0, 1, 7))
    for threshold, counts in zip(thresholds, policy.confusions(graded, thresholds), strict=True):
        assert (
            counts == confusion(graded.truth, policy.at(threshold).actions(graded.probabilities), DEFAULT_SCALE)
        ).all()


def test_tied_records_share_their_fate_and_no_answer_is_always_deferred():
    tied = Graded(np.tile([1.0, 0, 0], (10, 1)), np.zeros(10, dtype=int), np.ones(10))
    assert set(CONFIDENCE.covering(tied, 0.7).actions(tied.probabilities)) == {0}
    assert CONFIDENCE.actions(np.full((1, 3), np.nan))[0] == DEFERRED


def test_weights_set_the_threshold():
    graded = Graded(np.array([[0.9, 0.1, 0], [0.8, 0.2, 0], [0.7, 0.3, 0]]), np.zeros(3, int), np.array([7.0, 2, 1]))
    assert CONFIDENCE.covering(graded, 0.7).actions(graded.probabilities).tolist() == [0, DEFERRED, DEFERRED]


def test_a_record_that_is_probably_no_injury_is_not_flagged():
    assert CAUTIOUS.actions(np.array([[0.62, 0.35, 0.03]])).tolist() == [0]


def test_a_likely_severe_crash_is_flagged_whatever_the_costs():
    dear_flags = [[0, 1, 9], [1, 0, 9], [2, 1, 0]]
    probabilities = np.array([[0.2, 0.3, 0.5], [0.3, 0.5, 0.2]])
    assert Policy(name="expected_cost", cost=dear_flags).actions(probabilities).tolist() == [1, 1]
    assert Policy(name="expected_cost", cost=dear_flags).cautious().actions(probabilities).tolist() == [2, 1]


@given(st.integers(0, 99), st.floats(0.5, 0.95))
def test_people_get_the_likeliest_severe_crashes_among_those_graded_lower(seed, coverage):
    graded = sample(300, seed)
    chance, action = graded.probabilities[:, 2], CAUTIOUS.covering(graded, coverage).actions(graded.probabilities)
    assert chance[action == DEFERRED].min() > chance[np.isin(action, [0, 1])].max()
    assert ((action == 2) == (CAUTIOUS.actions(graded.probabilities) == 2)).all()


def test_a_stated_penalty_gives_the_penalised_rule():
    assert CONFIDENCE.cautious(3) == Policy(name="cautious", cost=COST, penalty=3)
    probabilities = sample(50).probabilities
    unpenalised, by_cost = CONFIDENCE.cautious(0), Policy(name="expected_cost", cost=COST)
    assert np.array_equal(unpenalised.decide(probabilities), by_cost.decide(probabilities))
