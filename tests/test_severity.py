import polars as pl
import pytest

from triage.errors import InputError
from triage.severity import DEFAULT_SCALE, KNOWN_SCALES, Scale
from triage.severity.grading import grade, spelt_scale

O, BC, KA = range(3)  # noqa: E741
SPELLINGS = {
    KA: "K|A|KA|K - FATAL INJURY|A - SUSPECTED SERIOUS INJURY|Killed|Incapacitating Injury|Fatal Injury (K)|"
    "Suspected Serious Injury|1 - Fatal|Injury (Severe)",
    BC: "B|C|BC|B - SUSPECTED MINOR INJURY|C - POSSIBLE INJURY|Non-Incapacitating Injury|Possible Injury|"
    "Suspected Minor Injury|Injury (Complaint of Pain)",
    O: "O|N|N - NOT INJURED|Not Injured|No Apparent Injury|PDO|Property Damage Only",
    None: "99 - UNKNOWN|Unknown|No Data|U|N/A|Injured, Severity Unknown|Died Prior to Crash",
}


def graded(values, stated=None, scale="ka_bc_o"):
    return grade(pl.Series(values), Scale.model_validate(scale), "crashes.csv", stated).to_list()


def test_the_default_scale_has_the_published_levels_and_costs():
    assert DEFAULT_SCALE.levels == ("O", "BC", "KA")
    assert DEFAULT_SCALE.default_cost() == [[0, 1, 2], [1, 0, 2], [5, 3, 0]]
    assert KNOWN_SCALES["ka"].default_cost() == [[0, 2], [3, 0]]


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("kabco", [4, 3, 2, 1, 1, 0]),
        ("ka", [1, 1, 0, 0, 0, 0]),
        ({"levels": ["O", "BC", "A", "K"], "severe_from": "A"}, [3, 2, 1, 1, 1, 0]),
    ],
)
def test_kabco_spellings_serve_any_scale_made_of_its_letters(scale, expected):
    values = ["Killed", "A - SUSPECTED SERIOUS INJURY", "Suspected Minor Injury", "Possible Injury", "C - Minor", "PDO"]
    assert graded(values, scale=scale) == expected


@pytest.mark.parametrize("value", ["KA", "Minor", "B - POSSIBLE INJURY"])
def test_a_spelling_that_spans_two_levels_is_refused(value):
    with pytest.raises(InputError, match="not one level of the scale O < C < B < A < K"):
        graded(["K", value], scale="kabco")


def test_a_scale_of_ones_own_takes_its_names_its_spellings_and_a_map():
    scale = {"levels": ["light", "grave"], "severe_from": "grave", "spellings": {"grave": ["mortel"]}}
    assert graded(["LIGHT", "1 - Grave", "Mortel", "7", "Unknown"], {"7": "light"}, scale) == [0, 1, 1, 0, None]


def test_a_table_that_spells_another_known_scale_gets_it():
    assert spelt_scale(pl.Series(["Slight", "Serious", "Fatal"])) == KNOWN_SCALES["stats19"]
    assert spelt_scale(pl.Series(["1", "3"]), {"1": "fatal", "3": "slight"}) == KNOWN_SCALES["stats19"]
    assert spelt_scale(pl.Series(["Minor", "Serious", "Fatal"])) == DEFAULT_SCALE


@pytest.mark.parametrize(
    ("levels", "severe_from"),
    [
        ("a", "a"),
        ("ab", "a"),
        ("ab", "c"),
        ("aAb", "b"),
        ("abcdefgh", "h"),
        (["a", "unknown"], "unknown"),
        (["a", "=b"], "=b"),
    ],
)
def test_a_faulty_scale_is_refused(levels, severe_from):
    with pytest.raises(ValueError, match="Scale"):
        Scale(levels=list(levels), severe_from=severe_from)


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
@pytest.mark.parametrize("expected", SPELLINGS)
def test_agency_spellings_are_graded_in_any_case(expected, case):
    assert set(graded(case(SPELLINGS[expected]).split("|"))) == {expected}


def test_grades_are_small_integers_even_for_no_rows():
    for values in ([], [None], ["K", None]):
        grades = grade(pl.Series("severity", values, pl.String), DEFAULT_SCALE, "x")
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
