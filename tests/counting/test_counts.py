import sqlite3
from contextlib import closing

import polars as pl
import pytest
from typer.testing import CliRunner

import triage
from triage.cli import app
from triage.data.demo import demo_cohort
from triage.data.reader import read_table
from triage.review.opening import open_queue
from triage.review.selection import QueueOptions, with_positions

pytestmark = pytest.mark.slow
LEVELS = {"K": "KA", "A": "KA", "B": "BC", "C": "BC"}


@pytest.fixture
def month(small_run, tmp_path):
    """Scores a month, and has a reviewer who is never wrong read a share of its queue."""

    def make(name, seed, read=None, **options):
        table = demo_cohort(seed=seed, records=600)
        table.write_csv(tmp_path / f"{name}.input.csv")
        small_run.score_file(tmp_path / f"{name}.input.csv", tmp_path / name)
        table = table.with_columns(level=pl.col("severity").replace_strict(LEVELS, default="O"))
        if read is not None:
            with closing(open_queue(tmp_path / name, **options)) as queue:
                items = queue.settled().sort("position").head(round(read * queue.progress().records))
                queue.record("ana", dict(table[items["item"]].select("crash_id", "level").rows()))
        return tmp_path / name, table

    return make


def test_counts_say_what_they_rest_on(month):
    for read, options, basis in [
        (None, {}, "model"),
        (0.5, {}, "reviews and sample"),
        (1, {"sample": 0}, "reviews and model"),
    ]:
        batch, table = month(f"{read}.csv", 5, read, **options)
        counts = triage.count(batch, precision=0.1)
        assert set(counts.table["basis"]) == {basis}
        assert counts.severe["low"] <= len(table.filter(level="KA")) <= counts.severe["high"]
        assert counts.needed.reviews > 0


def test_batches_that_were_read_whole_are_counted_exactly_by_any_columns(month, tmp_path):
    (first, one), (second, other) = month("a.csv", 5, 1, sample=600), month("b.csv", 6, 1, sample=600)
    out = tmp_path / "counts.csv"
    done = CliRunner().invoke(app, ["count", str(first), str(second), "--by=light", "--by=hour", f"--out={out}"])
    assert "No more records need reading" in done.stdout
    written = pl.read_csv(out)
    assert written.columns == ["light", "hour", "level", "estimate", "low", "high", "basis"]
    truth = pl.concat([one, other]).group_by("light", "hour", "level").len()
    joined = written.join(truth, ["light", "hour", "level"], "full", nulls_equal=True).fill_null(0)
    assert all(joined[name].cast(pl.Int64).to_list() == joined["len"].to_list() for name in ("estimate", "low", "high"))


def test_nothing_is_counted_twice_or_written_over(month, tmp_path):
    batch, _ = month("a.csv", 5)
    with pytest.raises(triage.InputError, match="count twice"):
        triage.count(batch, batch)
    with pytest.raises(triage.InputError, match='"light"'):
        triage.count(batch, by="ligth")
    for out in (batch, tmp_path / "a.csv.input.csv"):
        assert "another name" in str(CliRunner().invoke(app, ["count", str(batch), f"--out={out}"]).exception)


def test_final_grades_carry_the_inputs_columns_and_point_to_count(month, tmp_path):
    batch, table = month("a.csv", 5, 0.5)
    done = CliRunner().invoke(app, ["review", "results", str(batch), "--with=light", f"--out={tmp_path / 'final.csv'}"])
    assert "triage count" in done.stdout
    assert read_table(tmp_path / "final.csv")["light"].equals(table["light"])


def test_a_scored_database_is_counted_by_its_columns(small_run, tmp_path):
    table = demo_cohort(seed=5, records=200)
    with closing(sqlite3.connect(tmp_path / "crashes.db")) as database:
        table.to_pandas().to_sql("crashes", database, index=False)
    address, batch = f"sqlite:///{tmp_path}/crashes.db", tmp_path / "graded.csv"
    small_run.score_file(address, batch)
    for command in (["count", "--by=light"], ["review", "results", "--with=light"]):
        out = tmp_path / f"{command[0]}.csv"
        assert not CliRunner().invoke(app, [*command, str(batch), f"--data={address}", f"--out={out}"]).exception
        assert set(read_table(out)["light"]) == set(table["light"])


def test_the_sample_grows_for_counts_unless_a_capacity_was_promised(small_run):
    records = demo_cohort(seed=5, records=2000)
    for point, grows in [(small_run.choose(coverage=0.6), True), (small_run.choose(capacity=1300, of=2000), False)]:
        scored = small_run.score(records, point=point)
        automatic = with_positions(scored, QueueOptions(), point, "0").filter(~pl.col("deferred"))
        assert (automatic["position"].count() > point.queue.sample_size(len(automatic))) == grows
        assert automatic["position"].count() <= scored["deferred"].sum()
