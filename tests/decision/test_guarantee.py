import numpy as np
import pytest
from scipy.stats import binom

from triage import InputError
from triage.decision.capacity import overflow_chance, within_capacity
from triage.decision.guarantee import candidates, certify, records_needed
from triage.decision.penalty import balanced, choose_penalty
from triage.decision.policies import DEFERRED, Graded, Policy
from triage.evaluation.metrics import confusion, decision_figures
from triage.probability import softmax

COST = [[0, 1, 2], [1, 0, 2], [5, 3, 0]]
CONFIDENCE = Policy(name="confidence", cost=COST)


def draw(records, seed, sharpness=1.0):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(records, 1)) * [-1.1, 0, 1.1] + [0, 0.4, -1.2]
    truth = (logits + random.gumbel(size=(records, 3))).argmax(axis=1)
    return Graded(softmax(sharpness * logits), truth, np.ones(records))


def figures(sample, action):
    return decision_figures(confusion(sample.truth, action), np.array(COST))


def only_severe(probabilities):
    return Graded(probabilities, np.full(len(probabilities), 2), np.ones(len(probabilities)))


@pytest.mark.slow
@pytest.mark.parametrize("severe", [30, 73, 600])
def test_the_cap_holds_for_a_miscalibrated_model_without_deferring_more(severe):
    population, policies = draw(100_000, 0, 1.5), candidates(CONFIDENCE, draw(1000, 1, 1.5), 0.7)
    pool, random, trials = population.probabilities[population.truth == 2], np.random.default_rng(2), 300
    chosen = [certify(policies, only_severe(random.choice(pool, severe)), 0.2, 0.05).policy for _ in range(trials)]
    missed = np.array([(policy.actions(pool) < 2).mean() for policy in chosen])
    assert (missed > 0.2).sum() <= binom.ppf(0.99, trials, 0.05)
    assert missed.mean() > 0.07
    assert (chosen[0].actions(population.probabilities) == DEFERRED).mean() < 0.35


def test_twenty_nine_ka_records_support_a_cap_of_ten_percent_and_fewer_are_refused():
    policies, probabilities = candidates(CONFIDENCE, draw(500, 0), 0.7), draw(29, 1).probabilities
    assert records_needed(0.1, 0.05) == 29
    assert certify(policies, only_severe(probabilities), 0.1, 0.05).missed == 0
    for count in (0, 28):
        with pytest.raises(InputError, match="at least 29 KA records"):
            certify(policies, only_severe(probabilities[:count]), 0.1, 0.05)


def test_a_loose_cap_needs_no_review():
    policies = candidates(CONFIDENCE, draw(500, 0), 0.7)
    assert certify(policies, draw(4000, 1), 0.9, 0.05).policy.threshold == np.inf


def test_the_chosen_penalty_beats_the_published_rule_on_new_records():
    validation, new = draw(2000, 0), draw(100_000, 1)
    penalty = choose_penalty(validation, balanced(validation, validation), COST, 0.7)
    ours = figures(new, CONFIDENCE.penalised(penalty).ranked_actions(new, 0.7))
    theirs = figures(new, CONFIDENCE.ranked_actions(balanced(new, validation), 0.7))
    assert ours["cost"] <= theirs["cost"] + 0.01
    assert ours["missed_ka"] < theirs["missed_ka"]


def test_the_penalty_scales_with_the_cost_matrix():
    validation = draw(500, 0)
    one, hundred = (
        choose_penalty(validation, balanced(validation, validation), (k * np.array(COST)).tolist(), 0.7)
        for k in (1, 100)
    )
    assert hundred == pytest.approx(100 * one)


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
