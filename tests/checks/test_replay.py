import json
import os
import subprocess
import sys
from functools import partial

import polars as pl
import pytest

import triage
from triage.audit import layout, provenance
from triage.checks.export import export
from triage.checks.replay import replay
from triage.checks.verify import verify
from triage.errors import CheckFailed, InputError
from triage.external import evaluate_probabilities
from triage.runs import experiment

KEY = (0, "redacted", "early_fusion")


@pytest.fixture
def forge(forge, light_run):
    return partial(forge, run=light_run)


@pytest.fixture(scope="module")
def victim(light_run):
    """A severe test record."""
    return light_run.predictions.filter(part="test", truth="KA")["record_id"][3]


def first_difference(path, **options):
    assert verify(path).ok
    found = replay(triage.load(path), **options)
    assert not found.ok
    return found.differences[0]


def setting(record, column, value):
    chosen = pl.col("record_id") == record
    return lambda table: table.with_columns(pl.when(chosen).then(value).otherwise(column).alias(column))


def without(record):
    return lambda table: table.filter(pl.col("record_id") != record)


@pytest.mark.slow
def test_an_honest_run_replays_at_every_depth(small_run, crashes):
    found = replay(small_run, refit=True, source=crashes)
    assert found.differences == []
    assert found.passed == ["source", "records", "figures", "report", "models", "refit"]


@pytest.mark.slow
def test_weighted_grouped_and_repeated_splits_replay(quick_run, crashes):
    table = crashes.with_columns(weight=1 + pl.int_range(pl.len()) % 7, site=pl.int_range(pl.len()) % 41)
    options = {"data__weight": "weight", "split__by": "group", "split__column": "site", "split__repeats": 2}
    run = quick_run(table, predictors=["narrative"], settings=["masked"], **options)
    assert replay(run, refit=True, source=table).differences == []
    assert [name for name in run.folder.manifest.withholdable if "summary" in name] == []


def test_an_untouched_resealed_copy_replays(forge):
    same = dict.fromkeys([layout.RESULTS, layout.PREDICTIONS, layout.POINT], lambda content: content)
    assert replay(triage.load(forge(same))).differences == []


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("p_KA", pl.col("p_KA") + 1e-4),
        ("decision", pl.when(decision="KA").then(pl.lit("O")).otherwise(pl.lit("KA"))),
        ("deferred", ~pl.col("deferred")),
        ("logit_KA", pl.col("logit_KA") + 1),
        ("truth", pl.lit("BC")),
        ("part", pl.lit("validation")),
        ("weight", 0.001),
        ("unit", -1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_forged_prediction_is_named_by_its_record(forge, victim, column, value):
    found = first_difference(forge({layout.PREDICTIONS: setting(victim, column, value)}))
    assert (found.file, found.record_id) == (layout.PREDICTIONS, victim)


def test_a_forged_validation_logit_is_named_although_it_moves_every_probability(forge, light_run):
    record = light_run.predictions.filter(part="validation")["record_id"][-1]
    forged = forge({layout.PREDICTIONS: setting(record, "logit_O", pl.col("logit_O") + 3)})
    assert record in [found.record_id for found in replay(triage.load(forged)).differences[:2]]


@pytest.mark.parametrize(
    ("name", "edit", "named"),
    [
        (layout.RESULTS, lambda table: table.with_columns(pl.col("missed_ka") / 2), "missed_ka"),
        (layout.RESULTS, lambda table: table.with_columns(pl.col("cost_high").fill_null(1) * 0.999), "cost_high"),
        (layout.RESULTS, lambda table: table.head(-1), "rows"),
        (layout.RESULTS, lambda table: table.drop("cost"), "cost"),
        (layout.table_file("frontier"), lambda table: table.with_columns(threshold=0.5), "threshold"),
        (layout.table_file("subgroups"), lambda table: table.reverse(), "value"),
        (layout.table_file("comparison"), None, "should hold"),
        (layout.calibration_file(*KEY), lambda stored: stored | {"bias": [0, 0, 0.5]}, "bias"),
        (layout.POINT, lambda stored: stored | {"coverage": 0.9}, "coverage"),
        (layout.POINT, lambda stored: stored | {"policy": stored["policy"] | {"threshold": 9}}, "policy.threshold"),
        (layout.FUNNEL, lambda stored: stored | {"set_aside": {"unknown severity": 5}}, "records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_forged_file_is_named(forge, name, edit, named):
    found = first_difference(forge({name: edit}))
    assert found.file == name
    assert named in found.what


@pytest.mark.slow
def test_a_forged_report_fails_or_under_another_version_is_listed_as_unchecked(forge, light_run, monkeypatch):
    edits = {layout.REPORT: lambda page: page.replace(b"1,000", b"9,000", 1)}
    monkeypatch.setattr(provenance, "code_revision", lambda: (light_run.folder.manifest.commit, False))
    assert first_difference(forge(edits)).file == layout.REPORT
    other = replay(triage.load(forge(edits, commit="another")))
    assert "report" not in other.passed
    assert "differs here" in other.unchecked[layout.REPORT]


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_dropped_test_record_is_found_however_far_it_is_erased(forge, victim, depth):
    edits = dict.fromkeys([layout.PREDICTIONS, layout.SPLITS, layout.DATA][:depth], without(victim))
    differences = replay(triage.load(forge(edits))).differences
    if depth < 3:
        assert differences[0].record_id == victim
    else:
        assert layout.FUNNEL in {found.file for found in differences}


def test_a_dropped_test_record_is_found_in_an_export(forge, victim, tmp_path):
    export(forge({layout.PREDICTIONS: without(victim)}), tmp_path / "a.zip")
    assert first_difference(tmp_path / "a.zip").record_id == victim


def test_edited_records_differ_from_the_source_and_are_not_quoted(forge, victim, crashes):
    found = first_difference(forge({layout.DATA: setting(victim, "narrative", pl.lit("Secret."))}), source=crashes)
    assert (found.file, found.record_id) == (layout.DATA, victim)
    assert "Secret" not in found.what


def test_a_run_cannot_shed_its_synthetic_mark(forge):
    assert first_difference(forge({}, synthetic=False)).file == layout.MANIFEST


def test_a_malformed_table_fails_without_a_traceback(forge):
    assert "cannot be replayed" in first_difference(forge({layout.PREDICTIONS: lambda t: t.drop("truth")})).what


def test_an_export_cannot_withhold_its_results(forge, light_run):
    folder = forge({}, withholdable=[layout.RESULTS])
    (folder / layout.RESULTS).unlink()
    notice = {"digest": (folder / layout.SEAL).read_text().strip(), "withheld": [layout.RESULTS]}
    (folder / layout.WITHHELD).write_text(json.dumps(notice, indent=2) + "\n")
    with pytest.raises(CheckFailed, match=r"lacks results\.csv"):
        replay(triage.load(folder))


@pytest.mark.slow
def test_logits_that_no_model_gave_pass_until_the_models_are_run(quick_run, crashes, victim, monkeypatch):
    honest, flatter = experiment.logit_rows, setting(victim, "logit_KA", pl.col("logit_KA") + 2)
    monkeypatch.setattr(experiment, "logit_rows", lambda *arguments: flatter(honest(*arguments)))
    run = quick_run(crashes, predictors=["early_fusion"], settings=["redacted"])
    assert replay(run).ok
    assert first_difference(run.path, models=True).record_id == victim


@pytest.mark.slow
def test_a_model_that_saw_test_rows_passes_until_it_is_refitted(quick_run, crashes, monkeypatch, tmp_path):
    honest = experiment.fit_split

    def peeking(parts, *arguments, **keywords):
        return honest(parts | {"train": pl.concat([parts["train"], parts["test"]])}, *arguments, **keywords)

    monkeypatch.setattr(experiment, "fit_split", peeking)
    run = quick_run(crashes, predictors=["early_fusion"], settings=["full"])
    assert replay(run, models=True).ok
    assert "refitted" in first_difference(run.path, refit=True).what
    export(run.path, tmp_path / "a.zip")
    assert "refitted" in first_difference(tmp_path / "a.zip", refit=True, source=crashes).what


def test_an_export_says_what_it_could_not_check(light_run, crashes, tmp_path):
    export(light_run.path, tmp_path / "a.zip")
    run = triage.load(tmp_path / "a.zip")
    found = replay(run)
    assert found.ok
    assert found.unchecked[layout.table_file("subgroups")] == "withheld"
    assert layout.table_file("frontier") not in found.unchecked
    assert replay(run, refit=True, source=crashes).passed == ["records", "figures", "refit"]
    with pytest.raises(InputError, match="--full"):
        replay(run, models=True)


@pytest.mark.slow
def test_a_run_replays_with_other_arithmetic(small_run):
    older = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4", "POLARS_MAX_THREADS": "1"}
    command = [sys.executable, "-m", "triage", "replay", small_run.path, "--models"]
    done = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_an_evaluation_replays_and_its_forgery_does_not(light_run, forge, victim, tmp_path):
    given = light_run.predictions.select("record_id", "truth", "p_O", "p_BC", "p_KA")
    run = triage.load(evaluate_probabilities(given, {"tracking.enabled": False}, tmp_path / "evaluation"))
    assert replay(run).differences == []
    assert replay(triage.load(export(run.path, tmp_path / "a.zip").path)).differences == []
    assert first_difference(forge({layout.PREDICTIONS: without(victim)}, run=run)).record_id == victim
    with pytest.raises(InputError, match="only its logits"):
        replay(run, refit=True)
