from contextlib import closing

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import triage
from triage.cli import app
from triage.config.loading import load_config
from triage.rechecking import sampling
from triage.rechecking.doubt import doubt_from
from triage.rechecking.findings import SCHEMA
from triage.rechecking.queueing import write_suspects
from triage.rechecking.results import recheck_results
from triage.review.opening import open_queue
from triage.severity import DEFAULT_SCALE

OPENINGS = ["Unit 1 struck Unit 2 from behind.", "V1 left the road and hit a pole.", "D1 ran the red light and hit V2."]
ENDINGS = {
    "O": ["No injuries were reported.", "Both vehicles were driven from the scene."],
    "B": ["The driver complained of neck pain.", "A passenger had minor injuries."],
    "K": ["The driver was pronounced dead at the scene.", "The rider died at the hospital."],
}


@pytest.fixture(scope="module")
def reports():
    """300 crashes, each rightly coded, and their people."""
    random = np.random.default_rng(0)
    truth = random.choice(list(ENDINGS), 300, p=[0.7, 0.25, 0.05])
    crashes = pl.DataFrame(
        {
            "crash_id": [f"C{number:05}" for number in range(300)],
            "severity": truth,
            "speed_limit": random.choice([30, 50, 70], 300),
            "narrative": [
                f"At {n} Main St. {random.choice(OPENINGS)} {random.choice(ENDINGS[t])}" for n, t in enumerate(truth)
            ],
            "total_killed": (truth == "K").astype(int),
        }
    )
    hurt = crashes.select("crash_id", injury="severity", age=pl.lit(random.integers(18, 80, 300)))
    return crashes, pl.concat([hurt, hurt.with_columns(injury=pl.lit("O"))])


def recoded(crashes, **counts):
    """The first so many crashes of each severity are coded O. Gives the table, and their ids by severity."""
    ids = {level: set(crashes.filter(severity=level)["crash_id"][:count]) for level, count in counts.items()}
    is_recoded = pl.col("crash_id").is_in(list(set().union(*ids.values())))
    return crashes.with_columns(severity=pl.when(is_recoded).then(pl.lit("O")).otherwise("severity")), ids


def test_a_few_hundred_narratives_put_under_coded_deaths_first_with_their_words(reports):
    table, ids = recoded(reports[0].drop("total_killed"), K=3, B=6)
    ranked = triage.recheck(data=table)
    assert ranked.columns == ["record_id", "coded", "suggested", "doubt", "evidence"]
    assert ranked["doubt"].is_sorted(descending=True) and len(ranked) == 300
    assert (set(ranked["record_id"][:3]), set(ranked["record_id"][3:9])) == (ids["K"], ids["B"])
    assert ranked["suggested"][:9].to_list() == ["KA"] * 3 + ["BC"] * 6
    assert ranked["evidence"][:3].str.contains("dead|died").all()


def test_police_shorthand_in_capitals_is_read_and_an_animals_death_is_no_suspect():
    random = np.random.default_rng(1)
    endings = {
        "O": ["NO INJ", "BOTH VEH TOWED", "ALL PARTIES REFUSED MEDICAL", "INFO EXCHANGED", "THE DOG WAS KILLED"],
        "B": ["D2 C/O NECK PAIN", "PASS TRANSP TO MERCY BY M12", "D1 TOT COUNTY GENERAL", "PED HAD LACS TO L ARM"],
    }
    truth = random.choice(["O", "B"], 400, p=[0.75, 0.25])
    narratives = [f"V1 NB ON RT {n} STRUCK V2 FROM BEHIND {random.choice(endings[t])}" for n, t in enumerate(truth)]
    crashes = pl.DataFrame({"crash_id": [f"C{n}" for n in range(400)], "severity": truth, "narrative": narratives})
    table, ids = recoded(crashes, B=15)
    assert ids["B"] <= set(triage.recheck(data=table)["record_id"][:30])


def test_a_severe_crash_coded_one_step_down_comes_before_an_unlikely_mild_code():
    expected = np.array([[0.1, 0.35, 0.55], [0.35, 0.45, 0.2]])
    doubts = doubt_from(expected, pl.DataFrame(schema=SCHEMA), np.array([1, 0]), DEFAULT_SCALE)
    assert doubts.doubt[0] > doubts.doubt[1] and doubts.suggested.tolist() == [2, 1]


@pytest.mark.parametrize("levels", [["OBC", "KA"], ["O", "C", "B", "A", "K"]])
def test_an_under_coded_death_comes_first_on_any_scale(reports, levels):
    table, ids = recoded(reports[0].drop("total_killed"), K=3)
    ranked = triage.recheck(data=table, overrides={"scale": {"levels": levels, "severe_from": levels[-1]}})
    assert set(ranked["record_id"][:3]) == ids["K"] and set(ranked["suggested"][:3]) == {levels[-1]}


def test_a_code_that_is_too_high_is_doubted_when_nothing_bears_it_out(reports):
    row = int((reports[0]["narrative"].str.contains("No injuries")).arg_true()[0])
    first = triage.recheck(data=reports[0].with_columns(reports[0]["severity"].clone().scatter(row, "K"))).row(0)
    assert first[:3] == (reports[0]["crash_id"][row], "KA", "O") and "No injuries were reported" in first[-1]


def test_counts_speak_against_a_code_unless_the_config_leaves_them_out(reports):
    table, ids = recoded(reports[0].drop("narrative"), K=3)
    first = triage.recheck(data=table).head(3)
    assert set(first["record_id"]) == ids["K"] and first["evidence"].str.contains('total_killed is "1"').all()
    without = triage.recheck(data=table, overrides={"data.excluded": ["total_killed"]})
    assert not without["evidence"].str.contains("total_killed").any()


def test_peoples_injuries_speak_against_a_code_when_the_models_see_only_a_sample(reports, tmp_path, monkeypatch):
    table, ids = recoded(reports[0].drop("narrative", "total_killed"), K=3, B=4)
    table.write_csv(tmp_path / "crashes.csv")
    reports[1].write_csv(tmp_path / "people.csv")
    monkeypatch.setattr(sampling, "MOST_ROWS", 600)
    ranked = triage.recheck(data=tmp_path, target="severity")
    assert (set(ranked["record_id"][:3]), set(ranked["record_id"][3:7]), len(ranked)) == (ids["K"], ids["B"], 300)
    assert 'people.injury is "K"' in ranked["evidence"][0]


def test_reviews_give_the_corrections_and_the_error_rate_and_are_never_replaced(reports, tmp_path):
    table, ids = recoded(reports[0], K=3, B=9)
    table = table.with_columns(table["severity"].clone().scatter(1, "unknown"))
    table.write_csv(data := tmp_path / "coded.csv")
    command = ["recheck", f"--data={data}", f"--out={tmp_path / 'suspects.csv'}"]
    assert "1 records have no code" in CliRunner().invoke(app, command).stdout
    wrong = (ids["K"] | ids["B"]) - {"C00001"}
    with closing(open_queue(tmp_path / "suspects.csv")) as queue:
        assert queue.definition.fields == ["speed_limit"] and np.isnan(recheck_results(queue).figures["error_rate"])
        queued = queue.settled()
        truth = reports[0][queued["item"]].select("crash_id", pl.col("severity").replace({"B": "BC", "K": "KA"}))
        queue.record("ana", dict(truth.rows()))
        figures = recheck_results(queue).figures
    assert figures["error_rate_low"] <= len(wrong) / 299 <= figures["error_rate_high"] < 0.2
    results = ["review", "results", str(tmp_path / "suspects.csv"), f"--corrections={tmp_path / 'corrections.csv'}"]
    assert "they would change" in CliRunner().invoke(app, results).stdout
    assert set(pl.read_csv(tmp_path / "corrections.csv")["record_id"]) == wrong
    with pytest.raises(triage.InputError, match="under review"):
        write_suspects(load_config(), data, tmp_path / "suspects.csv")
