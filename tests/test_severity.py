import polars as pl
import pytest
import yaml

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
    with pytest.raises(InputError, match=r'2 rows hold "4", 1 row holds "1"\. Agencies number.*data\.severity_map'):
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


@pytest.mark.parametrize("odd", ["0", "Slight damage", "Injury", "K - NOT INJURED", "+"])
def test_no_class_is_dropped_in_silence(odd):
    with pytest.raises(InputError, match="severity_map"):
        graded(["K", "B", odd])


def test_none_means_no_injury_only_where_nothing_else_does():
    assert graded(["Fatality", "Minor", "None"]) == [KA, BC, O]
    with pytest.raises(InputError, match="not injured or not known"):
        graded(["K", "O", "None"])


AGENCIES = {
    "Chicago": "NO INDICATION OF INJURY|REPORTED, NOT EVIDENT|NONINCAPACITATING INJURY|INCAPACITATING INJURY|FATAL",
    "Massachusetts": "Property damage only (none injured)|Non-fatal injury - Possible|"
    "Non-fatal injury - Non-incapacitating|Non-fatal injury - Incapacitating|Fatal injury",
    "Iowa": "Property Damage Only|Possible/Unknown|Minor Injury|Major Injury|Fatal",
    "Florida": "None|Possible|Non-Incapacitating|Incapacitating|Fatal (within 30 days)",
    "Illinois": "No Injuries|C Injury Crash|B Injury Crash|A Injury Crash|Fatal Crash",
    "Britain": "Damage only|Slight|slight|Very Serious|Fatal",
    "New South Wales": "Non-casualty (towaway)|Minor/Other Injury|Moderate Injury|Serious Injury|Fatal",
    "Victoria": "Non injury accident|Other injury accident|OTHER INJURY|Serious injury accident|Fatal accident",
    "Queensland": "Property damage only|Minor injury|Medical treatment|Hospitalisation|Fatal",
    "Western Australia": "PDO Major|Medical|MEDICAL|Hospital|Fatal",
    "South Australia": "1: PDO|2: MI|MI|3: SI|4: Fatal",
    "New Zealand": "Non-Injury Crash|Minor Crash|minor|Serious Crash|Fatal Crash",
    "New Zealand's codes": "N|M|m|S|F",
}


@pytest.mark.parametrize("agency", AGENCIES)
def test_each_agencys_column_is_read_on_the_default_scale(agency):
    values = AGENCIES[agency].split("|")
    assert graded(values) == [O, BC, BC, KA, KA]
    assert spelt_scale(pl.Series(values)) == DEFAULT_SCALE


@pytest.mark.parametrize(
    "odd", ["Injury", "Non-fatal injury", "2 - Injury", "Non-fatal", "Hospital", "S", "Injury 2", "No/Unknown injury"]
)
def test_a_vague_spelling_is_never_given_a_level(odd):
    values = pl.Series(["Fatal", "Serious injury", "PDO", odd])
    with pytest.raises(InputError, match=f'"{odd}": LEVEL'):
        graded(values, scale=spelt_scale(values))


def test_injuries_told_only_from_deaths_get_a_scale_of_their_own():
    values = pl.Series(["Property Damage Crash", "Injury Crash", "Fatal Crash"])
    assert spelt_scale(values) == KNOWN_SCALES["k_abc_o"]
    assert graded(values, scale="k_abc_o") == [0, 1, 2]
    assert graded(values, scale={"levels": ["pdo", "injury", "fatal"], "severe_from": "fatal"}) == [0, 1, 2]


def test_minor_beside_injury_may_be_no_injury():
    with pytest.raises(InputError, match='"Minor" may mean a minor injury or no injury'):
        graded(["Minor", "Injury", "Serious injury"])


def test_every_unread_value_is_listed_in_a_map_that_can_be_pasted():
    values = ["K", "Killed (off system)", 'Said "ow": 2', "7", "7", "8", "Grièvement"]
    with pytest.raises(InputError) as refusal:
        graded(values, {"8": "O"})
    pasted = yaml.safe_load(str(refusal.value).split("\n", 1)[1])["data"]["severity_map"]
    assert pasted == dict.fromkeys(set(values) - {"K"}, "LEVEL") | {"8": "O"}
    with pytest.raises(InputError, match='is mapped to "LEVEL"'):
        graded(values, pasted)
    assert graded(values, dict.fromkeys(pasted, "B")) == [KA] + [BC] * 6
