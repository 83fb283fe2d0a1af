import polars as pl
import pytest

from triage import InputError
from triage.config.loading import load_config
from triage.data.details import crash_config
from triage.data.joining import join_tables
from triage.data.reader import read_table
from triage.data.records import labelled_records
from triage.data.roles import plan_records


def planned(columns, **data):
    table = read_table(pl.DataFrame(columns), typed=True)
    plan = plan_records(table, load_config({"data": data, "leakage": {"allow": list(columns)}}))[0]
    return plan, labelled_records(table, plan, "t")["truth"].to_list()


def test_the_killed_and_injured_give_a_scale_and_are_no_predictors():
    columns = {"NUMBER OF PERSONS INJURED": [0, 2, 1, 99], "persons_killed": [0, 0, 1, 0], "lanes": [1, 2, 3, 4]}
    plan, truth = planned(columns, numeric=["persons_killed"])
    assert (truth, plan.scale.severe_from) == (["O", "ABC", "K", None], "K")
    assert plan.data.fields == ["lanes"]


@pytest.mark.parametrize(
    "names",
    [
        ("Total Fats", "Total SI", "Total Cas"),
        ("INJURIES_FATAL", "INJURIES_INCAPACITATING", "INJURIES_TOTAL"),
        ("death_cnt", "sus_serious_injry_cnt", "tot_injry_cnt"),
        ("fatalCount", "seriousInjuryCount", "minorInjuryCount"),
    ],
)
def test_a_count_of_serious_injuries_gives_the_default_scale(names):
    counts = [[0, 0, 0, 1, None, 0], [0, 0, 1, 0, 0, 0], [0, 1, 1, 0, 1, None]]
    assert planned(dict(zip(names, counts, strict=True)))[1] == ["O", "BC", "KA", "KA", None, None]


def test_counts_that_are_not_all_understood_must_be_stated():
    columns = {"killed": [1, None, None, None], "injured": [0, 1, 0, 0], "inj_x": [0, 0, 1, 0]}
    with pytest.raises(InputError, match="severity_counts"):
        planned(columns)
    assert planned(columns, severity_counts={"K": "killed", "A": "inj_x", "injured": "injured"})[1] == [
        *("KA", "BC", "KA", "O")
    ]


def test_numbered_severities_are_read_by_their_labels():
    names = ["No Apparent Injury (O)", "Suspected Serious Injury (A)", "Possible Injury (C)", "Died Prior to Crash*"]
    columns = {"MAX_SEV": [0, 3, 1, 6] * 2, "MAX_SEVNAME": names * 2}
    plan, truth = planned(columns, target="MAX_SEV", severity_map={"1": "O"})
    assert (truth[:4], plan.data.fields) == (["O", "KA", "O", None], [])
    stated = {"labels": {"severity": {"1": "Fatal", "2": "Serious", "3": "Slight"}}, "missing": {"severity": [7]}}
    assert planned({"severity": [1, 2, 3, 7]}, **stated)[1] == ["fatal", "serious", "slight", None]


def test_a_persons_numbered_severity_is_read_by_its_twin():
    crashes = pl.DataFrame({"crash_id": [1, 2, 3], "lanes": [1, 2, 4]})
    names = {0: "No Apparent Injury (O)", 4: "Fatal Injury (K)"}
    people = pl.DataFrame({"crash_id": [1, 1, 2, 2, 3, 3], "INJ_SEV": [0, 4, 0, 0, 4, 4]})
    people = people.with_columns(INJ_SEVNAME=pl.col("INJ_SEV").replace_strict(names))
    config = load_config({"data": {"target": "INJ_SEV"}})
    joined, _ = join_tables({"crashes": crashes, "people": people}, config)
    plan = plan_records(joined.table, crash_config(joined, config))[0]
    assert labelled_records(joined.table, plan, "t")["truth"].to_list() == ["KA", "O", "KA"]
