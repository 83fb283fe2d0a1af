"""Joins an agency's tables: finds the crash table and the keys, and ties every other row to its crash."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from triage.config import KEY_JOINER, Config, Data, ReadOptions
from triage.config.plan import RecordPlan
from triage.config.presets import with_preset
from triage.config.tables import Schema, Table
from triage.data import keys
from triage.data.cells import as_text
from triage.data.fields import source_columns
from triage.data.folders import Sources, TableFile, sources_name, table_files
from triage.data.header import name_key
from triage.data.reader import Source, find_column, read_table
from triage.data.readings import split_part
from triage.data.records import ROLL_UP_ADVICE, refuse_repeated_ids
from triage.data.roles import find_role
from triage.data.severities import labelled_severities
from triage.data.stacking import EDITION, Pieces, group_files, match_files, read_stacked
from triage.data.text import composed
from triage.errors import InputError
from triage.severity import DEFAULT_SCALE, Scale
from triage.severity.grading import grade, spelt_scale

CRASH = "\ufdd3crash"
"""The column of a detail table that holds its crash's whole key."""
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Joined:
    table: pl.DataFrame
    """The crash table, with the id and any lifted columns."""
    inputs: list[tuple[Source, int]]
    """Each file or frame that was named, and the rows read from it."""
    schema: Schema | None = None
    """None for one table with a row for each crash."""
    details: dict[str, pl.DataFrame] = field(default_factory=dict)
    rolls_up: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    severity_map: dict[str, str] = field(default_factory=dict)
    """The config's, with what the labels say of a target that lies in a detail table."""


def join_tables(sources: Sources, config: Config) -> tuple[Joined, Config]:
    """Read the tables, and infer how they fit together. The config comes back with any agency's preset beneath it."""
    data, rows = config.data, Counter[TableFile]()
    with table_files(sources) as files:
        if len(files) == 1:
            table = read_table(files[0].source, data.read, typed=True)
            rows[files[0]], groups = len(table), {}
            tables = {files[0].subject: table.with_columns(pl.lit("").alias(EDITION))}
        else:
            groups = group_files(files, data.read, data.target)
            tables = {name: read_stacked(pieces, data.read, rows) for name, pieces in groups.items()}
    columns = {name_key(column) for table in tables.values() for column in table.columns}
    config, notes = with_preset(config, lambda name: name_key(name) in columns)
    notes += _stacking_notes(groups)
    for name in _excluded_tables(tables, [name for name in config.data.excluded if name_key(name) not in columns]):
        notes.append(f"Left out the table {name}, as data.excluded says.")
        del tables[name]
    return _joined(tables, config, sources_name(sources), rows_by_origin(files, rows), notes), config


def _joined(
    tables: Mapping[str, pl.DataFrame], config: Config, place: str, inputs: list[tuple[Source, int]], notes: list[str]
) -> Joined:
    data = config.data
    key = keys.find_key(tables, stated_key(data, tables))
    name = _crash_table(tables, key, data)
    if tables[name].is_empty() and len(tables) > 1:
        raise InputError(f"{place}: {name} has a header but no records.")
    crashes = Table(name=name, header=tables[name].drop(EDITION).columns, key=keys.key_in(tables[name], key))
    if not key:
        return Joined(tables[name].drop(EDITION), inputs, notes=notes)

    details = _linked_tables(tables, crashes, notes)
    schema, rolls_up = _settle_key(tables, Schema(crashes=crashes, details=details), data, place, notes)
    if not details and schema.id == crashes.key[0] and not rolls_up:
        return Joined(tables[name].drop(EDITION), inputs, notes=notes)
    schema = _with_lifted_columns(tables, schema, config)
    target = _target(tables, schema, data)
    severities = _lifted_severities(tables, schema, target, config) | data.severity_map
    data = data.model_copy(update={"severity_map": severities})
    table, rows_by_table = _assemble(tables, schema, data, config.scale, target)
    if details:
        notes.append(f"Joined {', '.join(each.name for each in details)} to the crashes of {name}, by {schema.id}.")
    linking_notes, warnings = _unmatched(table[schema.id], rows_by_table)
    notes += linking_notes
    return Joined(table, inputs, schema, rows_by_table, rolls_up, notes, warnings, severities)


def join_as_planned(sources: Sources, plan: RecordPlan) -> Joined:
    """Read a run's tables again, as it read them."""
    data, schema, rows = plan.data, plan.tables, Counter[TableFile]()
    with table_files(sources) as files:
        if schema is None and len(files) == 1:
            table = read_table(files[0].source, data.read, typed=True)
            return Joined(table, [(files[0].origin, len(table))])
        if schema is None:
            pieces = pieces_of_one_table(files, plan, [], data.read)
            return Joined(read_stacked(pieces, data.read, rows).drop(EDITION), rows_by_origin(files, rows))
        matched = match_files(files, schema, {table.name: table.key for table in schema.tables}, data.read)
        tables = {name: read_stacked(pieces, data.read, rows) for name, pieces in matched.items()}
    table, details = _assemble(tables, schema, data, plan.scale, data.target)
    return Joined(table, rows_by_origin(files, rows), schema, details, bool(data.roll_up))


def pieces_of_one_table(
    files: Sequence[TableFile], plan: RecordPlan, columns: Sequence[str], options: ReadOptions
) -> Pieces:
    """Of several files, those that are like the one table of a run that joins none."""
    data = plan.data
    roles = filter(None, [data.id, data.target, *data.texts, *data.design])
    table = Table(name="crashes", header=[*roles, *source_columns(data, data.fields), *data.excluded], key=[])
    return match_files(files, Schema(crashes=table), {table.name: columns}, options)[table.name]


def locate(stated: str, table: Table) -> str | None:
    """The table's column that a config means by `Age` or by `units.Age`."""
    prefix, column = stated[: len(table.name) + 1], stated[len(table.name) + 1 :]
    qualified = find_column(column, table.header) if find_column(prefix, [f"{table.name}."]) else None
    return find_column(stated, table.header) or qualified


def locate_field(stated: str, table: Table) -> str | None:
    """As `locate`, but a part of a column, such as `Time (hour)`, is found too."""
    if column := locate(stated, table):
        return column
    whole, part = split_part(stated) or ("", "")
    return f"{column} ({part})" if (column := locate(whole, table)) else None


def joined_texts(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """For each crash, its distinct texts in alphabetical order."""
    texts = rows.select(CRASH, text=composed(pl.lit(as_text(rows[column], None)))).drop_nulls()
    return texts.group_by(CRASH).agg(pl.col("text").unique().sort().str.join("\n"))


def rows_by_origin(files: Sequence[TableFile], rows: Mapping[TableFile, int]) -> list[tuple[Source, int]]:
    origins = {id(file.origin): file.origin for file in files}
    return [(origin, sum(rows[file] for file in files if file.origin is origin)) for origin in origins.values()]


def _stacking_notes(groups: Mapping[str, Pieces]) -> list[str]:
    notes = []
    for name, pieces in groups.items():
        if len(pieces.headers) > 1:
            notes.append(f"Stacked as {name}: {', '.join(file.label for file in pieces.headers)}.")
        if partial := [c for c in pieces.header if not all(find_column(c, h) for h in pieces.headers.values())]:
            notes.append(f"Blank where a file of {name} lacks them: {', '.join(partial)}.")
    return notes


def _excluded_tables(tables: Mapping[str, pl.DataFrame], excluded: Sequence[str]) -> list[str]:
    """`casualty` names the table "DATA SA Casualty" too."""
    named = [name for name in tables if any(f" {name_key(name)}".endswith(f" {name_key(each)}") for each in excluded)]
    return named if len(named) < len(tables) else []


def stated_key(data: Data, tables: Mapping[str, pl.DataFrame]) -> list[str]:
    if data.id is None:
        return []
    is_one_column = any(find_column(data.id, table.columns) for table in tables.values())
    return [data.id] if is_one_column else data.id.split(KEY_JOINER)


def _crash_table(tables: Mapping[str, pl.DataFrame], key: list[str], data: Data) -> str:
    """The table that has a row for nearly every crash, and most nearly one."""
    if len(tables) == 1:
        return next(iter(tables))
    crashes = {
        name: keys.crash_ids(table, spelt, by_edition=True).n_unique()
        for name, table in tables.items()
        if (spelt := keys.key_in(table, key))
    }

    def merit(name: str) -> tuple[bool, float, bool, int, int]:
        table = tables[name]
        has_target = find_column(data.target or "", table.columns) is not None
        is_full = crashes[name] >= max(crashes.values()) / 2
        return is_full, min(crashes[name] / max(len(table), 1), _NEARLY_ALL), has_target, crashes[name], table.width

    return max(crashes, key=merit)


def _linked_tables(tables: Mapping[str, pl.DataFrame], crashes: Table, notes: list[str]) -> list[Table]:
    linked = []
    for name, table in tables.items():
        if name == crashes.name:
            continue
        key = keys.key_in(table, crashes.key)
        if not key and len(crashes.key) == 1:
            key = keys.key_by_values(table, keys.crash_ids(tables[crashes.name], crashes.key))
        if key:
            linked.append(Table(name=name, header=table.drop(EDITION).columns, key=key))
        else:
            notes.append(f"Left out the table {name}: it lacks the key, {KEY_JOINER.join(crashes.key)}.")
    return linked


def _settle_key(
    tables: Mapping[str, pl.DataFrame], schema: Schema, data: Data, place: str, notes: list[str]
) -> tuple[Schema, bool]:
    """Widen the key until no two crashes share it. Also says whether the crash table has several rows for a crash."""
    table, times = tables[schema.crashes.name], keys.times_of_a_crash(schema.crashes.header)
    place = f'{place}, column "{schema.id}"'

    def ids_by(schema: Schema) -> pl.Series:
        return keys.crash_ids(table, schema.crashes.key, schema.by_edition)

    keys.refuse_rounded_ids(ids := ids_by(schema), place)
    for time in keys.differing(table, ids, times)[:1]:
        if all(find_column(time, each.header) for each in schema.tables) and not keys.is_date(time):
            crashes, *details = (t.model_copy(update={"key": [*t.key, locate(time, t)]}) for t in schema.tables)
            schema = Schema(crashes=crashes, details=details)
            notes.append(f"Ids repeat from year to year, so {time} is part of the key.")
    if keys.differing(table, ids_by(schema), [EDITION]):
        schema = schema.model_copy(update={"by_edition": True})
        notes.append("Ids repeat from file to file, so the number in a file's name or folder is part of the key.")
    ids = ids_by(schema)
    keys.refuse_merging(table, ids, times, place)
    schema = schema.model_copy(update={"same_in_a_crash": times})
    if data.roll_up or ids.drop_nulls().is_unique().all():
        return schema, bool(data.roll_up)
    others = [column for column in schema.crashes.header if column not in schema.crashes.key]
    are_numbered = any(keys.numbers_a_crashs_rows(table[column], ids) for column in others)
    if data.roll_up is False or not (are_numbered or keys.agree_beyond_chance(table, ids, others)):
        advice = f"If they are different crashes, add a column to the key with a second --id. {ROLL_UP_ADVICE}"
        refuse_repeated_ids(ids.drop_nulls(), place, advice)
    notes.append("Rows that share an id are one crash's units or people, so they are joined into one record.")
    return schema, True


def _target(tables: Mapping[str, pl.DataFrame], schema: Schema, data: Data) -> str | None:
    """The target's name in the crash table, once it has been lifted there."""
    for table in schema.tables:
        column = locate(data.target, table) if data.target else find_role("target", tables[table.name])
        if column:
            return table.lifted.get(column, column)
    return None


def _lifted_severities(
    tables: Mapping[str, pl.DataFrame], schema: Schema, target: str | None, config: Config
) -> dict[str, str]:
    for table in schema.details:
        for column, name in table.lifted.items():
            if name == target:
                data = config.data.model_copy(update={"target": column})
                return labelled_severities(tables[table.name], data, config.scale)
    return {}


def _with_lifted_columns(tables: Mapping[str, pl.DataFrame], schema: Schema, config: Config) -> Schema:
    """The target, the narrative and the like may lie in any table. The crash table's own come first."""
    data, crashes = config.data, schema.crashes
    target = data.target or _target(tables, schema, data)
    stated = [target, data.narrative, *data.design, config.split.column, *config.evaluation.subgroups]
    if data.further_text and not all(locate(name, crashes) for name in data.texts):
        raise InputError(f"With data.further_text, the narrative and every further text must be in {crashes.name}.")
    wanted = [name for name in stated if name and not locate(name, crashes)]
    lacks_narrative = data.narrative is None and data.others != "ignore"
    lacks_narrative = lacks_narrative and not find_role("narrative", tables[crashes.name])
    details = []
    for table in schema.details:
        rows, columns = tables[table.name], [column for name in wanted if (column := locate(name, table))]
        if lacks_narrative and (text := find_role("narrative", rows.drop(table.key))):
            # A text that only some crashes have may be the injured's alone.
            described = keys.crash_ids(rows.drop_nulls(text), table.key, schema.by_edition).n_unique()
            if described >= _NEARLY_ALL * len(tables[crashes.name]):
                columns, lacks_narrative = [*columns, text], False
        lifted = {c: f"{table.name}.{c}" if find_column(c, crashes.header) else c for c in columns}
        details.append(table.model_copy(update={"lifted": lifted}))
    return schema.model_copy(update={"details": details})


def _assemble(
    tables: Mapping[str, pl.DataFrame], schema: Schema, data: Data, scale: Scale | None, target: str | None
) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    keyed = {}
    for table in schema.tables:
        rows = tables[table.name]
        rows = rows.rename({find_column(name, rows.columns) or name: name for name in table.header}, strict=False)
        keyed[table.name] = rows.with_columns(keys.crash_ids(rows, table.key, schema.by_edition).alias(CRASH))
    crashes = keyed.pop(schema.crashes.name)
    cells: dict[str, list[pl.DataFrame]] = {}
    for table in schema.tables[1:]:
        for column, name in table.lifted.items():
            rows = keyed[table.name]
            cells.setdefault(name, []).append(rows.select(CRASH, as_text(rows[column], data.read.decimal).alias(name)))
    for name, frames in cells.items():
        rows = pl.concat(frames).drop_nulls()
        lifted = worst_cells(rows, name, data, scale) if name == target else _one_cell(rows, name)
        crashes = crashes.join(lifted, on=CRASH, how="left", maintain_order="left")
    crashes = crashes.with_columns(pl.col(CRASH).alias(schema.id)).drop(CRASH, EDITION)
    return crashes, {name: rows.drop(EDITION) for name, rows in keyed.items()}


def _one_cell(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    if find_role("narrative", rows.select(name)) or rows[name].str.contains(r"\w \w.* \w").any():
        return joined_texts(rows, name).rename({"text": name})
    return rows.group_by(CRASH).agg(pl.col(name).max())


def worst_cells(rows: pl.DataFrame, name: str, data: Data, scale: Scale | None) -> pl.DataFrame:
    """For each crash, the severity of its worst row, as it was written."""
    cells = rows[name]
    ranks = [grade(cells, scale or spelt_scale(cells, data.severity_map), f'Column "{name}"', data.severity_map)]
    with suppress(InputError):  # On a scale of two levels, the injured must still outrank the uninjured.
        ranks.append(grade(cells, DEFAULT_SCALE, "", data.severity_map))
    return rows.sort(*map(pl.lit, ranks), name).unique(CRASH, keep="last")


def _unmatched(ids: pl.Series, details: Mapping[str, pl.DataFrame]) -> tuple[list[str], list[str]]:
    """Notes on the crashes that have no rows, and warnings of the rows that have no crash."""
    notes, warnings, crashes = [], [], ids.drop_nulls().unique()
    for name, rows in details.items():
        orphans = len(rows) - rows[CRASH].is_in(crashes.implode()).sum()
        if orphans == len(rows) > 0:
            raise InputError(
                f'No row of {name} matches a crash: its ids look like "{rows[CRASH][0]}", and the crashes\' like '
                f'"{crashes.min()!s}". Write them alike, with any leading zeros, name another key with --id, '
                "or leave that table out."
            )
        if orphans:
            warnings.append(f"{orphans:,} of the {len(rows):,} rows of {name} match no crash, and are left out.")
        if without := len(crashes) - crashes.is_in(rows[CRASH].implode()).sum():
            notes.append(f"{without:,} of the {len(crashes):,} crashes have no row in {name}.")
    return notes, warnings
