"""The hash chain: parent digest and records, then each review in turn.

A chain cannot show that its own end was cut off, so the newest link is also noted in a file of its own.
"""

import hashlib
import json
import os
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

HEAD = "HEAD"


class Link(NamedTuple):
    number: int
    hash: str


def origin(database: sqlite3.Connection) -> Link:
    content = "".join(str(row[0]) for row in database.execute("SELECT content FROM definition"))
    return Link(0, hashlib.sha256(content.encode()).hexdigest())


def head(database: sqlite3.Connection) -> Link:
    last = database.execute("SELECT number, hash FROM events ORDER BY number DESC LIMIT 1").fetchone()
    return Link(*last) if last else origin(database)


def following(previous: Link, event: Sequence[Any]) -> Link:
    """`event` is a row of `events` without its number and hash."""
    content = json.dumps([*previous, *event], default=repr)
    return Link(previous.number + 1, hashlib.sha256(content.encode()).hexdigest())


def items_digest(database: sqlite3.Connection) -> str:
    digest = hashlib.sha256()
    for item, position, needed, record_id, content in database.execute("SELECT * FROM items ORDER BY item"):
        digest.update(f"{item} {position} {needed} {json.dumps(record_id, default=repr)} {content}\n".encode())
    return digest.hexdigest()


def note_head(folder: Path, link: Link) -> None:
    """Called after a commit, so a crash can leave the note behind the chain but never ahead of it."""
    # One short write in place: unlike replacing the file, it cannot leave an empty one after a power cut.
    descriptor = os.open(folder / HEAD, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
    try:
        os.write(descriptor, f"{link.number:012} {link.hash}\n".encode())
        if not link.number:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def noted_head(folder: Path) -> Link | None:
    if not (folder / HEAD).is_file():
        return None
    with (folder / HEAD).open("rb") as file:
        found = re.fullmatch(rb"(\d{12}) ([0-9a-f]{64})\n", file.read(100))
    return Link(int(found[1]), found[2].decode()) if found else None


def tail_problem(database: sqlite3.Connection, noted: Link | None) -> str | None:
    """Why the chain does not reach the link that was last noted, if it does not."""
    if noted is None:
        return f"{HEAD} is missing or changed, so reviews may have been cut from the end"
    if noted.number > (last := head(database)).number:
        return f"reviews are missing from the end: {noted.number:,} were recorded and {last.number:,} remain"
    found = database.execute("SELECT number, hash FROM events WHERE number = ?", [noted.number]).fetchone()
    return None if noted == (Link(*found) if found else origin(database)) else f"the chain does not lead to {HEAD}"
