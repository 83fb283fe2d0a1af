"""Published figures are from Rafe and Das (2026), arXiv:2610.00213."""

import numpy as np
import pytest
from scipy import stats

from triage.errors import InputError
from triage.studies.surveillance.correction import (
    Audit,
    Funnel,
    correct,
    draw_totals,
    homogeneity,
    jeffreys,
    rogan_gladen,
    summarise,
)
from triage.studies.surveillance.counting import correct_strata
from triage.studies.surveillance.validation import Validation, accuracy, allocate, stratum_of

TEXAS = Funnel(np.array([6840]), np.array([5333]), np.array([5_109_746 - 91_175 - 492 - 6840]))
AUDIT = Audit(scored=499_306, flagged=45, reviewed=42, confirmed=14)
DRAWS = 40_000


def texas_draws(sensitivity=None, audit=AUDIT):
    random = np.random.default_rng(0)
    sensitivity = 5305 / (5305 + 5 * random.poisson(1, DRAWS)) if sensitivity is None else sensitivity
    return draw_totals(TEXAS, sensitivity, jeffreys(27, 27, DRAWS, random), audit.draw_rates(DRAWS, random), random)


def validation(size, yes, no, unsure=(0, 0, 0, 0)):
    return Validation(*map(np.array, (size, yes, no, unsure)))


def test_the_published_plug_in_total():
    sensitivity, specificity = accuracy(5305, 5, 0, 1477)
    totals = correct(TEXAS, sensitivity, specificity, AUDIT.rate)
    assert TEXAS.non_hits[0] == 5_011_239
    assert (sensitivity, specificity) == pytest.approx((0.999058, 1), abs=5e-7)
    assert (totals.among_hits[0], totals.missed[0], totals.cases[0]) == pytest.approx(
        (5338.03, 150.55, 5488.57), abs=0.005
    )
    assert totals.among_hits[0] / totals.cases[0] == pytest.approx(0.973, abs=5e-4)


def test_the_published_interval():
    totals = texas_draws()
    interval = summarise(totals.cases)[:, 0]
    assert np.all(np.abs(interval - [5467, 5306, 5577]) <= [10, 35, 20])
    assert interval == pytest.approx([5465, 5317, 5584], abs=4)
    assert np.median(totals.missed) == pytest.approx(148, abs=2)


def test_specificity_and_misses_drive_the_interval_more_than_sensitivity():
    random = np.random.default_rng(0)
    spreads = [
        rogan_gladen(5333, 6840, 5305 / 5310, jeffreys(27, 27, DRAWS, random))[0].std(),
        texas_draws().missed.std(),
        draw_totals(TEXAS, np.ones(DRAWS), np.ones(DRAWS), np.zeros(DRAWS), random).cases.std(),
        rogan_gladen(5333, 6840, 5305 / (5305 + 5 * random.poisson(1, DRAWS)), 1)[0].std(),
    ]
    assert spreads == pytest.approx([41, 40, 34, 5], abs=1.5)
    assert np.percentile(jeffreys(27, 27, DRAWS, random), 2.5) == pytest.approx(0.912, abs=0.002)


def test_the_known_mistakes_give_their_known_wrong_answers():
    whole_corpus, among_hits = rogan_gladen(5333, np.array([5_018_079, 6840]), 5305 / 5310, 0.999)[0]
    assert (round(whole_corpus), round(among_hits)) == (316, 5337)
    assert round(rogan_gladen(5333, 6840, *accuracy(146, 1, 0, 27))[0]) == 5370
    unweighted = jeffreys(146, 147, DRAWS, np.random.default_rng(1))
    assert np.median(texas_draws(unweighted).cases) == pytest.approx(5510, abs=8)


def test_an_audit_that_finds_half_doubles_the_misses():
    halved = texas_draws(audit=Audit(499_306, 45, 42, 14, sensitivity=0.5))
    assert np.median(halved.cases) == pytest.approx(5615, abs=10)


def test_an_audit_that_flags_nothing_still_leaves_room_for_misses():
    audit = Audit(1000, 0, 0, 0)
    assert audit.rate == 0
    assert 0.0005 < np.percentile(audit.draw_rates(DRAWS, np.random.default_rng(0)), 97.5) < 0.003


def test_homogeneity_is_pearsons_test():
    # Nine equal samples with a mean of 100 flagged, whose squared departures sum to 652.
    flagged = 100 + np.array([18, -18, 1, -1, 1, -1, 0, 0, 0])
    assert homogeneity(flagged, np.full(9, 10**8)) == pytest.approx((6.52, 8, 0.589), abs=5e-4)
    assert stats.chi2.sf(6.52, 8) == pytest.approx(0.589, abs=5e-4)
    assert homogeneity(np.zeros(3), np.full(3, 50)) is None


def test_accuracy_is_weighted_by_inclusion_and_unsure_labels_have_a_worst_case():
    reviews = validation([1000, 20, 40, 4000], [0, 5, 15, 50], [10, 5, 5, 0], [0, 0, 0, 50])
    assert accuracy(*reviews.cells(reviews.cases)) == pytest.approx((4030 / 4040, 1010 / 1020))
    worst = reviews.worst_case()
    assert accuracy(*worst.cells(worst.cases)) == pytest.approx((2030 / 2040, 1010 / 3020))
    assert reviews.margin(400) < reviews.margin(100)
    assert reviews.margin(5060) == 0


def test_doubtful_scores_are_oversampled_and_no_stratum_is_left_out():
    sizes = np.array([1400, 4, 300, 5000])
    taken = allocate(sizes, 200)
    assert taken.sum() == 200
    assert taken[1] == 4
    assert taken[2] / sizes[2] > 2 * taken[3] / sizes[3]
    assert stratum_of(np.array([0.3, 0.5, 0.95, 0.951])).tolist() == [0, 1, 2, 3]


def test_clipping_is_reported():
    cases, clipped = rogan_gladen(np.array([1, 50, 99]), 100, 0.9, 0.9)
    assert cases == pytest.approx([0, 50, 100])
    assert clipped.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: rogan_gladen(5, 10, 0.5, 0.5), "not identified"),
        (lambda: rogan_gladen(5, 10, 1, np.nan), "not identified"),
        (lambda: Funnel(np.array([5]), np.array([6]), np.array([9])), "Impossible counts"),
        (lambda: Audit(100, 3, 4, 1), "Impossible counts"),
        (lambda: Audit(100, 3, 0, 0), "Empty stratum"),
        (lambda: validation([9, 0, 0, 9], [0, 0, 0, 5], [0, 0, 0, 0], [3, 0, 0, 0]), "Empty stratum"),
        (lambda: validation([9, 0, 0, 9], [0, 0, 0, 10], [1, 0, 0, 0]), "Impossible counts"),
    ],
)
def test_what_cannot_be_estimated_names_its_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()


@pytest.mark.parametrize(
    ("design", "sizes", "shares", "miss_rate"),
    [
        ("sharp classifier", [1450, 57, 200, 5133], [0.001, 0.1, 0.9, 0.999], 3e-5),
        ("rough classifier", [1450, 57, 200, 5133], [0.02, 0.3, 0.8, 0.98], 3e-5),
        ("few hits, few misses", [200, 50, 100, 500], [0.05, 0.4, 0.7, 0.97], 4e-6),
        ("most hits are false", [5000, 20, 20, 500], [0.011, 0, 1, 0.99], 4e-6),
        ("hardly any false hit", [0, 0, 30, 900], [0, 0, 0.9, 0.99], 3e-5),
    ],
)
def test_the_totals_interval_covers(design, sizes, shares, miss_rate):
    random, covered, non_hits, scored = np.random.default_rng(1), [], 5_000_000, 500_000
    for _ in range(500):
        hits = random.multinomial(sizes, [0.2, 0.3, 0.5]).T
        size, missed = hits.sum(axis=0), random.binomial(non_hits, miss_rate)
        cases, read = random.binomial(size, shares), allocate(size, 200)
        yes = random.hypergeometric(cases, size - cases, read)
        found, false_alarms = random.binomial(missed, scored / non_hits), random.poisson(20)
        audit = Audit(scored, found + false_alarms, found + false_alarms, found)
        reviews = Validation(size, yes, read - yes, 0 * read)
        _, totals, _ = correct_strata(hits, np.array([1, 1.5, 2.5]) * 1e6, reviews, [audit], 500, random)
        _, low, high = summarise(totals.cases.sum(axis=1))
        covered.append(low <= cases.sum() + missed <= high)
    print(f"coverage, total, {design}: {np.mean(covered):.3f}")
    assert np.mean(covered) >= 0.93
