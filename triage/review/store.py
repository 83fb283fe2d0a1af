"""A queue's folder and its SQLite file.

`definition`, `items` and `events` are the record and are only ever added to. `work` and `tally` follow from them,
and let the next record be found without a scan. `claims` says who is looking at what.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict

from triage.audit.outputs import reviews_path
from triage.errors import CheckFailed, InputError
from triage.review.question import Question

DATABASE = "queue.sqlite"
OLDEST_SQLITE = (3, 24)
"""The first with `ON CONFLICT ... DO UPDATE`."""
_OLDEST_FOR_FIRST_RELEASE = (3, 35)  # The triggers in a queue from 0.1.0 name no conflict target.
WANTED = "status IN ('open', 'second')"
_NEVER_CHANGED = "".join(
    f"CREATE TRIGGER {table}_{verb} BEFORE {verb} ON {table} BEGIN SELECT RAISE(ABORT, 'append-only'); END;"
    for table in ("definition", "items", "events")
    for verb in ("update", "delete")
)
TABLES = """
CREATE TABLE definition (content TEXT NOT NULL);
CREATE TABLE items (item INTEGER PRIMARY KEY, position INTEGER, needed INTEGER, record_id TEXT, content TEXT);
CREATE TABLE events (
    number INTEGER PRIMARY KEY, kind TEXT, item INTEGER, reviewer TEXT, grade TEXT, note TEXT, seconds REAL,
    informed INTEGER, via TEXT, at TEXT, withdraws INTEGER, hash TEXT);
CREATE TABLE work (item INTEGER PRIMARY KEY, position INTEGER, needed INTEGER, record_id TEXT, status TEXT, grade TEXT);
CREATE TABLE claims (item INTEGER, reviewer TEXT, since REAL, until REAL, PRIMARY KEY (item, reviewer));
CREATE TABLE tally (name TEXT PRIMARY KEY, count INTEGER);
"""
ONCE_FILLED = f"""
INSERT INTO work SELECT item, position, needed, record_id, 'open', NULL FROM items;
INSERT INTO tally SELECT 'open', count(*) FROM work;
CREATE INDEX wanted ON work (position) WHERE {WANTED};
CREATE INDEX disputed ON work (position) WHERE status = 'disputed';
CREATE INDEX by_item ON events (item);
CREATE INDEX by_reviewer ON events (reviewer, via);
CREATE INDEX withdrawn ON events (withdraws) WHERE withdraws IS NOT NULL;
CREATE INDEX by_claimant ON claims (reviewer, since);
CREATE VIEW standing AS SELECT * FROM events AS given
    WHERE kind != 'undo' AND NOT EXISTS (SELECT 1 FROM events WHERE withdraws = given.number);
CREATE TRIGGER count_status AFTER UPDATE OF status ON work BEGIN
    INSERT INTO tally VALUES (old.status, -1), (new.status, 1)
        ON CONFLICT (name) DO UPDATE SET count = count + excluded.count;
END;
CREATE TRIGGER count_reviewer AFTER INSERT ON events BEGIN
    INSERT INTO tally VALUES ('by ' || new.reviewer, CASE new.kind WHEN 'undo' THEN -1 ELSE 1 END)
        ON CONFLICT (name) DO UPDATE SET count = count + excluded.count;
END;
{_NEVER_CHANGED}
"""


class Definition(BaseModel):
    """What a queue is. Its hash starts the chain of reviews."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    question: Question
    parent: str | None
    """The digest of the run, or of whatever else the records came from."""
    items: str
    """The digest of the records as reviewers see them."""
    files: dict[str, str]
    """The digests of further tables in the folder."""
    fields: list[str]
    twice: float
    seed: int
    synthetic: bool
    about: dict[str, Any]


def queue_beside(path: Path | str) -> Path:
    """Where the queue of a batch, run, cohort or study lives."""
    path = Path(path).expanduser()
    return reviews_path(path.resolve() if path.is_dir() else path)


def is_queue(path: Path | str) -> bool:
    return (Path(path).expanduser() / DATABASE).is_file()


def connect(folder: Path) -> sqlite3.Connection:
    """Open a queue's database; on read-only media, for reading alone."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise _too_old(folder, OLDEST_SQLITE)
    try:
        return _open(folder / DATABASE, "mode=rw")
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            raise
        # Even a reader makes files beside the database, unless told that it is immutable. That ignores the
        # write-ahead log, which holds the last answers of a server that was killed.
        if (log := folder / f"{DATABASE}-wal").is_file() and log.stat().st_size:
            raise InputError(
                f"{folder} is read-only, and its newest reviews are still in {log.name}, which SQLite cannot "
                "read there. Copy the whole folder, with what it belongs to, to a writable disk."
            ) from error
        return _open(folder / DATABASE, "mode=ro&immutable=1")


def _open(file: Path, options: str) -> sqlite3.Connection:
    address = f"file:{quote(bytes(file), safe='')}?{options}"
    database = sqlite3.connect(address, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
    database.row_factory = sqlite3.Row
    try:
        database.executescript("PRAGMA trusted_schema = OFF; PRAGMA synchronous = FULL; SELECT 1 FROM sqlite_master;")
    except sqlite3.Error:
        database.close()
        raise
    return database


def _too_old(folder: Path, needed: tuple[int, int]) -> InputError:
    return InputError(
        f"{folder} needs SQLite {needed[0]}.{needed[1]} or later, and this Python has {sqlite3.sqlite_version}. "
        "Use a Python with a newer one, such as conda-forge's."
    )


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn SQLite's errors into ours."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if any(
            word in getattr(error, "sqlite_errorname", "") for word in ("BUSY", "FULL", "READONLY", "OPEN", "IOERR")
        ):
            raise InputError(f"{folder} cannot be used: {error}. Check its disk and owner, and try again.") from error
        if "syntax error" in str(error) and sqlite3.sqlite_version_info < _OLDEST_FOR_FIRST_RELEASE:
            raise _too_old(folder, _OLDEST_FOR_FIRST_RELEASE) from error
        raise CheckFailed(f"{folder} is damaged: {error}. Restore it from a copy.") from error
