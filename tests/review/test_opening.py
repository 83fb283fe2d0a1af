import json
import shutil

import polars as pl
import pytest

from triage.config import ReadOptions
from triage.data.demo import demo_cohort
from triage.data.reader import read_table
from triage.errors import InputError
from triage.review.opening import open_queue
from triage.review.results import summarise, training_labels
from triage.review.sheets import shown

pytestmark = pytest.mark.slow


@pytest.fixture
def scored(cli, small_run, tmp_path):
    def score(table, run=small_run):
        table.write_csv(tmp_path / "new.csv")
        cli("score", run.path, "new.csv", "--out", "batch.csv")
        return tmp_path / "batch.csv"

    return score


@pytest.fixture
def new():
    return demo_cohort(seed=5, records=120)


def test_a_spreadsheet_goes_from_scoring_to_labels(cli, scored, new, tmp_path):
    batch = read_table(scored(new))
    cli("review", "import", "batch.csv", "missing.csv", "--reviewer", "ana", status=2)
    assert not (tmp_path / "batch.csv.review").exists()
    cli("review", "export", "batch.csv", "--out", "sheet.xlsx")
    sheet = read_table(tmp_path / "sheet.xlsx")
    assert set(batch.filter(deferred="true")["record_id"]) < set(sheet["record_id"])
    assert not {"severity", "decision", "deferred"} & set(sheet.columns)
    truth = new.select(record_id="crash_id", grade="severity").join(sheet, "record_id", "semi")
    truth.write_csv(tmp_path / "filled.csv")
    cli("review", "import", "batch.csv", "filled.csv", "--reviewer", "ana")
    truth.with_columns(grade=pl.lit("O")).write_csv(tmp_path / "changed.csv")
    assert "NOT recorded" in cli("review", "import", "batch.csv", "changed.csv", "--reviewer", "ana", status=1).stdout
    assert "destroy" in cli("review", "results", "batch.csv", "--out", "new.csv", status=2).stderr

    figures = json.loads(cli("review", "results", "batch.csv", "--out=final.csv", "--labels=l.csv", "--json").stdout)
    assert figures["sources"] == {"model": 120 - len(sheet), "reviewer": len(sheet), "adjudicated": 0, "open": 0}
    assert figures["reviewers"]["ana"]["accuracy"] == 1
    assert figures["system"]["difference"]["cost"] < 0
    assert read_table(tmp_path / "final.csv")["record_id"].equals(batch["record_id"])
    assert figures["head"] in cli("verify", "batch.csv").stdout
    labels = read_table(tmp_path / "l.csv").drop("severity")
    assert labels.equals(read_table(new).select(labels.columns).join(labels, "crash_id", "semi"))


def test_repeated_ids_and_records_without_probabilities_are_queued(scored, new):
    speed = pl.when(pl.int_range(120) == 50).then(pl.lit("fast")).otherwise(pl.col("speed_limit").cast(pl.String))
    queue = open_queue(scored(new.drop("severity").with_columns(crash_id=pl.lit("same"), speed_limit=speed)), sample=0)
    assert shown(queue, [50], set()).select("narrative", "speed_limit").row(0) == (new["narrative"][50], "fast")
    found = summarise(queue)
    assert (len(found.table), found.table["source"][50], found.figures["system"]) == (120, "open", None)
    with pytest.raises(InputError, match="--sample was fixed"):
        open_queue(queue.path, sample=5)


def test_a_moved_input_is_named_with_data(scored, new, tmp_path):
    batch = scored(new)
    (tmp_path / "new.csv").rename(tmp_path / "moved.csv")
    with pytest.raises(InputError, match="--data"):
        open_queue(batch)
    digest = open_queue(batch, data=tmp_path / "moved.csv").digest
    (tmp_path / "moved.csv").unlink()
    assert open_queue(batch).digest == digest


def test_a_runs_test_rows_are_reviewed_beside_it_in_their_own_spelling(small_run, crashes, tmp_path):
    queue = open_queue(shutil.copytree(small_run.path, tmp_path / "run"))
    assert (queue.path, queue.definition.parent) == (tmp_path / "run.review", small_run.digest)
    queue.record("ana", dict.fromkeys(queue.settled()["record_id"], "KA"))
    labels = training_labels(queue).drop("severity")
    assert len(labels.join(read_table(crashes), labels.columns, "semi", nulls_equal=True)) == len(labels) > 0
    assert summarise(queue).figures["system"]["records"] == small_run.forecast(small_run.key).part("test").height


def test_outcome_columns_stay_hidden_and_rows_roll_up(quick_run, crashes, scored, new):
    def people(table):
        table = table.select("crash_id", "severity", "narrative", "light", "driver_age", injuries="severity")
        return pl.concat([table, table.with_columns(driver_age=pl.lit(9, pl.Int64), severity=pl.lit("O"))])

    roles = {"target": "severity", "narrative": "narrative", "roll_up": True}
    queue = open_queue(scored(people(new), quick_run(people(crashes), {"data": roles}, settings=["full"])))
    assert queue.definition.fields == ["light", "Units and people"]
    items = queue.settled()["item"].to_list()
    seen, written = shown(queue, items, set()), read_table(new)[items]
    assert seen.select("narrative", "light").equals(written.select("narrative", "light"))
    for lines, age in zip(seen["Units and people"], written["driver_age"], strict=True):
        assert set(lines.split("\n")) == {"driver_age: 9", f"driver_age: {age}" if age else ""}
    assert summarise(queue).figures["system"]["ka_records"] == new["severity"].is_in(["K", "A"]).sum()


def test_a_cohort_is_confirmed_with_the_same_commands(cli, tmp_path):
    (tmp_path / "all.csv").write_text("crash_id,narrative\n1,Driver has dementia.\n2,A deer.\n3,No dementia noted.\n")
    cli("cohort", "all.csv", "--terms", "dementia", "--out", "hits.csv")
    (tmp_path / "filled.csv").write_text("record_id,grade\n1,Yes\n3,n\n")
    assert "2 want a second" in cli("review", "import", "hits.csv", "filled.csv", "--reviewer=ana", "--twice=1").stdout
    cli("review", "results", "hits.csv", "--out", "final.csv", "--labels", "cohort.csv")
    assert read_table(tmp_path / "final.csv").select("record_id", "grade").rows() == [("1", "yes"), ("3", "no")]
    assert read_table(tmp_path / "cohort.csv")["crash_id"].to_list() == ["1"]
    for command in (["review", "results"], ["confirmed"]):
        assert "records themselves" in cli(*command, "hits.csv", "--out", "all.csv", status=2).stderr


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_a_batch_in_any_format_gives_labels_with_decimal_points(small_run, crashes, tmp_path, suffix):
    crashes.head(30).with_columns(vehicle_year=pl.lit("2.005"), hour=pl.lit("7,5")).write_csv(tmp_path / "new.csv")
    small_run.score_file(tmp_path / "new.csv", tmp_path / f"batch.{suffix}", read=ReadOptions(decimal=","))
    queue = open_queue(tmp_path / f"batch.{suffix}")
    queue.record("simulated", {queue.settled()["record_id"][0]: "KA"})
    assert training_labels(queue).select("vehicle_year", "hour").rows() == [("2005", "7.5")]
