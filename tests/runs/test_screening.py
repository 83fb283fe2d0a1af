import numpy as np
import polars as pl
import pytest

from triage.checks.replay import replay
from triage.cli.summary import summarise
from triage.config.loading import load_config
from triage.errors import InputError
from triage.report.headline import answer
from triage.runs.planning import plan_run
from triage.runs.screening import check_result

ROWS = 900
WORDS = ["north", "south", "east", "west", "curve", "ramp", "pole", "ditch", "fence", "wet", "dry", "lane", "van"]
LIGHT = {"config": None, "predictors": ["narrative", "catboost", "late_fusion"], "settings": ["redacted"]}


@pytest.fixture
def table():
    """Nothing bears on the severity."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "crash_id": range(ROWS),
            "severity": rng.choice(list("OBK"), ROWS),
            "narrative": [f"Unit 1 {' '.join(rng.choice(WORDS, 14))}." for _ in range(ROWS)],
            "light": rng.choice(["day", "dark"], ROWS),
        }
    )


def by_grade(mildest, injury, severe):
    return pl.col("severity").replace_strict({"O": mildest, "B": injury, "K": severe})


def planned(table, **overrides):
    return plan_run(load_config(None, {key.replace("__", "."): value for key, value in overrides.items()}), table)


def withheld(run):
    return [found.column for found in run.screened.caught]


def with_bland_notes(table):
    place = pl.Series([" ".join(words) for words in np.random.default_rng(1).choice(WORDS, (ROWS, 2))])
    return table.with_columns(notes=by_grade("zero seen near ", "blue form near ", "red form near ") + place)


@pytest.mark.slow
def test_an_outcome_that_no_term_covers_is_redacted_and_the_run_refits(table, quick_run):
    run = quick_run(table.with_columns(pl.col("narrative") + by_grade("", "", " Code zorba was given.")), **LIGHT)
    control = run.pipeline(0, "redacted", []).control
    assert control.apply(pl.Series(["It hit a tree. Code zorba was given."]))[0] == "It hit a tree."
    assert run.findings.leakage.probe[-1].ka_auc < 0.7
    assert not run.findings.outcome_warning
    assert replay(run, refit=True).ok


@pytest.mark.slow
def test_a_text_about_the_outcome_is_withheld_and_the_others_are_read(table, quick_run):
    table = with_bland_notes(table).with_columns(remarks=pl.col("narrative").reverse())
    run = quick_run(table.rename({"narrative": "story"}), **LIGHT)
    assert [found.column for found in run.findings.outcome_columns] == ["notes"]
    assert sorted(run.plan.data.texts) == ["remarks", "story"]
    assert replay(run, refit=True).ok
    assert len(run.score(table.rename({"narrative": "story"}).drop("notes", "severity"))) == ROWS


@pytest.mark.parametrize("stated", [None, "Injury Description"])
def test_an_injury_description_is_never_the_narrative(table, stated):
    run = planned(with_bland_notes(table).rename({"notes": "Injury Description"}), data__narrative=stated)
    assert withheld(run) == ["Injury Description"]
    assert run.plan.data.texts == ([] if stated else ["narrative"])


def test_a_text_that_only_the_injured_have_is_withheld(table):
    run = planned(table.with_columns(comments=pl.when(pl.col("severity") != "O").then(pl.col("narrative").reverse())))
    assert (withheld(run), run.plan.data.texts) == (["comments"], ["narrative"])


def test_a_run_with_nothing_but_outcomes_stops_and_names_them(table):
    with pytest.raises(InputError, match=r"outcomes are withheld: notes \(even redacted"):
        planned(with_bland_notes(table).drop("narrative", "light"))


def test_a_result_that_is_too_good_stops_the_run_unless_it_was_asked_for(table):
    run = planned(table)
    logits = 5 * np.eye(3)[run.records["truth"].replace_strict({"O": 0, "BC": 1, "KA": 2}, return_dtype=pl.Int64)]
    with pytest.raises(InputError, match="somewhere in its inputs: narrative, light"):
        check_result(logits, run.records, ["light"], run.plan)
    assert (
        "AUC of 1.00" in check_result(logits, run.records, ["light"], planned(table, leakage__allow=["light"]).plan)[0]
    )
    assert check_result(logits[::-1], run.records, ["light"], run.plan) == []


@pytest.mark.slow
def test_the_headline_says_what_was_let_through(table, quick_run, capsys):
    options = LIGHT | {"settings": ["full"], "leakage__allow": ["max_ais"]}
    run = quick_run(table.with_columns(max_ais=by_grade(0, 1, 4)), **options)
    summarise(run, as_json=False)
    for headline in (answer(run), " ".join(capsys.readouterr().out.split())):
        assert (
            "These figures are not predictions. leakage.allow lets the models read the outcome in max_ais" in headline
        )
        assert "The full setting" in headline
    assert "found no column" not in (run.path / "report.html").read_text()


def test_a_table_keeps_its_causes_and_loses_its_hospital_columns(table):
    rng = np.random.default_rng(2)
    people = table[rng.permutation(np.r_[:ROWS, : ROWS // 2])].select("crash_id", "severity")
    treated = pl.Series(rng.random(len(people)) < 0.7) & (pl.col("severity") != "O")
    people = people.select(
        "crash_id",
        weight=pl.Series(rng.integers(45, 120, len(people))),
        seat=pl.Series(rng.choice(["front", "rear"], len(people))),
        k1=pl.when(treated).then(pl.lit("x")),
    )
    run = planned({"crashes": table.drop("narrative"), "people": people})
    assert withheld(run) == ["people.k1"]
    assert {"people.weight", "people.seat"} < set(map(run.plan.source_of, run.screened.fields))
