"""Every command works on every scale."""

import json

import polars as pl
import pytest
from typer.testing import CliRunner

import triage
from triage.cli import app
from triage.review.opening import open_queue
from triage.review.results import summarise
from triage.severity import KNOWN_SCALES

BRITISH = {"O": "Slight", "C": "Slight", "B": "Slight", "A": "Serious", "K": "Fatal"}
QUICK = {"settings": ["redacted"], "predictors": ["majority", "pooled"]}


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kabco", "ka", "stats19"])
def test_a_scale_goes_through_every_command(name, quick_run, crashes, tmp_path):
    scale, graded = KNOWN_SCALES[name], tmp_path / "graded.csv"
    table = crashes.with_columns(pl.col("severity").replace(BRITISH)) if name == "stats19" else crashes
    run = quick_run(table, **QUICK, **({} if name == "stats19" else {"scale": name}))
    assert run.scale == scale
    assert json.loads((run.path / "manifest.json").read_text())["config"]["scale"]["levels"] == list(scale.levels)

    test = run.predictions.filter(**run.key._asdict(), part="test")
    severe = test.filter(pl.col("truth").is_in(scale.levels[scale.severe :]))
    missed = severe.filter(~pl.col("deferred"), pl.col("decision").is_in(scale.levels[: scale.severe]))
    row = run.results.filter(**run.key._asdict(), calibration="scaled", policy="cautious", coverage=0.7)
    assert row["missed_ka"].item() == pytest.approx(len(missed) / len(severe))

    table.write_csv(tmp_path / "new.csv")
    assert "Severe crashes missed" in command("choose", run.path, "--max-missed-ka", 0.6, "--out", tmp_path / "p.json")
    command("score", run.path, tmp_path / "new.csv", "--point", tmp_path / "p.json", "--out", graded)
    assert pl.read_csv(graded).columns[1 : scale.size + 1] == scale.probability_columns

    queue = open_queue(graded)
    assert queue.question.values == [*scale.levels, "cannot tell"]
    assert queue.question.read("Killed") == scale.levels[-1]
    queue.record("first", dict.fromkeys(queue.settled()["record_id"], scale.levels[-1]))
    figures = summarise(queue).figures
    assert figures["in_service"]["judged_ka"] == figures["in_service"]["judged_o_or_bc"] > 0

    page = run.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert scale.describe() in page and ">BC<" not in page
    assert scale.levels[0] in command("explain", run.path, test["record_id"][0])
    command("verify", graded)
    command("replay", run.path, "--models")


@pytest.mark.slow
def test_a_table_that_lacks_a_level_has_figures_over_the_rest(quick_run, crashes):
    run = quick_run(crashes.filter(pl.col("severity") != "O"), **QUICK)
    assert (run.scale, run.plan.absent_levels) == (KNOWN_SCALES["ka_bc_o"], ["O"])
    assert "No record is O, so figures are over the other levels." in run.findings.warnings
    assert run.results.filter(coverage=1)["macro_f1"].null_count() == 0


@pytest.mark.slow
def test_a_scale_that_hides_who_was_hurt_still_withholds_it(quick_run, crashes):
    run = quick_run(crashes.with_columns(x=pl.col("severity") != "O"), scale="ka", **QUICK)
    assert [caught.column for caught in run.findings.outcome_columns] == ["x"]


def test_evaluate_takes_the_scale_that_the_columns_spell(small_run, tmp_path):
    rows = small_run.forecast(small_run.key).rows
    given = rows.select("record_id", "truth", "p_KA", p_OBC=1 - pl.col("p_KA"))
    run = triage.evaluate(given, out=tmp_path / "run", overrides={"tracking.enabled": False})
    assert run.scale == KNOWN_SCALES["ka"]
    assert "different scales" in triage.compare(small_run, run).notes[0]


@pytest.mark.slow
def test_the_classifier_takes_a_scale(crashes):
    features = crashes.select("driver_age", "vehicles").to_numpy()
    model = triage.TriageClassifier(scale="kabco").fit(features, crashes["severity"].to_numpy())
    assert model.decide(features).columns[:5] == ["p_O", "p_C", "p_B", "p_A", "p_K"]
    assert model.classes_[model.severities_.argsort()].tolist() == list("OCBAK")


def test_costs_must_fit_the_scale(crashes):
    with pytest.raises(triage.InputError, match=r"decision\.cost needs 5 rows"):
        triage.run(data=crashes, scale="kabco", overrides={"decision.cost": [[0, 1], [1, 0]]})
