import numpy as np
import polars as pl
import pytest

from triage.config.loading import load_config
from triage.data.records import labelled_records, usable
from triage.data.roles import plan_records
from triage.data.same_crash import amended_reports, similar_narratives
from triage.data.splits import LATER_RECORD, split_records

WORDS = [f"word{number}" for number in range(20)]
CRASHES = 300


@pytest.fixture
def reports():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": [str(number) for number in range(CRASHES)],
            "severity": rng.choice(list("OBK"), CRASHES),
            "narrative": [" ".join(rng.choice(WORDS, 40)) for _ in range(CRASHES)],
            **{f"x{number}": rng.normal(size=CRASHES).round(2) for number in range(8)},
        }
    )


def parts(table, **overrides):
    plan, _ = plan_records(table, load_config(None, {key.replace("__", "."): v for key, v in overrides.items()}))
    return split_records(usable(labelled_records(table, plan, "table")), plan), plan


def renumbered(table):
    return table.with_columns(pl.format("9{}9999", "id").alias("id"))


COPIES = {
    "an amended id": lambda t: (t["id", "severity"], t.select(pl.col("id") + "-A", "severity")),
    "a sentence added": lambda t: (
        t[:, :3],
        renumbered(t[:, :3]).with_columns(pl.col("narrative") + ". Amended on review by the records office."),
    ),
    "a word changed": lambda t: (
        t[:, :3],
        renumbered(t[:, :3]).with_columns(pl.col("narrative").str.replace(r"^(\w+ \w+) \w+", "$1 bus")),
    ),
    "a field changed": lambda t: (t.drop("narrative"), renumbered(t.drop("narrative")).with_columns(x3=0.0)),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_report_and_its_amendment_share_a_part(reports, kind):
    part = parts(pl.concat(COPIES[kind](reports)))[0]["part"]
    assert part[:CRASHES].equals(part[CRASHES:])
    assert (part == "test").mean() == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize("name", ["Crash ID", "k7"])
def test_the_units_of_a_crash_share_a_part_and_are_resampled_together(reports, name):
    units = pl.concat([reports.select(pl.col("id").alias(name), "severity")] * 3).with_row_index("record_id")
    split, plan = parts(units)
    assert (plan.split.crash, plan.data.fields) == (name, [])
    assert split["part"][:CRASHES].equals(split["part"][-CRASHES:])
    assert split["unit"].n_unique() == CRASHES


def test_case_numbers_that_start_again_each_year_bind_nothing(reports):
    table = reports.rename({"id": "record_id"}).with_columns(case_number=pl.int_range(CRASHES) % 100)
    assert parts(table)[1].split.crash is None


def test_a_stated_split_sets_aside_a_later_part_of_a_crash(reports):
    table = reports["id", "severity"].with_columns(side=pl.Series(["train"] * 250 + ["test"] * 50))
    table = pl.concat([table, pl.DataFrame({"id": "7 rev 2", "severity": "O", "side": "test"})])
    part = parts(table, split__by="column", split__column="side")[0]["part"]
    assert (part == LATER_RECORD).arg_true().to_list() == [CRASHES]


def test_different_crashes_and_templates_stay_apart(reports):
    template = [f"{reports['narrative'][0]} {number}" for number in range(50)]
    assert (similar_narratives(reports["narrative"]) == np.arange(CRASHES)).all()
    assert np.bincount(similar_narratives(pl.Series(template))).max() <= 10
    assert amended_reports(pl.Series(["2021-1", "2021-2", "12", "123", "12b"])).tolist() == [0, 1, 2, 3, 2]
