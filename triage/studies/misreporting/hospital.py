"""Drivers linked to their hospital visits. Names, birth dates and tokens stay inside this module's calls."""

import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from triage.data.values import MISSING_MARKERS, as_category, parse_times
from triage.errors import InputError
from triage.studies.inputs import categories, flags, named, times
from triage.studies.misreporting.config import Config, People
from triage.studies.misreporting.diagnoses import codes, is_injury, records_alcohol
from triage.studies.misreporting.estimate import Agreement
from triage.studies.misreporting.matching import (
    LEVELS,
    candidate_pairs,
    keyed_tokens,
    link_probably,
    one_to_one,
    soundex,
)

SHORTEST_KEY = 16
_SEXES = {"f": "F", "female": "F", "m": "M", "male": "M"}


@dataclass(frozen=True)
class Linked:
    drivers: pl.DataFrame
    """Linked drivers: `record_id`, and whether `police` and `hospital` record alcohol."""
    funnel: dict[str, int]
    weights: pl.DataFrame | None

    @property
    def agreement(self) -> Agreement:
        cells = [(True, True), (True, False), (False, True), (False, False)]
        return Agreement(*(len(self.drivers.filter(police=police, hospital=hospital)) for police, hospital in cells))


def identity_columns(options: People) -> list[str]:
    return named(options.first_name, options.surname, options.birth_date, options.sex)


def identities(table: pl.DataFrame, options: People, place: str) -> pl.DataFrame:
    """Names in lower case, birth dates as YYYYMMDD, and sex as F or M."""
    names = {"first_name": options.first_name, "surname": options.surname}
    people = table.select(**{name: _known(pl.col(column)) for name, column in names.items()})
    people = people.with_columns(birth_date=_birth_dates(table[options.birth_date], options, place))
    if options.sex:
        sex = table[options.sex].str.to_lowercase().replace_strict(_SEXES, default=None)
        if not sex.count():
            raise InputError(
                f'{place}, column "{options.sex}" holds no F, M, female or male. Recode it, or set sex to null.'
            )
        people = people.with_columns(sex=sex)
    return people


def person_tokens(
    table: pl.DataFrame, key: bytes, options: People | None = None, place: str = "the table"
) -> pl.Series:
    """A token for each row of a table of text. A hospital that runs this with the shared key need send no names."""
    people = identities(table, options or People(), place)
    return keyed_tokens([soundex(part) if part.name.endswith("name") else part for part in people], key)


def link(
    crashes: pl.DataFrame, persons: pl.DataFrame, visits: pl.DataFrame, config: Config, places: tuple[str, str]
) -> Linked:
    """`crashes` has `record_id` and `time`."""
    ours, theirs, options = config.persons, config.visits, config.linkage
    if (crashes["time"].dt.ordinal_day() == 1).all():
        raise InputError(f'Linkage needs each crash\'s date, but the column "{config.data.date}" gives only years.')
    days = crashes.select("record_id", day=pl.col("time").dt.epoch("d"))
    left = persons.select(
        record_id=ours.crash_id,
        driver=as_category(pl.col(ours.role)).is_in(categories(ours.drivers)),
        police=flags(persons[ours.alcohol], places[0]),
    ).join(days, "record_id", "left", maintain_order="left")
    diagnoses, settings = codes(theirs.diagnoses), categories(theirs.settings)
    right = visits.select(
        day=times(visits[theirs.date], places[1], theirs.read).dt.epoch("d"),
        hospital=records_alcohol(diagnoses, options.dependence, options.intoxication, options.blood_alcohol),
        kept=is_injury(diagnoses, initial_only=options.injuries == "initial")
        & (as_category(pl.col(theirs.setting)).is_in(settings) if theirs.setting else True),
    )
    sides = (persons, ours, places[0]), (visits, theirs, places[1])
    if options.method == "exact":
        key = _key(options.key_variable) if theirs.token else secrets.token_bytes(32)
        left = left.with_columns(person_tokens(persons, key, ours, places[0]))
        tokens = (
            visits[theirs.token].str.to_lowercase() if theirs.token else person_tokens(visits, key, theirs, places[1])
        )
        right = right.with_columns(token=tokens)
    else:
        also = [_known(pl.col(name)).alias(f"{name} (also)") for name in options.also]
        compared = [identities(*side).hstack(side[0].select(also)) for side in sides]
        left, right = left.hstack(compared[0]), right.hstack(compared[1])

    # Of one person's visits on one day, such as emergency and then inpatient, any with alcohol counts.
    right = right.filter("kept").sort("hospital", descending=True, maintain_order=True)
    left, weights = left.sort("record_id", maintain_order=True), None
    if options.method == "exact":
        links = one_to_one(candidate_pairs(left, right, ["token"], options.days))
    else:
        fields = compared[0].columns
        fuzzy = [name for name in fields if name != "sex" and left[name].str.contains(r"\pL").any()]
        links, fit = link_probably(left, right, fields, fuzzy, fields[:3], options.days, config.seed)
        levels = [(name, level) for name in fields for level in LEVELS]
        weights = pl.DataFrame(levels, ["field", "level"], orient="row").with_columns(m=fit.m.ravel(), u=fit.u.ravel())
    linked = left.select("record_id", "driver", "police")[links["left"]].with_columns(
        right["hospital"].gather(links["right"])
    )
    drivers = linked.filter("driver").drop("driver")
    funnel = {
        "People in crashes": len(left),
        "... in a listed crash with a date": left["day"].count(),
        "Hospital visits": len(visits),
        "... for an injury": len(right),
        "Linked people": len(linked),
        "... who drove": len(drivers),
        "... with a known police flag": drivers["police"].count(),
    }
    if not drivers["police"].count():
        counts = "; ".join(f"{step.lower()}: {count:,}" for step, count in funnel.items())
        raise InputError(f"Empty stratum: no driver was linked ({counts}). Check dates, persons.drivers and any key.")
    return Linked(drivers.drop_nulls("police").sort("record_id", "police", "hospital"), funnel, weights)


def _known(text: pl.Expr) -> pl.Expr:
    return pl.when(~text.str.to_lowercase().is_in(MISSING_MARKERS)).then(text.str.to_lowercase())


def _birth_dates(column: pl.Series, options: People, place: str) -> pl.Series:
    """Eight digits stay as typed, even if they are no date: two copies of one slip still agree."""
    typed = (
        column.str.extract(r"^(?:19|20)\d{6}$", 0) if options.read.date_format is None else column.clear(len(column))
    )
    try:
        dates = parse_times(column.set(typed.is_not_null(), None), place, options.read.date_format)
    except InputError:  # Its message would quote a birth date.
        raise InputError(
            f'{place}, column "{column.name}": some birth dates cannot be read, or could be day or month first. '
            "Give read.date_format for this table, such as %m/%d/%Y, and blank those that do not fit it."
        ) from None
    century_late = dates.dt.year() > datetime.now(UTC).year  # A two-digit 55 is read as 2055.
    return typed.fill_null(dates.dt.offset_by("-100y").zip_with(century_late, dates).dt.strftime("%Y%m%d"))


def _key(variable: str) -> bytes:
    if len(key := os.environ.get(variable, "").encode()) < SHORTEST_KEY:
        raise InputError(
            f"visits.token needs the key that made the tokens, of {SHORTEST_KEY} characters or more, in the "
            f"environment variable {variable}."
        )
    return key
