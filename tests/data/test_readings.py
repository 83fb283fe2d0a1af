from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage import InputError
from triage.config import Data, ReadOptions
from triage.config.loading import load_config
from triage.data.cells import FAULT
from triage.data.fields import read_fields
from triage.data.moments import dates, hours
from triage.data.reader import read_batches, read_table
from triage.data.records import read_weights
from triage.data.roles import plan_columns, plan_records
from triage.runs.planning import plan_run
from triage.runs.starter import write_starter

ROWS = 1200
RANDOM = np.random.default_rng(0)
AGES = RANDOM.integers(16, 90, ROWS)
TIMES = [datetime(2021, 1, 1) + timedelta(minutes=int(minute)) for minute in RANDOM.integers(0, 500_000, ROWS)]


def every(step, odd, values):
    return [str(odd if index % step == 0 else value) for index, value in enumerate(values)]


def read(columns, **stated):
    table, data = read_table(pl.DataFrame(columns), typed=True), Data(**stated)
    plan = plan_columns(table, data)
    return plan, read_fields(table, plan.readings, "t", data.read)


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("age", AGES, 999),
        ("age", AGES, 99),
        ("age", AGES, -1),
        ("age", AGES, "XXX"),
        ("age", AGES, "Not recorded or out of range"),
        ("speed_limit", RANDOM.choice([25, 45, 70], ROWS), -1),
        ("SPEEDLIMIT", RANDOM.choice([25, 45, 70, 85], ROWS), 98),
        ("HOUR", RANDOM.integers(0, 24, ROWS), 99),
        ("MODELYR", RANDOM.integers(1980, 2022, ROWS), 9999),
        ("MODELYR", RANDOM.integers(1980, 2022, ROWS), 0),
        ("LONGITUD", RANDOM.uniform(-120, -70, ROWS).round(5), 777.7777),
        ("Latitude", RANDOM.uniform(19, 70, ROWS).round(5), 0),
    ],
)
def test_a_plain_code_for_unknown_is_no_number(name, values, code):
    plan, fields = read({name: every(8, code, values)})
    assert fields[name].to_list() == [None if index % 8 == 0 else value for index, value in enumerate(values)]
    assert any(note.startswith(f"Read as unknown: {name}") for note in plan.notes)


@pytest.mark.parametrize(
    "values", [RANDOM.integers(0, 100, ROWS), RANDOM.integers(-3, 60, ROWS), RANDOM.integers(900, 1000, ROWS)]
)
def test_numbers_that_only_look_like_codes_are_kept(values):
    assert read({"length": values})[1]["length"].to_list() == values.tolist()


def test_stated_codes_replace_inferred_ones_and_hold_for_categories():
    columns = {
        "Driver Age": every(8, 999, AGES),
        "light": every(2, "09", ["-1", "1"] * 600),
        "width": every(3, -1, AGES),
    }
    fields = read(columns, missing={"driver_age": [], "light": [9], "*": [-1]})[1]
    assert fields["Driver Age"].max() == 999
    assert fields["light"].unique().sort().to_list() == [None, "1"]
    assert fields["width"].null_count() == ROWS / 3


@pytest.mark.parametrize("odd", ["RT 9", "1,234", "12 mph"])
@pytest.mark.parametrize("stated", [{}, {"numeric": ["street"]}])
def test_one_odd_cell_never_stops_a_run(odd, stated):
    fields = read({"street": every(ROWS, odd, RANDOM.integers(1, 150, ROWS))}, **stated)[1]
    assert (fields["street"].dtype, fields["street"].null_count()) == (pl.Float64, 1)


def test_a_column_of_words_is_not_read_as_numbers():
    with pytest.raises(InputError, match="which is not a number"):
        read({"light": ["day", "dark", "dusk"] * 5}, numeric=["light"])


def test_a_word_is_a_records_fault_only_where_training_met_none():
    plan = read({"age": every(8, "XXX", AGES), "width": AGES})[0]
    new = pl.DataFrame({"age": ["refused", "40"], "width": ["3", "wide"]})
    fields = read_fields(next(read_batches(new, lenient=True)), plan.readings, "t", ReadOptions())
    assert fields.select("age", FAULT).rows() == [(None, None), (40, '"width" is not a number')]


def test_stating_one_role_keeps_the_other_columns(crashes):
    table = read_table(crashes)
    inferred = plan_records(table, load_config())[0].data
    stated = plan_records(table, load_config({"data": {"categorical": ["hour"]}}))[0].data
    assert (set(stated.fields), stated.narrative) == (set(inferred.fields), "narrative")
    assert "hour" in stated.categorical


@pytest.mark.parametrize("form", ["%H:%M", "%H:%M:%S", "%I:%M %p", "%H%M", "%-H%M"])
def test_a_clock_gives_its_hour(form):
    fields = read({"Time": every(50, "9999", [time.strftime(form) for time in TIMES])})[1]
    assert fields.columns == ["Time (hour)"]
    assert fields["Time (hour)"].to_list() == [None if at % 50 == 0 else time.hour for at, time in enumerate(TIMES)]


FORMS = ["%m/%d/%Y %I:%M %p", "%d/%m/%Y %H:%M", "%Y-%m-%dT%H:%M:%S.000+05:30", "%d%b%Y:%H:%M:%S", "%a, %B %d, %Y %H:%M"]


@pytest.mark.parametrize("form", [*FORMS, "%Y%m%d", "%d.%m.%y"])
def test_a_date_gives_its_weekday_and_month(form):
    fields = read({"when": [time.strftime(form) for time in TIMES]})[1]
    assert fields["when (weekday)"].to_list() == [f"{time:%A}".lower() for time in TIMES]
    assert fields["when (month)"].to_list() == [f"{time:%B}".lower() for time in TIMES]
    if form in FORMS:
        assert fields["when (hour)"].to_list() == [time.hour for time in TIMES]


def test_day_and_month_are_never_guessed():
    doubtful = {"Date": [f"{1 + index % 12}/{1 + index % 7}/2021" for index in range(100)]}
    assert read(doubtful)[0].left_out == {"day and month in doubt; give data.read.date_format": ["Date"]}
    assert read(doubtful, read={"date_format": "%d/%m/%Y"})[1]["Date (month)"][11] == "may"
    plan = read({"Date": [f"{time:%d/%m/%Y}" for time in TIMES]})[0]
    alone = read_fields(pl.DataFrame({"Date": ["01/02/2021"]}), plan.readings, "t", ReadOptions())
    assert alone.row(0) == ("monday", "february")


@pytest.mark.slow
@given(st.lists(st.none() | st.text("0123456789:/- .APMTjan", max_size=20), max_size=5))
def test_a_cells_time_does_not_depend_on_other_cells(cells):
    text = pl.Series(cells, dtype=pl.String)
    for reader in (hours, lambda column: dates(column, None)):
        assert reader(text).to_list() == [reader(text.slice(index, 1))[0] for index in range(len(text))]


def test_durations_and_later_events_give_no_hour():
    plan = read({"response time": RANDOM.integers(1, 300, ROWS), "EMS arrival": [f"{time:%H:%M}" for time in TIMES]})[0]
    assert {name: reading.kind for name, reading in plan.readings.items()} == {"response time": "number"}


@pytest.mark.parametrize("form", ["({0}, {1})", "POINT ({1} {0})"])
def test_a_place_in_one_cell_gives_two_numbers(form):
    places = [(round(41 + index / 997, 5) + 0.00001, -87.6251) for index in range(60)]
    assert read({"LOCATION": [form.format(*place) for place in places]})[1].rows() == places


def test_many_numbered_levels_are_categories_and_a_twin_is_their_label():
    uneven = RANDOM.choice(80, 20_000, p=RANDOM.dirichlet(np.full(80, 0.7)))
    even = RANDOM.integers(1, 60, 20_000)
    columns = {"PJ": uneven, "district": even, "HARM_EV": even, "HARM_EVNAME": [f"Event {code}" for code in even]}
    plan = read(columns | {"mass": RANDOM.normal(70, 12, 20_000).round()})[0]
    kinds = {name: reading.kind for name, reading in plan.readings.items()}
    assert kinds == {"PJ": "category", "district": "category", "HARM_EV": "category", "mass": "number"}
    assert plan.labels["HARM_EV"]["7"] == "Event 7"


def test_row_numbers_written_with_a_point_are_no_predictor():
    assert read({"X": [f"{row}.0" for row in range(1, 100)]})[0].left_out == {"row numbers": ["X"]}


@pytest.mark.slow
def test_a_run_scores_its_columns_as_it_read_them(quick_run, crashes):
    when = pl.Series([f"{TIMES[row % ROWS]:%d/%m/%Y %H:%M}" for row in range(len(crashes))])
    ages = pl.Series(every(9, "XXX", every(7, 999, crashes["driver_age"].fill_null(40))))
    table = crashes.with_columns(when=when, driver_age=ages)
    run = quick_run(table, settings=["redacted"])
    assert {"when (hour)", "driver_age"} <= set(run.plan.data.numeric)
    tested = run.forecast(run.key).part("test")["record_id"]
    scored = tested.to_frame().join(run.score(table), "record_id", maintain_order="left")
    np.testing.assert_allclose(scored.select("^p_.*$"), run.forecast(run.key).graded("test").probabilities, atol=1e-6)


def test_an_odd_weight_sets_its_record_aside():
    assert read_weights(pl.Series(every(ROWS, "see note", AGES)), "t").null_count() == 1
    with pytest.raises(InputError, match="not a number"):
        read_weights(pl.Series(every(5, "see note", AGES)), "t")


def test_a_starter_config_gives_the_readings_that_it_was_written_from(tmp_path):
    sky, times = RANDOM.integers(2, size=ROWS), [f"{time:%d/%m/%Y %H:%M}" for time in TIMES]
    common = {"crash_id": range(ROWS), "when": times, "SKY": sky, "SKYNAME": np.array(["Clear", "Rain"])[sky]}
    pl.DataFrame(common | {"severity": RANDOM.choice(list("OBK"), ROWS)}).write_csv(tmp_path / "crashes.csv")
    units = {"crash_id": [*range(ROWS)] * 2, "age": every(8, 999, AGES) * 2, "set off": times[::-1] + times}
    pl.DataFrame(units).write_csv(tmp_path / "units.csv")
    starter = write_starter([tmp_path], tmp_path / "c.yaml", {})[0]
    inferred, stated = (plan_run(load_config(config), tmp_path).plan for config in (None, starter))
    assert (stated.data.readings, stated.data.labels) == (inferred.data.readings, inferred.data.labels)
    assert stated.tables.details[0].readings == inferred.tables.details[0].readings
