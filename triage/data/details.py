"""Plans the summaries of the detail tables, such as units and people, and adds them to the crashes' records."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any

import polars as pl

from triage.config import Config, Data
from triage.config.plan import Plan, RecordPlan
from triage.config.tables import Schema, Summary, Table
from triage.data import keys
from triage.data.cells import FAULT, as_text
from triage.data.fields import read_fields
from triage.data.free_text import texts_that_may_state_outcomes
from triage.data.header import name_key
from triage.data.joining import CRASH, Joined, locate, locate_field
from triage.data.readings import EVERY_COLUMN, by_column
from triage.data.records import FIELD, WITHHELD_TEXT, joined_text, labelled_records
from triage.data.roles import find_role, plan_columns
from triage.data.severities import counted_columns
from triage.data.summaries import choose_summaries, summarise, summary_name

_ROLES = ("target", "narrative", "weight", "cluster", "stratum")
_LISTS = ("categorical", "numeric", "excluded")
_MAPPINGS = ("bins", "missing", "labels")
_NEARLY_ALL = 0.95
_MOST_GRADES = 12
MOST_CRASHES_INSPECTED = 200_000


def crash_config(joined: Joined, config: Config) -> Config:
    """The config as it bears on the crash table. What it says of other tables' columns waits for `plan_summaries`."""
    schema = joined.schema
    if schema is None:
        return config
    data = config.data
    lifted = {(t.name, column): name for t in schema.details for column, name in t.lifted.items()}

    def at_crash(stated: str) -> str:
        found = ((table.name, locate(stated, table) or "") for table in schema.details)
        return locate(stated, schema.crashes) or next((lifted[place] for place in found if place in lifted), stated)

    roles = {role: at_crash(name) for role in _ROLES if (name := getattr(data, role))}
    subgroups = [at_crash(name) for name in config.evaluation.subgroups]
    varying = [name for name in _varying_columns(joined, data) if name not in [*roles.values(), *subgroups]]

    def own(stated: str) -> str | None:
        """A name that no table has stays, so that it is refused."""
        if field := locate_field(stated, schema.crashes):
            return None if _column_of(field, schema.crashes) in varying else field
        return None if any(locate_field(stated, table) for table in schema.details) else stated

    stated: dict[str, Any] = {key: [c for name in getattr(data, key) if (c := own(name))] for key in _LISTS}
    stated |= {key: {c: value for name, value in getattr(data, key).items() if (c := own(name))} for key in _MAPPINGS}
    stated["excluded"] += [name for name in [*schema.crashes.key, *varying] if name != schema.id]
    names = [table.name for table in schema.details]
    sections = {
        "data": stated
        | roles
        | {"id": schema.id, "roll_up": joined.rolls_up, "severity_map": joined.severity_map | data.severity_map},
        "split": {"column": config.split.column and at_crash(config.split.column)},
        "evaluation": {"subgroups": subgroups},
        "leakage": {"allow": [column for name in config.leakage.allow if name not in names and (column := own(name))]},
    }
    return config.model_copy(update={k: getattr(config, k).model_copy(update=v) for k, v in sections.items()})


def _varying_columns(joined: Joined, data: Data) -> list[str]:
    """In a crash table with a row for each person, the columns that describe the person."""
    if not joined.rolls_up or joined.schema is None:
        return []
    table, header = joined.table, joined.schema.crashes.header
    whole_crash = [data.target or find_role("target", table), data.narrative or find_role("narrative", table)]
    whole_crash += data.further_text
    return keys.differing(table, table[joined.schema.id], [name for name in header if name not in whole_crash])


def plan_summaries(
    joined: Joined, plan: RecordPlan, config: Config, trained: pl.Series | None
) -> tuple[RecordPlan, list[str]]:
    """The plan with its summaries, which are chosen on the rows of the `trained` crashes alone."""
    schema = joined.schema
    if schema is None or trained is None:
        return plan, []
    candidates = {table.name: table.header for table in schema.details}
    tables = list(schema.details)
    if varying := _varying_columns(joined, plan.data):
        candidates[schema.crashes.name] = varying
        tables.append(schema.crashes)

    planned, notes = [], []
    for table in tables:
        rows = _training_rows(joined, table, trained)
        data = _table_data(config.data, table, candidates[table.name])
        reserved = _reserved_columns(rows, candidates[table.name], table, joined, plan, data)
        columns = plan_columns(rows.select(candidates[table.name]), _without(data, reserved), reserved)
        settled: dict[str, Any] = {"readings": columns.readings, "labels": columns.labels}
        if table.name != schema.crashes.name:
            used = {*reserved, *(reading.column for reading in columns.readings.values())}
            unused = rows.select(name for name in table.header if name not in used)
            settled["withheld_texts"] = texts_that_may_state_outcomes(unused)
        planned.append(table.model_copy(update=settled))
        notes += [f"In {table.name}: {note}" for note in columns.notes]
        for reason in dict.fromkeys(filter(None, reserved.values())):
            names = [name for name in reserved if reserved[name] == reason]
            notes.append(f"In {table.name}: Left out ({reason}): {', '.join(names)}.")
    schema = _chosen(joined, schema.model_copy(update={"details": planned}), plan, trained)
    return _with_summaries(plan, schema, config), notes


def with_summaries_again(joined: Joined, plan: Plan, trained: pl.Series) -> Plan:
    """The plan of an export, which withholds the summaries because they name categories, with them chosen anew."""
    if plan.tables is None or plan.summaries:
        return plan
    schema, data = _chosen(joined, plan.tables, plan, trained), plan.data
    own = [name for name in data.numeric if name not in schema.summaries]
    numeric = [*own, *(name for name in schema.summaries if name in data.numeric or name not in data.bins)]
    return plan.model_copy(update={"tables": schema, "data": data.model_copy(update={"numeric": numeric})})


def _chosen(joined: Joined, schema: Schema, plan: RecordPlan, trained: pl.Series) -> Schema:
    summaries: dict[str, Summary] = {}
    taken = {*joined.table.columns, *plan.data.readings}
    for table in schema.details:
        rows = _training_rows(joined, table, trained)
        columns = {field: reading.column for field, reading in table.readings.items()}
        for summary in choose_summaries(typed_rows(rows, table, table.readings, plan.data), table.name, columns):
            summaries[name := _unused_name(summary, schema, table, taken)] = summary
            taken.add(name)
    return schema.model_copy(update={"summaries": summaries})


def _training_rows(joined: Joined, table: Table, trained: pl.Series) -> pl.DataFrame:
    """The rows of the training crashes, or of an even sample of them where they are very many."""
    sample = trained.sort().gather_every(1 + len(trained) // MOST_CRASHES_INSPECTED)
    return detail_rows(joined, table).filter(pl.col(CRASH).is_in(sample.implode()))


def summarised_records(joined: Joined, records: pl.DataFrame, plan: RecordPlan) -> pl.DataFrame:
    """The crashes' records, with every summary that the plan lists."""
    if plan.tables is None:
        return records
    for table in plan.tables.details:
        rows, summaries = detail_rows(joined, table), plan.tables.summaries_of(table.name, plan.summaries)
        read = partial(_typed_field, rows, table, plan.data)
        records = records.hstack(summarise(records["record_id"], rows[CRASH], read, summaries))
        if table.withheld_texts:
            records = with_withheld_details(records, withheld_rows(rows, table))
    return records


def withheld_rows(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    """`record_id` and WITHHELD_TEXT for each row of a detail table."""
    return rows.select(joined_text(rows, table.withheld_texts, None).alias(WITHHELD_TEXT), record_id=CRASH)


def with_withheld_details(records: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The records with the distinct texts of their `withheld_rows` added to their own."""
    text = pl.col(WITHHELD_TEXT)
    texts = rows.filter(text != "").group_by("record_id").agg(text.unique().sort().str.join("\n\n"))
    added = records.select("record_id").join(texts, "record_id", "left", maintain_order="left")[WITHHELD_TEXT]
    own = records.get_column(WITHHELD_TEXT, default=None)
    return records.with_columns(pl.concat_str(own, added, separator="\n\n", ignore_nulls=True).alias(WITHHELD_TEXT))


def _typed_field(rows: pl.DataFrame, table: Table, data: Data, field: str) -> pl.Series:
    return typed_rows(rows, table, [field], data)[FIELD + field]


def joined_records(joined: Joined, plan: RecordPlan, place: str) -> pl.DataFrame:
    """A settled plan's records, from its tables."""
    own = {key: [n for n in getattr(plan.data, key) if n not in plan.summaries] for key in ("categorical", "numeric")}
    bins = {name: edges for name, edges in plan.data.bins.items() if name not in plan.summaries}
    crashes_only = plan.model_copy(update={"data": plan.data.model_copy(update=own | {"bins": bins})})
    return summarised_records(joined, labelled_records(joined.table, crashes_only, place), plan)


def stated_roles(plan: RecordPlan, config: Config) -> dict[str, Any]:
    """A plan's roles as a config would state them: by column, and never by summary."""
    data, schema = plan.data, plan.tables
    roles: dict[str, Any] = {key: [n for n in getattr(data, key) if n not in plan.summaries] for key in _LISTS}
    if schema is None:
        return roles
    for table in schema.details:
        for name, reading in table.readings.items():
            roles["numeric" if reading.is_numeric else "categorical"].append(schema.qualified(table.name, name))
    summarised = {r.column for t in schema.details if t.name == schema.crashes.name for r in t.readings.values()}
    roles["excluded"] = list(dict.fromkeys([*config.data.excluded, *(n for n in data.excluded if n not in summarised)]))
    key = schema.crashes.key
    return roles | {"id": key if len(key) > 1 else key[0], "bins": config.data.bins}


def typed_rows(
    rows: pl.DataFrame, table: Table, fields: Collection[str], data: Data, first_row: int = 1
) -> pl.DataFrame:
    """A detail table's rows as `record_id` and these fields, which are read as a crash table's would be.

    A word among numbers is read as unknown, and named in the further field FAULT.
    """
    rows = rows.with_columns(pl.lit(None, pl.String).alias(FAULT))
    typed = read_fields(rows, {name: table.readings[name] for name in fields}, table.name, data.read, first_row)
    return pl.DataFrame([rows[CRASH].alias("record_id"), *(column.alias(FIELD + column.name) for column in typed)])


def detail_rows(joined: Joined, table: Table) -> pl.DataFrame:
    assert joined.schema is not None
    if table.name == joined.schema.crashes.name:
        return joined.table.with_columns(pl.col(joined.schema.id).alias(CRASH))
    return joined.details[table.name]


def _table_data(data: Data, table: Table, columns: Collection[str]) -> Data:
    """What the config says of these columns of one table."""

    def own(stated: str) -> str | None:
        if stated == EVERY_COLUMN:
            return stated
        field = locate_field(stated, table)
        return field if field and _column_of(field, table) in columns else None

    stated: dict[str, Any] = {key: [c for name in getattr(data, key) if (c := own(name))] for key in _LISTS}
    stated |= {key: {c: value for name, value in getattr(data, key).items() if (c := own(name))} for key in _MAPPINGS}
    return data.model_copy(update=stated)


def _column_of(field: str, table: Table) -> str:
    return field if field in table.header else field.rpartition(" (")[0]


def _without(data: Data, reserved: Collection[str]) -> Data:
    """A stated role does not bring back a column that is excluded, or that holds the target."""
    dropped = {*reserved, *data.excluded}
    lists = {key: [name for name in getattr(data, key) if name not in dropped] for key in ("categorical", "numeric")}
    return data.model_copy(update=lists | {"bins": {k: v for k, v in data.bins.items() if k not in dropped}})


def _reserved_columns(
    rows: pl.DataFrame, candidates: list[str], table: Table, joined: Joined, plan: RecordPlan, data: Data
) -> dict[str, str]:
    """The columns that are never summarised, each with the reason if the user needs one."""
    assert joined.schema is not None
    is_crash_table = table.name == joined.schema.crashes.name
    roles = [plan.data.target, plan.data.narrative, *plan.data.design, *counted_columns(plan.data)]
    if plan.split.by == "column":
        roles.append(plan.split.column)
    own_names = {name: name for name in table.header} if is_crash_table else table.lifted
    reserved = dict.fromkeys([*table.key, *(name for name in own_names if own_names[name] in roles)], "")
    target = next((name for name in own_names if own_names[name] == plan.data.target), None)
    grades = rows[target] if target else None
    crashes = joined.table.rename({joined.schema.id: CRASH})
    for name in candidates:
        if name in reserved or name in data.excluded:
            continue
        if _is_named_after(name, target or plan.data.target) or (grades is not None and _restates(rows[name], grades)):
            reserved[name] = "a twin of the target"
        elif name in data.fields:
            continue
        elif not is_crash_table and name in crashes.columns and _repeats(rows, crashes, name):
            reserved[name] = "the same as in the crash table"
        elif keys.numbers_a_crashs_rows(rows[name], rows[CRASH]):
            reserved[name] = "numbers a crash's rows"
    return reserved


def _is_named_after(column: str, target: str | None) -> bool:
    """As INJ_SEVNAME and INJSEV_IM are after INJ_SEV."""
    stem = re.sub(r"(id|cd|code)$", "", name_key(target or "").replace(" ", ""))
    return len(stem) >= 4 and name_key(column).replace(" ", "").startswith(stem)


def _restates(column: pl.Series, grades: pl.Series) -> bool:
    """Whether the column and the target have the same few values, under other names."""
    if not 1 < column.n_unique() <= _MOST_GRADES or grades.n_unique() < 2:
        return False
    pairs = pl.DataFrame({"value": column, "grade": grades}).group_by("value", "grade").len()
    agreeing = min(pairs.group_by(side).agg(pl.col("len").max())["len"].sum() for side in ("value", "grade"))
    commonest = max(pairs.group_by("grade").agg(pl.col("len").sum())["len"])
    return bool(agreeing - commonest >= _NEARLY_ALL * (len(column) - commonest))


def _repeats(rows: pl.DataFrame, crashes: pl.DataFrame, name: str) -> bool:
    pairs = rows.select(CRASH, own=name).join(crashes.select(CRASH, crashes=name), on=CRASH)
    pairs = pairs.filter(pl.col("own").is_not_null() | pl.col("crashes").is_not_null())
    own, theirs = (as_text(pairs[side], None) for side in ("own", "crashes"))
    numbers, their_numbers = (side.cast(pl.Float64, strict=False) for side in (own, theirs))
    is_close = ((numbers - their_numbers).abs() <= 1e-6 * numbers.abs()).fill_null(False)
    return bool((own.eq_missing(theirs) | is_close).sum() >= _NEARLY_ALL * len(pairs))


def _unused_name(summary: Summary, schema: Schema, table: Table, taken: Collection[str]) -> str:
    if summary.field is None:
        name = schema.source_of(summary)
    else:
        meaning = (by_column(table.labels, summary.field) or {}).get(summary.category or "")
        name = summary_name(summary, schema.qualified(table.name, summary.field), meaning)
    while name in taken:
        name += "'"
    return name


def _with_summaries(plan: RecordPlan, schema: Schema, config: Config) -> RecordPlan:
    tables = {table.name: table for table in schema.details}

    def stated_for(summary: Summary, names: Collection[str]) -> str | None:
        return next(
            (name for name in names if summary.column and locate(name, tables[summary.table]) == summary.column), None
        )

    data, numeric, bins, allowed = config.data, [], {}, []
    for name, summary in schema.summaries.items():
        binned = stated_for(summary, data.bins)
        if binned:
            bins[name] = data.bins[binned]
        if not binned or stated_for(summary, data.numeric):
            numeric.append(name)
        if stated_for(summary, config.leakage.allow) or summary.table in config.leakage.allow:
            allowed.append(schema.source_of(summary))
    answers = {
        "data": {"numeric": [*plan.data.numeric, *numeric], "bins": plan.data.bins | bins},
        "leakage": {"allow": [*plan.leakage.allow, *allowed]},
        "tables": schema,
    }
    return RecordPlan.settled(plan, answers)
