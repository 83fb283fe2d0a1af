"""Who could have been a case, and what follows from that: rates, completeness and county rates."""

import numpy as np
import polars as pl

from triage.data.records import FIELD
from triage.data.values import as_category, parse_numbers
from triage.errors import InputError
from triage.studies.inputs import categories
from triage.studies.surveillance.config import Expected, Persons
from triage.studies.surveillance.correction import summarise
from triage.studies.surveillance.counting import Count, per_year
from triage.studies.surveillance.rates import LOSS_SCENARIOS, age_adjustment, point_prevalence, smooth
from triage.studies.surveillance.screen import DETAIL

FERTILE_AGES = (15, 44)


def eligible(table: pl.DataFrame, options: Persons, place: str) -> pl.DataFrame:
    """The denominator's people: `record_id`, `age` and their factors."""
    age = parse_numbers(table[options.age], f'{place}, column "{options.age}"', options.read.decimal).floor()
    stated = {options.role: options.roles, options.sex: options.sexes}
    chosen = (as_category(pl.lit(table[name])).is_in(categories(values)) for name, values in stated.items() if values)
    factors = {FIELD + name: factor.levels(table, place, options.read) for name, factor in options.factors.items()}
    people = pl.DataFrame({"record_id": table[options.crash_id], "age": age} | factors)
    return people.filter(pl.col("age").is_between(*options.ages), *chosen)


def population(
    crashes: pl.DataFrame, people: pl.DataFrame | None, hits: pl.DataFrame, options: Persons
) -> pl.DataFrame:
    """A row for each eligible person, or else each crash. `case`: the crash has a positive of an eligible role."""
    positives, units = hits.filter("positive"), crashes.drop_nulls("year")
    if people is not None:
        if (units := units.join(people, "record_id", maintain_order="left_right")).is_empty():
            raise InputError(
                "Empty stratum: no eligible person is in a listed crash. Check persons.roles, sexes and ids."
            )
        if options.roles:
            positives = positives.filter(as_category(pl.col(DETAIL + "role")).is_in(categories(options.roles)))
    return units.with_columns(case=pl.col("record_id").is_in(positives["record_id"].implode()))


def exposure(units: pl.DataFrame, hits: pl.DataFrame, years: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each year's denominator, and the share of its positives that belong to that denominator."""
    units = units.filter(pl.col("year").is_in(years.tolist()))
    denominator, positives = per_year(units, years), per_year(hits.filter("positive"), years)
    if not denominator.all():
        year = years[denominator.argmin()]
        raise InputError(
            f"Empty stratum: {year} has crashes but no eligible person. Add its persons, or drop the year."
        )
    theirs = per_year(units.filter("case").unique("record_id"), years)
    overall = theirs.sum() / positives.sum() if positives.any() else 1.0  # Stands in for a year without positives.
    return denominator, np.where(positives > 0, theirs / np.maximum(positives, 1), overall)


def with_interval(name: str, draws: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), summarise(draws), strict=True))


def completeness(
    units: pl.DataFrame, hits: pl.DataFrame, count: Count, expected: Expected
) -> tuple[pl.DataFrame, np.ndarray]:
    """The documented share of the expected cases: by year, and its draws over all years with an outside figure."""
    if expected.fertility:
        units = units.filter(pl.col("age").is_between(*FERTILE_AGES))
    prevalence = expected.prevalence or {year: point_prevalence(rate) for year, rate in expected.fertility.items()}
    if not (given := np.isin(count.years, list(prevalence))).any():
        raise InputError("Config, expected: none of its years has crashes. Give the years of the table.")
    denominator, share = exposure(units, hits, count.years)

    def adjustment(year: int) -> float:
        if year not in expected.birth_rates:
            return 1.0
        bands = (units.filter(year=year)["age"].to_numpy().astype(int) - FERTILE_AGES[0]) // 5
        return age_adjustment(
            np.bincount(bands, minlength=6), np.array(expected.birth_rates[year]), expected.fertility[year]
        )

    years = count.years[given].tolist()
    table = pl.DataFrame(
        {"year": years, "denominator": denominator[given], "prevalence": [prevalence[year] for year in years]}
    ).with_columns(age_adjustment=pl.Series([adjustment(year) for year in years]))
    cases = table.select(pl.col("denominator") * pl.col("prevalence") * pl.col("age_adjustment")).to_series().to_numpy()
    documented = (count.draws.cases * share)[:, given]
    table = table.with_columns(
        expected=cases, **with_interval("documented", documented), **with_interval("completeness", documented / cases)
    )
    if expected.fertility:
        table = table.with_columns(
            (pl.col("completeness") / factor).alias(f"with_losses_{factor - 1:.0%}") for factor in LOSS_SCENARIOS
        )
    return table, documented.sum(axis=1) / cases.sum()


def county_rates(units: pl.DataFrame) -> pl.DataFrame:
    """Positives per 1,000, as counted and as smoothed."""
    cases = pl.col("record_id").filter("case").n_unique()
    table = units.drop_nulls("county").group_by("county").agg(cases=cases, denominator=pl.len()).sort("county")
    fit = smooth(table["cases"].to_numpy().astype(float), table["denominator"].to_numpy() / 1000)
    return table.with_columns(
        rate=1000.0 * pl.col("cases") / pl.col("denominator"),
        smoothed=fit.smoothed,
        smoothed_low=fit.low,
        smoothed_high=fit.high,
        own_weight=fit.own_weight,
    ).sort("smoothed", descending=True, maintain_order=True)
