"""The one table reader: text, JSON, Parquet, Excel, SAS, Stata, SPSS, SQLite and data frames, in batches."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, timezone
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union, cast

import numpy as np
import polars as pl

from triage.config import ReadOptions
from triage.data.cells import FORMULA_START, as_text, from_objects, tidy, with_decimal_points
from triage.data.databases import SQLITE_SIGNATURE, is_address, open_sqlite, sqlite_rows, sqlite_tables
from triage.data.footer import without_footer
from triage.data.header import NUMBER, Header, distinct_names, keep_records, name_key, numbered
from triage.data.json_records import is_json, json_blocks, json_header
from triage.data.skimming import Search
from triage.data.statistical import StatisticalFile, statistical_reader
from triage.errors import InputError, suggestion

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = Union[str, Path, pl.DataFrame, "pandas.DataFrame"]
_Blocks: TypeAlias = Iterable[list[pl.Series]]


class NoRecords(InputError):
    """The file is readable, and holds only its header."""


@dataclass(frozen=True)
class _Table:
    """An opened source. `read` takes positions in the header and yields those columns, block by block."""

    header: list[str]
    read: Callable[[list[int]], _Blocks]
    separator: str | None = None
    is_numbered: bool = False
    """Whether the position after the header's last gives each record's number."""


def read_batches(
    source: Source,
    options: ReadOptions | None = None,
    *,
    columns: Sequence[str] | None = None,
    optional: Sequence[str] = (),
    batch_rows: int = 50_000,
    lenient: bool = False,
    typed: bool = False,
) -> Iterator[pl.DataFrame]:
    """Records in order, `batch_rows` at a time, every cell as trimmed text or null.

    `columns` (all by default) and any `optional` ones that are present come back under the spelling asked for.
    With `lenient`, a fault that is plainly one record's own is not refused but stated in the column `cells.FAULT`.
    With `typed`, the integer and Float64 columns of Parquet and frames stay numbers, and NaN is null.
    (A pandas frame of a few rows comes as text all the same, which is quicker and gives the same records.)
    """
    if batch_rows < 1:
        raise InputError(f"A batch needs at least one row, not {batch_rows}.")
    options, place = options or ReadOptions(), source_name(source)
    with _readable(place):
        table = _open(source, options, place, lenient)
        wanted = _positions(table.header, columns, optional, place)
        blocks = _tidied(table, wanted, table.read(list(wanted.values())), options, place, lenient, typed)
        batches = in_batches(blocks, batch_rows)
        if (first := next(batches, None)) is None and isinstance(source, str | PathLike):
            raise NoRecords(f"{place} has a header but no records.")
        yield pl.DataFrame(schema=dict.fromkeys(wanted, pl.String)) if first is None else first
        del first
        yield from batches


def read_table(
    source: Source,
    options: ReadOptions | None = None,
    *,
    columns: Sequence[str] | None = None,
    optional: Sequence[str] = (),
    typed: bool = False,
) -> pl.DataFrame:
    """All of `read_batches` as one frame."""
    batches = read_batches(source, options, columns=columns, optional=optional, batch_rows=sys.maxsize, typed=typed)
    return next(batches).rechunk()


def read_where(
    source: Source,
    options: ReadOptions | None,
    search: Search,
    pick: Callable[[Iterator[pl.DataFrame]], Iterator[pl.Series]],
) -> Iterator[tuple[pl.Series, pl.DataFrame]]:
    """The whole records that `pick` chooses, with their data rows from 1. No other record is tidied.

    `pick` is given blocks of the searched columns' untrimmed text, and gives the positions that it chooses in each.
    A block's last column, NUMBER, has the data rows. Those that it skips have a text in which nothing can be found.
    """
    options, place = options or ReadOptions(), source_name(source)
    waiting: deque[list[pl.Series]] = deque()
    numbers: deque[pl.Series] = deque()

    def offered() -> Iterator[pl.DataFrame]:
        searched, row = _positions(table.header, search.columns, (), place), 1
        width = len(table.header) + 1 if table.is_numbered else len(table.header)
        for block in table.read(list(range(width))):
            texts = pl.DataFrame({name: as_text(block[at], options.decimal, place) for name, at in searched.items()})
            texts = texts.with_columns(block.pop()) if table.is_numbered else numbered(texts, row)
            row += texts.height
            waiting.append([*block, texts[NUMBER]])
            yield texts

    def picked() -> Iterator[pl.DataFrame]:
        for positions in pick(offered()):
            block = waiting.popleft()
            if len(positions):
                yield pl.DataFrame({str(at): column for at, column in enumerate(block)})[positions]

    def gathered() -> _Blocks:
        for rows in in_batches(picked(), 10_000):
            *cells, data_rows = rows.rechunk().get_columns()
            numbers.append(data_rows)
            yield cells

    with _readable(place):
        table = _open(source, options, place, search=search)
        among = f"{place} (among the matches)"
        for records in _tidied(table, table.header, gathered(), options, among, lenient=False, typed=False):
            yield numbers.popleft(), records


def read_header(source: Source, options: ReadOptions | None = None) -> list[str]:
    """The source's column names."""
    with _readable(place := source_name(source)):
        return _open(source, options or ReadOptions(), place).header


def find_column(name: str, header: Sequence[str]) -> str | None:
    """The header's spelling of a name, ignoring case, stray spaces and underscores for spaces."""
    key = name_key(name)
    return next((column for column in header if name_key(column) == key), None)


def source_name(source: Source) -> str:
    """What messages and records call a source: its file name without folders."""
    if is_address(source):
        return "database"
    return (Path(source).name or str(source)) if isinstance(source, str | PathLike) else "data frame"


@contextmanager
def _readable(place: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{place} cannot be read: {error.strerror or error}.") from error


def _open(
    source: Source, options: ReadOptions, place: str, lenient: bool = False, search: Search | None = None
) -> _Table:
    if isinstance(source, pl.DataFrame):
        return _Table(_typed_header(source.columns, place), partial(_slices, [source]))
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        frame = _with_named_index(source)
        return _Table(_typed_header(frame.columns, place), lambda chosen: _from_pandas(frame, chosen, options))
    if not isinstance(source, str | PathLike):
        raise InputError(f"Records come as a file's path or a pandas or Polars DataFrame, not {type(source).__name__}.")
    if is_address(source):
        raise InputError("This reads files, and not a database's address. Save the table as a file, such as a CSV.")
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"{source} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    with path.open("rb") as file:
        signature = file.read(64)
    if signature.startswith(b"PAR1"):
        from triage.data.parquet import parquet_blocks, parquet_header

        names = parquet_header(path, place)
        return _Table(_typed_header(names, place), partial(parquet_blocks, path, place, options.decimal))
    if signature.startswith(SQLITE_SIGNATURE):
        return _open_sqlite(path, options, place)
    if reader := statistical_reader(signature):
        stored = StatisticalFile(path, reader, options, place)
        return _by_name(stored.header(), stored.blocks, place)
    if signature.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from triage.data.workbook import open_workbook

        return _below_header(*open_workbook(path, options, place), place)
    if is_json(path, options, place):
        return _by_name(json_header(path, options, place), partial(json_blocks, path, options, place), place)
    from triage.data.delimited import open_delimited

    header, separator, blocks = open_delimited(path, options, place, lenient, search)
    return _below_header(header, blocks, place, separator)


def _below_header(header: Header, blocks: Iterable[pl.DataFrame], place: str, separator: str | None = None) -> _Table:
    names = [re.sub(f"^'({FORMULA_START})", r"\1", name) for name in header.names if name]
    records = keep_records(without_footer(blocks, header, place), header, place)
    return _Table(names, partial(_slices, records), separator, is_numbered=True)


def _by_name(names: list[str], blocks: Callable[[list[str]], _Blocks], place: str) -> _Table:
    return _Table(_typed_header(names, place), lambda chosen: blocks([names[position] for position in chosen]))


def _open_sqlite(path: Path, options: ReadOptions, place: str) -> _Table:
    def read(chosen: list[int]) -> _Blocks:
        with open_sqlite(path) as database:
            for rows in sqlite_rows(database, tables[0])[1]:
                yield [from_objects((row[position] for row in rows), options.decimal) for position in chosen]

    with open_sqlite(path) as database:
        if len(tables := sqlite_tables(database, path)) > 1:
            raise InputError(f"{place} has several tables ({', '.join(tables)}), and this reads one. Save it as a CSV.")
        return _Table(_typed_header(sqlite_rows(database, tables[0])[0], place), read)


def _typed_header(names: Iterable[object], place: str) -> list[str]:
    header = [" ".join(str(name).split()) or f"column_{position}" for position, name in enumerate(names, 1)]
    return distinct_names(header, place)


def _slices(frames: Iterable[pl.DataFrame], chosen: list[int]) -> _Blocks:
    for frame in frames:
        for part in frame.iter_slices(50_000):
            yield [part.to_series(position) for position in chosen]


def _with_named_index(frame: "pandas.DataFrame") -> "pandas.DataFrame":
    """An index with a name, often the id, is a column, as it is once the frame is saved."""
    levels = [name for name in frame.index.names if name and not find_column(str(name), list(map(str, frame.columns)))]
    return frame.reset_index(levels) if levels else frame


def _from_pandas(frame: "pandas.DataFrame", chosen: list[int], options: ReadOptions) -> _Blocks:
    def converted(column: "pandas.Series") -> pl.Series:
        # Polars has no zone that is only an offset.
        has_offset = isinstance(zone := getattr(column.dtype, "tz", None), timezone) and zone != UTC
        if (
            has_offset
            or column.dtype == object
            or column.dtype.name.startswith(("category", "period", "interval", "Sparse"))
        ):
            return from_objects(column.tolist(), options.decimal)
        return cast("pl.Series", pl.from_pandas(column))

    # A few rows are quicker as text from Python values, unless that would widen a float32 or respell a duration.
    if len(frame) <= 16 and all(kind.kind != "m" and (kind.kind != "f" or kind.itemsize == 8) for kind in frame.dtypes):
        text = from_objects(frame.to_numpy(object).T[chosen].flat, options.decimal)
        yield [text.slice(index * len(frame), len(frame)) for index in range(len(chosen))]
        return
    for start in range(0, len(frame), 50_000):
        yield [converted(frame.iloc[start : start + 50_000, position]) for position in chosen]


def _positions(header: list[str], columns: Sequence[str] | None, optional: Sequence[str], place: str) -> dict[str, int]:
    """Each name to return, with its position in the header."""
    positions = {name_key(name): position for position, name in enumerate(header)}
    if columns is None:
        spelling = {name_key(name): name for name in optional}
        return {spelling.get(key, header[position]): position for key, position in positions.items()}
    for name in columns:
        if name_key(name) not in positions:
            raise InputError(f'{place} has no column "{name}". {suggestion(name, [found[:60] for found in header])}')
    return {name: positions[key] for name in (*columns, *optional) if (key := name_key(name)) in positions}


def _tidied(
    table: _Table, names: Iterable[str], blocks: _Blocks, options: ReadOptions, place: str, lenient: bool, typed: bool
) -> Iterator[pl.DataFrame]:
    def cells(column: pl.Series) -> pl.Series:
        # A float32 goes by its digits: widened, its 0.1 would be 0.10000000149, and no longer its CSV's number.
        if not typed or not (column.dtype.is_integer() or column.dtype == pl.Float64):
            return as_text(column, options.decimal, place)
        return column.fill_nan(None) if column.dtype.is_float() and np.isnan(column.to_numpy()).any() else column

    def frames() -> Iterator[pl.DataFrame]:
        record = 1
        for block in blocks:
            columns = dict(zip(names, map(cells, block), strict=True))
            frame = tidy(columns, place, record, delimited=table.separator is not None, lenient=lenient)
            record += frame.height
            yield frame

    return with_decimal_points(frames(), place) if table.separator == ";" and options.decimal is None else frames()


def in_batches(blocks: Iterable[pl.DataFrame], batch_rows: int) -> Iterator[pl.DataFrame]:
    """The same rows, `batch_rows` at a time."""
    waiting: list[pl.DataFrame] = []
    count = 0
    for block in blocks:
        waiting.append(block)
        count += block.height
        while count >= batch_rows:
            joined = pl.concat(waiting)
            yield joined.head(batch_rows)
            waiting, count = [joined.slice(batch_rows)], count - batch_rows
    if count:
        yield pl.concat(waiting)
