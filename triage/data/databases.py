"""Copies a database's tables to private CSV files, which are then read as any others are.

An address may hold a password, so nothing here repeats it, or repeats a driver's words about it.
"""

import csv
import inspect
import os
import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from triage.errors import ADDRESS, Arguments, InputError, Result, import_extra, suggestion

MAX_TABLES = 50
MAX_COPIED_BYTES = 20 << 30
CONNECT_SECONDS = 10
SQLITE_SIGNATURE = b"SQLite format 3\0"
_NAME_TABLES = "Name those to read by ending the address with ?table=crashes&table=units."
_POSTGRESQL_TABLES = """
    SELECT n.nspname, c.relname, c.relkind IN ('r', 'p') AND pg_table_is_visible(c.oid),
           ARRAY(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND atttypid <> 'bytea'::regtype
                   AND has_column_privilege(c.oid, attnum, 'SELECT') ORDER BY attnum),
           ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey)
                 WHERE indrelid = c.oid AND indisprimary ORDER BY attnum)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
      AND n.nspname NOT IN ('pg_catalog', 'information_schema') AND c.relname <> 'spatial_ref_sys'
      AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    ORDER BY pg_table_is_visible(c.oid) DESC, n.nspname, c.relname
"""


def is_address(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and re.match(ADDRESS, str(source)) is not None


def is_sqlite_file(source: object) -> bool:
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(path := Path(source).expanduser()):  # noqa: PTH113
        return False
    with path.open("rb") as file:
        return file.read(len(SQLITE_SIGNATURE)) == SQLITE_SIGNATURE


@contextmanager
def fetched(sources: Any) -> Iterator[Any]:
    """The same sources, with each address replaced by copies of its tables, which last as long as the block."""
    with ExitStack() as stack:

        def files(source: Any) -> list[Any]:
            if not is_address(source):
                return [source]
            return _copy_address(str(source), Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rows-"))))

        if isinstance(sources, Mapping):
            found = {name: files(source) for name, source in sources.items()}
            if several := [name for name, copies in found.items() if len(copies) > 1]:
                raise InputError(f'The database of "{several[0]}" has several tables. End its address in ?table=NAME.')
            yield {name: copies[0] for name, copies in found.items()}
        elif isinstance(sources, list | tuple):
            yield [file for source in sources for file in files(source)]
        else:
            yield files(sources) if is_address(sources) else sources


def takes_addresses(argument: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Lets a function of files be given database addresses in this argument."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function)

        @wraps(function)
        def fetching(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            call = signature.bind(*arguments, **keywords)
            call.apply_defaults()
            with fetched(call.arguments[argument]) as call.arguments[argument]:
                return function(*call.args, **call.kwargs)

        return fetching

    return decorate


def copy_sqlite(path: Path, folder: Path, wanted: Sequence[str] = ()) -> list[Path]:
    copies: list[Path] = []
    with open_sqlite(path) as database:
        for name in sqlite_tables(database, path, wanted):
            header, rows = sqlite_rows(database, name)
            with _new_file(folder, name, copies).open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file, quoting=csv.QUOTE_ALL)
                writer.writerow(header)
                for block in rows:
                    writer.writerows(block)
                    _check_size(file.tell(), name)
    return copies


@contextmanager
def open_sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)
        ) as database:
            database.executescript("PRAGMA trusted_schema = OFF; BEGIN")
            # SQLite reads the missing end of a page as zeros.
            if path.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]:
                raise sqlite3.DatabaseError("the file is cut short")
            yield database
    except (sqlite3.Error, UnicodeDecodeError) as error:
        cause = str(error).partition(" with text ")[0]  # The rest quotes a cell.
        raise InputError(f"{path.name} cannot be read as SQLite: {cause}. Copy or export it again.") from None


def sqlite_tables(database: sqlite3.Connection, path: Path, wanted: Sequence[str] = ()) -> list[str]:
    query = "SELECT name, type = 'table' FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
    found = {name: bool(is_table) for name, is_table in database.execute(query) if not name.startswith("sqlite_")}
    return _chosen(found, wanted, path.name)


def sqlite_rows(database: sqlite3.Connection, table: str) -> tuple[list[str], Iterator[list[list[Any]]]]:
    """The column names, and blocks of rows. Binary cells, such as scanned diagrams, are blank."""
    cursor = database.execute(f"""SELECT * FROM "{table.replace('"', '""')}" """)

    def blocks() -> Iterator[list[list[Any]]]:
        while rows := cursor.fetchmany(5000):
            yield [[None if isinstance(cell, bytes) else cell for cell in row] for row in rows]

    return [column[0] for column in cursor.description], blocks()


def _copy_address(address: str, folder: Path) -> list[Path]:
    base, _, query = address.partition("?")
    options = [option for option in query.split("&") if option]
    wanted = [unquote(option.removeprefix("table=")) for option in options if option.startswith("table=")]
    scheme, slashes, rest = base.partition("://")
    # SQLAlchemy's addresses name a driver after a plus.
    kind = scheme.partition("+")[0].lower() if slashes else None
    if kind == "sqlite":
        return copy_sqlite(Path(unquote(rest.removeprefix("/"))).expanduser(), folder, wanted)
    if kind in ("postgresql", "postgres"):
        others = "&".join(option for option in options if not option.startswith("table="))
        return _copy_postgresql(f"postgresql://{rest}?{others}".removesuffix("?"), folder, wanted)
    raise InputError("An address starts with postgresql:// or sqlite:///. Save any other source as a file.")


def _copy_postgresql(address: str, folder: Path, wanted: Sequence[str]) -> list[Path]:
    """All tables are copied as they stood at one moment, by a transaction that cannot write."""
    psycopg = import_extra("psycopg", "sources")
    sql, copies, name = psycopg.sql, list[Path](), ""
    try:
        with _connect(psycopg, address) as database:
            database.read_only, database.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
            database.execute("SET DateStyle = ISO; SET lock_timeout = '60s'")
            tables: dict[str, Any] = {}
            for row in database.execute(_POSTGRESQL_TABLES):
                tables[f"{row[0]}.{row[1]}"] = (*row[:2], False, *row[3:])
                tables.setdefault(row[1], row)
            for name in _chosen({name: row[2] for name, row in tables.items()}, wanted, "The PostgreSQL database"):
                schema, table, _, columns, key = tables[name]
                cells = [sql.SQL("{0}::text AS {0}").format(sql.Identifier(column)) for column in columns]
                # A fixed order gives the same rows the same hash, and the same splits.
                order = [sql.Identifier(table, column) for column in key if column in columns]
                order += [sql.SQL('{}::text COLLATE "C"').format(sql.Identifier(table, c)) for c in columns if not key]
                statement = sql.SQL(
                    "COPY (SELECT {} FROM {} ORDER BY {}) TO STDOUT (FORMAT csv, HEADER, FORCE_QUOTE *)"
                )
                filled = statement.format(
                    sql.SQL(", ").join(cells), sql.Identifier(schema, table), sql.SQL(", ").join([*order, sql.SQL("1")])
                )
                with database.cursor().copy(filled) as rows, _new_file(folder, table, copies).open("wb") as file:
                    size = 0
                    for row in rows:
                        size += file.write(row)
                        _check_size(size, name)
    except psycopg.Error as error:
        raise InputError(
            f'PostgreSQL could not give "{name or "its tables"}" ({type(error).__name__}). '
            "Check that this account can select from it, and try again."
        ) from None
    return copies


def _connect(psycopg: Any, address: str) -> Any:
    # With a stray @, the driver would take the rest of the password for a host, and look that up.
    if address.partition("?")[0].count("@") > 1 or re.match(r"postgresql://[^/@]*/[^?]*@", address):
        cause = "the address has a / or @ in its user name or password. Write them as %2F and %40"
    else:
        try:
            stated = psycopg.conninfo.conninfo_to_dict(address)
            return psycopg.connect(**{"connect_timeout": CONNECT_SECONDS} | stated | {"client_encoding": "UTF8"})
        except (psycopg.ProgrammingError, UnicodeError):
            cause = "the address is not like postgresql://user@host:5432/database. Write a % in it as %25"
        except psycopg.Error as error:
            cause = _connection_fault(str(error))
    raise InputError(f"The PostgreSQL database cannot be opened: {cause}.")


def _connection_fault(message: str) -> str:
    if re.search(r"password|authentication|role .* does not exist|pg_hba", message):
        return "the user or password was refused. Give the password in PGPASSWORD or ~/.pgpass"
    if re.search(r"database .* does not exist", message):
        return "the server has no database of that name. Check the end of the address"
    if re.search(r"SSL|certificate", message):
        return "no encrypted connection could be made. Check sslmode and the certificates"
    return "the server did not answer. Check the host and the port"


def _chosen(found: Mapping[str, bool], wanted: Sequence[str], place: str) -> list[str]:
    """`found` says of each table or view whether it is read by default."""
    folded = {name.casefold(): name for name in found}
    for name in wanted:
        if name.casefold() not in folded:
            raise InputError(f'{place} has no table "{name}" that can be read. {suggestion(name, found)}')
    names = [name if name in found else folded[name.casefold()] for name in wanted]
    names = list(dict.fromkeys(names)) or [name for name, by_default in found.items() if by_default]
    if not names:
        raise InputError(f"{place} has no table that can be read. Views are read only if named. {_NAME_TABLES}")
    if len(names) > MAX_TABLES:
        raise InputError(f"{place} has {len(names):,} tables, over the limit of {MAX_TABLES}. {_NAME_TABLES}")
    return names


def _new_file(folder: Path, table: str, copies: list[Path]) -> Path:
    """No table's name decides which folder is written to."""
    stem = re.sub(r"[^\w -]", "_", table)[:100]
    while any(copy.stem.casefold() == stem.casefold() for copy in copies):
        stem += "_"
    folder.mkdir(exist_ok=True)
    copies.append(folder / f"{stem}.csv")
    return copies[-1]


def _check_size(size: int, table: str) -> None:
    if size > MAX_COPIED_BYTES:
        raise InputError(f'"{table}" is over the limit of {MAX_COPIED_BYTES >> 30} GB. Name a view of part of it.')
