import json

import numpy as np
import polars as pl
import pytest

import triage
from triage.evaluation.analysis import analyse
from triage.severity import DEFAULT_SCALE

AT_FULL_COVERAGE = {"calibration": "scaled", "policy": "confidence", "coverage": 1}


def test_subgroups_add_up_to_the_whole(small_run):
    whole = small_run.results.filter(**small_run.key._asdict(), calibration="scaled", policy="cautious", coverage=0.7)
    counts = pl.selectors.starts_with("n_")
    assert small_run.table("subgroups").select(counts).sum().equals(whole.select(counts))


def test_the_published_rule_is_compared_at_equal_achieved_coverage(small_run):
    row = small_run.table("comparison").filter(coverage=0.7).row(0, named=True)
    assert row["cost_difference"] == pytest.approx(row["cost"] - row["cost_published"])
    assert row["cost_difference_low"] <= row["cost_difference"] <= row["cost_difference_high"]


@pytest.mark.slow
def test_repeated_splits_are_summarised_with_intervals(quick_run, crashes):
    run = quick_run(crashes, predictors=["ordinal"], settings=["redacted"], split__repeats=3)
    each, summary = (table.filter(**AT_FULL_COVERAGE) for table in (run.results, run.table("summary")))
    assert summary["log_loss"].item() == pytest.approx(each["log_loss"].mean())
    naive = 4.303 * each["log_loss"].std() / np.sqrt(3)
    assert summary["log_loss_high"].item() - summary["log_loss"].item() > 1.2 * naive


def test_failing_on_hard_records_gains_nothing_in_a_paired_difference(small_run):
    own = small_run.predictions.filter(**small_run.key._asdict())
    hard = pl.col("truth") == "KA"
    shirker = own.with_columns(
        *(pl.when(hard).then(np.nan).otherwise(name).alias(name) for name in DEFAULT_SCALE.logit_columns),
        predictor=pl.lit("shirker"),
        failure=pl.when(hard).then(pl.lit("no answer")),
    )
    results = analyse(pl.concat([own, shirker]), small_run.plan).results
    row = results.filter(predictor="shirker", calibration="raw", policy="confidence", coverage=1).row(0, named=True)
    assert row["failures"] == row["ka_records"] > 0
    assert (row["cost_vs_reference"], row["log_loss_vs_reference"]) == pytest.approx((0, 0))


@pytest.mark.slow
def test_sgo_with_almost_no_ka_warns_and_invents_nothing(cli, data_dir):
    arguments = ["--data", data_dir / "sgo_incidents.csv", "--out", "run", "--set", "tracking.enabled=false", "--json"]
    printed = json.loads(cli("run", "sgo", *arguments).stdout)
    assert any("only 3 KA records" in warning for warning in printed["findings"]["warnings"])
    results = triage.load(printed["run"]).results
    unflagged = results.filter(pl.sum_horizontal(pl.selectors.ends_with("_as_KA")) == 0)
    assert len(unflagged) > 0
    assert unflagged["ka_precision"].is_null().all()
    assert (results["missed_ka_high"] - results["missed_ka_low"] > 0.5).all()
    assert "at least 29 KA records" in cli("choose", "run", "--max-missed-ka", 0.1, status=2).stderr
