import numpy as np
import polars as pl
import pytest

from triage.errors import InputError
from triage.scoring.batch import BatchFacts
from triage.scoring.drift import Tally, measure_drift
from triage.scoring.file_check import check_file, first_records
from triage.scoring.profile import Fault, Share, profile_records
from triage.severity import DEFAULT_SCALE

FIELDS = ["age", "speed", "year", "month", "light", "street"]
AGE, SPEED, YEAR, MONTH, LIGHT = (pl.col(f"field.{name}") for name in FIELDS[:5])


def records(random, count):
    """Age is rarely blank and light often is. Heavy records are older, so weights change most shares."""

    def blanked(values, share):
        return pl.Series(values).set(pl.Series(random.random(count) < share), None)

    age = random.integers(16, 90, count).astype(float)
    sentences = pl.Series(["Unit 1 struck a pole. " * repeats for repeats in range(40)]).str.strip_chars()
    columns = {
        "age": blanked(age, 0.01),
        "speed": random.choice([25.0, 30, 35, 40, 45, 55, 65, 70], count),
        "year": random.integers(1995, 2021, count).astype(float),
        "month": random.integers(1, 9, count).astype(float),
        "light": blanked(random.choice(["day", "dark", "dusk"], count), np.where(age > 70, 0.5, 0.05)),
        "street": random.zipf(1.3, count).astype(str),
    }
    return pl.DataFrame({f"field.{name}": values for name, values in columns.items()}).with_columns(
        narrative=sentences.gather(np.minimum(3 + random.poisson(8, count), 39)),
        truth=pl.Series(random.choice(["O", "KA"], count)),
        weight=pl.Series(np.where(age > 70, 10.0, 1.0)),
    )


@pytest.fixture(scope="module")
def inputs():
    return profile_records(records(np.random.default_rng(0), 2000), FIELDS, "story", DEFAULT_SCALE)


@pytest.fixture(scope="module")
def month():
    return records(np.random.default_rng(1), 400)


@pytest.mark.slow
@pytest.mark.parametrize("by_weight", [False, True])
def test_under_5_percent_of_unchanged_months_raise_any_warning(by_weight):
    random, warned = np.random.default_rng(2), []
    population = records(random, 100_000).with_columns(risk=AGE.fill_null(50) + random.normal(0, 20, 100_000))
    chances = (population["weight"] / population["weight"].sum()).to_numpy() if by_weight else None
    for trained_on in [300, 1000, 5000] * 5:
        inputs = profile_records(records(random, trained_on), FIELDS, "story", DEFAULT_SCALE)
        validation = population.sample(trained_on // 4, seed=int(random.integers(1000)))
        risk, weight = validation["risk"].to_numpy(), validation["weight"].to_numpy()
        threshold = np.quantile(risk, 0.7, weights=weight, method="inverted_cdf")
        for size in [30, 30, 100, 100, 300, 1000, 3000, 10_000]:
            drawn, tally = population[random.choice(len(population), size, p=chances)], Tally(inputs)
            tally.add(drawn)
            drift = measure_drift(
                tally, size, (drawn["risk"] > threshold).sum(), 0, 0, Share.of(risk <= threshold, weight)
            )
            warned.append(bool(drift.warnings or check_file(first_records([drawn])[0], inputs)))
    assert np.mean(warned) < 0.05


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (pl.lit(None, pl.Float64).alias("field.age"), '"age" is blank in 100%'),
        (AGE * 0, '"age" is far out of range'),
        (AGE * 0 + 999, '"age" is far out of range'),
        (YEAR % 100, '"year" seems to have changed its unit'),
        (pl.lit("code 7").alias("field.light"), '"light" is a value that training never saw'),
        (pl.lit("SEE ATTACHED").alias("narrative"), '"story" is a placeholder'),
        (pl.col("narrative").str.head(60), '"story" is cut short'),
        (pl.col("narrative") + pl.col("narrative"), '"story" is longer than usual'),
        (pl.when(SPEED > 40).then(LIGHT), '"light" is blank in'),
    ],
)
def test_a_spoilt_column_is_named_and_no_other(inputs, month, change, warning):
    (found,) = check_file(month.with_columns(change), inputs)
    assert found.startswith(warning)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ((SPEED * 1.609).round(), "speed"),
        ((SPEED / 1.609).round(), "speed"),
        (pl.lit(None, pl.String).alias("field.light"), "light"),
        (
            pl.lit("The account of this crash is held by the county, which releases it on request.").alias("narrative"),
            "story",
        ),
    ],
    ids=["to km/h", "to mph", "a blank that training knew", "a notice"],
)
def test_a_loss_that_single_records_do_not_show_is_refused_until_the_user_speaks(inputs, month, change, name):
    spoilt = month.with_columns(change)
    with pytest.raises(InputError, match=f'^"{name}" .* --lost "{name}"'):
        check_file(spoilt, inputs)
    assert check_file(spoilt, inputs, lost=[name]) == check_file(spoilt, inputs, accept=[name]) == []


def test_a_subset_a_repeated_record_a_later_year_or_a_new_month_is_not_refused(inputs, month):
    assert check_file(month.filter(SPEED >= 45), inputs) == []
    assert not any("replaced" in warning for warning in check_file(pl.concat([month.head(1)] * 50), inputs))
    assert check_file(month.with_columns(YEAR + 1), inputs) == []
    assert len(check_file(month.with_columns(MONTH * 0 + 12), inputs)) == 1


def test_a_misspelt_column_is_refused(inputs, month):
    with pytest.raises(InputError, match="speed"):
        check_file(month, inputs, lost=["sped"])


def test_blanks_ranges_and_lengths_are_compared_however_the_file_is_cut(inputs, month):
    whole, pieces = Tally(inputs), Tally(inputs)
    whole.add(month)
    list(pieces.counting(month.iter_slices(37)))
    assert (whole.comparisons(), whole.unseen()) == (pieces.comparisons(), pieces.unseen())
    found = {comparison.field: comparison.file for comparison in whole.comparisons()}
    assert (found["speed"].least, found["speed"].greatest) == (25, 70)
    assert found["light"].faults[Fault.BLANK] == month["field.light"].null_count() / 400
    assert found["story"].greatest == month["narrative"].str.len_chars().max()


def test_the_facts_of_a_batch_with_a_class_mix_still_open():
    mix = [{"severity": "O", "in_run": 0.7, "estimated": 0.8, "low": 0.6, "high": 0.9}]
    drift = {"promised_coverage": 0.7, "achieved_coverage": 0.6, "class_mix": mix, "unseen": [], "warnings": []}
    facts = BatchFacts.model_validate({"records": 10, "deferred": 4, "unreadable": 0, "drift": drift, "warnings": []})
    assert (facts.drift.achieved_coverage, facts.drift.inputs, facts.lost_input) == (0.6, [], 0)
