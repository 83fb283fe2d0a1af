from contextlib import closing

import polars as pl
import pytest

import triage
from triage.audit import layout
from triage.checks.replay import replay
from triage.data.demo import demo_cohort
from triage.history import history_page
from triage.report.page import Table
from triage.retraining import judge, retrain
from triage.review.opening import open_queue

pytestmark = pytest.mark.slow
MARKER = "Zebulon"


@pytest.fixture(scope="module")
def weak_run(quick_run, crashes):
    return quick_run(crashes.head(400), predictors=["ordinal"], settings=["redacted"])


def scored(run, table, path, reviewed=True):
    table.write_csv(source := path.with_suffix(".input.csv"))
    run.score_file(source, path)
    if reviewed:
        levels = pl.col("severity").replace_strict({"K": "KA", "A": "KA", "B": "BC", "C": "BC"}, default="O")
        with closing(open_queue(path, sample=len(table))) as queue:
            queue.record("ana", dict(table.select("crash_id", levels).rows()))
    return path


def new_records(seed, records):
    return demo_cohort(seed=seed, records=records).with_columns(crash_id=pl.format(f"{seed}-{{}}", "crash_id"))


def test_reviews_join_only_the_training_rows_and_many_of_them_win(weak_run, crashes, tmp_path):
    copies = crashes.head(400).with_columns(crash_id=pl.format("copy-{}", "crash_id"))
    batch = scored(
        weak_run,
        pl.concat([new_records(7, 2000), crashes.head(400), copies], how="vertical_relaxed"),
        tmp_path / "batch.csv",
    )
    verdict = retrain(weak_run, [batch], tmp_path / "new")
    new, before = triage.load(verdict.run), weak_run.folder.read_table(layout.SPLITS)
    after, held_out = new.folder.read_table(layout.SPLITS), pl.col("part") != "train"
    assert after.filter(held_out).equals(before.filter(held_out))
    assert not {f"copy-{name}" for name in before.filter(part="test")["record_id"]} & set(after["record_id"])
    assert len(after) == len(before) + verdict.added and verdict.passed_over > 400
    assert verdict.differences["records"] == len(before.filter(part="test"))
    losses = [
        run.figures("results", predictor="ordinal", calibration="scaled", coverage=1.0)["log_loss"][0]
        for run in (new, weak_run)
    ]
    assert verdict.differences["log_loss_difference"] == pytest.approx(losses[0] - losses[1], abs=1e-4)
    assert losses[0] < losses[1]
    assert replay(new, refit=True).ok and new.manifest.parents[0] == weak_run.digest


@pytest.mark.parametrize(("log_loss", "cost", "replaces"), [(-0.02, 0, True), (0, 0, False), (-0.02, 0.02, False)])
def test_only_a_sure_gain_without_a_sure_loss_replaces(log_loss, cost, replaces):
    differences = {"log_loss": log_loss, "cost": cost, "missed_ka": 0}
    ends = {"low": -0.01, "high": 0.01}
    cells = {f"{name}_difference_{end}": value + ends[end] for name, value in differences.items() for end in ends}
    assert judge(cells)[0] is replaces


def test_history_shows_each_batch_and_its_drift_but_no_value(weak_run, tmp_path):
    first, second = new_records(8, 200), new_records(9, 200)
    marked = pl.when(pl.int_range(200) < 60).then(pl.lit(MARKER)).otherwise("light")
    second = second.with_columns(light=marked, narrative=pl.lit(f"{MARKER} drove. ") + pl.col("narrative"))
    paths = [scored(weak_run, first, tmp_path / "a.csv"), scored(weak_run, second, tmp_path / "b.csv", reviewed=False)]
    page = history_page(paths)
    tables = {table.name: table for table in page.blocks(Table)}
    severe = first["severity"].is_in(["K", "A"]).sum()
    assert tables["counts"].grid[1][3:] == [f"{severe} [{severe}, {severe}]", "reviews"]
    assert (tables["counts"].grid[2][-1], tables["missed"].grid[2][-1]) == ("model", "not yet known")
    assert tables["drift"].frame.filter(field="light")["1"].item() == pytest.approx(30, abs=1)
    assert MARKER.lower() not in page.html().lower()
