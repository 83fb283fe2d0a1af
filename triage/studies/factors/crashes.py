"""From a table's text to each group's crashes, with outcome columns and outcome language kept out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from triage.data.records import FIELD, model_fields, to_records
from triage.data.values import as_category, parse_times
from triage.errors import InputError, suggestion
from triage.leakage.control import fit_control
from triage.leakage.screen import screen_columns
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import grade
from triage.studies.design import flags_in_words
from triage.studies.factors.config import Config, FactorData
from triage.studies.factors.names import ordinary_words, without_names
from triage.studies.inputs import categories, named, parse_counts

ALL = "all crashes"
MAX_GROUPS, MAX_CLUSTERS = 30, 1000
_SCREENED = 200_000
_RARE_TOP = 0.1


@dataclass(frozen=True)
class Group:
    name: str
    crashes: pl.DataFrame
    """level, count, held (how many of that count are held out), cluster and the controlled narrative."""
    fields: pl.DataFrame


@dataclass(frozen=True)
class Prepared:
    groups: list[Group]
    dropped: pl.DataFrame
    """reason and rows"""
    notes: list[str]


def columns_of(config: Config) -> list[str]:
    data = config.data
    roles = data.target, data.group, data.narrative, data.cluster, data.frequency, config.holdout.column
    return named(*roles, *data.covariates)


def prepare(table: pl.DataFrame, config: Config, place: str) -> Prepared:
    data = config.data
    records = to_records(table, data.roles, place, named(*data.covariates, data.group, data.cluster))
    fields = model_fields(records, data.roles, data.covariates)
    for name, labels in data.labels.items():
        spelt = _meanings(labels, f"data.labels.{name}")
        fields = fields.with_columns(
            pl.col(name).replace({code: categories([label])[0] for code, label in spelt.items()})
        )
    crashes = records.select(
        "narrative",
        level=_severity(table[data.target], config, place),
        count=parse_counts(table[data.frequency], place, data.read) if data.frequency else pl.lit(1, pl.Int64),
        group=pl.col(FIELD + data.group) if data.group else pl.lit(ALL),
        cluster=pl.col(FIELD + data.cluster) if data.cluster else pl.lit(""),
    )
    crashes = crashes.with_columns(held=_held_out(table, crashes["count"].fill_null(0).to_numpy(), config, place))
    faults = {
        "unknown severity": crashes["level"].is_null(),
        "no frequency": crashes["count"].fill_null(0) == 0,
        "no group": crashes["group"].is_null(),
        "another group": ~crashes["group"].is_in(names := _group_names(crashes["group"], data)),
        "no cluster": crashes["cluster"].is_null(),
    }
    # Outcome columns are often blank for the uninjured, so the screen must see the rows before blanks drop any.
    known = ~pl.DataFrame(faults).select(pl.any_horizontal(pl.all())).to_series()
    caught = _screen(fields.filter(known), crashes.filter(known), config)
    fields = fields.drop(caught)
    if not fields.width:
        raise InputError(f"Every covariate holds the outcome ({', '.join(caught)}). List circumstances instead.")
    faults |= {f'blank "{field.name}"': field.is_null() for field in fields}
    reason = pl.select(reason=pl.coalesce(pl.when(rows).then(pl.lit(why)) for why, rows in faults.items())).to_series()
    dropped = reason.drop_nulls().value_counts(name="rows").sort("rows", "reason", descending=True)
    crashes, fields = crashes.filter(reason.is_null()), fields.filter(reason.is_null())
    why = ", ".join(f"{reason} ({rows:,})" for reason, rows in dropped.rows())
    if crashes.is_empty():
        raise InputError(f"{place}: no row can be used, because of {why or 'an empty table'}.")
    if data.narrative:
        crashes = crashes.with_columns(_controlled_narratives(crashes, config))
    notes = [
        f'"{name}" is left out: {why}. If it is a circumstance, list it in leakage.allow.'
        for name, why in caught.items()
    ]
    if why:
        notes.append(f"{dropped['rows'].sum():,} of {len(table):,} rows are left out: {why}.")
    members = {label: crashes["group"] == name for label, name in zip(flags_in_words(names), names, strict=True)}
    groups = [Group(label, crashes.filter(rows), fields.filter(rows)) for label, rows in members.items()]
    return Prepared(groups, dropped, notes)


def _controlled_narratives(crashes: pl.DataFrame, config: Config) -> pl.Series:
    """What is an outcome and what is a name are both learnt from the training crashes alone."""
    training, text = crashes.filter(held=0), config.text
    truth = _for_leakage(training["level"].to_numpy(), config)
    control = fit_control(text.setting, training["narrative"], truth, config.leakage)
    stated = [*text.safe_words, *(word for words in text.themes.values() for word in words)]
    ordinary = ordinary_words(training["narrative"].head(_SCREENED))
    return without_names(control.apply(crashes["narrative"]), ordinary, stated)


def _severity(column: pl.Series, config: Config, place: str) -> pl.Series:
    data, place = config.data, f'{place}, column "{column.name}"'
    if not data.levels:
        return grade(column, config.scale, place, data.severity_map).cast(pl.Int64)
    meaning = _meanings({None: data.unknown} | dict(enumerate(data.levels.values())), "data.levels")
    spelt = pl.select(value=as_category(pl.lit(column))).to_series()
    if len(unlisted := spelt.filter(~spelt.is_in(list(meaning)))):
        value, rows = unlisted.value_counts(sort=True).row(0)
        raise InputError(f'{place}: {rows:,} rows hold "{value[:40]}". Add it to data.levels or data.unknown.')
    return spelt.replace_strict(meaning, default=None, return_dtype=pl.Int64)


def _meanings(listed: Mapping[Any, list[str]], key: str) -> dict[str, Any]:
    """Each listed value, spelt as the table's are, with the key that it is listed under."""
    meanings: dict[str, Any] = {}
    for meaning, values in listed.items():
        for value in categories(values):
            if meanings.setdefault(value, meaning) != meaning:
                raise InputError(f'{key}: "{value}" is given twice. Keep one.')
    return meanings


def _group_names(groups: pl.Series, data: FactorData) -> list[str]:
    present = groups.drop_nulls().unique().sort().to_list()
    if len(names := categories(data.groups) or present) > MAX_GROUPS:
        raise InputError(f'data.group: "{data.group}" has over {MAX_GROUPS} values. Choose some in data.groups.')
    if absent := set(names) - set(present):
        name = min(absent)
        raise InputError(f'data.groups: no crash is in the group "{name}". {suggestion(name, present)}')
    return names


def _held_out(table: pl.DataFrame, count: np.ndarray, config: Config, place: str) -> np.ndarray:
    holdout = config.holdout
    if holdout.column is None:
        return np.random.default_rng(config.seed).binomial(count, holdout.share)
    times = parse_times(table[holdout.column], f'{place}, column "{holdout.column}"', config.data.read.date_format)
    after = str(holdout.after)
    if after.isdigit() and len(after) == 4:
        later = times.dt.year() > int(after)
    else:
        later = times.dt.date() > parse_times(pl.Series([after]), "holdout.after").dt.date()[0]
    return count * later.fill_null(False).to_numpy()


def _screen(fields: pl.DataFrame, crashes: pl.DataFrame, config: Config) -> dict[str, str]:
    training = (crashes["count"] - crashes["held"]).to_numpy()
    copies = np.ceil(training * min(1, _SCREENED / max(1, training.sum()))).astype(int)
    rows = np.repeat(np.arange(len(crashes)), copies)
    truth = _for_leakage(crashes["level"].to_numpy()[rows], config)
    return {caught.column: caught.reason for caught in screen_columns(fields[rows], truth, config.leakage.allow)}


def _for_leakage(level: np.ndarray, config: Config) -> np.ndarray:
    """The levels merged onto the default scale: the mildest, the severe ones, and those between.

    `data.levels` does not say where severe starts. Five levels fall as KABCO does, and a rare top level takes in the
    next: impact speed alone tells deaths from the rest as well as an outcome would.
    """
    severe = config.scale.severe
    if levels := len(config.data.levels):
        severe = levels - max(1, 2 * levels // 5)
        if severe == levels - 1 > 1 and (level >= severe).sum() < _RARE_TOP * len(level):
            severe -= 1
    return np.where(level >= severe, DEFAULT_SCALE.severe, np.minimum(level, 1))
