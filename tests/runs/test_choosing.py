import json

import numpy as np
import polars as pl
import pytest

import triage
from triage import InputError
from triage.data.demo import demo_cohort
from triage.review.opening import open_queue

QUICK = {"predictors": ["ordinal"], "settings": ["redacted"]}


def test_a_chosen_coverage_is_the_frontier_s_point_and_the_one_that_score_applies(small_run, crashes):
    point = small_run.choose(coverage=0.83)
    row = small_run.table("frontier").filter(part="test", policy="cautious", coverage=0.83).row(0, named=True)
    assert point.figures["test"]["cost"] == pytest.approx(row["cost"])
    assert point.policy.threshold == pytest.approx(row["threshold"])
    assert small_run.score(crashes, point=point).equals(small_run.score(crashes, coverage=0.83))


@pytest.fixture(scope="module")
def evaluation(small_run, tmp_path_factory):
    """It has no inputs for a guard to miss, so only the threshold defers."""
    given = small_run.forecast(small_run.key).rows.select("record_id", "truth", "p_O", "p_BC", "p_KA")
    return triage.evaluate(given, out=tmp_path_factory.mktemp("runs") / "run", overrides={"tracking.enabled": False})


def test_records_that_a_guard_holds_back_count_against_a_capacity(small_run):
    with pytest.raises(InputError, match="a guard holds back"):
        small_run.choose(capacity=0, of=1000)


@pytest.mark.parametrize(("capacity", "workload"), [(0, 0), (1100, 1)])
def test_no_capacity_defers_nothing_and_full_capacity_everything(evaluation, capacity, workload):
    point = evaluation.choose(capacity=capacity, of=1000)
    assert (1 - point.coverage, point.figures["capacity"]["overflow_chance"]) == (workload, 0)


@pytest.mark.slow
def test_a_capacity_below_the_ungraded_share_is_refused(quick_run, crashes):
    blanked = crashes.with_columns(narrative=pl.when(pl.int_range(pl.len()) % 3 > 0).then("narrative"))
    run = quick_run(blanked, predictors=["narrative"], settings=["full"])
    with pytest.raises(InputError, match="cannot grade"):
        run.choose(capacity=100, of=1000)


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ({}, "Choose by one of"),
        ({"coverage": 0.7, "capacity": 5, "of": 10}, "Choose by one of"),
        ({"capacity": 5}, "of=M"),
        ({"people": 2, "hours": 5, "of": 100}, "the minutes"),
        ({"people": 2, "hours": 5, "minutes": 4, "capacity": 5, "of": 100}, "either"),
        ({"capacity": 50, "of": 1000, "sample": 100}, "smaller sample"),
        ({"coverage": 0.7, "twice": 0.2}, "share out a capacity"),
        ({"coverage": 0.7, "penalty": -1}, "0 or more"),
        ({"max_missed_ka": 0.4, "coverage": 1}, r"takes a workload of about \d+%"),
        ({"coverage": 70}, "from 0 to 1"),
        ({"coverage": float("nan")}, "from 0 to 1"),
        ({"max_missed_ka": 10}, "between 0 and 1"),
        ({"max_missed_ka": 0.1}, "at least 29 KA records"),
    ],
)
def test_an_impossible_objective_is_refused(small_run, objective, message):
    with pytest.raises(InputError, match=message):
        small_run.choose(**objective)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [({"recipe": "paper"}, "split.guarantee"), ({"split__by": "group", "split__column": "year"}, "groups")],
)
def test_no_guarantee_is_given_where_none_applies(quick_run, crashes, options, message):
    run = quick_run(crashes, **QUICK, **options)
    assert run.findings.guarantee.startswith("No guarantee applies")
    with pytest.raises(InputError, match=message):
        run.choose(max_missed_ka=0.5)


@pytest.mark.slow
def test_a_weighted_run_describes_the_weighted_population(quick_run):
    table = demo_cohort(2, 3000).with_columns(w=pl.when(pl.col("severity") == "O").then(8).otherwise(1))
    run = quick_run(table, **QUICK, data__weight="w")
    test = run.forecast(run.key).graded("test")
    population = np.bincount(test.truth, test.weight) / test.weight.sum()
    assert population[0] > 0.8
    assert np.average(test.probabilities, axis=0, weights=test.weight) == pytest.approx(population, abs=0.03)
    assert "w" not in run.findings.fields
    with pytest.raises(InputError, match="weighted"):
        run.choose(max_missed_ka=0.5)


@pytest.mark.slow
def test_guarantee_labels_change_nothing_that_is_fitted(quick_run, crashes):
    part = pl.Series(["train"] * 500 + ["validation"] * 150 + ["guarantee"] * 150 + ["test"] * 100)
    table = crashes.with_columns(part=part)
    changed = table.with_columns(severity=pl.when(part="guarantee").then(pl.lit("K")).otherwise("severity"))
    options = {"settings": ["redacted"], "split__by": "column", "split__column": "part"}
    first, second = quick_run(table, **options), quick_run(changed, **options)
    assert first.predictions.drop("truth").equals(second.predictions.drop("truth"))
    assert first.results.equals(second.results)


@pytest.mark.slow
def test_the_cap_holds_through_run_and_choose(quick_run):
    severe = demo_cohort(99, 20_000).filter(pl.col("severity").is_in(["K", "A"]))
    missed = []
    for seed in range(12):
        run = quick_run(demo_cohort(seed, 1500), **QUICK, split__guarantee=0.25)
        scored = run.score(severe, point=run.choose(max_missed_ka=0.25))
        missed.append((~scored["deferred"] & (scored["decision"] != "KA")).mean())
        assert run.choose(max_missed_ka=0.25).coverage > 0.1
    assert sum(rate > 0.25 for rate in missed) <= 2
    assert np.mean(missed) > 0.05


@pytest.mark.slow
def test_a_saved_point_scores_only_with_its_own_run(cli, small_run, quick_run, crashes, tmp_path):
    arguments = ["--capacity", 300, "--of", 1000, "--minutes", 6, "--out", "point.json", "--json"]
    printed = json.loads(cli("choose", small_run.path, *arguments).stdout)
    assert printed["figures"]["validation"]["assumed_hours_per_1000"] == pytest.approx(100 * (1 - printed["coverage"]))
    assert 0 < small_run.score(crashes, point=tmp_path / "point.json")["deferred"].mean() < 0.4
    with pytest.raises(InputError, match="another run"):
        quick_run(crashes, **QUICK).score(crashes, point=tmp_path / "point.json")


def test_a_point_never_replaces_another_kind_of_file(small_run, tmp_path):
    (table := tmp_path / "crashes.csv").write_text("id\n1")
    for path in (table, small_run.path / "point.json"):
        with pytest.raises(InputError, match="--out"):
            small_run.choose(coverage=0.5).save(path)
    assert table.read_text() == "id\n1"


def test_people_hours_and_minutes_make_a_capacity(small_run):
    point = small_run.choose(people=2, hours=10, minutes=4, of=1000)
    assert point.figures["capacity"]["capacity"] == 300
    assert point.policy == small_run.choose(capacity=300, of=1000).policy


@pytest.mark.parametrize("options", [{}, {"twice": 0.5, "sample": 100}])
def test_the_whole_queue_fits_the_capacity(small_run, tmp_path, options):
    demo_cohort(5, 3000).write_csv(tmp_path / "month.csv")
    point = small_run.choose(capacity=600, of=3000, confidence=0.99, **options)
    small_run.score_file(tmp_path / "month.csv", tmp_path / "graded.csv", point=point)
    queue = open_queue(tmp_path / "graded.csv")
    assert 200 < queue.rows("SELECT sum(needed) FROM work")[0][0] <= 600
    assert queue.definition.twice == options.get("twice", 0.1)


def test_a_cap_changes_who_is_reviewed_and_no_grade(small_run, crashes):
    loose, tight = (small_run.score(crashes, point=small_run.choose(max_missed_ka=cap)) for cap in (0.7, 0.35))
    assert tight["decision"].equals(small_run.score(crashes)["decision"])
    assert tight["deferred"].sum() > loose["deferred"].sum()
    assert small_run.choose(max_missed_ka=0.7, coverage=0.2).coverage == 0.2


def test_a_penalty_buys_fewer_misses_with_more_flags(small_run):
    usual, penalised = (small_run.choose(coverage=0.7, penalty=p).figures["validation"] for p in (None, 15))
    assert penalised["flagged"] > usual["flagged"]
    row = small_run.table("penalties").filter(part="validation", penalty=15).row(0, named=True)
    assert penalised["missed_ka"] == pytest.approx(row["missed_ka"])


def test_a_workload_without_an_interval_is_printed(cli, small_run):
    assert "Sent to people" in cli("choose", small_run.path, "--coverage", 1, "--out", "point.json").stdout
