import json
import re

import numpy as np
import polars as pl
import pytest

from triage import InputError
from triage.studies import StudyRun, run_study
from triage.studies.factors.demo import demo_table


@pytest.fixture(scope="module")
def table():
    return demo_table(0).filter(behaviour="drowsy").with_columns(year=2019 + pl.int_range(pl.len()) % 4)


@pytest.fixture
def study(tmp_path_factory):
    def run(data, config="factors", **keys):
        quick = {"tracking.enabled": False, "method": "ml", "text.topics": []}
        stated = quick | {key.replace("__", "."): value for key, value in keys.items()}
        return run_study("factors", config, data=data, out=tmp_path_factory.mktemp("factors") / "run", overrides=stated)

    return run


@pytest.mark.slow
def test_the_demo_finds_its_effects_and_themes_but_no_outcome_word(cli):
    said = json.loads(cli("study", "factors", "--json", "--set", "tracking.enabled=false").stdout)
    done = StudyRun(said["run"])
    assert '"vehicle: truck" where behaviour is drowsy' in said["answer"][0]
    assert done.table("topics")["group"].value_counts()["count"].to_list() == [3, 3, 3]
    assert done.table("estimates")["r_hat"].max() < 1.01
    assert not [word for word in ("died", "hospital", "complained") if word in done.table("keywords")["word"]]
    assert "died" not in " ".join(done.table("topics")["words"])


@pytest.mark.slow
def test_held_out_crashes_change_no_topic(study, table):
    later = pl.col("year") > 2021
    edited = table.with_columns(
        pl.when(later).then(pl.col(c).reverse()).otherwise(c) for c in ("narrative", "severity")
    )
    keys = {"holdout": {"column": "year", "after": 2021}, "text__topics": [3], "keep": ["topics"]}
    first, second = study(table, **keys), study(edited, **keys)
    assert first.table("topics")["words"].equals(second.table("topics")["words"])
    assert first.table("terms")["term"].str.starts_with("topic").sum() == 2


def test_outcome_columns_and_blank_rows_are_left_out_and_named(study, table):
    leaky = table.with_columns(
        code=pl.when(pl.col("severity") != "O").then(pl.lit("x")), age=pl.when(pl.int_range(pl.len()) > 6).then("age")
    )
    done = study(leaky, data__categorical=["light", "code"], text__themes={"rear-end": ["Queue"]}, text__keywords=30)
    assert done.table("terms")["covariate"].to_list() == ["light", "age"]
    assert done.warnings[0].startswith('"code" is left out')
    assert done.table("dropped").select("reason", "rows").rows() == [('blank "age"', 7)]
    assert done.table("keywords").filter(theme="rear-end")["word"].to_list() == ["queue"]


def test_codes_take_their_labels_and_flags_read_as_words(study, table):
    coded = table.with_columns(light=pl.col("year") - 2018, weather=pl.col("weather") == "rain")
    done = study(coded, data__labels={"light": {"Day": [1, 2]}}, data__reference={"light": "Day", "weather": True})
    terms = done.table("terms").select("term", "reference").rows()
    assert terms[:3] == [("light: 3", "day"), ("light: 4", "day"), ("weather: no", "yes")]


def test_a_table_of_frequencies_equals_its_crashes(study, table):
    keys = {"data__narrative": None, "data__numeric": [], "data__units": {}, "random": {}}
    cells = table.group_by("behaviour", "severity", "light", "weather", "vehicle").len()
    expanded, counted = study(table, **keys), study(cells, data__frequency="len", **keys)
    for name, figure in {"estimates": "sd", "effects": "effect"}.items():
        assert counted.table(name)[figure].to_list() == pytest.approx(expanded.table(name)[figure].to_list(), abs=1e-5)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"random__coefficients": ["intercept"]}, "random intercept for each crash is not identified"),
        ({"data__cluster": "id", "method": "bayes"}, 'intercepts of "id" are not identified'),
        ({"data__numeric": ["age", "months"]}, '"age", "months" are aliased'),
        ({"data__categorical": ["light", "id"]}, 'No level of "id" has 20 crashes'),
        ({"data__groups": ["drunk"]}, 'no crash is in the group "drunk"'),
        ({"data__group": "mild"}, 'Group "no": No crash has the severity "O"'),
        ({"data__reference": {"light": "nigth"}}, 'Did you mean "night"'),
        ({"data__levels": ["O", "BC"]}, 'rows hold "ka"'),
        ({"data__levels": ["O", "BC", "KA"], "scale": "ka"}, "scale or data.levels, not both"),
        ({"data__bins": {"age": [50, 30]}}, "rising order"),
        ({"holdout": {"column": "year", "after": 2030}}, "0 of 1,200 crashes are held out"),
    ],
)
def test_unidentified_models_and_empty_strata_name_their_cause(study, table, keys, cause):
    extended = table.with_row_index("id").with_columns(months=12 * pl.col("age"), mild=pl.col("severity") == "O")
    with pytest.raises(InputError, match=cause):
        study(extended, **keys)


def test_a_scale_gives_the_fit_of_the_same_data_levels(study, table):
    by_scale, listed = study(table, scale="ka"), study(table, data__levels={"OBC": ["O", "BC"], "KA": ["KA"]})
    assert by_scale.table("severities")["severity"].to_list() == ["OBC", "KA"]
    assert by_scale.table("estimates").equals(listed.table("estimates"))


@pytest.mark.slow
def test_nass_gives_its_reference_fit_through_the_command(cli, data_dir):
    data, keys = data_dir / "studies/nassCDS.csv.gz", ["--set", "method=ml", "--set", "tracking.enabled=false"]
    done = StudyRun(json.loads(cli("study", "factors", "factors_nass", "--data", data, "--json", *keys).stdout)["run"])
    assert done.table("severities")["crashes"].to_list() == [16_316, 8_495, 1_118]
    expected = [0.3316, 0.8736, 1.4183, 2.0591, -0.5487, -0.0666, -0.2404, -0.1755, 0.1013, 0.3769, 2.0856]
    assert done.table("estimates")["estimate"][:11].to_list() == pytest.approx(expected, abs=2e-4)
    assert done.figures["log_likelihood"].value == pytest.approx(-17_567.565, abs=0.001)
    belt = done.table("effects").filter(term="seatbelt: belted")["effect"]
    assert belt.to_list() == pytest.approx([0.1850, -0.1407, -0.0443], abs=1e-4)
    comparison = done.table("comparison")
    assert comparison["held_out"][0] == 8746
    assert comparison["log_loss"].to_list() == pytest.approx([0.7751, 0.6584, 0.6580], abs=1e-4)


@pytest.mark.slow
def test_ciss_runs_by_group_and_its_outcome_columns_are_caught(study, data_dir):
    numeric = ["speed_limit_mph", "oldest_age", "model_year", "max_ais"]
    done = study(data_dir / "ciss_2017_2021.csv", "factors_ciss", data__numeric=numeric, data__groups=[True])
    assert done.warnings[0].startswith('"max_ais" is left out')
    assert done.table("effects").filter(term="any_unbelted: yes", severity="KA")["effect_low"][0] > 0


@pytest.mark.slow
def test_the_ordered_probit_is_a_triage_predictor(quick_run, crashes):
    run = quick_run(crashes, predictors=["majority", "ordered_probit"], settings=["full"])
    loss = dict(run.results.filter(calibration="raw", coverage=1.0).select("predictor", "log_loss").rows())
    assert loss["ordered_probit"] < loss["majority"]
    assert np.isfinite(run.score(crashes)["p_KA"].to_numpy()).all()


@pytest.mark.parametrize("seed", range(3))
def test_random_severities_give_no_finding(study, seed):
    random, names = np.random.default_rng(seed), [f"x{number}" for number in range(30)]
    noise = pl.DataFrame(random.normal(size=(800, 30)), names).with_columns(
        severity=random.choice(["O", "BC", "KA"], 800)
    )
    done = study(noise, {"data": {"numeric": names}})
    assert done.answer[0].startswith("Nothing in this sample")
    assert "x" not in done.answer[1]


def test_results_hold_the_headline_effects_with_their_intervals(study, table):
    done = study(table)
    effect = done.figures["drowsy/effect_on_KA/vehicle: truck"]
    assert 0 < effect.low < effect.value < effect.high
    assert f"({100 * effect.value:+.1f} points)" in done.answer[1]


@pytest.mark.parametrize("write", [str, str.upper, str.lower])
def test_no_name_becomes_a_keyword_or_a_topic(study, table, write):
    told = [" Quillfeather saw it.", " Driven by Marge Oduya.", " Then ike zabrowski stated so.", "", ""]
    narratives = [write(text + told[row % 5]) for row, text in enumerate(table["narrative"])]
    done = study(table.with_columns(narrative=pl.Series(narratives)), text__topics=[3], text__keywords=200)
    written = b" ".join(file.read_bytes() for file in done.path.rglob("*") if file.is_file()).lower()
    assert not re.search(rb"quillfeather|marge\b|oduya|zabrowski", written)
    assert b"guardrail" in written


@pytest.mark.parametrize("write", [str, str.upper, str.lower])
def test_a_name_that_is_also_a_word_counts_nowhere(study, table, write):
    told = [" A brown car met a young rider on the hill.", " Then brown, hill and young left.", " The Brown car too."]
    told += [" Officer Park came, with Snow.", " It slid on the snow."]
    narratives = [write(text + told[row % 5]) for row, text in enumerate(table["narrative"])]
    done = study(table.with_columns(narrative=pl.Series(narratives)), text__topics=[3], text__keywords=200)
    counts = dict(done.table("keywords").group_by("word").agg(pl.sum("narratives")).rows())
    assert not {"brown", "hill", "young", "park"} & {*counts, *" ".join(done.table("topics")["words"]).split()}
    assert 0 < counts["snow"] <= len(table) / 5
