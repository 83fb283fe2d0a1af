import json
from contextlib import closing

import polars as pl
import pytest

from triage.errors import InputError
from triage.review import Queue
from triage.studies import Waiting, run_study
from triage.studies.misreporting.demo import demo_tables
from triage.studies.misreporting.hospital import person_tokens

pytestmark = pytest.mark.slow
PLAIN = {"topics": {"alcohol": {"flag": "alcohol"}}, "tracking": {"enabled": False}}
KEY = "a key for the tests"


@pytest.fixture(scope="module")
def tables():
    return demo_tables(1, 6000)


def linking(folder, persons, visits):
    persons.write_csv(folder / "persons.csv")
    visits.write_csv(folder / "visits.csv")
    return {name: {"path": str(folder / f"{name}.csv")} for name in ("persons", "visits")} | {
        "tracking": {"enabled": False}
    }


def test_the_demo_finds_its_known_misses(tmp_path):
    study = run_study("misreporting", out=tmp_path / "run", overrides={"tracking.enabled": False})
    last = demo_tables(0)[0].filter(pl.col("date").dt.year() == 2022)
    for topic in ("distraction", "alcohol"):
        missed = study.figures[f"{topic}.missed"]
        assert missed.low <= len(last.filter(f"true_{topic}", pl.col(topic) == "N")) <= missed.high
        assert study.figures[f"{topic}.flagged"].value == (last[topic] == "Y").sum()
    assert study.table("distraction_regression").filter(term="light: day")["odds_ratio"][0] > 1
    assert study.synthetic
    assert any("simulated" in warning for warning in study.warnings)


@pytest.mark.parametrize("kind", ["noisy_or", "narrative"])
def test_the_study_waits_for_people_and_resumes(tmp_path, tables, kind):
    crashes = tables[0]

    def attempt():
        return run_study("misreporting", PLAIN, data=crashes, out=tmp_path / "run", overrides={"model.kind": kind})

    with pytest.raises(Waiting) as waiting:
        attempt()
    queue = Queue(*waiting.value.unanswered)
    first, *others = queue.settled()["record_id"]
    queue.record("one", {first: "cannot tell"} | dict.fromkeys(others, "yes"))
    queue.close()
    figures = attempt().figures
    assert figures["alcohol.missed"].value == len(others) + 1
    assert figures["alcohol.missed_if_unsure_is_no"].value == len(others)


def test_the_state_config_opens_a_queue_for_every_topic_at_once(tmp_path, tables):
    rest = {"road": pl.lit("rural"), "location": pl.lit("intersection"), "vehicles": 2, "drugs": "alcohol"}
    with pytest.raises(Waiting) as waiting:
        run_study("misreporting", "misreporting_state", data=tables[0].with_columns(**rest), out=tmp_path / "run")
    assert [path.name for path in waiting.value.unanswered] == ["run.distraction", "run.alcohol", "run.drugs"]


def test_the_searched_years_boxes_teach_the_model_nothing(tmp_path, tables):
    last = pl.col("date").dt.year() == 2022
    changed = tables[0].with_columns(alcohol=pl.when(last).then(pl.lit("N")).otherwise("alcohol"))
    stated = {"topics.alcohol.simulated.column": "true_alcohol"}
    one, other = (
        run_study("misreporting", PLAIN, data=table, out=tmp_path / name, overrides=stated)
        for name, table in {"a": tables[0], "b": changed}.items()
    )
    assert all(one.table(name).equals(other.table(name)) for name in ("alcohol_terms", "alcohol_tuning"))


@pytest.mark.parametrize("method", ["exact", "tokens", "probabilistic"])
def test_each_kind_of_linkage_finds_the_true_table(tmp_path, tables, method, monkeypatch):
    crashes, persons, visits = tables
    true = persons.join(visits, ["first_name", "surname", "birth_date"]).filter(pl.col("alcohol") != "U")
    stated = {"linkage.method": "exact" if method == "tokens" else method}
    if method == "tokens":
        visits = visits.select("admission_date", "diagnoses", person_tokens(visits.cast(pl.String), KEY.encode()))
        stated["visits.token"] = "token"
        monkeypatch.setenv("TRIAGE_LINKAGE_KEY", KEY)
    config = linking(tmp_path, persons, visits)
    figures = run_study("misreporting", config, data=crashes, out=tmp_path / "run", overrides=stated).figures
    assert sum(figures[f"linkage.{cell}"].value for cell in ("both", "police_only", "hospital_only", "neither")) == len(
        true
    )
    assert figures["linkage.hospital_only"].value == len(
        true.filter(pl.col("diagnoses").str.contains("F10|Y90"), alcohol="N")
    )


def test_names_and_birth_dates_reach_no_folder_log_or_tracking_store(tmp_path, tables, cli_process):
    crashes, persons, visits = tables
    # One drinker in many crashes, so that the name would rank among the terms.
    drinker = crashes["true_alcohol"]
    markers = {"first_name": "Zqxjane", "surname": "Vwkmarker", "birth_date": "1961-07-23"}
    planted = persons.cast(pl.String).with_columns(
        pl.when(drinker).then(pl.lit(text)).otherwise(name).alias(name) for name, text in markers.items()
    )
    told = pl.when(drinker).then(pl.lit(" ZQXJANE vwkmarker, born 1961-07-23, drove.")).otherwise(pl.lit(""))
    crashes.with_columns(pl.col("narrative") + told).write_csv(tmp_path / "crashes.csv")
    visit = pl.DataFrame(markers | {"sex": "F", "admission_date": "2022-01-01", "diagnoses": "S01"})
    config = linking(tmp_path, planted, pl.concat([visits.cast(pl.String), visit]))
    config |= {"tracking": {}, "topics": {"alcohol": {"flag": "alcohol", "simulated": {"column": "true_alcohol"}}}}
    (tmp_path / "study.yaml").write_text(json.dumps(config))
    arguments = "study", "misreporting", "study.yaml", "--data", "crashes.csv", "--out"
    done = [cli_process(*arguments, "runs/good")]
    planted.with_columns(pl.col("birth_date").replace("1961-07-23", "1961-07-23rd x")).write_csv(
        tmp_path / "persons.csv"
    )
    done.append(cli_process(*arguments, "runs/bad", status=2))
    assert "birth dates cannot be read" in done[1].stderr
    files = [file for file in (tmp_path / "runs").rglob("*") if file.is_file()]
    assert any(file.suffix == ".db" for file in files)
    written = b"".join(
        [*(file.read_bytes() for file in files), *((run.stdout + run.stderr).encode() for run in done)]
    ).lower()
    assert b"intoxicants" in written
    assert [
        marker for marker in (b"zqxjane", b"vwkmarker", b"1961-07-23", b"19610723", b"1961 07") if marker in written
    ] == []


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"year": 2019}, "Empty stratum"),
        ({"year": 2030}, "Empty stratum"),
        ({"topics.alcohol.flag": "light"}, "not a flag"),
        ({"visits.path": "visits.csv"}, "Give persons.path"),
        ({"data.factors.light": {"column": "light", "groups": {"dark": [2]}}}, "none of the values"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, tables, stated, cause):
    with pytest.raises(InputError, match=cause):
        run_study("misreporting", PLAIN, data=tables[0], out=tmp_path / "run", overrides=stated)


def test_hidden_rollover_flags_in_ciss_through_the_command(cli, data_dir):
    options = "--data", data_dir / "ciss_2017_2021.csv", "--set", "tracking.enabled=false", "--json"
    figures = json.loads(cli("study", "misreporting", "misreporting_ciss", *options).stdout)["figures"]
    found = figures["rollover.hidden_among_candidates"]["value"]
    assert figures["rollover.missed"]["low"] <= found <= figures["rollover.missed"]["high"]
    assert found >= 0.75 * figures["rollover.hidden"]["value"]


def answered(attempt, answers):
    """Finishes a study whose one queue is answered so."""
    with pytest.raises(Waiting) as waiting:
        attempt()
    with closing(Queue(*waiting.value.unanswered)) as queue:
        queue.record("one", {record: answers(record) for record in queue.settled()["record_id"]})
    return attempt()


def test_the_opening_counts_reviews_under_the_cut_off_and_a_new_folder_reuses_them(tmp_path, tables):
    def attempt(out=tmp_path / "a/run", **stated):
        stated |= {"review.below_cutoff": 100}
        return run_study("misreporting", PLAIN, data=tables[0], out=out, overrides=stated)

    done = answered(attempt, lambda record: "no" if int(record) % 10 else "yes")
    found, below, in_all = (done.figures[f"alcohol.missed{end}"] for end in ("", "_below_cutoff", "_in_all"))
    assert in_all.value == pytest.approx(found.value + below.value) and below.value > 50
    assert f"about {in_all.value:,.0f} crashes" in done.answer[0]
    assert attempt(tmp_path / "a/again").figures == done.figures
    assert attempt(tmp_path / "b/run", **{"reuse.path": str(tmp_path / "a")}).figures == done.figures
    with pytest.raises(Waiting) as waiting:
        attempt(tmp_path / "a/other", **{"topics.alcohol.question": "Was anyone drunk?"})
    assert sum(waiting.value.unanswered.values()) > 100


def test_a_changed_sample_gets_a_new_queue_with_the_answers_that_still_apply(tmp_path, tables):
    def waits(below):
        with pytest.raises(Waiting) as waiting:
            stated = {"review.below_cutoff": below}
            run_study("misreporting", PLAIN, data=tables[0], out=tmp_path / "run", overrides=stated)
        return waiting.value.unanswered

    with closing(Queue(*waits(0))) as queue:
        queue.record("one", dict.fromkeys(queue.settled()["record_id"], "yes"))
    assert waits(7) == {tmp_path / "run.alcohol.2": 7}


@pytest.mark.parametrize(("method", "least"), [("exact", 0.85), ("probabilistic", 0.97)])
def test_linkage_reads_files_as_agencies_and_hospitals_keep_them(tmp_path, tables, method, least):
    crashes, persons, visits = tables
    true = persons.join(visits, ["first_name", "surname", "birth_date"]).filter(pl.col("alcohol") != "U")
    row, first, surname = pl.int_range(pl.len()), pl.col("first_name"), pl.col("surname")
    first_visits = visits.select(
        First_Name=pl.when(row % 7 == 0).then(" " + first.str.replace("e", "é")).otherwise(first.str.to_uppercase()),
        surname=pl.when(row % 20 == 1).then(surname + "-Lopez").otherwise(surname.str.replace("^(.)", "$1'")),
        birth_date=pl.when(row % 25 != 2).then(pl.col("birth_date").dt.strftime("%-m/%-d/%Y")),
        sex=pl.when(row % 30 == 3).then(pl.lit("U")).otherwise(pl.col("sex").replace({"F": "Female", "M": "MALE"})),
        admission_date=pl.col("admission_date").dt.strftime("%m/%d/%Y 23:10"),
        dx1=pl.col("diagnoses").str.replace(" ", "; ").str.replace_all(".", "", literal=True).str.to_lowercase(),
        dx2=pl.when(row % 2 == 0).then(pl.lit("I10,E11.9")),
    )
    # People who were not hurt in their crash, but came in that day for a follow-up or an allergy, having drunk.
    others = persons.join(visits, ["first_name", "surname", "birth_date"], "anti").join(crashes, "crash_id").head(200)
    other_visits = others.select(
        First_Name=first,
        surname=surname,
        birth_date=pl.col("birth_date").dt.strftime("%m/%d/%Y"),
        sex="sex",
        admission_date=pl.col("date").dt.strftime("%m/%d/%Y 08:00"),
        dx1=pl.lit(pl.Series(["S72.001D", "T78.2XXA", "S06.0X0S"])).gather(row % 3),
        dx2=pl.lit("F10.129"),
    )
    config = linking(tmp_path, persons, pl.concat([first_visits, first_visits.head(40), other_visits]))
    stated = {"linkage.method": method, "visits.diagnoses": ["dx1", "dx2"]}
    done = run_study("misreporting", config, data=crashes, out=tmp_path / "run", overrides=stated)
    linked = sum(done.figures[f"linkage.{cell}"].value for cell in ("both", "police_only", "hospital_only", "neither"))
    assert least * len(true) <= linked <= len(true)
    missed = true.filter(pl.col("diagnoses").str.contains("F10|Y90"), alcohol="N")["crash_id"]
    assert set(done.table("linkage_misses")["record_id"].cast(pl.Int64)) <= set(missed)
