"""Reads the columns, in any table, that hold outcomes such as a person's injury or a count of deaths."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from triage.config.plan import Plan
from triage.data.folders import TableFile
from triage.data.header import name_key
from triage.data.joining import CRASH
from triage.data.names import named_outcome
from triage.data.reader import read_header
from triage.data.stacking import match_files
from triage.data.windows import OpenTables, ReadLog, schema_of, unjoined_batches

OUTCOME_NAMES = ("injuries", "deaths", "severity", "medical care")
# A column with more distinct values than this holds no code and no count.
MOST_VALUES = 60


def outcome_cells(
    files: Sequence[TableFile], plan: Plan, ids: pl.Series, withheld: Collection[str], left_out: Collection[str]
) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Each such column's qualified name, its own name, and the distinct `value`s that each `item` has in it."""
    data, schema = plan.data, schema_of(plan)
    roles = set(map(name_key, filter(None, [data.id, data.target, data.narrative, data.weight, *left_out])))
    suspected = set(map(name_key, withheld))

    def chosen(table: str, header: Sequence[str]) -> list[str]:
        names = {column: {name_key(column), name_key(table), name_key(f"{table}.{column}")} for column in header}
        usable = [column for column in header if not names[column] & roles]
        return [column for column in usable if named_outcome(column) in OUTCOME_NAMES or names[column] & suspected]

    def distinct(batches: Iterator[pl.DataFrame], columns: list[str]) -> Iterator[tuple[str, pl.DataFrame]]:
        parts: dict[str, list[pl.DataFrame]] = {column: [] for column in columns}
        for rows in batches:
            for column in list(parts):
                cells = rows.select(item=CRASH, value=pl.col(column).cast(pl.String)).drop_nulls().unique()
                parts[column].append(cells)
                if cells["value"].n_unique() > MOST_VALUES:
                    del parts[column]
        return ((column, pl.concat(cells).unique()) for column, cells in parts.items())

    if schema is None:
        if columns := chosen("", read_header(files[0].source, data.read)):
            batches = (rows for _, rows in unjoined_batches(files, plan, columns, typed=False))
            for column, cells in distinct(_numbered(batches), columns):
                yield column, column, cells
        return
    items = ids.to_frame("item").with_columns(row=pl.int_range(pl.len()))
    for table in schema.tables:
        if columns := chosen(table.name, [column for column in table.header if column not in table.key]):
            pieces = match_files(files, schema, {table.name: table.key}, data.read)
            batches = (
                rows for _, _, rows in OpenTables(schema, plan, [], pieces, {}, ReadLog()).batches(table, columns)
            )
            for column, cells in distinct(batches, columns):
                yield (
                    schema.qualified(table.name, column),
                    column,
                    cells.join(items, "item").select("value", item="row"),
                )


def _numbered(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    start = 0
    for rows in batches:
        yield rows.with_columns(pl.int_range(start, start + len(rows)).alias(CRASH))
        start += len(rows)
