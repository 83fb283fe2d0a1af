"""Several tables become one record for each crash, alike in training, scoring, replay and review."""

import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import triage
from triage.checks.explain import explain
from triage.checks.export import export
from triage.checks.replay import replay
from triage.checks.verify import source_problems
from triage.config.loading import load_config
from triage.config.presets import shipped_presets, with_preset
from triage.config.tables import Summary
from triage.data.keys import crash_ids
from triage.data.summaries import summarise
from triage.errors import InputError
from triage.review.opening import open_queue
from triage.review.sheets import shown
from triage.runs.planning import plan_run
from triage.runs.starter import write_starter
from triage.scoring.portable import open_scoring_files, scoring_files, write_files

QUICK = {"predictors": ["ordinal"], "settings": ["redacted"]}


def agency(crashes=600, seed=0):
    """Motorcycles make crashes worse. Only the injured have a casualty row."""
    random = np.random.default_rng(seed)
    ids = pl.Series([f"C{number:06}" for number in range(crashes)])
    owner = np.repeat(np.arange(crashes), random.integers(1, 4, crashes))
    kind = random.choice(["car", "truck", "motorcycle"], len(owner), p=[0.7, 0.2, 0.1])
    harm = np.bincount(owner, kind == "motorcycle") * 1.2 + random.normal(0, 1, crashes)
    severity = np.select([harm > 1.5, harm > 0.4], ["A", "B"], "O")
    crash = pl.DataFrame({"crash_id": ids, "light": random.choice(["day", "dark"], crashes), "severity": severity})
    age = np.where(random.random(len(owner)) < 0.1, 999, random.integers(16, 90, len(owner)))
    units = pl.DataFrame({"Crash_ID": ids.gather(owner), "kind": kind, "age": age})
    units = units.with_columns(unit=pl.int_range(1, pl.len() + 1).over("Crash_ID"))
    hurt = crash.filter(pl.col("severity") != "O")
    casualties = hurt.select("crash_id", seat=pl.Series(random.choice(["front", "back"], len(hurt))))
    return {"crash": crash, "units": units, "casualties": casualties}


def written(tables, folder):
    for name, table in tables.items():
        (path := folder / f"{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        table.write_csv(path)
    return folder


def planned(source, **data):
    return plan_run(load_config({"data": data, **QUICK}), source)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return written(agency(), tmp_path_factory.mktemp("agency"))


@pytest.fixture(scope="module")
def run(quick_run, folder):
    return quick_run(folder, None, **QUICK)


def test_units_are_summarised_and_each_summary_names_its_column(run):
    records, units = run.folder.read_table("data.parquet"), agency()["units"]
    known = pl.col("age").filter(pl.col("age") < 999)
    expected = units.group_by("Crash_ID").agg(
        pl.len(), (pl.col("kind") == "motorcycle").sum(), least=known.min(), greatest=known.max()
    )
    names = ["units (rows)", "units.kind = motorcycle", "units.age (least)", "units.age (greatest)"]
    assert records.select("record_id", *(f"field.{name}" for name in names)).rows() == expected.sort("Crash_ID").rows()
    origins = {(summary.table, summary.column) for summary in run.plan.summaries.values()}
    assert origins == {("units", c) for c in (None, "kind", "age")} | {("casualties", c) for c in (None, "seat")}
    assert "units.kind = motorcycle" in explain(run, "C000001").input.fields


def test_a_table_of_the_injured_is_withheld_and_not_needed_to_score(run):
    assert not [name for name in run.findings.fields if name.startswith("casualties")]
    new = agency(50, seed=1)
    assert run.score(new).equals(run.score([new["units"].drop("unit"), new["crash"].drop("severity")]))
    with pytest.raises(InputError, match='"units", and nothing that was given is like it'):
        run.score(new["crash"])
    with pytest.raises(InputError, match='no column "kind"'):
        run.score(new | {"units": new["units"].drop("kind")})


@pytest.mark.filterwarnings("ignore:.*is blank in 100%")
def test_a_lost_column_of_the_units_defers_the_crashes_that_hang_on_it(run):
    new = agency(15, seed=1)
    recoded = new | {"units": new["units"].with_columns(kind=pl.lit("code 7"))}
    for graded in (run.score(recoded, coverage=1), run.score(new, coverage=1, lost=["units.kind"])):
        assert graded["reason"].str.starts_with('lost input: "units.kind').sum() > 5


def test_a_lost_column_of_the_units_is_named_once_and_not_for_each_summary(run, tmp_path):
    new = agency(300, seed=1)
    new["units"] = new["units"].with_columns(kind=pl.lit("code 7"))
    drift = run.score_file(written(new, tmp_path), tmp_path / "graded.csv").facts.drift
    assert [warning[:21] for warning in drift.warnings if "kind" in warning] == ['"units.kind" is blank']
    assert [unseen.field for unseen in drift.unseen] == ["units.kind"]


def test_scoring_gives_the_runs_own_probabilities_whatever_the_order_of_rows(run, tmp_path, monkeypatch):
    monkeypatch.setattr("triage.data.windows.WINDOW_ROWS", 250)
    monkeypatch.setattr("triage.data.windows.BATCH_ROWS", 400)
    tables = {name: table.sample(fraction=1, shuffle=True, seed=1) for name, table in agency().items()}
    tables["units"] = pl.concat([tables["units"], tables["units"].head(3).with_columns(Crash_ID=pl.lit("stray"))])
    batch = run.score_file(written(tables, tmp_path), tmp_path / "graded.csv")
    graded = pl.concat(batch.grades())
    assert graded["record_id"].equals(tables["crash"]["crash_id"])
    both = run.predictions.filter(predictor="ordinal").join(graded, "record_id")
    assert np.allclose(both["p_KA"], both["p_KA_right"], atol=1e-12, rtol=0)
    assert any(warning.startswith("3 of the") for warning in batch.facts.warnings)

    queue = open_queue(tmp_path / "graded.csv")
    assert queue.definition.fields == ["light", "Rows of units"]
    first = queue.settled().row(0, named=True)
    units = tables["units"].filter(Crash_ID=first["record_id"])
    lines = sorted(f"kind: {kind}; age: {age}" for kind, age in units.select("kind", "age").rows())
    assert shown(queue, [first["item"]], set())["Rows of units"][0].split("\n") == lines


def test_the_files_that_a_cluster_is_sent_are_enough_to_score(run, tmp_path):
    write_files(scoring_files(run, run.default_point), tmp_path)
    copy, point = open_scoring_files(tmp_path, ())
    assert copy.score(agency(10, seed=1), point=point).equals(run.score(agency(10, seed=1)))


def test_a_run_replays_from_its_tables_and_can_be_reviewed(run, folder):
    assert replay(run, source=folder, models=True).ok
    assert [problem.file for problem in source_problems(run.folder, folder / "crash.csv")] == [
        "casualties.csv",
        "units.csv",
    ]
    assert open_queue(run.path).definition.fields == ["light", "Rows of units"]


def test_the_model_card_lists_a_detail_tables_columns_and_not_their_categories(run):
    page = (run.path / "report.html").read_text(encoding="utf-8")
    inputs = page.partition("<dt>Inputs</dt>")[2].partition("</dd>")[0]
    assert "units." in inputs and " = " not in inputs


def test_an_export_names_no_category_and_is_refitted_from_the_tables(run, folder, tmp_path):
    archive = export(run.path, tmp_path / "run.zip").path
    with zipfile.ZipFile(archive) as files:
        assert not [name for name in files.namelist() if b"motorcycle" in files.read(name)]
    assert replay(triage.load(archive), source=folder, refit=True).ok


def test_an_agency_is_recognised_from_its_header_and_the_users_word_wins():
    tables = agency()
    codes = pl.col("severity").replace({"O": "0", "B": "3", "A": "2"})
    crash = tables["crash"].select("light", CASE_ID="crash_id", COLLISION_SEVERITY=codes, COUNT_COMPLAINT_PAIN=0)
    parties = tables["units"].select(CASE_ID="Crash_ID", PARTY_AGE=pl.col("age").replace(999, 998))
    source = {
        "crashes": crash,
        "parties": parties,
        "2024 victims": tables["casualties"].rename({"crash_id": "CASE_ID"}),
    }
    found = planned(source)
    assert found.plan.data.preset == "switrs"
    assert "California's SWITRS" in found.notes[0]
    assert found.records["truth"].equals(planned(tables).records["truth"])
    assert [table.name for table in found.plan.tables.details] == ["parties"]
    assert planned(source, severity_map={"0": "O", "2": "B", "3": "B"}).plan.absent_levels == ["KA"]
    with pytest.raises(InputError, match="severity_map"):
        planned(source, preset="none")
    with pytest.raises(InputError, match='there is no "switr"'):
        planned(source, preset="switr")


@pytest.mark.parametrize("name", shipped_presets())
def test_each_shipped_preset_is_a_valid_config(name):
    config, _ = with_preset(load_config({"data": {"preset": name}}), lambda column: True)
    assert config.data.target in config.data.excluded


def test_a_zip_and_a_starter_config_give_the_folders_records(folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"../{file.name}")
    expected = planned(folder).records
    assert planned(tmp_path / "all.zip").records.equals(expected)
    starter, _ = write_starter([folder], tmp_path / "agency.yaml", {})
    assert plan_run(load_config(starter), None).records.select(expected.columns).equals(expected)


def test_a_zip_bomb_is_refused_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("crash.csv", b"0" * 2**25)
    with pytest.raises(InputError, match="200 times its own size"):
        planned(tmp_path / "bomb.zip")


def test_the_target_may_lie_among_the_people_and_never_becomes_a_summary():
    tables = agency()
    people = tables["units"].join(tables["crash"].select("severity", Crash_ID="crash_id"), "Crash_ID")
    grade = pl.when(pl.col("unit") == 1).then("severity").otherwise(pl.lit("O"))
    people = people.select("Crash_ID", "age", grade=grade, gradename=grade + "!", x7=grade.replace("A", "z"))
    found = planned({"crash": tables["crash"].drop("severity"), "people": people}, target="grade")
    assert found.records["truth"].equals(tables["crash"]["severity"].replace({"A": "KA", "B": "BC"}))
    assert {summary.column for summary in found.plan.summaries.values()} == {None, "age"}


def test_no_summary_is_chosen_on_test_rows():
    tables = agency()
    before = planned(tables)
    tested = pl.col("Crash_ID").is_in(before.splits.filter(part="test")["record_id"].implode())
    tables["units"] = tables["units"].with_columns(
        pl.when(tested).then(pl.lit("tram")).otherwise(pl.col(name).cast(pl.String)).alias(name)
        for name in ("kind", "age")
    )
    assert planned(tables).plan.tables == before.plan.tables


def test_yearly_files_are_stacked_and_their_repeated_ids_kept_apart(tmp_path):
    first, second = agency(200), agency(200, seed=1)
    second["crash"] = second["crash"].with_columns(weather=pl.col("light") + " rain")
    files = {f"{year}/{name}": tables[name] for year, tables in [(2019, first), (2020, second)] for name in tables}
    records = planned(written(files, tmp_path)).records
    assert records["record_id"].gather([0, 200]).to_list() == ["2019|C000000", "2020|C000000"]
    assert records["field.units (rows)"].sum() == len(first["units"]) + len(second["units"])
    assert records["field.weather"].null_count() == 200


def test_monthly_files_are_stacked_and_orphans_are_warned_of(tmp_path):
    crash, units, _ = agency().values()
    months = {"january": crash[:300], "february": crash[300:590].with_columns(wet=pl.col("light") == "day")}
    found = planned(written(months | {"units": units}, tmp_path))
    assert len(found.records) == 590
    orphans = units.filter(pl.col("Crash_ID") >= "C000590").height
    assert found.joined.warnings == [f"{orphans} of the {len(units):,} rows of units match no crash, and are left out."]


def test_a_key_may_have_several_columns():
    def halved(table, name):
        return table.with_columns(site=pl.col(name).str.head(5), number=pl.col(name).str.tail(2)).drop(name)

    tables = agency()
    split = [halved(tables["crash"], "crash_id"), halved(tables["units"], "Crash_ID")]
    records = planned(split, id=["site", "number"]).records
    assert records["record_id"][101] == "C0001|01"
    assert records["field.table B (rows)"].equals(planned(tables).records["field.units (rows)"])
    assert crash_ids(pl.DataFrame({"a": ["1|2", "1"], "b": ["3", "2|3"]}), ["a", "b"]).n_unique() == 2


def test_ids_that_repeat_each_year_never_merge_crashes():
    row = pl.int_range(pl.len())
    crash = agency()["crash"].with_columns(crash_id=row % 200)
    assert len(planned(crash.with_columns(year=2019 + row // 200), roll_up=True).records) == 600
    with pytest.raises(InputError, match='differ in "Crash Date"'):
        planned(crash.with_columns(pl.date(2019 + row // 200, 1, 1).alias("Crash Date")), roll_up=True)
    with pytest.raises(InputError, match="share an id"):
        planned(crash)


@pytest.mark.parametrize("form", ["2.01{}E+12", "201{}0000000"])
def test_ids_that_a_spreadsheet_rounded_are_refused(form):
    crash = agency()["crash"].with_columns(crash_id=pl.format(form, 100 + pl.int_range(pl.len()) % 200))
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        planned(crash, roll_up=True)


def test_a_row_for_each_person_loses_no_motorcycle():
    tables = agency()
    people = tables["crash"].join(tables["units"], left_on="crash_id", right_on="Crash_ID", maintain_order="left")
    records, expected = planned(people).records, planned(tables).records
    assert records["field.kind = motorcycle"].equals(expected["field.units.kind = motorcycle"])
    assert records["field.light"].equals(expected["field.light"])


@given(
    st.lists(st.tuples(st.sampled_from("abz"), st.sampled_from(["x", "y", None]), st.floats(-1e9, 1e9))), st.randoms()
)
def test_summaries_ignore_the_order_of_rows(rows, random):
    wanted = {"x": Summary(table="t", field="kind", statistic="count", category="x")}
    wanted |= {name: Summary(table="t", field="size", statistic=name) for name in ("least", "mean")}
    schema, found = {"id": pl.String, "kind": pl.String, "size": pl.Float64}, []
    for each in (rows, random.sample(rows, len(rows))):
        table = pl.DataFrame(each, schema, orient="row")
        found.append(pl.DataFrame(summarise(pl.Series(list("abc")), table["id"], table.get_column, wanted)))
    assert found[0].equals(found[1])
    assert found[0]["field.x"].fill_null(0).to_list() == [sum(row[:2] == (id_, "x") for row in rows) for id_ in "abc"]
