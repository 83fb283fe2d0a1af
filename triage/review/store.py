"""A queue's folder and its SQLite file.

`definition`, `items` and `events` are the record and are only ever added to. `work` and `tally` follow from them,
and let the next record be found without a scan. `claims` says who is looking at what.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from triage.audit.outputs import reviews_path
from triage.errors import CheckFailed, InputError
from triage.review.question import Question

DATABASE = "queue.sqlite"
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
    INSERT INTO tally VALUES (old.status, -1), (new.status, 1) ON CONFLICT DO UPDATE SET count = count + excluded.count;
END;
CREATE TRIGGER count_reviewer AFTER INSERT ON events BEGIN
    INSERT INTO tally VALUES ('by ' || new.reviewer, iif(new.kind = 'undo', -1, 1))
        ON CONFLICT DO UPDATE SET count = count + excluded.count;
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
    database = sqlite3.connect(folder / DATABASE, timeout=60, isolation_level=None, check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.executescript("PRAGMA synchronous = FULL; PRAGMA trusted_schema = OFF;")
    return database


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
        raise CheckFailed(f"{folder} is damaged: {error}. Restore it from a copy.") from error
