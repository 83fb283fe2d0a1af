import json
import re

import numpy as np
import polars as pl
import pytest

from triage import InputError
from triage.studies import StudyRun, run_study
from triage.studies.carriers.demo import demo_table

ROLES = {"data.miles": "miles", "data.power_units": "power_units", "data.crashes": "crashes"}


@pytest.fixture(scope="module")
def table():
    return demo_table(0).filter(pl.col("carrier_id") <= "C0120", pl.col("item") <= "violation 05")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    def run(data, **keys):
        stated = ROLES | {"tracking.enabled": False} | {key.replace("__", "."): value for key, value in keys.items()}
        return run_study("carriers", data=data, out=tmp_path_factory.mktemp("carriers") / "run", overrides=stated)

    return run


@pytest.fixture(scope="module")
def done(study, table):
    return study(table)


def changed(table, column, value, rows=1):
    return table.with_columns(
        pl.when(pl.int_range(pl.len()) < rows).then(pl.lit(value)).otherwise(column).alias(column)
    )


def test_row_order_and_table_shape_change_nothing(study, table, done):
    wide = table.pivot("item", values="violations").reverse()
    items = {name: {"violations": name, "inspections": "inspections"} for name in table["item"].unique().sort()}
    assert study(wide, data__items=items).table("carriers").equals(done.table("carriers"))


def test_frozen_items_keep_scores_on_the_earlier_scale(study, table, done):
    worst = done.table("carriers").head(20)
    later = study(table.filter(pl.col("carrier_id").is_in(worst["carrier_id"].to_list())), frozen__path=str(done.path))
    assert later.table("carriers")["score"].to_list() == pytest.approx(worst["score"].to_list(), abs=1e-4)
    assert later.folder.manifest.models == {"frozen_items": done.digest}


def test_no_inspection_is_no_score_and_no_mileage_is_no_rate(study, table):
    first, second = pl.col("carrier_id") == "C0001", pl.col("carrier_id") == "C0002"
    edited = table.with_columns(pl.col("inspections", "violations") * ~first, miles=pl.when(~second).then("miles"))
    done = study(edited)
    assert done.table("carriers").filter(pl.col("score").is_null())["carrier_id"].to_list() == ["C0001"]
    driven = edited.filter(~second).unique("carrier_id")
    assert done.figures["inspection_rate_pooled"].value == pytest.approx(
        1e5 * driven["inspections"].sum() / driven["miles"].sum()
    )
    poisson = study(edited, model="poisson").table("carriers")
    assert poisson.filter(pl.col("score").is_null())["carrier_id"].to_list() == ["C0001", "C0002"]


def test_selection_keeps_large_carriers_and_common_items(study, table):
    rare = table.with_columns(violations=pl.col("violations") * (pl.col("item") != "violation 03"))
    done = study(rare, select={"min_power_units": 100, "miles_per_unit": [80_000, 200_000]})
    each = pl.col("miles") / pl.col("power_units")
    expected = table.filter(pl.col("power_units") >= 100, each > 80_000, each < 200_000)["carrier_id"]
    assert set(done.table("carriers")["carrier_id"]) == set(expected)
    assert "violation 03" not in done.table("items")["item"]
    assert "violation 03" in done.warnings[1]


@pytest.mark.parametrize(
    ("edit", "keys", "cause"),
    [
        (lambda t: changed(t, "violations", 10**6), {}, '"C0001", item "violation 01" has more violations than'),
        (lambda t: changed(t, "violations", -1), {}, "data row 1 holds -1, which is not a count"),
        (lambda t: changed(t, "violations", 0.5), {}, "not a count"),
        (lambda t: changed(t, "violations", None), {}, "a blank for violations"),
        (lambda t: changed(t, "carrier_id", None), {}, "data row 1 is blank"),
        (lambda t: changed(t, "miles", 5), {}, "miles of 1 carriers differ"),
        (lambda t: pl.concat([t, t[:1]]), {}, "each carrier and item one row"),
        (lambda t: t.filter(pl.col("violations") > 0), {}, "Add the rows with 0 violations"),
        (lambda t: t.with_columns(violations=0), {}, "No item was found"),
        (lambda t: t[:0], {}, "has no rows"),
        (lambda t: t[:5], {"select__min_carriers": 1}, "need 5 carriers or more"),
        (lambda t: t, {"select__min_power_units": 10**6}, "None of the 120 carriers"),
        (lambda t: t, {"model": "poisson", "data__miles": None}, "need data.miles"),
    ],
)
def test_impossible_counts_and_empty_selections_name_their_cause(study, table, edit, keys, cause):
    with pytest.raises(InputError, match=cause):
        study(edit(table), **keys)


@pytest.mark.slow
def test_all_real_carriers_are_scored_through_the_command(cli, data_dir):
    data = data_dir / "studies/fmcsa_sms_2016_carriers.csv.gz"
    said = cli("study", "carriers", "carriers_fmcsa", "--data", data, "--json", "--set", "tracking.enabled=false")
    done = StudyRun(json.loads(said.stdout)["run"])
    items = done.table("items").sort("item")
    assert items["alpha"].to_list() == pytest.approx([1.222, 1.356, 0.760, 0.617, 1.403], abs=0.005)
    assert items["beta"].to_list() == pytest.approx([-7.171, -2.825, -3.417, -2.404, 1.078], abs=0.005)
    assert done.figures["log_likelihood"].value == pytest.approx(-781_728.42, abs=0.01)
    assert (len(done.table("carriers")), done.synthetic) == (184_998, False)
    assert done.figures["median_sd"].value == pytest.approx(0.77, abs=0.015)
    crashes = done.table("associations").filter(against="crash_rate")
    assert crashes["carriers"].to_list()[2:] == [4065, 4065]
    assert crashes["spearman"].gather([0, 2, 3]).to_list() == pytest.approx([0.015, 0.175, 0.070], abs=0.001)


def test_spellings_of_an_item_that_differ_in_case_are_one_item(study, table, done):
    shouted = pl.when(pl.col("carrier_id") < "C0030").then(pl.col("item").str.to_uppercase()).otherwise("item")
    assert study(table.with_columns(item=shouted)).table("items").equals(done.table("items"))


def test_ranks_lie_in_their_intervals_and_the_headline_admits_them(study):
    random = np.random.default_rng(0)
    inspections, score = random.choice([1, 2, 3, 60], 1500, p=[0.4, 0.3, 0.27, 0.03]), random.normal(size=1500)
    found = {name: random.binomial(inspections, 1 / (1 + np.exp(2 - 0.8 * score))) for name in ("a", "b", "c")}
    wide = pl.DataFrame({"carrier_id": [f"C{n}" for n in range(1500)], "inspections": inspections} | found)
    wide = pl.concat([wide, pl.DataFrame([("unlucky", 2, 2, 2, 2)], wide.schema, orient="row")])
    items = {name: {"violations": name, "inspections": "inspections"} for name in found}
    done = study(wide, data__items=items, data__miles=None, data__power_units=None, data__crashes=None)
    assert done.table("carriers").select(pl.col("rank").is_between("rank_low", "rank_high").all()).item()
    assert re.search(r"strongest for C\d+.*could be anywhere from", done.answer[0])
