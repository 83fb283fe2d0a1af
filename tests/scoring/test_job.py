import json
import shutil
import subprocess
import sys
import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from triage.audit.outputs import reviews_path
from triage.config import ReadOptions
from triage.data.digests import file_digest
from triage.errors import CheckFailed, InputError
from triage.scoring import job
from triage.scoring.batch import open_batch
from triage.scoring.workspace import Parts, workspace


@pytest.fixture
def new(crashes, tmp_path):
    crashes.write_csv(tmp_path / "new.csv")
    return tmp_path / "new.csv"


@pytest.fixture
def score(small_run, new, tmp_path):
    def call(out="graded.csv", file=new, coverage=None, run=small_run, **options):
        return job.score_file(run, run.point(coverage), file, tmp_path / out, **options)

    return call


@pytest.fixture
def stop_after(monkeypatch):
    """Interrupts a job once it has saved this many records, and counts the records saved from then on."""
    append, saved = Parts.append, []

    def arm(rows):
        def counted(parts, part):
            if parts.rows >= rows and not saved:
                saved.append(0)
                raise KeyboardInterrupt
            append(parts, part)
            saved.extend([len(part)] * bool(saved))

        monkeypatch.setattr(Parts, "append", counted)
        return saved

    return arm


def grades(batch):
    return pl.concat(batch.grades())


def with_line(path, number, change):
    lines = path.read_text().splitlines()
    lines[number] = change(lines[number])
    path.write_text("\n".join(lines) + "\n")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_bytes_do_not_depend_on_the_batch_size(score, small_run, crashes, suffix):
    whole, pieces = score(f"a.{suffix}"), score(f"b.{suffix}", batch_size=97)
    assert whole.path.read_bytes() == pieces.path.read_bytes()
    assert whole.facts == pieces.facts
    assert_frame_equal(grades(whole), small_run.score(crashes), check_exact=True)


def test_the_record_names_the_run_the_point_and_the_input(score, small_run, new, tmp_path, is_private):
    batch = score(coverage=0.5)
    assert (batch.run_digest, batch.point, batch.synthetic) == (small_run.digest, small_run.point(0.5), True)
    assert [(i.name, i.sha256, i.rows) for i in batch.folder.manifest.inputs] == [("new.csv", file_digest(new), 900)]
    assert not any(str(tmp_path) in file.read_text() for file in batch.folder.path.rglob("*") if file.is_file())
    assert not list(tmp_path.glob(".*"))
    assert is_private(batch.path)


def test_a_batch_finds_its_run_and_its_input_again(score, small_run, new, tmp_path):
    batch = open_batch(score().path)
    assert (batch.run().digest, batch.source().resolve()) == (small_run.digest, new.resolve())
    assert grades(batch).columns == [
        "record_id",
        "p_O",
        "p_BC",
        "p_KA",
        "decision",
        "deferred",
        "expected_cost",
        "reason",
    ]
    moved = shutil.copy(new, tmp_path / "moved.csv")
    with_line(new, 1, lambda line: "x" + line)
    with pytest.raises(InputError, match="--data"):
        batch.source()
    assert batch.source(moved) == moved


def test_an_edited_batch_is_not_opened(score):
    with_line(path := score().path, 1, lambda line: line + "x")
    with pytest.raises(CheckFailed, match=r"graded\.csv is changed"):
        open_batch(path)


def test_scoring_again_replaces_a_batch_unless_its_reviews_would_be_orphaned(score):
    first = score().digest
    batch = score(coverage=0.4)
    assert batch.digest != first
    reviews_path(batch.path).mkdir()
    assert score(coverage=0.4).digest == batch.digest
    with pytest.raises(InputError, match="under review"):
        score(coverage=0.9)
    assert open_batch(batch.path).digest == batch.digest


def test_a_stopped_job_leaves_no_output_and_resumes(score, stop_after, tmp_path):
    expected, saved = score("whole.csv").path.read_bytes(), stop_after(300)
    with pytest.raises(KeyboardInterrupt):
        score(batch_size=100)
    assert not list(tmp_path.glob("graded*"))
    assert score(batch_size=250).path.read_bytes() == expected
    assert sum(saved) == 600


@pytest.mark.slow
@pytest.mark.parametrize("change", ["input", "point", "part"])
def test_a_job_does_not_resume_from_what_has_changed(score, stop_after, new, tmp_path, change):
    saved = stop_after(300)
    with pytest.raises(KeyboardInterrupt):
        score(batch_size=100)
    if change == "input":
        with_line(new, 1, lambda line: "x" + line)
    if change == "part":
        min(tmp_path.glob(".graded.csv.partial/parts-*/*.parquet")).write_bytes(b"PAR1")
    coverage = 0.3 if change == "point" else None
    resumed = score(coverage=coverage)
    assert sum(saved) == 900
    assert resumed.path.read_bytes() == score("whole.csv", coverage=coverage).path.read_bytes()


@pytest.mark.slow
def test_a_killed_command_resumes(score, cli, small_run, tmp_path):
    arguments = ["score", small_run.path, "new.csv", "--out", "graded.csv"]
    with subprocess.Popen([sys.executable, "-m", "triage", *arguments, "--batch-size", "2"], cwd=tmp_path) as process:
        while process.poll() is None and not any(tmp_path.glob(".graded.csv.partial/parts-*/0*.parquet")):
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "graded.csv").exists()
    done = cli(*arguments, "--json")
    assert "Resuming after" in done.stderr
    assert json.loads(done.stdout)["records"] == 900
    assert (tmp_path / "graded.csv").read_bytes() == score("whole.csv").path.read_bytes()


def test_two_jobs_never_share_an_output(score, tmp_path):
    with workspace(tmp_path / "graded.csv"), pytest.raises(InputError, match="Another command"):
        score()


def test_an_output_inside_a_sealed_folder_is_refused(score, small_run, tmp_path):
    shutil.copytree(small_run.path, tmp_path / "run")
    with pytest.raises(InputError, match="sealed"):
        score("run/graded.csv")


def test_a_record_that_cannot_be_read_is_deferred_with_its_row_and_costs_no_other(score, crashes, new):
    clean, row = grades(score("clean.csv")), pl.int_range(pl.len())
    crashes.with_columns(
        speed_limit=pl.when(row == 4).then(pl.lit("fast")).otherwise(pl.col("speed_limit").cast(pl.String)),
        narrative=pl.when(row == 6).then(pl.lit("long " * 300_000)).otherwise("narrative"),
    ).write_csv(new)
    with_line(new, 9, lambda line: line + ",spare")
    with_line(new, 11, lambda line: line.rpartition(",")[0])
    batch = score()
    graded, bad = grades(batch), [4, 6, 8, 10]
    causes = ['"speed_limit" is not a number', '"narrative" is over the limit', "too many cells", "too few cells"]
    for index, cause in zip(bad, causes, strict=True):
        record = graded.row(index, named=True)
        assert record["reason"].startswith(f"cannot read data row {index + 1}: {cause}")
        assert (record["deferred"], record["decision"], record["p_KA"]) == (True, None, None)
    assert graded["record_id"].equals(clean["record_id"])
    assert graded.filter(~row.is_in(bad)).equals(clean.filter(~row.is_in(bad)))
    assert batch.facts.unreadable == 4


@pytest.mark.parametrize(
    ("line", "change"),
    [
        (5, lambda line: ",".join(line.split(",")[:3]) + "\n" + ",".join(line.split(",")[3:])),
        (5, lambda line: line + line),
        (900, lambda line: line.rpartition(",")[0]),
    ],
    ids=["split in two", "two joined", "file cut short"],
)
def test_a_row_that_may_not_be_one_record_stops_the_job(score, new, tmp_path, line, change):
    with_line(new, line, change)
    with pytest.raises(InputError, match=f"row {line + 1}:"):
        score()
    assert not list(tmp_path.glob("graded*"))


def test_repeated_and_missing_ids_are_pointed_out(score, crashes, new):
    pl.concat([crashes.head(5), crashes.head(2)]).write_csv(new)
    assert "2 of the records repeat" in score().facts.warnings[0]
    crashes.head(5).drop("crash_id").write_csv(new)
    assert "row-1" in score().facts.warnings[0]


@pytest.mark.slow
def test_a_run_rolls_up_new_files_and_reads_each_by_its_own_decimal_mark(quick_run, score, crashes, new, monkeypatch):
    people = pl.concat([crashes, crashes.reverse().with_columns(narrative=pl.lit("A passenger saw it."))])
    people.with_columns(pl.format("{},000", "speed_limit").alias("speed_limit")).write_csv(new)
    run = quick_run(new, data__roll_up=True, data__read__decimal=",", settings=["full"])
    monkeypatch.setattr("triage.data.windows.WINDOW_ROWS", 500)
    graded = grades(score(run=run, read=ReadOptions(decimal=",")))
    assert graded["record_id"].equals(crashes["crash_id"])
    assert graded.equals(run.score(people))
    assert graded.equals(run.score(people.with_columns(pl.format("{}.000", "speed_limit").alias("speed_limit"))))
    with pytest.raises(InputError, match="thousands or decimals"):
        score(run=run)


def test_drift_names_unseen_values_and_a_coverage_that_fell(score, crashes, new):
    usual = score("usual.csv")
    assert not [found for found in usual.facts.drift.unseen if found.records > 10]
    crashes.with_columns(light=pl.lit("Code 7"), driver_age=None).write_csv(new)
    drift = score().facts.drift
    assert [(u.field, u.records, u.examples) for u in drift.unseen[:2]] == [
        ("driver_age", 900, ["(blank)"]),
        ("light", 900, ["code 7"]),
    ]
    assert all(any(f'"{name}"' in warning for warning in drift.warnings) for name in ("driver_age", "light"))
    crashes.filter(grades(usual)["deferred"]).write_csv(new)
    drift = score().facts.drift
    assert (drift.achieved_coverage, drift.promised_coverage) == (0, 0.7)
    assert "0.0% of the records were decided automatically" in drift.warnings[0]


def test_a_few_records_give_no_warning(score, crashes, new):
    crashes.head(3).write_csv(new)
    assert score().facts.drift.warnings == []


@pytest.mark.parametrize("column", ["narrative", "light", "speed_limit"])
def test_a_model_of_one_column_scores_long_files_as_it_scores_short_ones(quick_run, score, crashes, new, column):
    table = crashes.select("crash_id", "severity", column)
    run = quick_run(
        table, config=None, settings=["full"], predictors=["early_fusion" if column == "narrative" else "catboost"]
    )
    blank = table.with_columns(pl.lit(None, table[column].dtype).alias(column))
    for rows in (table, blank):
        pl.concat([rows, rows]).write_csv(new)
        assert grades(score(run=run, accept=[column])).tail(900).equals(run.score(rows, accept=[column]))
