import json

import numpy as np
import polars as pl
import pytest

import triage
from triage.checks.verify import verify

PROBABILITIES = ["p_O", "p_BC", "p_KA"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_test_labels_never_change_predictions(quick_run, crashes, recipe):
    table = crashes.with_columns(part=pl.Series(["train"] * 600 + ["validation"] * 150 + ["test"] * 150))
    other = pl.col("severity").replace({"O": "K", "C": "O", "B": "O", "A": "B", "K": "C"})
    changed = table.with_columns(severity=pl.when(part="test").then(other).otherwise("severity"))
    first, second = (quick_run(t, recipe=recipe, split__by="column", split__column="part") for t in (table, changed))
    assert (first.predictions["truth"] != second.predictions["truth"]).any()
    assert first.predictions.drop("truth").equals(second.predictions.drop("truth"))
    assert first.results.select("threshold", "penalty").equals(second.results.select("threshold", "penalty"))
    learnt = [name for name in first.folder.manifest.files if name.startswith(("leakage/", "decision/"))]
    assert learnt
    assert all(first.folder.manifest.files[name] == second.folder.manifest.files[name] for name in learnt)


def test_scoring_test_rows_again_gives_the_stored_answers(small_run, crashes):
    stored = small_run.predictions.filter(part="test", **small_run.key._asdict())
    scored = triage.load(small_run.path).score(
        crashes.join(stored, left_on="crash_id", right_on="record_id", how="semi")
    )
    scored, stored = scored.sort("record_id"), stored.select(scored.columns).sort("record_id")
    unguarded = ~scored["reason"].fill_null("").str.contains("^(lost input|stated outcome)")
    assert scored["reason"].str.starts_with("lost input").sum() < 0.05 * len(scored)
    assert scored.filter(unguarded).equals(stored.filter(unguarded))
    assert scored.drop("deferred", "reason").equals(stored.drop("deferred", "reason"))


def test_a_run_verifies_and_has_one_row_for_each_result(small_run):
    assert verify(small_run.path).ok
    keys = small_run.results.select("split", "setting", "predictor", "calibration", "policy", "coverage")
    assert not keys.is_duplicated().any()
    assert small_run.results["synthetic"].all()


@pytest.mark.slow
def test_a_renamed_outcome_never_reaches_a_model_unless_allowed(quick_run, crashes):
    table = crashes.with_columns(code_7=pl.col("severity").replace({"O": "1", "C": "2", "B": "2", "A": "3", "K": "3"}))
    options = {"predictors": ["catboost"], "settings": ["full"]}
    screened, allowed = quick_run(table, None, **options), quick_run(table, None, leakage__allow="code_7", **options)
    assert [caught.column for caught in screened.findings.outcome_columns] == ["code_7"]
    accuracy = [run.results.filter(policy="confidence", coverage=1)["accuracy"].max() for run in (screened, allowed)]
    assert accuracy[0] < 0.7 < 0.95 < accuracy[1]


@pytest.mark.slow
@pytest.mark.parametrize("kept", [["narrative"], ["speed_limit", "light", "driver_age"]])
def test_a_table_of_only_narratives_or_only_fields_runs_and_scores(quick_run, crashes, kept):
    run = quick_run(crashes.select("severity", *kept), None)
    scored = run.score(crashes.select(kept).head(3).to_pandas())
    assert scored["record_id"].tolist() == ["row-1", "row-2", "row-3"]
    np.testing.assert_allclose(scored[PROBABILITIES].sum(axis=1), 1)


@pytest.mark.slow
def test_unknown_severities_are_set_aside_and_recorded(quick_run, crashes):
    table = crashes.with_columns(severity=pl.when(pl.int_range(900) < 7).then(pl.lit("Unknown")).otherwise("severity"))
    run = quick_run(table, predictors=["narrative"], settings=["full"])
    assert run.findings.set_aside == {"unknown severity": 7}
    assert run.folder.read_table("data.parquet")["set_aside"].count() == 7


def test_a_cris_export_is_rolled_up_alike_in_training_and_scoring(quick_run, crashes, tmp_path):
    spelt = {"O": "N - NOT INJURED", "C": "C - POSSIBLE INJURY", "B": "B - SUSPECTED MINOR INJURY"}
    spelt |= {"A": "A - SUSPECTED SERIOUS INJURY", "K": "K - FATAL INJURY"}
    drivers = crashes.select(
        pl.col("crash_id").alias("Crash ID"),
        pl.col("severity").replace(spelt).alias("Crash Severity"),
        pl.col("speed_limit").alias("Speed Limit"),
        pl.col("driver_age").alias("Person Age"),
        pl.col("light").alias("Light Condition"),
    )
    people = pl.concat([drivers, drivers.head(300).with_columns(pl.col("Person Age") // 2)])
    body = people.cast(pl.String).fill_null("No Data").write_csv(quote_style="always")
    (path := tmp_path / "query.csv").write_text('"All crash data is as reported."\n\n"Query Result Counts:"\n\n' + body)
    run = quick_run(path, "cris", recipe="paper")
    assert (run.findings.rows, run.findings.records) == (1200, 900)
    stored = run.predictions.filter(**run.key._asdict()).join(run.score(path), on="record_id")
    assert stored["p_KA"].equals(stored["p_KA_right"])


@pytest.mark.parametrize("rows", [1, 3, *(pytest.param(rows, marks=pytest.mark.slow) for rows in (8, 14, 40))])
def test_a_handful_of_rows_gives_warnings_or_a_message(quick_run, crashes, rows):
    try:
        assert quick_run(crashes.head(rows)).findings.warnings
    except triage.InputError as error:
        assert "more records" in str(error) or "two severities" in str(error)


@pytest.mark.slow
def test_the_paper_recipe_on_ciss_excludes_the_outcomes_and_does_not_leak(cli, data_dir):
    source = data_dir / "ciss_2017_2021.csv"
    printed = json.loads(cli("run", "ciss", "--data", source, "--set", "recipe=paper", "--out", "run", "--json").stdout)
    cli("verify", "run")
    caught = {column["column"] for column in printed["findings"]["outcome_columns"]}
    assert caught == {"max_ais", "treatment", "injured_count", "sampling_weight"}
    assert len(printed["findings"]["fields"]) == 25
    results = triage.load(printed["run"]).results
    fused = results.filter(
        setting="masked", predictor="late_fusion", calibration="scaled", policy="confidence", coverage=1
    )
    assert 0.51 < fused["macro_f1"].item() < 0.62
