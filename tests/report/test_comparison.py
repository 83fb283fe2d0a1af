import json
import shutil

import polars as pl
import pytest

import triage
from triage.errors import InputError
from triage.report.comparison import compare

SMALL = {"settings": ["redacted"], "predictors": ["narrative"]}


@pytest.fixture(scope="module")
def rival(quick_run, crashes):
    return quick_run(crashes, **SMALL)


def test_paired_differences_are_those_of_the_runs_own_figures(small_run, rival):
    found = compare([small_run, rival])
    paired = found.paired.filter(at="operating points").row(0, named=True)
    for name in ("missed_ka", "false_ka", "cost", "log_loss"):
        assert paired[f"{name}_difference"] == pytest.approx(found.runs[name][1] - found.runs[name][0])
        assert paired[f"{name}_difference_low"] <= paired[f"{name}_difference"] <= paired[f"{name}_difference_high"]
    assert set(found.config["key"]) == {"settings", "predictors", "decision.predictor"}
    assert "input SHA-256" not in found.data["key"] and not found.notes


def test_a_run_does_not_differ_from_itself(small_run):
    found = compare([small_run, small_run])
    assert found.config.is_empty() and found.data.is_empty()
    assert set(found.paired.select("^.*_difference$").to_numpy().ravel()) == {0}


@pytest.mark.slow
def test_runs_that_share_some_test_records_are_paired_on_those(rival, quick_run, crashes):
    other = quick_run(crashes, seed=5, split__test=0.4, **SMALL)
    first, second = (set(run.predictions.filter(part="test")["record_id"]) for run in (rival, other))
    found = compare([rival, other])
    assert set(found.paired["records"]) == {len(first & second)}
    assert f"share only {len(first & second)} test records" in found.notes[0]


@pytest.mark.slow
def test_other_crashes_under_the_same_ids_are_not_paired(rival, quick_run, crashes):
    other = quick_run(crashes.with_columns(pl.col("crash_id").reverse()), split__test=0.4, **SMALL)
    found = compare([rival, other])
    assert found.paired.is_empty() and "different severities" in found.notes[0]
    assert "input SHA-256" in found.data["key"]


@pytest.mark.parametrize("name", ["a_low", "key", "synthetic", "^<b>.*$"])
def test_any_folder_name_heads_its_own_column(small_run, rival, tmp_path, name):
    runs = [triage.load(shutil.copytree(run.path, tmp_path / to)) for run, to in [(small_run, "a"), (rival, name)]]
    page = compare(runs).page()
    config = next(section.blocks[0] for section in page.sections if section.title == "Config")
    assert [column.label.partition(" (")[0] for column in config.shown] == ["key", "a", name]
    assert "<b>" not in page.html()


def test_one_run_is_no_comparison(small_run):
    with pytest.raises(InputError, match="two runs or more"):
        compare([small_run])


def test_the_command_prints_and_writes_the_comparison(small_run, rival, cli, tmp_path):
    printed = cli("compare", small_run.path, rival.path, "--out", "both").stdout
    assert "Synthetic" in printed and "decision.predictor" in printed and "nothing deferred" in printed
    found = json.loads(cli("compare", small_run.path, rival.path, "--json").stdout)
    assert (
        pl.read_csv(tmp_path / "both/tables/paired.csv")["cost_difference"][0] == found["paired"][0]["cost_difference"]
    )
