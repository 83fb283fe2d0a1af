import polars as pl
import pytest

from triage import InputError
from triage.config_loading import load_config
from triage.data.reader import read_table
from triage.data.records import cut, labelled_records
from triage.data.roles import resolve_roles

PEOPLE = {
    "Crash ID": ["007", "007", "007", "8", "9"],
    "Crash Severity": ["N - NOT INJURED", "K - FATAL INJURY", "99 - UNKNOWN", "C - POSSIBLE INJURY", "99 - UNKNOWN"],
    "Person Age": ["80", "12", "No Data", "40", "33"],
    "Restraint": ["Belt", "None", "Belt", "None", "Belt"],
}


def prepared(columns, **data):
    table = read_table(pl.DataFrame(columns))
    return labelled_records(table, resolve_roles(table, load_config({"data": data}))[0], "people.csv")


def test_a_repeated_id_is_refused_with_the_way_out():
    with pytest.raises(InputError, match=r'3 rows share an id, such as "007".*data.roll_up=true'):
        prepared(PEOPLE)


def test_only_the_target_follows_the_worst_injury():
    rolled = prepared(PEOPLE, roll_up=True)
    assert rolled.select("record_id", "truth", "field.Person Age", "field.Restraint", "set_aside").rows() == [
        ("007", "KA", 80, "belt", None),
        ("8", "BC", 40, "none", None),
        ("9", None, 33, "belt", "unknown severity"),
    ]
    backwards = prepared({name: values[::-1] for name, values in PEOPLE.items()}, roll_up=True)
    assert backwards.sort("record_id").equals(rolled)


def test_bins_include_their_upper_edge():
    assert cut(pl.Series([30.0, 30.5, 50, 55, None]), [30, 50]).to_list() == [
        "up to 30",
        "over 30 to 50",
        "over 30 to 50",
        "over 50",
        None,
    ]


def test_roles_are_inferred_from_names_and_values(crashes):
    table = read_table(crashes.with_columns(driver_name=pl.col("crash_id"), state=pl.lit("TX")))
    data = resolve_roles(table, load_config())[0].data
    assert (data.id, data.target, data.narrative) == ("crash_id", "severity", "narrative")
    assert set(data.numeric) == {"speed_limit", "driver_age", "hour", "vehicles", "vehicle_year"}
    assert len(data.categorical) == 20
    assert set(data.excluded) == {"year", "driver_name", "state"}


def test_an_exports_row_numbers_are_no_predictor(crashes):
    row = pl.int_range(pl.len())
    indexed = crashes.with_columns(column_1=row * 7, X=(row + 1).shuffle(0), traffic=(row * 37).shuffle(0))
    config, notes = resolve_roles(read_table(indexed), load_config())
    assert "Left out (row numbers): column_1, X." in notes
    assert "traffic" in config.data.numeric


def test_accents_read_alike_however_they_are_stored():
    records = prepared({"severity": ["K", "O"], "text": ["On Pe\xf1a Road", "On Pen\u0303a Road"]}, narrative="text")
    assert records["narrative"].to_list() == ["On Pe\xf1a Road"] * 2


def test_a_misspelt_column_gets_a_suggestion(crashes):
    with pytest.raises(InputError, match='Did you mean "narrative"'):
        resolve_roles(read_table(crashes), load_config({"data": {"narrative": "narative"}}))
