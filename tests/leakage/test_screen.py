import numpy as np
import polars as pl
import pytest

from triage.leakage.screen import outcome_name, screen_columns

GRADES = {"O": 0, "C": 1, "B": 1, "A": 2, "K": 2}
CISS_OUTCOMES = ["max_ais", "treatment", "injured_count", "sampling_weight"]
OUTCOME_NAMES = """Crash Death Count, Sus_Serious_Injry_Cnt, Crash_Sev_ID, INJ_SEV, injSeverity, MAXSEV_IM, NUM_INJ,
    FATALS, NUMINJURED, numberKilled, NUMBER OF PERSONS KILLED, KABCO, MAIS3, maxAIS, ISS, dead, DOA, HOSP_HR,
    Hospitalised, EMSTransport, Transported By, Taken To, medical-facility, Number_of_Casualties, weight, RATWGT,
    CASEWGT, PDO, Survey Weight, Comprehensive Cost, crash_cost, K_count, treatment, Injury at dead end"""
OTHER_NAMES = """vehicle weight, CURBWGT, Gross Weight Rating, Motor Vehicle In Transport, dead end, DeadEnd, several,
    road surface treatment, Damage Severity, Transportation Mode, systems, raised_median, skilled, fuel_injection,
    Medical Advisory Flag, distance_to_hospital, driver fatigue, issue, Repair Cost, deadline, speed_limit, 2021"""


def names(listed):
    return [name.strip() for name in listed.split(",")]


def caught_unnamed(fields, truth):
    """The columns caught once their names say nothing."""
    renamed = fields.rename({name: f"column {at}" for at, name in enumerate(fields.columns)})
    return [fields.columns[int(caught.column.split()[1])] for caught in screen_columns(renamed, truth, [])]


def drawn(records, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.choice(3, records, p=[0.6, 0.33, 0.07])


def test_names_are_read_in_any_spelling_style():
    assert [name for name in names(OUTCOME_NAMES) if not outcome_name(name)] == []
    assert [name for name in names(OTHER_NAMES) if outcome_name(name)] == []


def test_a_caught_column_has_its_reason_and_can_be_allowed_back():
    _, truth = drawn(500)
    fields = pl.DataFrame({"deaths": np.zeros(500), "copy": truth.astype(float)})
    by_name, by_values = screen_columns(fields, truth, [])
    assert (by_name.reason, by_name.statistic) == ("its name speaks of deaths", None)
    assert "AUC of 1.00" in by_values.reason
    assert by_values.statistic == 1
    assert screen_columns(fields, truth, ["deaths", "copy"]) == []


@pytest.mark.parametrize("kind", [pl.Float64, pl.String])
def test_renamed_outcomes_are_caught(kind):
    rng, truth = drawn(3000)
    noise, fatal = rng.random(3000), np.isin(np.arange(3000), np.flatnonzero(truth == 2)[:8])
    outcomes = pl.DataFrame(
        {
            "death flag": fatal * 1.0,
            "survival flag": 1.0 - fatal,
            "time of death": np.where(fatal, noise, np.nan),
            "time of death or zero": np.where(fatal, noise, 0),
            "blank when dead": np.where(fatal, np.nan, noise),
            "ward, for some of the injured": np.where((truth > 0) & (rng.random(3000) < 0.4), noise, np.nan),
            "cost": np.exp(2 * truth + rng.normal(size=3000)),
        }
    ).fill_nan(None)
    assert caught_unnamed(outcomes.cast(kind), truth) == outcomes.columns


@pytest.mark.parametrize("records", [0, 1, 3, 30, 200, 5000])
def test_causes_and_noise_raise_no_false_alarm(records):
    for seed in range(10):
        rng, truth = drawn(records, seed)
        fields = pl.DataFrame(
            {
                "report": np.arange(records).astype(str),
                "street": rng.integers(0, records // 6 + 1, records).astype(str),
                "speed": 0.4 * truth + rng.normal(size=records),
                "pedestrian": (rng.random(records) < np.array([0.001, 0.06, 0.25])[truth]).astype(str),
                "constant": np.ones(records),
                "empty": pl.Series([None] * records, dtype=pl.String),
            }
        )
        assert screen_columns(fields, truth, []) == []


def graded(path):
    table = pl.read_csv(path, infer_schema_length=None).filter(pl.col("severity").is_in(list(GRADES)))
    table = table.sample(fraction=0.7, seed=0)
    fields = table.drop("severity", "narrative").with_columns(pl.selectors.numeric().cast(pl.Float64))
    return fields, table["severity"].replace_strict(GRADES).to_numpy()


def test_ciss_loses_its_four_outcomes_under_any_name_and_nothing_else(data_dir):
    fields, truth = graded(data_dir / "ciss_2017_2021.csv")
    assert [caught.column for caught in screen_columns(fields, truth, [])] == CISS_OUTCOMES
    assert caught_unnamed(fields, truth) == CISS_OUTCOMES
    assert caught_unnamed(fields.cast(pl.String), truth) == CISS_OUTCOMES


def test_sgo_keeps_its_predictors(data_dir):
    assert screen_columns(*graded(data_dir / "sgo_incidents.csv"), []) == []


def test_nass_loses_the_death_flag_and_keeps_delta_v(data_dir):
    table = pl.read_csv(data_dir / "studies/nassCDS.csv.gz", infer_schema=False)
    table = table.filter(pl.col("injSeverity").is_in(list("01234")))
    truth = table["injSeverity"].replace_strict(list("01234"), [0, 1, 1, 2, 2]).to_numpy()
    assert caught_unnamed(table.drop("injSeverity"), truth) == ["dead"]
