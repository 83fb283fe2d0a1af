import numpy as np
import polars as pl
import pytest

from triage.checks.explain import explain
from triage.report.guards import guards_apart
from triage.review.opening import open_queue
from triage.review.selection import deferred_in_turn, severe_chances
from triage.review.sheets import shown
from triage.scoring.held_out import suspects_by_guard

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scored_with(run, crashes, sentence, **options):
    return run.score(crashes.head(25).with_columns(narrative="Unit 1 touched a kerb. " + sentence), **options)


@pytest.mark.parametrize("coverage", [1.0, 0.7])
@pytest.mark.parametrize(
    ("sentence", "stated"), [("The passenger died that night.", "death"), ("He was critically hurt.", "severe injury")]
)
def test_a_stated_severe_outcome_goes_to_a_person_and_not_to_the_model(small_run, crashes, sentence, stated, coverage):
    scored = scored_with(small_run, crashes, pl.lit(sentence), coverage=coverage)
    plain = scored_with(small_run, crashes, pl.lit(""), coverage=coverage)
    assert scored["deferred"].all()
    assert set(scored["reason"]) == {f"stated outcome: {stated}"}
    assert scored.drop("deferred", "reason").equals(plain.drop("deferred", "reason"))


@pytest.mark.parametrize("sentence", ["No fatalities.", "Nobody was seriously hurt.", "The dog was killed."])
def test_what_only_sounds_severe_changes_nothing(small_run, crashes, sentence):
    reasons = scored_with(small_run, crashes, pl.lit(sentence))["reason"]
    assert not reasons.str.starts_with("stated outcome").any()


def test_stated_outcomes_have_the_first_turns_in_review(small_run, crashes):
    sentence = pl.when(pl.int_range(pl.len()) >= 22).then(pl.lit("She died.")).otherwise(pl.lit(""))
    scored = scored_with(small_run, crashes, sentence, coverage=0.3)
    turns = deferred_in_turn(scored, severe_chances(scored, small_run.scale))
    assert len(turns) > 3
    assert set(turns[:3]) == {22, 23, 24}


def test_a_run_leaves_the_guard_out_of_its_figures_and_tells_of_it_apart(small_run, crashes):
    stored = small_run.forecast(small_run.key).part("test").select("record_id")
    stored = stored.join(small_run.predictions.filter(**small_run.key._asdict()), on="record_id", maintain_order="left")
    scored = small_run.score(stored.select(crash_id="record_id").join(crashes, on="crash_id", maintain_order="left"))
    held = scored["reason"].str.starts_with("stated outcome").fill_null(False)
    added = stored.filter(held & ~stored["deferred"])
    assert len(added)
    assert suspects_by_guard(small_run, "test")["stated outcome"].tolist() == held.to_list()
    assert guards_apart(small_run)[0].frame["added"][0] == len(added)
    explained = explain(small_run, added["record_id"][0])
    assert not explained.outcome.deferred
    assert explained.held_by_guard.startswith("stated outcome")


def described(crashes):
    """What became of each crash's driver, in words of its own."""
    outcomes = {"O": "was not hurt", "K": "died at the scene"}
    ages = pl.Series(np.random.default_rng(0).integers(18, 90, len(crashes)))
    outcome = pl.col("severity").replace_strict(outcomes, default="had a sore neck")
    return pl.format("In case {} the driver, who was {} years old, {}.", pl.int_range(pl.len()), ages, outcome)


@pytest.mark.parametrize(
    ("table", "column"),
    [("crashes", "injury_description"), ("crashes", "follow_up_notes"), ("people", "injury_description")],
)
def test_a_text_that_no_model_reads_is_read_by_the_guard_and_shown_to_people(
    quick_run, crashes, table, column, tmp_path
):
    crashes = crashes.select("crash_id", "severity", "narrative", "speed_limit")
    tables = {"crashes": crashes}
    if table == "people":
        tables["people"] = pl.concat([crashes.select("crash_id", "severity")] * 2)
    tables[table] = tables[table].with_columns(described(tables[table]).alias(column))
    tables = {name: rows if name == "crashes" else rows.drop("severity") for name, rows in tables.items()}
    config = {"data": {"id": "crash_id", "narrative": "narrative"}, "settings": ["redacted"]}
    run = quick_run(tables, config, predictors=["narrative"])
    assert column not in run.plan.data.texts

    files = [tmp_path / f"{name}.csv" for name in tables]
    for file, rows in zip(files, tables.values(), strict=True):
        rows.write_csv(file)
    scored = pl.concat(run.score_file(files, tmp_path / "graded.csv").grades())
    died = crashes["severity"] == "K"
    assert (scored["reason"].filter(died) == "stated outcome: death").all(ignore_nulls=False)
    without = run.score(crashes)
    assert without.drop("deferred", "reason").equals(scored.drop("deferred", "reason"))
    assert (without["reason"].filter(died) == "stated outcome: death").sum() < died.sum()

    test, deaths = run.forecast(run.key).part("test"), crashes["crash_id"].filter(died)
    assert suspects_by_guard(run, "test")["stated outcome"][test["record_id"].is_in(deaths.implode()).to_numpy()].all()
    queue = open_queue(tmp_path / "graded.csv")
    items = queue.settled()["item"].sort()
    seen = shown(queue, items.to_list(), set())["narrative"].str.contains("years old, (died|had|was)")
    assert seen.to_list() == died[items].to_list()
