import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from triage import InputError
from triage.decision.capacity import QueueShares, overflow_chance, within_capacity
from triage.decision.guarantee import candidates, certify, records_needed
from triage.decision.policies import DEFERRED, Graded, Policy
from triage.probability import softmax

COST = [[0, 1, 2], [1, 0, 2], [5, 3, 0]]
CONFIDENCE = Policy(name="confidence", cost=COST)
CAUTIOUS = Policy(name="expected_cost", cost=COST).cautious()


def draw(records, seed, sharpness=1.0):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(records, 1)) * [-1.1, 0, 1.1] + [0, 0.4, -1.2]
    truth = (logits + random.gumbel(size=(records, 3))).argmax(axis=1)
    return Graded(softmax(sharpness * logits), truth, np.ones(records))


def only_severe(probabilities):
    return Graded(probabilities, np.full(len(probabilities), 2), np.ones(len(probabilities)))


@pytest.mark.slow
@pytest.mark.parametrize("severe", [30, 73, 600])
def test_the_cap_holds_for_a_miscalibrated_model_and_is_paid_for_in_review(severe):
    population, policies = draw(100_000, 0, 1.5), candidates(CAUTIOUS, draw(1000, 1, 1.5))
    pool, random, trials = population.probabilities[population.truth == 2], np.random.default_rng(2), 300
    chosen = [certify(policies, only_severe(random.choice(pool, severe)), 0.2, 0.05).policy for _ in range(trials)]
    missed = np.array([np.isin(policy.actions(pool), [0, 1]).mean() for policy in chosen])
    assert (missed > 0.2).sum() <= binom.ppf(0.99, trials, 0.05)
    assert missed.mean() > 0.07
    flags = [(policy.actions(population.probabilities) == 2).mean() for policy in (chosen[0], CAUTIOUS)]
    assert flags[0] == flags[1]


def test_twenty_nine_ka_records_support_a_cap_of_ten_percent_and_fewer_are_refused():
    policies, probabilities = candidates(CAUTIOUS, draw(500, 0)), draw(29, 1).probabilities
    assert records_needed(0.1, 0.05) == 29
    assert certify(policies, only_severe(probabilities), 0.1, 0.05).missed == 0
    for count in (0, 28):
        with pytest.raises(InputError, match="at least 29 KA records"):
            certify(policies, only_severe(probabilities[:count]), 0.1, 0.05)


def test_a_loose_cap_needs_no_review():
    policies = candidates(CAUTIOUS, draw(500, 0))
    assert certify(policies, draw(4000, 1), 0.9, 0.05).policy.threshold == np.inf


def test_an_equal_penalty_adds_the_same_to_both_misses():
    assert Policy(name="cautious", cost=COST, penalty=3, proportional=False).penalised_cost()[2].tolist() == [8, 6, 0]
    assert Policy(name="cautious", cost=COST, penalty=3).penalised_cost()[2].tolist() == [10, 6, 0]


@pytest.mark.slow
def test_a_capacity_overflows_as_often_as_stated():
    stated, overflowed = [], []
    for seed in range(300):
        validation = draw(500, seed)
        policy = within_capacity(CONFIDENCE, validation, 200, 1000, 0.1)
        stated.append(overflow_chance(policy, validation, 200, 1000))
        overflowed.append((policy.actions(draw(1000, seed + 1000).probabilities) == DEFERRED).sum() > 200)
    assert max(stated) <= 0.1
    assert np.mean(overflowed) == pytest.approx(np.mean(stated), abs=0.04)


@given(st.integers(1, 200_000), st.floats(0, 1.3), st.floats(0, 1), st.floats(0, 0.3))
def test_the_room_for_deferred_records_is_all_that_a_capacity_leaves(records, share, twice, sampled):
    queue, capacity = QueueShares(twice=twice, sampled=sampled), int(share * records)
    room = queue.room(capacity, records)
    assert room == -1 or queue.reviews(room, records) <= capacity
    assert room == records or queue.reviews(room + 1, records) > capacity
