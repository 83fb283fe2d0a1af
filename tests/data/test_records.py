import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage import InputError
from triage.config import Data
from triage.config.loading import load_config
from triage.data.reader import read_batches, read_table
from triage.data.records import cut, labelled_records, to_records
from triage.data.roles import plan_records

PEOPLE = {
    "Crash ID": ["007", "007", "007", "8", "9"],
    "Crash Severity": ["N - NOT INJURED", "K - FATAL INJURY", "99 - UNKNOWN", "C - POSSIBLE INJURY", "99 - UNKNOWN"],
    "Person Age": ["80", "12", "No Data", "40", "33"],
    "Restraint": ["Belt", "None", "Belt", "None", "Belt"],
}


def prepared(columns, **data):
    table = read_table(pl.DataFrame(columns))
    return labelled_records(table, plan_records(table, load_config({"data": data}))[0], "people.csv")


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
    data = plan_records(table, load_config())[0].data
    assert (data.id, data.target, data.narrative) == ("crash_id", "severity", "narrative")
    assert set(data.numeric) == {"speed_limit", "driver_age", "hour", "vehicles", "vehicle_year"}
    assert len(data.categorical) == 20
    assert set(data.excluded) == {"year", "driver_name", "state"}


def test_an_exports_row_numbers_are_no_predictor(crashes):
    row = pl.int_range(pl.len())
    indexed = crashes.with_columns(column_1=row * 7, X=(row + 1).shuffle(0), traffic=(row * 37).shuffle(0))
    config, notes = plan_records(read_table(indexed), load_config())
    assert "Left out (row numbers): column_1, X." in notes
    assert "traffic" in config.data.numeric


def test_accents_read_alike_however_they_are_stored():
    records = prepared({"severity": ["K", "O"], "text": ["On Pe\xf1a Road", "On Pen\u0303a Road"]}, narrative="text")
    assert records["narrative"].to_list() == ["On Pe\xf1a Road"] * 2


def test_a_misspelt_column_gets_a_suggestion(crashes):
    with pytest.raises(InputError, match='Did you mean "narrative"'):
        plan_records(read_table(crashes), load_config({"data": {"narrative": "narative"}}))


NUMBERS = {
    pl.Int64: st.integers(-(2**63), 2**63 - 1),
    pl.UInt8: st.integers(0, 3),
    pl.Float64: st.floats(allow_infinity=False) | st.sampled_from([1.0, 1.125, 2.5]),
    pl.Float32: st.floats(allow_infinity=False, width=32),
}


@pytest.mark.slow
@given(st.data(), st.sampled_from(list(NUMBERS)), st.sampled_from([None, ","]), st.sampled_from([1, 20]))
def test_a_typed_table_gives_the_records_of_its_text(draws, kind, decimal, rows):
    values = pl.Series(draws.draw(st.lists(NUMBERS[kind] | st.none(), min_size=rows, max_size=rows)), dtype=kind)
    frame = pl.DataFrame(dict.fromkeys(["id", "text", "speed"], values)).with_columns(code=pl.lit(1.0))
    data = Data(id="id", narrative="text", numeric=["speed"], categorical=["code"], read={"decimal": decimal})
    for source in (frame, frame.to_pandas(), frame.to_pandas(use_pyarrow_extension_array=True)):
        typed, text = (read_table(source, data.read, typed=typed) for typed in (True, False))
        assert to_records(typed, data, "", data.fields).equals(to_records(text, data, "", data.fields))


def test_parquet_keeps_its_numbers_and_gives_the_roles_and_records_of_its_csv(crashes, tmp_path):
    row = pl.int_range(pl.len())
    table = crashes.with_columns(
        crash_id=row * 1.0,
        severity=row % 3 * 1.0,
        index_like=row + 1.0,
        miles=row + 0.5,
        grip=(row % 50 / 10).cast(pl.Float32),
        lanes=pl.when(row > 0).then(row % 4).otherwise(float("nan")),
    )
    table.write_parquet(tmp_path / "t.parquet")
    table.fill_nan(None).cast({"crash_id": pl.Int64, "index_like": pl.Int64}).write_csv(tmp_path / "t.csv")
    typed, text = read_table(tmp_path / "t.parquet", typed=True), read_table(tmp_path / "t.csv", typed=True)
    assert (typed["miles"].dtype, typed["year"].dtype.is_integer()) == (pl.Float64, True)

    stated = load_config({"data": {"severity_map": {"0": "O", "1": "B", "2": "K"}}})
    config, notes = plan_records(typed, stated)
    assert (config, notes) == plan_records(text, stated)
    records = labelled_records(typed, config, "t")
    assert records.equals(labelled_records(text, config, "t"))
    shown = records.select("record_id", "truth", "field.lanes", "field.grip")
    assert shown.head(2).rows() == [("0", "O", None, 0.0), ("1", "BC", "1", 0.1)]


def test_an_infinite_number_is_refused_or_is_its_records_fault():
    frame, data = pl.DataFrame({"speed": [1.125, float("inf")]}), Data(numeric=["speed"], read={"decimal": ","})
    with pytest.raises(InputError, match='data row 2 holds "inf", which is not a number'):
        to_records(read_table(frame, typed=True), data, "t", ["speed"])
    records = to_records(next(read_batches(frame, lenient=True, typed=True)), data, "t", ["speed"])
    assert records.select("field.speed", pl.col("fault").is_null()).rows() == [(1.125, True), (None, False)]
