"""Published figures are from BTSCRP Research Report 19 (2026), chapter 5."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from triage.errors import InputError
from triage.studies.misreporting.circumstances import profile, regress
from triage.studies.misreporting.diagnoses import codes, is_injury, records_alcohol
from triage.studies.misreporting.estimate import Agreement, against_flagged, missed_count, recall
from triage.studies.reviewing import cohen_kappa


@pytest.mark.parametrize(
    ("counts", "flagged", "missed", "rates"),
    [
        ((1096, 329, 310), 15_211, (1033, 1005, 1053), (0.068, 0.064)),
        ((704, 212, 145), 6221, (482, 442, 518), (0.077, 0.072)),
        ((56, 56, 28), 1817, (28, 28, 28), (0.015, 0.015)),
    ],
)
def test_the_published_missed_flags(counts, flagged, missed, rates):
    found = missed_count(*counts)
    assert tuple(map(round, found)) == missed
    assert [rate.value for rate in against_flagged(found, flagged)] == pytest.approx(rates, abs=5e-4)


@pytest.mark.parametrize(
    ("counts", "cause"), [((9, 5, 6), "Impossible"), ((4, 5, 1), "Impossible"), ((9, 0, 0), "Empty")]
)
def test_impossible_counts_are_refused(counts, cause):
    with pytest.raises(InputError, match=cause):
        missed_count(*counts)


def test_the_interval_covers_every_possible_total():
    candidates, read = 200, 60
    _, low, high = np.array([missed_count(candidates, read, confirmed) for confirmed in range(read + 1)]).T
    totals = np.arange(candidates + 1)[:, None]
    chances = stats.hypergeom.pmf(np.arange(read + 1), candidates, totals, read)
    coverage = (chances * ((low <= totals) & (totals <= high))).sum(axis=1)
    print(f"coverage, missed count: least {coverage.min():.3f}, mean {coverage.mean():.3f}")
    assert coverage.min() >= 0.95


def test_recall_leaves_room_for_misses_under_the_cut_off():
    assert recall(missed_count(50, 50, 40), missed_count(100, 100, 10)) == (0.8, 0.8, 0.8)
    unseen = missed_count(3000, 100, 0)
    assert recall(missed_count(50, 50, 40), unseen) == (1, 40 / (40 + unseen.high), 1)
    assert recall(missed_count(0, 0, 0), unseen).value is None


def test_the_published_linkage_table():
    cells = Agreement(both=343, police_only=914, hospital_only=115, neither=13_370)
    assert cells.table.sum() == 14_742
    assert (cells.missed_share.value, cells.per_flagged) == pytest.approx((0.251, 0.091), abs=5e-4)
    assert cohen_kappa(cells.table) == pytest.approx(0.371, abs=5e-4)
    assert round(cells.chapman) == 1678


def test_the_linked_share_covers():
    missed = np.random.default_rng(0).binomial(458, 0.25, 400).tolist()
    shares = {count: Agreement(458 - count, 0, count, 0).missed_share for count in set(missed)}
    coverage = np.mean([shares[count].low <= 0.25 <= shares[count].high for count in missed])
    print(f"coverage, linked share: {coverage:.3f}")
    assert coverage >= 0.93


def test_the_published_drug_regression_and_its_profile():
    missed, flagged = (
        pl.DataFrame({"severity": np.repeat(["K+A", "B", "C", "O"], n)}) for n in ([3, 6, 3, 16], [21, 23, 12, 84])
    )
    fit, table = regress(missed, flagged, {"severity": "K+A"}, controls=5, seed=0)
    assert not fit.firth
    assert table["coefficient"].to_list() == pytest.approx([-1.946, 0.602, 0.560, 0.288], abs=5e-4)
    assert table["se"].to_list() == pytest.approx([0.617, 0.769, 0.893, 0.675], abs=5e-4)
    assert profile(missed, flagged).filter(level="B")["ratio"][0] == pytest.approx((6 / 28) / (23 / 140))


def judged(rule, cells, *arguments):
    return pl.DataFrame({"dx": cells}).select(rule(codes(["dx"]), *arguments)).to_series().to_list()


def test_alcohol_codes():
    counted = ["F10.10", "f10129", "F10.159", "F10.180", "F10.229", "F10.280", "T51.0X1A", "T51", "Y90.4", "S01; Y90.8"]
    others = [
        "F10.11",
        "F10.21",
        "F10.20",
        "F10.181",
        "F10.26",
        "O99.310",
        "Y90.3",
        "Y90.9",
        "T51.0X1D",
        "T510X1S",
        None,
    ]
    assert all(judged(records_alcohol, counted))
    assert not any(judged(records_alcohol, others))
    assert judged(records_alcohol, ["F10.20", "F10.21"], True) == [True, False]
    assert (
        judged(is_injury, ["S06.0X0A", "I10,V43.52XA", "T14.90", "T81.4", "F10.10", None]) == [True] * 3 + [False] * 3
    )


def test_later_encounters_and_allergies_are_no_injury_and_two_more_alcohol_codes_are_offered():
    table = pl.DataFrame({"dx": ["S72.001B", "S72.001K", "V43.52XD", "T78.2XXA", "F10.920", "R78.0"]})

    def marked(rule, **options):
        return table.filter(rule(codes(["dx"]), **options))["dx"].to_list()

    assert (marked(is_injury), len(marked(is_injury, initial_only=False))) == (["S72.001B"], 4)
    assert marked(records_alcohol) == []
    assert marked(records_alcohol, intoxication=True) == ["F10.920"]
    assert marked(records_alcohol, blood_alcohol=True) == ["R78.0"]
