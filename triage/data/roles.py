"""Gives every column a role: the stated one, or one inferred from its name and values but never from the outcome."""

import re
from typing import Any

import polars as pl

from triage.config import Config, Data
from triage.config.plan import RecordPlan
from triage.data.cells import as_text
from triage.data.reader import find_column
from triage.data.values import as_category, as_number, looks_numeric
from triage.errors import InputError, suggestion
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import spelt_scale

_NUMBERED = r"(id|identifier|key|number|num|nbr|no)"
# In order of preference.
_RECORD_IDS = (rf"record ?{_NUMBERED}", rf"(crash|accident|collision|incident|case|report) ?{_NUMBERED}|st case", "id")
_TARGETS = (r"(crash |collision |accident )?(severity|sev id|kabco)", r".*\b(severity|sev|kabco)\b.*")
_NARRATIVES = r".*\b(narrative|summary|description|remarks|text)\b.*"
_BOOKKEEPING = r"((crash|accident|report) )?year|site|psu|strat(um|a)|fold|split|unnamed \d+|index|row|cohort .*"
_INDEX = r"column \d+|index level \d+|objectid|fid"
_PERSONAL = r"\b((first|last|middle|given|full|driver|person|officer) ?name|surname|dob|birth|ssn|vin|phone|plate)\b"
_QUANTITY = r"\b(age|speed|mph|kph|hour|year|count|cnt|total|vehicles|occupants|(number|num|no) of|width|length|aadt)\b"
FREE_TEXT_WORDS = 8
MOST_CODES = 40


def words_of(column: str) -> str:
    """`CrashID` and `crash_id` both give `crash id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower()))


def plan_records(table: pl.DataFrame, config: Config) -> tuple[RecordPlan, list[str]]:
    """Every role in the table's own spelling, the scale, and a sentence for each thing inferred."""
    answers, notes = _respelt(config, table.columns), []
    data, split_column = config.data.model_copy(update=answers["data"]), answers["split"]["column"]
    taken = {data.id, data.target, data.narrative, data.weight, split_column, *data.fields, *data.excluded}
    free = [column for column in table.columns if column not in taken]
    inferring = (data.others or ("ignore" if data.fields else "infer")) == "infer"

    found = {}
    for role in ("target", "id", "narrative") if inferring else ("target", "id"):
        if getattr(data, role) is None and (column := find_role(role, table.select(free))):
            found[role] = column
            free.remove(column)
            notes.append(f"Inferred {role}: {column}.")
    data = data.model_copy(update=found)
    if data.target is None:
        raise InputError(f"Name the severity column with --target or data.target. {suggestion('', table.columns)}")

    roles: dict[str, list[str]] = {}
    for column in free:
        roles.setdefault(_infer_role(table[column], data) if inferring else "not listed", []).append(column)
    categorical, numeric = roles.pop("categorical", []), roles.pop("numeric", [])
    notes += [
        f"Inferred {kind}: {', '.join(c)}." for kind, c in [("categories", categorical), ("numbers", numeric)] if c
    ]
    notes += [f"Left out ({reason}): {', '.join(columns)}." for reason, columns in roles.items()]

    withheld = {data.id, data.target, data.narrative, data.weight, *data.excluded}
    if config.split.by == "column":
        withheld.add(split_column)
    categorical = [c for c in data.categorical + categorical if c not in withheld]
    numeric = [c for c in data.numeric + numeric if c not in withheld and c not in categorical]
    if data.prefer_bins:
        codes = [c for c in numeric if c not in data.bins and _few_whole_numbers(table[c], data)]
        categorical, numeric = categorical + codes, [c for c in numeric if c not in codes]
    stated = {
        "categorical": [c for c in categorical if c not in data.bins],
        "numeric": numeric,
        "bins": {column: edges for column, edges in data.bins.items() if column not in withheld},
        "excluded": data.excluded + [column for columns in roles.values() for column in columns],
        "others": "ignore",
    }
    scale = config.scale or spelt_scale(as_text(table[data.target], data.read.decimal), data.severity_map)
    if config.scale is None and scale != DEFAULT_SCALE:
        notes.append(f"Inferred scale: {' < '.join(scale.levels)}, severe from {scale.severe_from}.")
    return RecordPlan.settled(config, answers | {"data": answers["data"] | found | stated, "scale": scale}), notes


def _respelt(config: Config, header: list[str]) -> dict[str, Any]:
    def spelt(name: str, key: str) -> str:
        if (column := find_column(name, header)) is None:
            raise InputError(f'{key}: the table has no column "{name}". {suggestion(name, header)}')
        return column

    data = config.data
    single = {role: getattr(data, role) for role in ("id", "target", "narrative", "weight")}
    single = {role: spelt(name, f"data.{role}") for role, name in single.items() if name is not None}
    if len(set(single.values())) < len(single):
        raise InputError(f"One column cannot have two roles: {', '.join(f'{k} is {v}' for k, v in single.items())}.")
    roles = single | {
        "categorical": [spelt(name, "data.categorical") for name in data.categorical],
        "numeric": [spelt(name, "data.numeric") for name in data.numeric],
        "bins": {spelt(name, "data.bins"): edges for name, edges in data.bins.items()},
        "excluded": [column for name in data.excluded if (column := find_column(name, header))],
    }
    column = config.split.column and spelt(config.split.column, "split.column")
    subgroups = [spelt(name, "evaluation.subgroups") for name in config.evaluation.subgroups]
    allowed = [spelt(name, "leakage.allow") for name in config.leakage.allow]
    return {
        "data": roles,
        "split": {"column": column},
        "evaluation": {"subgroups": subgroups},
        "leakage": {"allow": allowed},
    }


def find_role(role: str, table: pl.DataFrame) -> str | None:
    """The column that looks like the target, id or narrative."""
    table = table.drop(column for column in table.columns if re.fullmatch(_BOOKKEEPING, words_of(column)))
    if role == "narrative":
        named = [c for c in table if re.fullmatch(_NARRATIVES, words_of(c.name)) and _is_free_text(c, words=3)]
        prose = named or [column for column in table if _is_free_text(column)]
        return max(prose, key=lambda column: column.str.len_bytes().sum()).name if prose else None
    for pattern in _TARGETS if role == "target" else _RECORD_IDS:
        matches = [column for column in table.columns if re.fullmatch(pattern, words_of(column))]
        if role == "target" and len(matches) > 1:
            raise InputError(f"The severity could be {' or '.join(matches)}. Name it with --target or data.target.")
        if matches:
            return matches[0]
    return None


def _is_free_text(column: pl.Series, words: int = FREE_TEXT_WORDS) -> bool:
    filled = column.drop_nulls().head(5000)
    varied = column.dtype == pl.String and filled.n_unique() > min(MOST_CODES, len(filled) / 2)
    return varied and filled.str.count_matches(" ", literal=True).sum() >= (words - 1) * len(filled)


def _infer_role(column: pl.Series, data: Data) -> str:
    """`categorical`, `numeric`, or the reason to leave the column out."""
    name, filled = words_of(column.name), column.drop_nulls().cast(pl.String)
    distinct = pl.select(as_category(pl.lit(column.cast(pl.String).unique()))).n_unique()
    if distinct <= 1:
        return "constant or empty"
    if re.fullmatch(_BOOKKEEPING, name) or (re.search(r"\bdate\b", name) and distinct > 2):
        return "date or bookkeeping"
    if re.search(_PERSONAL, name):
        return "personal"
    if _is_free_text(column):
        return "further free text"
    if distinct > MOST_CODES and distinct == len(column) and _numbers_rows(column, name):
        return "row numbers"
    is_code = re.search(rf"\b({_NUMBERED}|code|zip)$", name) is not None
    if looks_numeric(column, data.read.decimal) and not is_code:
        return "numeric" if re.search(_QUANTITY, name) or not _few_whole_numbers(column, data) else "categorical"
    if not is_code and distinct > MOST_CODES and filled.str.contains(r"^[-+]?\d[\d.,]*$").sum() > 0.99 * len(filled):
        return "numeric"  # Reading it as numbers will name the cell that is in doubt.
    return "nearly unique" if distinct > max(MOST_CODES, len(filled) / 2) else "categorical"


def _numbers_rows(column: pl.Series, name: str) -> bool:
    """Whether distinct values are an index, as pandas, R and GIS exports add. It tells only how a file was sorted."""
    if (numbers := as_text(column, None).cast(pl.Int64, strict=False)).has_nulls():
        return False
    dense = int(numbers.top_k(1)[0]) - int(numbers.bottom_k(1)[0]) < 1.1 * len(numbers)
    return bool(re.fullmatch(_INDEX, name)) or (dense and not re.search(_QUANTITY, name))


def _few_whole_numbers(column: pl.Series, data: Data) -> bool:
    values = pl.select(as_number(pl.lit(as_text(column.unique(), data.read.decimal)), data.read.decimal)).to_series()
    return values.n_unique() <= MOST_CODES and bool((values.drop_nulls() % 1 == 0).all())
