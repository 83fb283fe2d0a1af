import polars as pl
import pytest

from triage.errors import InputError
from triage.severity import BC, CLASSES, KA, O, grade

SPELLINGS = {
    KA: "K|A|KA|K - FATAL INJURY|A - SUSPECTED SERIOUS INJURY|Killed|Incapacitating Injury|Fatal Injury (K)|"
    "Suspected Serious Injury|1 - Fatal|Injury (Severe)",
    BC: "B|C|BC|B - SUSPECTED MINOR INJURY|C - POSSIBLE INJURY|Non-Incapacitating Injury|Possible Injury|"
    "Suspected Minor Injury|Injury (Complaint of Pain)",
    O: "O|N|N - NOT INJURED|Not Injured|No Apparent Injury|PDO|Property Damage Only",
    None: "99 - UNKNOWN|Unknown|No Data|U|N/A|Injured, Severity Unknown|Died Prior to Crash",
}


def graded(values, stated=None):
    return grade(pl.Series(values), "crashes.csv", stated).to_list()


def test_classes_are_in_order_of_severity():
    assert [CLASSES[index] for index in (O, BC, KA)] == list(CLASSES) == ["O", "BC", "KA"]


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
@pytest.mark.parametrize("expected", SPELLINGS)
def test_agency_spellings_are_graded_in_any_case(expected, case):
    assert set(graded(case(SPELLINGS[expected]).split("|"))) == {expected}


def test_grades_are_small_integers_even_for_no_rows():
    for values in ([], [None], ["K", None]):
        grades = grade(pl.Series("severity", values, pl.String), "x")
        assert (grades.dtype, grades.name, len(grades)) == (pl.Int8, "severity", len(values))


def test_numbers_are_never_guessed():
    with pytest.raises(InputError, match=r'2 rows hold "4"\. Agencies number.*data\.severity_map.*each code \(1, 4\)'):
        graded(["4", "4", "1", "Unknown"])
    with pytest.raises(InputError, match='"5"'):
        graded(["4", "5"], {"4": "K"})


def test_a_stated_map_wins_and_ignores_how_a_code_is_written():
    stated = {4: "K", "5.0": "o", "94": "unknown", "a": "BC"}
    assert graded(["4.0", "04", "5", "94", "A", "K"], stated) == [KA, KA, O, None, BC, KA]


@pytest.mark.parametrize("stated", [{"1": "bad"}, {"1": "K", "1.0": "O"}])
def test_a_faulty_map_is_refused(stated):
    with pytest.raises(InputError, match="severity_map"):
        graded(["1"], stated)


def test_stray_codes_among_letters_are_unknown():
    assert graded(["K", "B", "O", "99", "99", "7"]) == [KA, BC, O, None, None, None]


@pytest.mark.parametrize("odd", ["0", "Slight", "Injury", "K - NOT INJURED", "+"])
def test_no_class_is_dropped_in_silence(odd):
    with pytest.raises(InputError, match="severity_map"):
        graded(["K", "B", odd])


def test_none_means_no_injury_only_where_nothing_else_does():
    assert graded(["Fatality", "Minor", "None"]) == [KA, BC, O]
    with pytest.raises(InputError, match="not injured or not known"):
        graded(["K", "O", "None"])
