"""Gives every column a role: the stated one, or one inferred from its name and values but never from the outcome."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import polars as pl

from triage.config import Config, Data, Part, Reading
from triage.config.plan import RecordPlan
from triage.data.free_text import is_free_text, narrative_columns
from triage.data.header import name_key
from triage.data.labels import by_category
from triage.data.numbers import MOST_CODES, names_quantity
from triage.data.personal import PERSONAL, RACE, personal_kind
from triage.data.reader import find_column
from triage.data.readings import (
    EVERY_COLUMN,
    Values,
    by_column,
    find_twins,
    holds_numbers,
    is_quantity,
    number_reading,
    part_reading,
    parts_held,
    split_part,
    twin_labels,
)
from triage.data.same_crash import crash_column
from triage.data.severities import COUNTS_ADVICE, counted_columns, infer_counts, labelled_severities, severity_cells
from triage.data.values import as_category
from triage.errors import InputError, suggestion
from triage.severity import DEFAULT_SCALE, Scale
from triage.severity.grading import spelt_scale

_NUMBERED = r"(id|identifier|key|number|num|nbr|no)"
# In order of preference.
_RECORD_IDS = (rf"record ?{_NUMBERED}", rf"(crash|accident|collision|incident|case|report) ?{_NUMBERED}|st case", "id")
_TARGETS = (
    r"(crash |collision |accident )?(severity|sev id|kabco)",
    r".*\b(severity|sev|kabco)\b.*",
    "(most severe|worst|highest) injury",
)
_BOOKKEEPING = (
    r"((crash|accident|report) ?)?year|site|psu( ?(var|strat))?|strat(um|a)|fold|split|unnamed \d+|index|row|cohort .*"
)
_INDEX = r"column \d+|index level \d+|objectid|fid"
# When the paperwork was done, or help came, follows from how bad the crash was.
_AFTER_THE_CRASH = (
    r"report|notif|arriv|dispatch|clear|clos|open|updat|modif|edit|load|enter|entry|creat|submi|approv|receiv|proc"
    r"|export|extract|expir|issue|death|hosp|\bems|investig|\btest"
)
_TWIN = "labels of another column"


def words_of(column: str) -> str:
    """`CrashID` and `crash_id` both give `crash id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower()))


def plan_records(table: pl.DataFrame, config: Config) -> tuple[RecordPlan, list[str]]:
    """Every role in the table's own spelling, the scale, and a sentence for each thing inferred."""
    answers, notes = _respelt(config, table.columns), []
    data, split_column = config.data.model_copy(update=answers["data"]), answers["split"]["column"]
    crash = answers["split"]["crash"]
    taken = {data.id, data.target, *data.texts, *data.design, split_column, crash, *data.fields, *data.excluded}
    free = [column for column in table.columns if column not in {*taken, *counted_columns(data)}]
    inferring = data.others != "ignore"

    found: dict[str, Any] = {}
    for role in ("target", "id"):
        is_stated = getattr(data, role) is not None or (role == "target" and data.severity_counts)
        if not is_stated and (column := find_role(role, table.select(free))):
            found[role] = column
            free.remove(column)
            notes.append(f"Inferred {role}: {column}.")
    if inferring and not data.texts and (texts := narrative_columns(table.select(free), answers["leakage"]["allow"])):
        found |= {"narrative": texts[0], "further_text": texts[1:]}
        notes.append(f"Inferred narrative: {', '.join(texts)}.")
    data = data.model_copy(update=found)
    found |= _severity_roles(table, data, config.scale, notes)
    data = data.model_copy(update=found)

    unused = [column for column in dict.fromkeys([*free, *data.excluded]) if column not in data.texts]
    is_unstated = crash is None and not data.roll_up
    if is_unstated and (crash := crash_column(table.select(unused), severity_cells(table, data))):
        answers["split"]["crash"] = crash
        notes.append(f"Rows that share a value of {crash} are of one crash, and stay in one part.")

    withheld = {data.id, data.target, *data.texts, *data.design, crash, *data.excluded}
    if config.split.by == "column":
        withheld.add(split_column)
    columns = plan_columns(table, data, reserved={*withheld, split_column})
    notes += columns.notes
    readings = {name: reading for name, reading in columns.readings.items() if reading.column not in withheld}
    # Stated fields keep their order, and come first.
    order = dict.fromkeys(name for name in [*data.categorical, *data.numeric, *readings] if name in readings)
    numeric = [name for name in order if readings[name].is_numeric and (name in data.numeric or name not in data.bins)]
    stated = {
        "categorical": [name for name in order if not readings[name].is_numeric],
        "numeric": numeric,
        "bins": {name: edges for name, edges in data.bins.items() if name in readings},
        # A twin is not excluded, so that a config written from this plan still finds its labels.
        "excluded": data.excluded + [c for why, left_out in columns.left_out.items() if why != _TWIN for c in left_out],
        "others": "ignore",
        "readings": readings,
        "labels": {name: labels for name, labels in columns.labels.items() if name in readings},
    }
    scale = config.scale or spelt_scale(severity_cells(table, data), data.severity_map)
    if config.scale is None and scale != DEFAULT_SCALE:
        notes.append(f"Inferred scale: {' < '.join(scale.levels)}, severe from {scale.severe_from}.")
    return RecordPlan.settled(config, answers | {"data": answers["data"] | found | stated, "scale": scale}), notes


def _severity_roles(table: pl.DataFrame, data: Data, scale: Scale | None, notes: list[str]) -> dict[str, Any]:
    """What the target's codes mean or, without a target, the counts that stand for it. Those are never predictors."""
    if data.target is not None and data.severity_counts:
        raise InputError("Give data.target or data.severity_counts, not both.")
    if data.target is not None:
        if labelled := labelled_severities(table, data, scale):
            notes.append(f"Read the codes of {data.target} by their labels.")
        return {"severity_map": labelled | data.severity_map}
    counts = data.severity_counts or infer_counts(table, {name: words_of(name) for name in table.columns}, data)
    if not counts:
        raise InputError(
            f"Name the severity column with --target or data.target. {suggestion('', table.columns)} {COUNTS_ADVICE}"
        )
    columns = [column for columns in counts.values() for column in columns]
    notes.append(f"Severity is the worst of the people counted in: {', '.join(columns)}.")
    return {"severity_counts": counts, "excluded": [*data.excluded, *columns]}


@dataclass(frozen=True)
class ColumnPlan:
    """How one table's columns are read. `fields.read_fields` applies the readings."""

    readings: dict[str, Reading]
    """By field. A part of a column is named as `Time (hour)` is."""
    left_out: dict[str, list[str]]
    """The columns that give no field, by reason."""
    labels: dict[str, dict[str, str]]
    """What each field's codes stand for, by the config or else its twin column."""
    notes: list[str]


def plan_columns(table: pl.DataFrame, data: Data, reserved: Collection[str | None] = ()) -> ColumnPlan:
    """A reading for each field that `data` states and this table has, and an inferred one for each other column.

    No role is inferred for the `reserved` columns, such as keys and the target, or for those in `data.excluded`.
    """
    stated = {name: found for name in data.fields if (found := _stated_field(name, table.columns))}
    taken = {name_key(name) for name in [*reserved, *data.excluded, *(column for column, _ in stated.values())] if name}
    free = [column for column in table.columns if name_key(column) not in taken]
    twins = find_twins(table, free)
    readings: dict[str, Reading] = {}
    left_out: dict[str, list[str]] = {}
    labels: dict[str, dict[str, str]] = {}

    def add(values: Values, role: str) -> None:
        column = values.column
        if role == "numeric" and data.prefer_bins and by_column(data.bins, column) is None:
            role = "categorical" if _few_whole_numbers(values) else role
        if role == "numeric":
            readings[column] = number_reading(values, words_of(column), meanings(column))
        elif role == "categorical":
            readings[column] = Reading(column=column, kind="category", missing=values.stated)
        else:
            readings[f"{column} ({role})"] = part_reading(values, role)

    def meanings(column: str) -> dict[str, str]:
        if column in twins and column not in labels and personal_kind(table[twins[column]]) != PERSONAL:
            labels[column] = twin_labels(table[column], table[twins[column]])
        stated = by_column(data.labels, column)
        return labels.get(column, {}) | (by_category(stated) if stated else {})

    for name, (column, part) in stated.items():
        is_number = name in data.bins or name not in data.categorical
        add(Values.of(table[column], data), part or ("numeric" if is_number else "categorical"))
    inferred_from = len(readings)
    for column in free:
        if data.others == "ignore":
            left_out.setdefault("not listed", []).append(column)
        elif column in twins.values():
            left_out.setdefault(_TWIN, []).append(column)
        elif column in twins and personal_kind(table[twins[column]].alias(column)) == RACE:
            left_out.setdefault(RACE, []).append(column)
        else:
            values = Values.of(table[column], data)
            for role in _infer_roles(table[column], values, meanings(column)):
                if role in ("categorical", "numeric", *get_args(Part)):
                    add(values, role)
                else:
                    left_out.setdefault(role, []).append(column)
    known = {name: meanings(name) for name in readings if meanings(name)}
    return ColumnPlan(readings, left_out, known, _notes(readings, list(readings)[inferred_from:], left_out, data))


def _stated_field(name: str, header: list[str]) -> tuple[str, str | None] | None:
    """The column that a stated field comes from, and which part of it."""
    if column := find_column(name, header):
        return column, None
    if (found := split_part(name)) and (column := find_column(found[0], header)):
        return column, found[1]
    return None


def _notes(readings: dict[str, Reading], inferred: list[str], left_out: dict[str, list[str]], data: Data) -> list[str]:
    unknowns = []
    for name, reading in readings.items():
        stated = [*(by_column(data.missing, reading.column) or []), *data.missing.get(EVERY_COLUMN, [])]
        codes = [code for code in reading.missing if code not in stated]
        if reading.words_are_unknown:
            codes.append("any word")
        if codes:
            unknowns.append(f"{name} ({', '.join(codes)})")
    lists = {
        "Inferred categories": [name for name in inferred if not readings[name].is_numeric],
        "Inferred numbers": [name for name in inferred if readings[name].is_numeric],
        "Read as unknown": unknowns,
    }
    lists |= {f"Left out ({reason})": columns for reason, columns in left_out.items()}
    return [f"{title}: {', '.join(names)}." for title, names in lists.items() if names]


def _respelt(config: Config, header: list[str]) -> dict[str, Any]:
    def spelt(name: str, key: str) -> str:
        if (column := find_column(name, header)) is None:
            raise InputError(f'{key}: the table has no column "{name}". {suggestion(name, header)}')
        return column

    def field(name: str, key: str) -> str:
        column, part = _stated_field(name, header) or (spelt(name, key), None)
        return f"{column} ({part})" if part else column

    data = config.data
    single = {role: getattr(data, role) for role in ("id", "target", "narrative", "weight", "cluster", "stratum")}
    single = {role: spelt(name, f"data.{role}") for role, name in single.items() if name is not None}
    if len(set(single.values())) < len(single):
        raise InputError(f"One column cannot have two roles: {', '.join(f'{k} is {v}' for k, v in single.items())}.")
    roles = single | {
        "further_text": [spelt(name, "data.further_text") for name in data.further_text],
        "categorical": [field(name, "data.categorical") for name in data.categorical],
        "numeric": [field(name, "data.numeric") for name in data.numeric],
        "bins": {field(name, "data.bins"): edges for name, edges in data.bins.items()},
        "severity_counts": {
            level: [spelt(name, "data.severity_counts") for name in names]
            for level, names in data.severity_counts.items()
        },
        "excluded": [column for name in data.excluded if (column := find_column(name, header))],
    }
    column = config.split.column and spelt(config.split.column, "split.column")
    subgroups = [spelt(name, "evaluation.subgroups") for name in config.evaluation.subgroups]
    allowed = [field(name, "leakage.allow") for name in config.leakage.allow]
    return {
        "data": roles,
        "split": {"column": column, "crash": config.split.crash and spelt(config.split.crash, "split.crash")},
        "evaluation": {"subgroups": subgroups},
        "leakage": {"allow": allowed},
    }


def find_role(role: str, table: pl.DataFrame) -> str | None:
    """The column that looks like the target, id or narrative."""
    table = table.drop(column for column in table.columns if re.fullmatch(_BOOKKEEPING, words_of(column)))
    if role == "narrative":
        return next(iter(narrative_columns(table)), None)
    for pattern in _TARGETS if role == "target" else _RECORD_IDS:
        matches = [column for column in table.columns if re.fullmatch(pattern, words_of(column))]
        if role == "target" and len(matches) > 1:
            twins = find_twins(table.select(matches), matches)
            matches = [column for column in matches if column not in twins.values()]
        if role == "target" and len(matches) > 1:
            raise InputError(f"The severity could be {' or '.join(matches)}. Name it with --target or data.target.")
        if matches:
            return matches[0]
    return None


def _infer_roles(column: pl.Series, values: Values, labels: Mapping[str, str]) -> list[str]:
    """`categorical`, `numeric`, the parts that the column is read as, or the reason to leave it out."""
    name = words_of(column.name)
    distinct = pl.select(as_category(pl.lit(column.unique().cast(pl.String)))).n_unique()
    if distinct <= 1:
        return ["constant or empty"]
    if re.fullmatch(_BOOKKEEPING, name):
        return ["date or bookkeeping"]
    if kind := personal_kind(column):
        return [kind]
    if (parts := parts_held(values, name)) is not None:
        if re.search(_AFTER_THE_CRASH, name):
            return ["date or bookkeeping"]
        return parts or ["day and month in doubt; give data.read.date_format"]
    if re.search(r"\bdate\b", name) and distinct > 2:
        return ["date or bookkeeping"]
    if is_free_text(column):
        return ["free text that is not read"]
    if distinct > MOST_CODES and distinct == len(column) and _numbers_rows(values, name):
        return ["row numbers"]
    is_code = re.search(rf"\b({_NUMBERED}|code|zip)$", name) is not None
    if not is_code and holds_numbers(values) and is_quantity(values, name, labels):
        return ["numeric"]
    return ["nearly unique" if distinct > max(MOST_CODES, column.count() / 2) else "categorical"]


def _numbers_rows(values: Values, name: str) -> bool:
    """Whether distinct values are an index, as pandas, R and GIS exports add. It tells only how a file was sorted."""
    if values.numbers.has_nulls() or (values.numbers % 1 != 0).any():
        return False
    dense = max(values.counts) - min(values.counts) < 1.1 * len(values.numbers)
    return bool(re.fullmatch(_INDEX, name)) or (dense and not names_quantity(name))


def _few_whole_numbers(values: Values) -> bool:
    return len(values.counts) < MOST_CODES and not any(number % 1 for number in values.counts)
