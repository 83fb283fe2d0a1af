"""Whatever a release stored keeps working. `make.py` says what each golden set holds.

These tests use only the command line and documented names, so that they hold however the code is arranged.
"""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import binom

import triage
from triage.studies import StudyRun

FULL_EXPORT = Path(__file__).with_name("format-1.zip")
PROBABILITIES = ["p_O", "p_BC", "p_KA"]
RUNS = ["run", "paper", "evaluation", "export.zip"]
SCORED_POINTS = [("run", "coverage"), ("run", "capacity"), ("run", "cap"), ("paper", "coverage")]
# Both allow for another machine's arithmetic. The second is replay's tolerance for figures.
PROBABILITY_TOLERANCE = 1e-5
FIGURE_TOLERANCE = 5e-5


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def digest_of(folder):
    return Path(folder, "SEAL").read_text(encoding="utf-8").strip()


def bounds_no_width(key, figures):
    """Format 1 gave such intervals, as if they were certain. They may now be blank, as the changelog says."""
    name, _, end = key.rpartition("_")
    return end in ("low", "high") and figures.get(f"{name}_low", 0) == figures.get(f"{name}_high", 1)


def assert_holds(found, stored, place="top"):
    """Every stored value is there and unchanged. A later version may add keys."""
    if isinstance(stored, dict):
        assert stored.keys() <= found.keys(), place
        for key, value in stored.items():
            if not (found[key] is None and bounds_no_width(key, stored)):
                assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(stored, list):
        assert len(found) == len(stored), place
        for index, value in enumerate(stored):
            assert_holds(found[index], value, f"{place}[{index}]")
    elif isinstance(stored, float):
        assert found == pytest.approx(stored, rel=FIGURE_TOLERANCE, abs=FIGURE_TOLERANCE), place
    else:
        assert found == stored, place


def assert_has_columns(found, stored):
    """Every stored column is there and unchanged. A later version may add columns."""
    assert_frame_equal(found.select(stored.columns), stored, check_dtypes=False, abs_tol=PROBABILITY_TOLERANCE)


def assert_same_grades(found, stored):
    """A later version may defer more records, for a reason of its own, but never fewer.

    A stated death or severe injury also replaces any other reason, so that reviewers get the record first.
    """
    assert_has_columns(found, stored.select("record_id", *PROBABILITIES, "decision", "expected_cost"))
    assert found.filter(stored["deferred"])["deferred"].all()
    same_reason = stored["deferred"] & ~found["reason"].str.starts_with("stated outcome").fill_null(False)
    assert_has_columns(found.filter(same_reason), stored.filter(same_reason).select("reason"))
    added = found.filter(found["deferred"] & ~stored["deferred"])
    assert set(added["reason"]).isdisjoint({None, "", *stored["reason"]})


@pytest.mark.slow
def test_a_full_export_verifies_replays_and_grades_as_it_did(command):
    assert {"files", "splits"} <= set(command("verify", FULL_EXPORT)["passed"])
    assert {"records", "figures", "models"} <= set(command("replay", FULL_EXPORT, "--models")["passed"])
    graded = triage.load(FULL_EXPORT).score(FULL_EXPORT.with_suffix(".records.csv"))
    assert_same_grades(graded, pl.read_csv(FULL_EXPORT.with_suffix(".grades.csv")))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole_and_verifies(golden, command, name):
    folder = Path("run" if name == "export.zip" else name)
    assert read_json(folder / "manifest.json")["format_version"] == golden
    assert_holds(command("verify", name), {"ok": True, "digest": digest_of(folder), "synthetic": True})

    run = triage.load(name)
    assert_has_columns(run.predictions, pl.read_parquet(folder / "predictions.parquet"))
    assert_has_columns(run.results, pl.read_csv(folder / "results.csv", infer_schema_length=None))
    for table in ("frontier", "comparison", "penalties", "agreement", "reliability"):
        if (file := folder / f"tables/{table}.csv").exists():
            assert run.table(table).shape == pl.read_csv(file, infer_schema=False).shape


@pytest.mark.parametrize("name", ["run", "export.zip"])
def test_a_signature_still_holds(golden, command, name):
    assert "signature" in command("verify", name, "--key", "signing.pem.pub")["passed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "checks"),
    [
        ("run", ["--refit", "--source", "crashes.csv"], {"source", "models", "refit"}),
        ("paper", ["--models", "--source", "weighted.csv"], {"source", "models"}),
        ("evaluation", [], set()),
        ("export.zip", [], set()),
    ],
    ids=RUNS,
)
def test_a_run_replays(golden, command, name, options, checks):
    assert {"records", "figures", *checks} <= set(command("replay", name, *options)["passed"])


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_report_is_rebuilt(golden, command, name):
    command("report", name, "--out", "page.html")
    digest = digest_of("run" if name == "export.zip" else name)
    assert digest[:12] in Path("page.html").read_text(encoding="utf-8")


def test_a_run_exports_with_its_digest(golden, command):
    command("export", "run", "--out", "again.zip")
    assert_holds(command("verify", "again.zip"), command("verify", "export.zip"))


@pytest.mark.parametrize(("name", "folder"), [("run", "run"), ("paper", "paper"), ("export.zip", "run")])
def test_a_record_is_explained_as_it_was_decided(golden, command, name, folder):
    point = read_json(f"{folder}/decision/point.json")
    rows = pl.read_parquet(f"{folder}/predictions.parquet")
    rows = rows.filter(split=0, part="test", setting=point["setting"], predictor=point["predictor"])
    for deferred in (False, True):
        row = rows.filter(deferred=deferred).row(0, named=True)
        outcome = command("explain", name, row["record_id"])["outcome"]
        assert_holds(outcome, {key: row[key] for key in ("predictor", "decision", "deferred", "reason")})
        assert_holds(outcome["policy"], point["policy"])


def test_runs_compare_as_they_did(golden, command):
    assert_holds(command("compare", "run", "paper"), read_json("expected/comparison.json"))


@pytest.mark.parametrize("name", ["run", "paper"])
def test_the_same_coverage_chooses_the_same_point(golden, command, name):
    stored = read_json(f"{name}.point-coverage.json")
    kept = ("run", "setting", "predictor", "policy", "coverage", "figures")
    assert_holds(command("choose", name, "--coverage", 0.8), {key: stored[key] for key in kept})


# A later version may meet a capacity or a cap in another way, so these two check the promise and not the policy.
def test_a_capacity_can_still_be_met(golden, command):
    point = command("choose", "run", "--capacity", 250, "--of", 1000, "--out", "again.json")
    assert point["figures"]["capacity"]["overflow_chance"] <= 0.05
    assert 0.75 < point["coverage"] < 1
    command("score", "run", "new.csv", "--point", "again.json", "--out", "graded.csv")
    stored = pl.read_csv("expected/run.scores-capacity.csv")
    assert_has_columns(pl.read_csv("graded.csv"), stored.select(PROBABILITIES))


@pytest.mark.parametrize("name", ["run", "evaluation"])
def test_a_cap_can_still_be_promised(golden, command, name):
    promise = command("choose", name, "--max-missed-ka", 0.35)["figures"]["guarantee"]
    assert promise["ka_records"] == read_json(f"{name}.point-cap.json")["figures"]["guarantee"]["ka_records"]
    assert binom.cdf(promise["missed"], promise["ka_records"], 0.35) <= 0.05


@pytest.mark.parametrize(("name", "point"), [("run", "default"), ("paper", "default"), *SCORED_POINTS])
def test_new_records_get_the_same_grades(golden, command, name, point):
    option = [] if point == "default" else ["--point", f"{name}.point-{point}.json"]
    command("score", name, "new.csv", *option, "--out", "graded.csv")
    assert_same_grades(pl.read_csv("graded.csv"), pl.read_csv(f"expected/{name}.scores-{point}.csv"))


def assert_batch_and_reviews_stand(command, digest):
    stored = read_json("expected/review.json")
    verified = command("verify", "batch.csv", "--digest", digest, "--review-head", stored["head"])
    assert {"files", "table", "reviews"} <= set(verified["passed"])
    assert_holds(command("review", "results", "batch.csv", "--out", "final.csv", "--answers", "answers.csv"), stored)
    for table in ("final.csv", "answers.csv"):
        assert_has_columns(pl.read_csv(table), pl.read_csv(f"expected/{table}"))


def test_a_queue_gives_the_same_results(golden, command):
    assert_batch_and_reviews_stand(command, digest_of("batch.csv.audit"))
    statuses = set(pl.read_csv("final.csv")["status"])
    assert statuses >= {"open", "second", "disputed", "done", "adjudicated", "cannot tell"}


@pytest.mark.parametrize(
    ("status", "options", "source"), [("open", [], "reviewer"), ("disputed", ["--adjudicate"], "adjudicated")]
)
def test_a_queue_takes_a_further_answer(golden, command, status, options, source):
    stored, before = read_json("expected/review.json"), pl.read_csv("expected/final.csv")
    record = before.filter(status=status)["record_id"][0]
    command("review", "export", "batch.csv", "--out", "sheet.csv", "--reviewer", "fourth", *options)
    sheet = pl.read_csv("sheet.csv", infer_schema=False).filter(record_id=record)
    sheet.with_columns(grade=pl.lit("KA")).write_csv("sheet.csv")
    command("review", "import", "batch.csv", "sheet.csv", "--reviewer", "fourth", *options)

    assert command("verify", "batch.csv", "--review-head", stored["head"])["reviews"]["events"] == stored["events"] + 1
    command("review", "results", "batch.csv", "--out", "final.csv")
    after, others = pl.read_csv("final.csv"), pl.col("record_id") != record
    assert after.filter(record_id=record).select("grade", "source").rows() == [("KA", source)]
    assert_has_columns(after.filter(others), before.filter(others))


def test_a_batch_without_a_queue_is_given_one_of_the_same_size(golden, command):
    Path("batch.csv.review").rename("earlier.review")
    command("review", "results", "batch.csv", "--twice", 0.3, "--sample", 20, "--out", "final.csv")
    final, stored = pl.read_csv("final.csv"), pl.read_csv("expected/final.csv")
    assert_has_columns(final, stored.select("record_id", "decision", "deferred"))
    assert final["inclusion_probability"].count() == stored["inclusion_probability"].count()


@pytest.mark.slow
def test_a_run_is_retrained_and_judged_on_its_own_test_rows(golden, command):
    verdict = command("retrain", "run", "batch.csv", "--out", "retrained")
    tested = pl.read_parquet("run/splits.parquet").filter(split=0, part="test")
    assert verdict["added"] > 0 and verdict["differences"]["records"] >= 0.95 * len(tested)
    assert command("replay", "retrained")["ok"]


def test_a_queue_gives_counts(golden, command):
    counted, stored = command("count", "batch.csv"), pl.read_csv("expected/final.csv")
    graded = stored.filter(pl.col("source").is_in(["reviewer", "adjudicated"]))
    assert counted["reviewed"] == len(graded) + counted["unsettled"]
    assert sum(row["estimate"] for row in counted["table"]) == pytest.approx(len(stored), abs=0.2)
    assert all(row["low"] >= len(graded.filter(grade=row["level"])) for row in counted["table"])


def test_scoring_again_keeps_a_reviewed_batch(golden, command):
    digest = digest_of("batch.csv.audit")
    assert command("score", "run", "new.csv", "--out", "batch.csv")["digest"] == digest
    assert_batch_and_reviews_stand(command, digest)


def test_a_cohort_confirms_the_same_records(golden, command):
    assert {"files", "table", "reviews"} <= set(command("verify", "hits.csv")["passed"])
    command("confirmed", "hits.csv", "--out", "confirmed.csv")
    assert_has_columns(pl.read_csv("confirmed.csv"), pl.read_csv("expected/confirmed.csv"))


@pytest.mark.parametrize("name", ["factors", "carriers", "misreporting", "surveillance"])
def test_a_study_opens_whole_and_verifies(golden, command, name):
    assert_holds(command("verify", name), {"ok": True, "kind": "study", "digest": digest_of(name)})
    study = StudyRun(name)
    assert study.answer == read_json(f"{name}/findings.json")["answer"]
    stored = dict(pl.read_csv(f"{name}/results.csv", columns=["figure", "value"]).iter_rows())
    assert {figure: found.value for figure, found in study.figures.items()} == stored
    tables = list(Path(name, "tables").glob("*.csv"))
    assert tables
    for file in tables:
        assert study.table(file.stem).shape == pl.read_csv(file, infer_schema=False).shape
