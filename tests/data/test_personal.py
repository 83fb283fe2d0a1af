import numpy as np
import polars as pl
import pytest

from triage.config.loading import load_config
from triage.data.personal import PERSONAL, RACE, personal_kind
from triage.data.records import FIELD, labelled_records
from triage.data.roles import plan_records
from triage.scoring.drift import Tally
from triage.scoring.profile import profile_records
from triage.severity import DEFAULT_SCALE

PERSONAL_NAMES = """MasterFile, Officer ID, investigator_name, Driver License No, Home Address, LastName, FNAME,
    BadgeNo, DL_NUM, Drvr_Zip, Owner Name, Case File Number, date_of_birth, Phone, VIN, License Plate, Reported By,
    e-mail"""
OTHER_NAMES = """Street Name, LGA Name, Licence Class, Licence Type, Lic State, Plate State, Driver Age, Person Type,
    Cell Phone Use, HARM_EVNAME, First Harmful Event, Terrace, Road Number, Profile, Number of Vehicles"""


def kinds(listed):
    return {name.strip(): personal_kind(pl.Series(name.strip(), range(100, 130))) for name in listed.split(",")}


def test_names_are_read_in_any_spelling_style():
    assert [name for name, kind in kinds(PERSONAL_NAMES).items() if kind != PERSONAL] == []
    assert [name for name, kind in kinds(OTHER_NAMES).items() if kind] == []
    assert set(kinds("Race, DRIVER_RACE, Prsn_Ethnicity_ID, HISPANIC, RACENAME").values()) == {RACE}
    assert personal_kind(pl.Series("Witness", ["Y", "N", None])) is None


@pytest.mark.parametrize("form", ["{n} Elm Street, Apt 2", "a{n}@example.org", "555-010-{n:04}", "Roe{letter}, Jane"])
def test_values_give_a_bland_column_away(form):
    assert personal_kind(pl.Series("c7", [form.format(n=n, letter="a" * n) for n in range(1, 30)])) == PERSONAL


PEOPLE = """Maria Delgado; JOHN T OKAFOR; Whitlock Susan; Thuy Pham; DeShawn Pruitt; Kevin O'Rourke; Ines Varga;
    Linda Ashby-Cole; Tevita Fonua; Oskar Brandt; Paul Anand Jr.; Yuki Mori"""
PLACES = """George Street; Mary Ave; St Paul; San Antonio; Port Arthur; Charles County; Elizabeth; Elm Grove; Red Bluff;
    Ford Focus; Two Wells; Kings Cross"""


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (PEOPLE, PERSONAL),
        (PLACES, None),
        ("White; Black; Hispanic; Asian; Other; Unknown; Amer. Indian/Alaskan Native", RACE),
        ("W - WHITE; B - BLACK OR AFRICAN AMERICAN; 99 - UNKNOWN", RACE),
        ("European; Māori; Pacific Peoples; Not stated", RACE),
        ("Hispanic; Not Hispanic", RACE),
        ("W; B; H; A; U", RACE),
        ("White; Black; Unknown", None),
        ("White; Black; Silver; Red; Blue", None),
        ("Asian; European; Domestic", None),
        ("A; B; C; H; W", None),
        ("Alaska; Texas; Ohio; Indiana", None),
    ],
)
def test_names_and_races_are_known_by_their_values(values, kind):
    assert personal_kind(pl.Series("c7", [value.strip() for value in values.split(";")] * 3)) == kind


def test_race_is_a_subgroup_and_a_predictor_only_when_listed():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.choice(list("OBK"), 60) for name in ("severity", "Race", "light")})
    plan, _ = plan_records(table, load_config(None, {"evaluation.subgroups": ["Race"]}))
    assert plan.data.fields == ["light"]
    assert FIELD + "Race" in labelled_records(table, plan, "table").columns
    assert "Race" in plan_records(table, load_config(None, {"data.categorical": ["Race"]}))[0].data.fields


def test_codes_whose_twin_names_races_are_no_predictor():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.choice(list("OBK"), 60) for name in ("severity", "light")})
    table = table.with_columns(P7=pl.Series(["1", "2", "3"] * 20), P7NAME=pl.Series(["White", "Black", "Asian"] * 20))
    assert plan_records(table, load_config(None, {}))[0].data.fields == ["light"]


def test_honest_texts_are_all_read_and_neither_an_injury_nor_an_address_is():
    rows = range(60)
    table = pl.DataFrame(
        {
            "severity": ["O", "K"] * 30,
            "Injury Description": [f"a long account of the wounds that were found on person {n}" for n in rows],
            "Location Description": [f"corner of road {n} and the old north river bridge" for n in rows],
            "Home Address": [f"{n} Old North River Bridge Road in the town of Elm" for n in rows],
            "Officer Notes": [f"Unit {n} left the road" for n in rows],
            "Witness Statement": [f"It was {n} mph" for n in rows],
        }
    )
    plan, _ = plan_records(table, load_config(None, {}))
    assert (plan.data.texts, plan.data.fields) == (["Officer Notes", "Witness Statement"], [])
    assert labelled_records(table, plan, "table")["narrative"][1] == "Unit 1 left the road\n\nIt was 1 mph"


@pytest.mark.parametrize(("name", "quoted"), [("Officer Name", []), ("light", ["new"])])
def test_the_drift_record_quotes_no_personal_value(name, quoted):
    train = pl.DataFrame({FIELD + name: ["a", "b"] * 50, "truth": ["O", "KA"] * 50, "weight": 1.0})
    tally = Tally(profile_records(train, [name], None, DEFAULT_SCALE))
    tally.add(pl.DataFrame({FIELD + name: ["new"] * 5}))
    assert [(found.records, found.examples) for found in tally.unseen()] == [(5, quoted)]
