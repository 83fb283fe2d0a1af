"""Keys: which columns name a crash, and whether the rows that share one are truly of one crash."""

import math
import re
from collections.abc import Mapping, Sequence

import polars as pl

from triage.data.cells import as_text
from triage.data.reader import find_column
from triage.data.roles import find_role, words_of
from triage.data.stacking import EDITION
from triage.errors import InputError, suggestion

# 2.01E+12 as a spreadsheet shows it, the same saved again as digits, and a longer id cut to 15 digits.
_ROUNDED = r"^(?:\d(?:[.,]\d+)?[eE]\+\d+|\d[.,]\d+[eE]\d+|[1-9]\d{5,}0{6})$"
_CUT = r"^[1-9]\d{14,}0$"
_WHEN = r"((crash|accident|acc|collision|incident|case|report|data) ?)?(year|yr|date|date ?time)( of (crash|accident))?"
_BY_CHANCE = 1e-9


def crash_ids(table: pl.DataFrame, key: Sequence[str], by_edition: bool = False) -> pl.Series:
    """One text for each row's key, null if a part of it is blank. Parts are joined by `|`."""
    parts = [as_text(table[column], None).str.replace(r"^(\d+)\.0$", "${1}") for column in key]
    if len(parts) == 1 and not by_edition:
        return parts[0]
    ids = pl.concat_str((pl.lit(part.str.replace_all(r"[\\|]", r"\${0}")) for part in parts), separator="|")
    if by_edition:
        ids = pl.when(pl.col(EDITION) == "").then(ids).otherwise(pl.concat_str(EDITION, ids, separator="|"))
    return table.select(ids).to_series()


def find_key(tables: Mapping[str, pl.DataFrame], stated: Sequence[str]) -> list[str]:
    """The stated key, or else the id that most tables share. One table need have none."""
    if stated:
        if not any(key_in(table, stated) for table in tables.values()):
            header = [column for table in tables.values() for column in table.columns if column != EDITION]
            name = next((name for name in stated if not find_column(name, header)), " and ".join(stated))
            raise InputError(f'data.id: the table has no column "{name}". {suggestion(name, header)}')
        return list(stated)
    named = [column for table in tables.values() if (column := find_role("id", table))]
    if len(tables) == 1:
        return named
    every = dict.fromkeys(column for table in tables.values() for column in table.columns if column != EDITION)

    def merit(name: str) -> tuple[bool, bool, int, float]:
        holders = [table[column] for table in tables.values() if (column := find_column(name, table.columns))]
        if len(holders) < 2:
            return False, False, 0, 0
        variety = max(column.n_unique() / max(len(column), 1) for column in holders)
        return variety > 0.05, name in named, len(holders), variety

    best = max(every, key=merit)
    if merit(best)[0]:
        return [best]
    if named:
        return named[:1]
    raise InputError(f"No column is a key of {', '.join(tables)}. Name the crash's id with --id or data.id.")


def key_in(table: pl.DataFrame, key: Sequence[str]) -> list[str]:
    """The table's spelling of the key, or nothing if it lacks a part."""
    spelt = [column for name in key if (column := find_column(name, table.columns))]
    return spelt if len(spelt) == len(key) else []


def key_by_values(table: pl.DataFrame, ids: pl.Series) -> list[str]:
    """The column that holds these ids under another name. Short numbers would match by chance, so it must be an id."""
    known = ids.drop_nulls().unique()
    is_distinctive = known.str.len_chars().median() >= 6 if len(known) else False  # type: ignore[operator]
    for column in table.drop(EDITION):
        if is_distinctive or find_role("id", column.to_frame()):
            values = crash_ids(table, [column.name]).drop_nulls().unique()
            if len(values) > 1 and values.is_in(known.implode()).sum() > 0.8 * len(values):
                return [column.name]
    return []


def times_of_a_crash(header: Sequence[str]) -> list[str]:
    """The columns that give the crash's year or date, years first."""
    columns = [column for column in header if re.fullmatch(_WHEN, words_of(column))]
    return sorted(columns, key=is_date)


def refuse_rounded_ids(ids: pl.Series, place: str) -> None:
    repeated = ids.filter(ids.is_duplicated()).drop_nulls().unique().sort()
    rounded = repeated.filter(repeated.str.contains(_ROUNDED))
    # One round number among many ids may be chance.
    if not rounded.str.contains("[eE]").any() and len(rounded) < len(repeated) / 2:
        rounded = rounded.clear()
    if len(repeated) > 5 and repeated.str.contains(_CUT).all():
        rounded = repeated
    if len(rounded):
        raise InputError(
            f'{place}: {ids.is_in(rounded.implode()).sum():,} rows have ids such as "{rounded[0]}", which a '
            "spreadsheet has rounded, so different crashes share them. Get the file again and do not save it from a "
            "spreadsheet, or name another key with --id."
        )


def differing(table: pl.DataFrame, ids: pl.Series, columns: Sequence[str]) -> list[str]:
    """Those of the columns that hold two values among the rows of some id. Blanks are no values."""
    shared = table.select(columns).filter(ids.is_duplicated() & ids.is_not_null()) if columns else pl.DataFrame()
    if shared.is_empty():
        return []
    groups = shared.group_by(ids.filter(ids.is_duplicated() & ids.is_not_null()).alias(EDITION + " id"))
    varies = groups.agg(pl.col(name).min() != pl.col(name).max() for name in columns)
    return [name for name in columns if varies[name].any()]


def refuse_merging(table: pl.DataFrame, ids: pl.Series, times: Sequence[str], place: str) -> None:
    """Refuse ids that were rounded, or that crashes of different dates share."""
    refuse_rounded_ids(ids, place)
    for column in differing(table, ids, times):
        raise InputError(
            f'{place}: rows that share an id differ in "{column}", so they are of different crashes. In a run, add it '
            f'to the key with a second --id "{column}". To score, give each year by itself.'
        )


def agree_beyond_chance(table: pl.DataFrame, ids: pl.Series, columns: Sequence[str]) -> bool:
    """Whether rows that share an id agree in some columns as the rows of different crashes would not."""
    repeats, varying = ids.count() - ids.drop_nulls().n_unique(), differing(table, ids, columns)
    log_chance = 0.0
    for name in columns:
        if name not in varying:
            shares = table[name].alias("value").value_counts()["count"] / len(table)
            log_chance += repeats * math.log((shares**2).sum())
    return log_chance < math.log(_BY_CHANCE)


def numbers_a_crashs_rows(column: pl.Series, ids: pl.Series) -> bool:
    """Whether it counts 1, 2, 3 within nearly every crash that has several rows, as a unit's number does."""
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.has_nulls() or numbers.min() != 1:
        return False
    number, rows = pl.col("number"), pl.col("rows")
    crashes = pl.DataFrame({"id": ids, "number": numbers}).group_by("id")
    several = crashes.agg(rows=pl.len(), last=number.max(), total=number.sum()).filter(rows > 1)
    counted = several.filter(last=rows, total=rows * (rows + 1) / 2)
    return len(counted) >= max(0.95 * len(several), 10)


def is_date(column: str) -> bool:
    return "date" in column.lower()
