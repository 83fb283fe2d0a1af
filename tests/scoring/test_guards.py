import numpy as np
import polars as pl
import pytest

import triage
from triage.checks.export import export
from triage.decision.policies import DEFERRED
from triage.errors import InputError
from triage.scoring.held_out import suspects_by_guard, with_guards
from triage.scoring.profile import Fault

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROW = pl.int_range(pl.len())
ROLES = {"id": "id", "target": "severity", "narrative": "story", "numeric": ["age", "speed"], "categorical": ["colour"]}
CONFIG = {"data": ROLES, "settings": ["full"], "predictors": ["early_fusion"]}


def crashes_of(seed, count):
    """Severity follows age and the narrative. The colour tells nothing, and speed little."""
    random = np.random.default_rng(seed)
    age, rolled = random.integers(18, 90, count), random.random(count) < 0.35
    harm = (age - 50) / 12 + 2.5 * rolled + random.normal(0, 1, count)
    roads = [f"Unit 1 went north along road {number} and then " for number in random.integers(0, 10**6, count)]
    return pl.DataFrame(
        {
            "id": [f"c{row}" for row in range(count)],
            "severity": np.array(["O", "B", "K"])[np.digitize(harm, [0.5, 3])],
            "age": pl.Series(age).set(pl.Series(np.arange(count) % 100 == 0), None),
            "speed": random.choice([25, 35, 45, 55, 65], count),
            "colour": random.choice(["red", "blue", "white"], count),
            "story": pl.Series(roads) + pl.Series(np.where(rolled, "rolled down a bank.", "touched a kerb.")),
        }
    )


@pytest.fixture(scope="module")
def run(quick_run):
    return quick_run(crashes_of(0, 2000), CONFIG, leakage__allow="age")


@pytest.fixture(scope="module")
def new():
    return crashes_of(1, 1000)


def held_back(scored):
    return scored["reason"].str.starts_with("lost input").fill_null(False)


def missed(scored, new):
    return (~scored["deferred"] & (scored["decision"] != "KA")).filter(new["severity"] == "K").mean()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (pl.lit(None, pl.Int64).alias("age"), '"age" is blank'),
        (pl.lit(-1).alias("age"), '"age" is far out of range'),
        (pl.lit("SEE ATTACHED").alias("story"), '"story" is a placeholder'),
        (pl.col("story").str.head(40), '"story" is cut short'),
    ],
)
def test_a_lost_input_is_named_and_costs_few_severe_crashes(run, new, change, reason):
    with pytest.warns(UserWarning, match=reason):
        scored = run.score(new.with_columns(change))
    assert scored["reason"].filter(held_back(scored)).mode()[0] == f"lost input: {reason}"
    assert scored["deferred"].filter(held_back(scored)).all()
    assert missed(scored, new) <= missed(run.score(new), new) + 0.05


def test_a_record_whose_decision_does_not_hang_on_it_keeps_its_grade(run, new):
    assert held_back(run.score(new.with_columns(colour=None))).mean() < 0.1


def test_a_guard_changes_only_whether_a_record_is_deferred_and_why(run, new):
    usual, guarded = run.score(new), run.score(new, lost=["age"])
    assert guarded.drop("deferred", "reason").equals(usual.drop("deferred", "reason"))
    assert guarded.filter(~held_back(guarded)).equals(usual.filter(~held_back(guarded)))
    assert 0.1 < held_back(guarded).mean() < 0.9


def test_one_record_has_one_answer(run, new, tmp_path):
    spoilt = new.head(60).with_columns(pl.when(ROW % 2 == 0).then("age"), pl.when(ROW % 3 == 0).then("story"))
    whole = run.score(spoilt, accept=["age", "story"])
    assert 'lost input: "age" is blank, "story" is blank' in whole["reason"]
    assert whole.equals(pl.concat(map(run.score, spoilt.iter_slices(1))))
    spoilt.write_csv(tmp_path / "new.csv")
    batch = run.score_file(tmp_path / "new.csv", tmp_path / "graded.csv", batch_size=7)
    assert pl.concat(batch.grades()).equals(whole)
    assert batch.facts.lost_input == held_back(whole).sum()


@pytest.mark.slow
def test_a_changed_unit_stops_the_command_and_its_advice_loses_nothing(run, new, cli, tmp_path):
    (metric := new.with_columns((pl.col("speed") * 1.609).round())).write_csv(tmp_path / "new.csv")
    with pytest.raises(InputError, match='"speed" seems to have changed its unit'):
        run.score(metric)
    assert '--lost "speed"' in cli("score", run.path, "new.csv", "--out", "graded.csv", status=2).stderr
    assert not list(tmp_path.glob("*graded*"))
    cli("score", run.path, "new.csv", "--out", "graded.csv", "--lost", "speed")
    graded = pl.read_csv(tmp_path / "graded.csv")
    assert graded["record_id"].equals(new["id"])
    assert 'lost input: "speed" is marked as lost' in graded["reason"]


def test_a_capacity_counts_just_the_records_that_scoring_would_defer(quick_run):
    crashes = crashes_of(0, 2000)
    spoilt = crashes.with_columns(
        pl.when(place != ROW % 70).then(name) for place, name in enumerate(["speed", "colour"])
    )
    run = quick_run(spoilt, CONFIG, leakage__allow="age")
    held_out = run.forecast(run.key).part("test").select(id="record_id").join(spoilt, on="id", maintain_order="left")
    for point in map(run.point, (0.3, 0.6, 0.8, 1)):
        counted = point.policy.actions(with_guards(run, point, "test").probabilities) == DEFERRED
        assert counted.tolist() == run.score(held_out, point=point)["deferred"].to_list()
    assert (suspects_by_guard(run, "test")["lost input"] & ~counted).any()


def test_an_export_holds_no_records_to_guard(run, tmp_path):
    assert suspects_by_guard(triage.load(export(run.path, tmp_path / "run.zip").path), "test") == {}


@pytest.mark.parametrize("ending", ["", " Ref 20417", " - Ofc Ortiz"])
def test_a_narrative_is_not_cut_short_for_want_of_a_full_stop(run, new, ending):
    intact = new.drop_nulls("age").with_columns(pl.col("story").str.strip_suffix(".") + ending)
    assert held_back(run.score(intact)).mean() < 0.1


def test_a_narrative_that_breaks_off_is_cut_short_however_long_it_is(run):
    whole = "Unit 1 went north along road 7 and then rolled down a bank. " * 5
    stories = [whole + end for end in ("It went along", "It then rol", "It went,")] + [whole[:255]]
    stories += [whole + end for end in ("It touched a kerb", "It went along.")]
    (story,) = (profile for profile in run.profile if profile.name == "story")
    cut = pl.DataFrame({"narrative": stories}).select(story.tests[Fault.CUT_SHORT]).to_series()
    assert cut.to_list() == [True] * 4 + [False] * 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_predictor_that_reads_no_field_is_guarded_too(quick_run, crashes):
    run = quick_run(crashes, predictors=["narrative"], settings=["redacted"])
    scored = run.score(crashes.head(20).with_columns(narrative=pl.lit("SEE ATTACHED")), coverage=0.9)
    assert scored["reason"].str.starts_with("lost input").any()
