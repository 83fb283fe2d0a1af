import json
import re
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from triage.errors import InputError
from triage.review import Queue
from triage.studies import Waiting, run_study
from triage.studies.surveillance.demo import demo_tables

pytestmark = pytest.mark.slow
PLAIN = {"attribute": {"terms": ["pregnan*", "trimester*", "expecting"]}, "tracking": {"enabled": False}}


@pytest.fixture(scope="module")
def table():
    return demo_tables(1, 12_000)[0]


def test_the_demo_finds_its_known_total_and_shows_no_narrative(tmp_path):
    study = run_study("surveillance", out=tmp_path / "run", overrides={"tracking.enabled": False})
    crashes, drivers = demo_tables(0)
    assert study.figures["total"].low <= crashes["truth"].sum() <= study.figures["total"].high
    assert study.figures["missed_by_screen"].low > 0
    assert study.synthetic
    assert any("simulated" in warning for warning in study.warnings)
    women = drivers.filter(pl.col("age") <= 49, sex="F")
    assert study.table("years")["denominator"].sum() == len(women)
    first = study.table("completeness").row(0, named=True)
    young = women.filter(pl.col("age") <= 44).join(crashes.filter(year=2017), "crash_id")
    assert first["expected"] == pytest.approx(len(young) * 0.065 * 40 / 52)
    assert study.table("documentation").filter(term="own injury: yes")["odds_ratio_low"][0] > 1
    assert set(study.table("hits").filter(~pl.col("positive"))["detail.role"]) == {"none"}
    assert not any(b"guardrail" in file.read_bytes() for file in study.path.rglob("*") if file.is_file())
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_the_study_waits_for_people_twice_and_resumes(tmp_path, table):
    truth = {str(crash): "yes" if case else "no" for crash, case in table.select("crash_id", "truth").rows()}
    overrides = {"classifier.training": 60, "review.sample": 80}
    for stage in ("training", "validation"):
        with pytest.raises(Waiting) as waiting:
            run_study("surveillance", PLAIN, data=table, out=tmp_path / "run", overrides=overrides)
        (path,) = waiting.value.unanswered
        assert path.name == f"run.{stage}"
        assert not (tmp_path / "run").exists()
        queue = Queue(path)
        answers = {record: truth[record] for record in queue.settled()["record_id"]}
        queue.record("first", answers | {next(iter(answers)): "cannot tell"})
        queue.close()
    study = run_study("surveillance", PLAIN, data=table, out=tmp_path / "run", overrides=overrides)
    assert study.figures["total"].low <= table["truth"].sum() <= study.figures["total"].high
    assert not study.table("reviews")["simulated"].any()
    assert study.figures["kappa"].value is None


def test_the_audit_reads_on_while_it_keeps_finding_cases(tmp_path, table):
    stated = {"attribute.terms": ["pregnan*"], "audit.reviews": 30, "review.simulated.column": "truth"}
    study = run_study("surveillance", PLAIN, data=table, out=tmp_path / "run", overrides=stated)
    missed = len(table.filter("truth", ~pl.col("narrative").str.contains("pregnan")))
    assert missed > 2 * 30
    assert len(study.table("audit")) > 1
    assert study.figures["missed_by_screen"].low <= missed <= study.figures["missed_by_screen"].high


def test_the_report_hides_a_small_count_and_the_one_that_would_give_it_away(tmp_path, table):
    first = pl.col("truth") & pl.col("narrative").str.contains("trimester") & (pl.col("crash_id") < 600)
    kind = (
        pl.when(first)
        .then(pl.lit("rare"))
        .when(pl.col("rural") == "yes")
        .then(pl.lit("some"))
        .otherwise(pl.lit("most"))
    )
    stated = {"attribute.details.kind.column": "kind", "review.simulated.column": "truth", "suppress_below": 10}
    study = run_study("surveillance", PLAIN, data=table.with_columns(kind=kind), out=tmp_path / "run", overrides=stated)
    cases = dict(study.table("details").select("answer", "cases").rows())
    assert 0 < cases["rare"] < 10 <= cases["some"]
    text = " ".join(re.sub("<[^>]*>", " ", study.report.read_text()).split())
    assert f"kind most {cases['most']} kind rare hidden kind some hidden" in text


def test_the_pregnancy_config_answers_its_details_and_adjusts_for_age(tmp_path, table):
    (drivers := demo_tables(1, len(table))[1]).write_csv(tmp_path / "persons.csv")
    stated = {
        "persons.path": str(tmp_path / "persons.csv"),
        "expected": {"fertility": {2017: 60}, "birth_rates": {2017: [0.001] * 2 + [120] + [0.001] * 3}},
        "review.simulated.column": "truth",
        "tracking.enabled": False,
    }
    study = run_study("surveillance", "surveillance_pregnancy", data=table, out=tmp_path / "run", overrides=stated)
    assert study.figures["total"].low <= table["truth"].sum() <= study.figures["total"].high
    late = study.table("details").filter(detail="stage", answer="late")["cases"][0]
    assert late == table["narrative"].str.contains("third trimester").sum()
    women = drivers.join(table.filter(year=2017), "crash_id").filter(pl.col("age").is_between(25, 29), sex="F")
    assert study.table("completeness")["expected"][0] == pytest.approx(len(women) * 0.12 * 40 / 52, rel=1e-3)


def test_an_outside_classifier_short_hits_and_undated_crashes(tmp_path, table):
    noise = np.random.default_rng(0).normal(0, 0.2, len(table))
    scored = table.with_columns(
        p=(pl.col("truth") * 0.8 + pl.Series(noise) * pl.col("narrative").str.contains("preg|exp")).clip(0, 1)
    )
    scored[0, "narrative"], scored[1, "narrative"], scored[2, "year"] = "Pregnant.", "Rear end.", None
    stated = {"classifier.column": "p", "review.simulated.column": "truth", "audit.sample": 1000}
    study = run_study("surveillance", PLAIN, data=scored, out=tmp_path / "run", overrides=stated)
    funnel = dict(study.table("funnel").select("status", "crashes").rows())
    assert (funnel["too short"], funnel["no year"], sum(funnel.values())) == (1, 1, len(table))
    assert study.table("years")["audited"].sum() in (999, 1000)
    assert "1" in study.table("hits")["record_id"].cast(pl.String)
    assert study.figures["total"].low <= table["truth"].sum() <= study.figures["total"].high


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"attribute.terms": ["zebra"]}, "no dated narrative holds a search term"),
        ({"attribute.terms": ["cow"]}, "Empty stratum"),
        ({"classifier.column": "year"}, "no probability from 0 to 1"),
        ({"data.id": "county"}, "share an id"),
        ({"data.factors": {"a": "rural", "b": "rural"}}, "not identified"),
        ({"expected.fertility": {2017: 60}}, "Give persons.path"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, table, stated, cause):
    with pytest.raises(InputError, match=cause):
        run_study(
            "surveillance",
            PLAIN,
            data=table,
            out=tmp_path / "run",
            overrides={"review.simulated.column": "truth"} | stated,
        )


def test_deer_in_ciss_through_the_command(cli, data_dir):
    options = "--data", data_dir / "ciss_2017_2021.csv", "--set", "tracking.enabled=false", "--json"
    found = json.loads(cli("study", "surveillance", "surveillance_ciss", *options).stdout)
    assert found["figures"]["total"]["low"] <= 547 <= found["figures"]["total"]["high"]
    assert "simulated" in found["warnings"][0]


def test_a_late_second_coding_strands_no_answer_and_still_counts(tmp_path, table):
    truth = {str(crash): "yes" if case else "no" for crash, case in table.select("crash_id", "truth").rows()}

    def attempt():
        overrides = {"classifier.training": 60, "review.sample": 50}
        return run_study("surveillance", PLAIN, data=table, out=tmp_path / "run", overrides=overrides)

    for _ in ("training", "validation"):
        with pytest.raises(Waiting) as waiting:
            attempt()
        with closing(Queue(*waiting.value.unanswered)) as queue:
            queue.record("first", {record: truth[record] for record in queue.settled()["record_id"]})
    with closing(Queue(tmp_path / "run.training")) as training:
        overturned = dict.fromkeys(training.settled().filter(status="second", grade="yes")["record_id"][:5], "no")
        training.record("second", overturned)
        training.record("third", overturned, adjudicate=True)
    hits = attempt().table("hits").filter(pl.col("record_id").cast(pl.String).is_in(list(overturned)))
    assert hits["positive"].to_list() == [False] * 5
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "run.training", "run.validation"]
