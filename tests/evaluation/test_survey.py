import numpy as np
import polars as pl
import pytest

import triage
from triage.data.survey import survey_units
from triage.evaluation.bootstrap import Resamples


def error_of_total(values, **design):
    units = survey_units(pl.DataFrame(design).cast(pl.String), np.arange(len(values)))
    (totals,) = Resamples.draw(units, 8000, 0).totals((0, np.asarray(values, dtype=float), 1))
    assert totals[1:].mean() == pytest.approx(sum(values), rel=0.02)
    return totals[1:].std()


def test_two_clusters_a_stratum_give_the_textbook_error():
    # The variance of a total is the sum of the squared differences between each stratum's two clusters.
    found = error_of_total([1, 2, 7, 50, 47], stratum=[1, 1, 1, 2, 2], cluster=[1, 1, 2, 1, 2])
    assert found == pytest.approx(np.hypot(4, 3), rel=0.03)


def test_lone_clusters_still_vary():
    assert error_of_total([10, 14, 5, 5], stratum=[1, 2, 3, 3], cluster=[1, 1, 1, 2]) == pytest.approx(4, rel=0.03)
    assert error_of_total([10, 16, 16], stratum=[1, 2, 2], cluster=[1, 1, 2]) == pytest.approx(6, rel=0.03)


def test_strata_alone_take_out_the_variance_between_them():
    stratum = np.arange(4096) % 2
    values = 100 * stratum + np.random.default_rng(0).normal(5, 1, 4096)
    assert error_of_total(values, stratum=stratum) == pytest.approx(4096**0.5, rel=0.15)


def test_sites_that_differ_widen_an_evaluations_intervals(tmp_path):
    random = np.random.default_rng(0)
    site = np.arange(3000) % 12
    truth = random.integers(3, size=3000)
    said = np.where(random.random(3000) < np.where(site % 2, 0.95, 0.3), truth, (truth + 1) % 3)
    table = pl.DataFrame(np.eye(3)[said] * 0.7 + 0.1, ["p_O", "p_BC", "p_KA"], orient="row").with_columns(
        record_id=np.arange(3000), truth=np.array(["O", "BC", "KA"])[truth], site=site, kind=site % 2
    )

    def width(name, **design):
        stated = {"tracking.enabled": False, "evaluation.resamples": 200} | {f"data.{k}": v for k, v in design.items()}
        row = triage.evaluate(table, out=tmp_path / name, overrides=stated).results.row(0, named=True)
        return row["accuracy_high"] - row["accuracy_low"]

    by_site = width("site", cluster="site")
    assert by_site > 3 * width("row")
    assert by_site > 3 * width("strata", cluster="site", stratum="kind")


@pytest.mark.slow
def test_a_runs_design_is_no_predictor_and_replays(quick_run, crashes):
    from triage.checks.replay import replay

    table = crashes.with_columns(area=pl.int_range(pl.len()) % 8, region=pl.int_range(pl.len()) % 2)
    run = quick_run(table, data__cluster="Area", data__stratum="region", predictors=["majority"], settings=["full"])
    assert not {"area", "region"} & set(run.plan.data.fields)
    assert run.predictions["unit"].n_unique() == 8
    assert "whole clusters (area), within strata (region)" in (run.path / "report.html").read_text(encoding="utf-8")
    assert not replay(run, source=table).differences
