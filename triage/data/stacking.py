"""Finds which files are pieces of one table, such as its years, and reads them as one."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from triage.config import ReadOptions
from triage.config.tables import Schema, Table
from triage.data.cells import as_text
from triage.data.folders import TableFile
from triage.data.header import every_column, name_key
from triage.data.reader import NoRecords, find_column, read_batches, read_header, read_table
from triage.errors import InputError, suggestion

EDITION = "\ufdd3edition"
"""The column that says which year's files a row came from. Unicode reserves its first mark."""
_SAME_TABLE, _SAME_NAMED_TABLE = 0.7, 0.3


@dataclass
class Pieces:
    """The files of one table."""

    headers: dict[TableFile, list[str]] = field(default_factory=dict)

    @property
    def header(self) -> list[str]:
        return every_column(self.headers.values())


def group_files(files: Sequence[TableFile], options: ReadOptions, target: str | None) -> dict[str, Pieces]:
    """By a name for each table. Files are of one table if they are named alike or have nearly the same columns."""
    groups: list[Pieces] = []
    for file in files:
        header = read_header(file.source, options)
        group = next((group for group in groups if _belongs(file, header, group, target)), None)
        if group is None:
            groups.append(group := Pieces())
        group.headers[file] = header
    firsts = [next(iter(group.headers)) for group in groups]
    subjects = Counter(name_key(file.subject) for file in firsts)
    names = [file.subject if subjects[name_key(file.subject)] == 1 else file.label for file in firsts]
    return dict(zip(names, groups, strict=True))


def _belongs(file: TableFile, header: list[str], group: Pieces, target: str | None) -> bool:
    for other, columns in group.headers.items():
        overlap = _overlap(header, columns)
        if name_key(file.subject) == name_key(other.subject) and overlap >= _SAME_NAMED_TABLE:
            return True
        # In narrow tables, a few shared names such as the key, age and sex prove nothing, but the target does.
        share_target = all(find_column(target or "severity", each) for each in (header, columns))
        if overlap == 1 or (overlap >= _SAME_TABLE and (len(header) >= 10 or share_target)):
            return True
    return False


def _overlap(header: Collection[str], other: Collection[str]) -> float:
    first, second = set(map(name_key, header)), set(map(name_key, other))
    return len(first & second) / max(len(first | second), 1)


def match_files(
    files: Sequence[TableFile], schema: Schema, needed: Mapping[str, Sequence[str]], options: ReadOptions
) -> dict[str, Pieces]:
    """The files of each table in `needed`, which has the columns that it must hold. Other files are passed over."""
    matched = {name: Pieces() for name in needed}
    for file in files:
        header = read_header(file.source, options)
        table = max(schema.tables, key=lambda table: _likeness(file, header, table))
        if table.name in needed and (len(files) == 1 or _likeness(file, header, table) > 0):
            matched[table.name].headers[file] = header
    for name, columns in needed.items():
        if not (header := matched[name].header):
            raise InputError(
                f'The run reads the table "{name}", and nothing that was given is like it. It has the columns '
                f"{', '.join(columns[:6])}. Give all of these tables together: {', '.join(needed)}."
            )
        for column in columns:
            if find_column(column, header) is None:
                place = next(iter(matched[name].headers)).label
                raise InputError(f'{place} has no column "{column}". {suggestion(column, header)}')
    return matched


def _likeness(file: TableFile, header: list[str], table: Table) -> float:
    """0 for a file that is not of this table."""
    named = name_key(table.name) in (name_key(file.subject), name_key(file.label))
    known = sum(find_column(column, table.header) is not None for column in header)
    if named and known:
        return 1 + _overlap(header, table.header)
    has_key = all(find_column(column, header) for column in table.key)
    resembles = known - len(table.key) >= max((len(header) - len(table.key)) / 2, 1)
    return _overlap(header, table.header) if has_key and resembles else 0


def read_stacked(pieces: Pieces, options: ReadOptions, rows: Counter[TableFile]) -> pl.DataFrame:
    """The whole table, blank where a file lacks a column. `rows` is given each file's number of rows."""
    header, frames = pieces.header, []
    for file in pieces.headers:
        with suppress(NoRecords):
            frames.append(read_table(file.source, options, optional=header, typed=True))
            frames[-1] = frames[-1].with_columns(pl.lit(file.edition).alias(EDITION))
            rows[file] = len(frames[-1])
    if not frames:
        return pl.DataFrame(schema=dict.fromkeys([*header, EDITION], pl.String))
    for name in header:
        if len({frame[name].dtype for frame in frames if name in frame}) > 1:
            frames = [_with_text(frame, name, options) for frame in frames]
    return pl.concat(frames, how="diagonal")


def _with_text(frame: pl.DataFrame, name: str, options: ReadOptions) -> pl.DataFrame:
    return frame.with_columns(as_text(frame[name], options.decimal)) if name in frame else frame


def stream_stacked(
    pieces: Pieces, columns: Sequence[str], options: ReadOptions, batch_rows: int
) -> Iterator[tuple[TableFile, pl.DataFrame]]:
    """These columns of the table, in batches. The first is empty, so that even an empty table has one."""
    yield next(iter(pieces.headers)), pl.DataFrame(schema=dict.fromkeys([*columns, EDITION], pl.String))
    for file, header in pieces.headers.items():
        present = [name for name in columns if find_column(name, header)]
        blanks = [pl.lit(None, pl.String).alias(name) for name in columns if name not in present]
        with suppress(NoRecords):
            batches = read_batches(file.source, options, columns=present or None, batch_rows=batch_rows, typed=True)
            for batch in batches:
                yield file, batch.with_columns(*blanks, pl.lit(file.edition).alias(EDITION))
