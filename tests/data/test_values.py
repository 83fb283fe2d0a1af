from datetime import datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.data.values import as_category, as_number, parse_numbers, parse_times
from triage.errors import InputError


def column(*values):
    return pl.Series("x", values, pl.String)


def applied(function, *values):
    return column(*values).to_frame().select(function(pl.col("x")))["x"].to_list()


@pytest.mark.parametrize(
    "spellings",
    [
        ("1", "01", "1.0", "1,0", "+1.00"),
        ("0", "00", "0.0"),
        ("100", "100.0"),
        ("-1.5", "-01,50"),
        ("dark lit", "Dark  Lit", "DARK\xa0LIT"),
        ("y", "TRUE", "Yes"),
        ("n", "False", "no"),
        (None, "No Data"),
        ("none", "None"),
        ("na", "NA"),
    ],
)
def test_spellings_of_a_category_are_one(spellings):
    assert set(applied(as_category, *spellings)) == {spellings[0]}


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("1,5", None, 1.5),
        ("0,125", None, 0.125),
        ("1.234", None, 1.234),
        ("1,234.5", None, 1234.5),
        ("1.234,5", None, 1234.5),
        ("1 234", None, 1234),
        ("1,234,567", None, 1234567),
        ("−2e3", None, -2000),
        ("1,234", None, None),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("1,5", ".", None),
        ("inf", None, None),
        ("fast", None, None),
    ],
)
def test_a_number_is_read_only_where_it_is_certain(text, decimal, number):
    assert applied(lambda cell: as_number(cell, decimal), text) == [number]


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_survives_either_decimal_mark(number):
    assert parse_numbers(column(repr(number)), "x")[0] == number
    assert parse_numbers(column(repr(number).replace(".", ",")), "x", ",")[0] == number


def test_missing_markers_are_null_and_other_text_is_refused():
    assert parse_numbers(column("3", "No Data", "NA", "n/a", "NULL", "Unknown", "-", None), "x").null_count() == 7
    with pytest.raises(InputError, match='speed: data row 12 holds "fast"'):
        parse_numbers(column("3", "fast"), "speed", first_record=11)


@pytest.mark.parametrize("values", [("15,000",), ("15.000", "2,5")])
def test_an_ambiguous_number_names_the_option(values):
    with pytest.raises(InputError, match=r"data\.read\.decimal"):
        parse_numbers(column(*values), "x")


@pytest.mark.parametrize(("values", "decimal"), [(("1.125", "0.125"), ","), (("1,125", "2,5"), ".")])
def test_a_stated_mark_that_the_column_contradicts_is_refused(values, decimal):
    with pytest.raises(InputError, match=f'data row 2 holds "{values[1]}", but the decimal mark'):
        parse_numbers(column(*values), "x", decimal)


def test_a_narrative_in_a_numeric_column_is_not_quoted():
    with pytest.raises(InputError) as caught:
        parse_numbers(column("Jane was driving north on the county road when she slid"), "x")
    assert "Jane" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2021", (2021, 1, 1)),
        ("2021-03", (2021, 3, 1)),
        ("MAR-2021", (2021, 3, 1)),
        *((text, (2021, 3, 14)) for text in ("2021-03-14", "2021/3/14", "20210314", "3/14/2021", "14.03.2021")),
        *((text, (2021, 3, 14)) for text in ("3/14/21", "14-Mar-21", "Sunday, March 14th, 2021", "14 March 2021")),
        *((text, (2021, 3, 14, 20, 5)) for text in ("2021-03-14T20:05:00Z", "3/14/2021 8:05 PM", "2021-03-14 20:05")),
        ("2021-03-14T15:05:00-05:00", (2021, 3, 14, 20, 5)),
        ("1/1/2021", (2021, 1, 1)),
    ],
)
def test_common_dates_are_read(text, expected):
    assert parse_times(column(text, None, "No Data"), "x").to_list() == [datetime(*expected), None, None]


def test_day_and_month_are_never_guessed():
    with pytest.raises(InputError, match=r'"01/02/2021".*date_format'):
        parse_times(column("01/02/2021"), "x")
    with pytest.raises(InputError, match="date_format"):
        parse_times(column("13/02/2021", "02/13/2021", "14/02/2021"), "x")
    assert parse_times(column("01/02/2021", "13/02/2021"), "x")[0] == datetime(2021, 2, 1)
    assert parse_times(column("01/02/2021"), "x", "%m/%d/%Y")[0] == datetime(2021, 1, 2)


@pytest.mark.parametrize(("text", "form"), [("soon", None), ("2021-02-30", None), ("1/2/2021", "%Y"), ("1", "%Q")])
def test_an_unreadable_date_is_refused(text, form):
    with pytest.raises(InputError, match="date_format"):
        parse_times(column(text), "x", form)
