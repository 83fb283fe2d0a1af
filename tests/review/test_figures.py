import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from triage.config import Decision
from triage.decision.policies import Policy
from triage.review.figures import agreement, service_figures, system_figures
from triage.review.results import final_grades
from triage.review.sample_estimates import Sample, judged_count, judged_share, true_count
from triage.review.selection import QueueOptions, with_positions
from triage.scoring.point import OperatingPoint
from triage.severity import DEFAULT_SCALE


def test_the_count_covers_every_possible_truth_at_its_stated_rate():
    records, drawn = 200, 30
    limits = np.array([judged_count(Sample(records, drawn, severe, 0))[1:] for severe in range(drawn + 1)])
    for truth in range(records + 1):
        chances = stats.hypergeom.pmf(np.arange(drawn + 1), records, truth, drawn)
        assert chances[(limits[:, 0] <= truth) & (truth <= limits[:, 1])].sum() >= 0.95


def test_a_census_is_exact_but_for_its_unknowns():
    assert judged_count(Sample(50, 50, 4, 0)) == (4, 4, 4)
    assert judged_count(Sample(50, 50, 4, 3))[1:] == (4, 7)
    assert judged_count(Sample(50, 0, 0, 0))[1:] == (0, 50)
    assert judged_share(Sample(50, 50, 4, 0), Sample(9, 9, 6, 0), Sample(20, 20, 10, 0)) == (0.2, 0.2, 0.2)


def test_the_correction_undoes_known_reviewer_error():
    confusion = np.array([[0.9, 0.08, 0.02], [0.1, 0.88, 0.02], [0, 0.2, 0.8]])
    assert true_count(Sample(10_000, 1000, 98, 0), confusion, 2).value == pytest.approx(1000)
    assert true_count(Sample(100, 10, 3, 0), np.full((3, 3), 1 / 3), 2)[1:] == (0, 100)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["never wrong, stop at 40%", "85 to 90% right"])
def test_intervals_hold_the_truth_with_simulated_reviewers(scenario):
    script = runpy.run_path(str(Path(__file__).parents[2] / "experiments/review_coverage.py"))
    found = script["coverage"](script["SCENARIOS"][scenario], trials := 80)
    del found["judged count holds the truth"]  # It need not, when reviewers err.
    assert min(found.values()) >= stats.binom.ppf(0.01, trials, 0.95) / trials


def test_kappa_matches_statsmodels():
    pairs = np.random.default_rng(0).choice(3, (60, 2), p=[0.6, 0.3, 0.1])
    pairs[:30, 1] = pairs[:30, 0]
    found = agreement(pl.DataFrame({"item": np.repeat(range(60), 2), "grade": pairs.ravel().astype(str)}), [*"012"])
    assert found["kappa"] == pytest.approx(fleiss_kappa(aggregate_raters(pairs)[0]))
    assert found["kappa_low"] < found["kappa"] < found["kappa_high"]


POINT = OperatingPoint(setting="full", predictor="given", policy=Policy.of(Decision(), DEFAULT_SCALE), coverage=0.7)


def test_the_worst_mostly_come_first_and_the_sample_falls_anywhere_with_its_stated_chance():
    batch = pl.DataFrame(
        {
            "p_KA": [0.2, None, 0.6, 0.3, *np.linspace(0, 1, 10)],
            "deferred": [True] * 4 + [False] * 10,
            "reason": [None, "no answer", None, "nothing to read"] + [None] * 10,
        }
    )
    batch = batch.with_columns(p_O=1 - pl.col("p_KA"), p_BC=0.0)
    queues = [with_positions(batch, QueueOptions(sample=4, seed=seed), POINT, "a") for seed in range(300)]
    positions, stated = np.array([queue["position"] for queue in queues]), queues[0]["inclusion_probability"].to_numpy()
    assert (positions[:, :4].argsort(axis=1) == [1, 2, 0, 3]).all(axis=1).mean() > 0.7
    assert (positions[:, 3] < positions[:, 2]).any()
    assert (np.isfinite(positions).sum(axis=1) == 8).all()
    assert np.isfinite(positions).mean(axis=0) == pytest.approx(stated, abs=0.08)
    assert 0 < stated[4] < stated[5] < stated[8]
    assert np.nanmean(positions[:, 5:-1], axis=0) == pytest.approx(3.5, abs=0.7)


def test_a_weighted_sample_counts_by_its_weights_and_equal_ones_change_nothing():
    severe, unknown = np.arange(30) < 3, np.arange(30) == 29
    assert Sample.weighted(200, np.full(30, 200 / 30), severe, unknown) == Sample(200, 30, 3, 1)
    light = Sample.weighted(276, np.where(severe, 2.0, 10.0), severe, np.zeros(30, dtype=bool))
    assert light.total == pytest.approx(6)


def test_each_grade_has_its_source_and_the_system_is_measured_on_them():
    rows = [
        # deferred, decision, status, people's grade, truth -> final grade, source
        (False, "O", None, None, "O", "O", "model"),
        (False, "O", "open", None, "O", "O", "model"),
        (False, "O", "done", "KA", "KA", "KA", "reviewer"),
        (False, "BC", "done", "cannot tell", "KA", "BC", "model"),
        (False, "BC", "disputed", None, "BC", None, "open"),
        (True, "BC", "adjudicated", "KA", "KA", "KA", "adjudicated"),
        (True, "KA", "done", "cannot tell", "KA", None, "open"),
        (True, None, "open", None, "KA", None, "open"),
    ]
    names = ["deferred", "decision", "status", "grade", "truth", "final", "from"]
    cases = pl.DataFrame(rows, names, orient="row").with_columns(item=pl.int_range(8), record_id=pl.lit(""))
    source = pl.col("status").replace({"done": "reviewer", "disputed": "open"})
    settled = cases.drop_nulls("status").select("item", "record_id", "status", "grade", position="item", source=source)
    table = final_grades(cases.select("record_id", "deferred", "decision", "truth"), settled)
    assert table.select("grade", "source").rows() == cases.select("final", "from").rows()
    assert table["inclusion_probability"].to_list() == [None, 0.8, 0.8, 0.8, 0.8, 1, 1, 1]

    system = system_figures(table, np.array(DEFAULT_SCALE.default_cost()), DEFAULT_SCALE)
    assert (system["model"]["missed_ka"], system["model"]["cost"]) == pytest.approx((3 / 5, 11 / 7))
    assert (system["model_and_people"]["missed_ka"], system["model_and_people"]["cost"]) == pytest.approx(
        (1 / 5, 3 / 7)
    )
    assert system["missed_ka_at_worst"] == pytest.approx(3 / 5)
    service = service_figures(table, DEFAULT_SCALE)
    assert [service[name] for name in ("reached", "without_grade", "judged_ka")] == [4, 3, 1]
    assert (service["reviewer_judged_missed_low"], service["reviewer_judged_missed_high"]) == (1, 5)


def test_agreeing_resamples_give_no_interval_rather_than_one_of_no_width():
    grades = ["O", "BC", "KA"] * 10
    table = pl.DataFrame({"truth": grades, "decision": grades, "grade": grades})
    system = system_figures(table, np.array(DEFAULT_SCALE.default_cost()), DEFAULT_SCALE)
    assert np.isnan([system["difference"]["missed_ka_high"], system["model"]["cost_high"]]).all()
    assert system["model"]["missed_ka_high"] > 0.3


def test_a_sample_that_the_assumed_error_rates_cannot_explain_gives_no_corrected_count():
    confusion = np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0, 0.1, 0.9]])
    found = true_count(Sample(records=5000, drawn=500, severe=0, unknown=0), confusion, 2)
    assert np.isnan(found.value) and (found.low, found.high) == (0, 5000)
