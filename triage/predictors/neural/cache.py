"""Work that outlives a stopped job: model answers and fine-tuning checkpoints, readable by their owner only."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triage.data.permissions import private_folder
from triage.errors import InputError

VARIABLE = "TRIAGE_CACHE_DIR"


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@contextmanager
def cache_folder(name: str) -> Iterator[Path]:
    """A private folder. Trouble with the disk inside the block becomes a message."""
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get(VARIABLE) or shared / "crash-triage") / name
    try:
        yield private_folder(folder)
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"The cache in {folder} cannot be used: {error}. Delete it, or set {VARIABLE} to another folder."
        ) from error


@dataclass(frozen=True)
class AnswerCache:
    """Responses by the fingerprint of their request. No prompt is stored."""

    database: sqlite3.Connection

    def get(self, key: str) -> Any:
        row = self.database.execute("SELECT response FROM answers WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def put(self, key: str, response: Any) -> None:
        self.database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", (key, json.dumps(response)))


@contextmanager
def answer_cache(*, lasting: bool) -> Iterator[AnswerCache]:
    if not lasting:
        yield from _opened(":memory:")
        return
    with cache_folder("answers") as folder:
        (file := folder / "answers.sqlite").touch(mode=0o600)
        yield from _opened(file)


def _opened(file: Path | str) -> Iterator[AnswerCache]:
    with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, response TEXT NOT NULL)")
        yield AnswerCache(database)
