"""An open queue: reading what people answered, and adding to it."""

import json
import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import ValidationError

from triage.data.digests import file_digest
from triage.errors import CheckFailed, InputError
from triage.review import chain, store

MAX_NOTE = 2_000
_SOURCES = {"open": "open", "disputed": "open", "second": "reviewer", "done": "reviewer", "adjudicated": "adjudicated"}


class Submission(NamedTuple):
    """One answer, on its way in."""

    item: int
    grade: str
    note: str | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Progress:
    records: int
    open: int
    disputed: int
    second: int
    """Records that have an answer and want another. Their first answer stands meanwhile."""

    @property
    def settled(self) -> int:
        return self.records - self.open - self.disputed

    @property
    def finished(self) -> bool:
        return self.settled == self.records


@dataclass(frozen=True)
class Conflict:
    record_id: str
    given: str
    earlier: str
    by: str


@dataclass
class Recorded:
    added: int = 0
    unchanged: int = 0
    disagreements: list[Conflict] = field(default_factory=list)
    """Recorded, and different from someone else's answer."""
    refused: list[Conflict] = field(default_factory=list)
    """Not recorded, as they differ from this reviewer's own earlier answer or from an adjudication."""


def verdict(standing: Sequence[sqlite3.Row], needed: int) -> tuple[str, str | None]:
    """A record's status and grade, from its answers that have not been undone."""
    if rulings := [event["grade"] for event in standing if event["kind"] == "ruling"]:
        return "adjudicated", rulings[-1]
    if len(grades := {event["grade"] for event in standing}) != 1:
        return "disputed" if grades else "open", None
    return "done" if len(standing) >= needed else "second", grades.pop()


def reviewer_name(name: str) -> str:
    """Names are kept in lower case, so that one person cannot second their own answer as "Ana" and "ana"."""
    if not re.fullmatch(r"\w[\w .,@'’-]{0,63}", tidy := " ".join(name.lower().split())):
        raise InputError(f"{name[:70]!r} cannot name a reviewer. Use up to 64 letters, digits, spaces and . , @ ' -")
    return tidy


class Queue:
    """Threads and processes may share one. Whatever a method wrote is on disk when it returns."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().resolve()
        if not store.is_queue(self.path):
            raise InputError(f"{path} is not a review queue. Check the path.")
        self._lock = threading.RLock()
        with store.explained(self.path):
            self.database = store.connect(self.path)
            self.digest = chain.origin(self.database).hash
        try:
            self.definition = store.Definition.model_validate_json(self.rows("SELECT content FROM definition")[0][0])
        except (ValidationError, IndexError):
            raise CheckFailed(f"{path} is damaged, or from a newer crash-triage. Restore it, or upgrade.") from None
        self.question = self.definition.question

    def close(self) -> None:
        self.database.close()

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock, store.explained(self.path):
            return self.database.execute(query, values).fetchall()

    def frame(self, query: str, *values: Any, **schema: Any) -> pl.DataFrame:
        with self._lock, store.explained(self.path):
            cursor, parts = self.database.execute(query, values), [pl.DataFrame(schema=schema)]
            while rows := cursor.fetchmany(50_000):
                parts.append(pl.DataFrame(list(map(tuple, rows)), schema, orient="row"))
        return pl.concat(parts)

    @property
    def head(self) -> chain.Link:
        """The number of events and the newest one's hash, which stands for the queue and all its reviews."""
        with self._lock, store.explained(self.path):
            return chain.head(self.database)

    def progress(self) -> Progress:
        query = "SELECT * FROM tally WHERE name NOT LIKE 'by %'"
        counts = dict.fromkeys(_SOURCES, 0) | {row["name"]: row["count"] for row in self.rows(query)}
        return Progress(sum(counts.values()), counts["open"], counts["disputed"], counts["second"])

    def settled(self) -> pl.DataFrame:
        """Each record as given: `item`, `record_id`, `position`, `status`, `grade` (null while open) and `source`."""
        query = "SELECT item, record_id, position, status, grade FROM work ORDER BY item"
        table = self.frame(query, item=int, record_id=str, position=int, status=str, grade=str)
        return table.with_columns(source=pl.col("status").replace(_SOURCES))

    def answers(self) -> pl.DataFrame:
        """Every answer that stands, oldest first. `kind` is "answer", or "ruling" for an adjudicator's."""
        schema = {"item": int, "record_id": str, "reviewer": str, "kind": str, "grade": str, "note": str}
        schema |= {"seconds": float, "informed": int, "via": str, "at": str}
        query = f"SELECT {', '.join(schema).replace('grade', 's.grade')} FROM standing s JOIN work USING (item)"
        return self.frame(f"{query} ORDER BY number", **schema).cast({"informed": bool})

    def contents(self, items: Iterable[int]) -> pl.DataFrame:
        """What reviewers see of these records, in this order: `narrative`, and `fields` as a list."""
        query = "SELECT content FROM json_each(?) CROSS JOIN items ON item = value ORDER BY key"
        shown = pl.Struct({"narrative": pl.String, "fields": pl.List(pl.String)})
        return self.frame(query, json.dumps(list(items)), content=str)["content"].str.json_decode(shown).struct.unnest()

    def table(self, name: str) -> pl.DataFrame:
        """One of the tables that the queue was made with."""
        file = self.path / f"{name}.parquet"
        if not file.is_file() or file_digest(file) != self.definition.files.get(file.name):
            raise CheckFailed(f"{file} is missing or changed. Restore it from a copy.")
        return pl.read_parquet(file, glob=False, hive_partitioning=False)

    def record(
        self,
        reviewer: str,
        answers: Mapping[str, str] | Iterable[Submission],
        *,
        adjudicate: bool = False,
        replace: bool = False,
        via: str = "code",
    ) -> Recorded:
        """Add answers, by record id or as `Submission`. Giving the same ones again changes nothing.

        `replace` withdraws this reviewer's earlier answer, or an earlier adjudication, where the new one differs.
        """
        reviewer, kind, done = reviewer_name(reviewer), "ruling" if adjudicate else "answer", Recorded()
        with self.writing():
            for given in self._by_id(answers) if isinstance(answers, Mapping) else answers:
                standing = self.standing(given.item)
                own = [e for e in standing if e["kind"] == kind and (adjudicate or e["reviewer"] == reviewer)]
                if own and own[0]["grade"] == given.grade and given.note in (None, own[0]["note"]):
                    done.unchanged += 1
                    continue
                if own and own[0]["grade"] != given.grade and not replace:
                    done.refused.append(self._conflict(given, own[0]))
                    continue
                for event in own:
                    self.withdraw(event, reviewer, via)
                    given = given._replace(seconds=given.seconds or event["seconds"])
                self.append(kind, reviewer, given, via)
                done.added += 1
                differing = [e for e in standing if e["grade"] != given.grade and e not in own]
                if differing and not adjudicate:
                    done.disagreements.append(self._conflict(given, differing[-1]))
        return done

    def standing(self, item: int) -> list[sqlite3.Row]:
        return self.rows("SELECT * FROM standing WHERE item = ? ORDER BY number", item)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """See the queue as it stands at one moment, though a server is adding to it."""
        with self._lock, store.explained(self.path), self.database:
            self.database.execute("BEGIN")
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, which `append` and `withdraw` need."""
        with self._lock, store.explained(self.path):
            self.database.execute("BEGIN IMMEDIATE")
            with self.database:
                # Adding to a shortened chain would overwrite the evidence that it was cut.
                if problem := chain.tail_problem(self.database, noted := chain.noted_head(self.path)):
                    raise CheckFailed(f"{self.path}: {problem}. Restore the whole folder from a copy.")
                yield
            if (head := chain.head(self.database)) != noted:
                chain.note_head(self.path, head)

    def append(self, kind: str, reviewer: str, given: Submission, via: str, *, informed: bool = False) -> None:
        """`informed` marks an answer given after the suggestion was shown."""
        if given.grade not in self.question.values:
            raise InputError(f'"{given.grade[:40]}" is not an answer. Use {", ".join(self.question.values)}.')
        seconds = None if given.seconds is None else round(max(0.0, float(given.seconds)), 3)
        self._add((kind, int(given.item), reviewer, str(given.grade), given.note or None, seconds, int(informed), via))

    def withdraw(self, event: sqlite3.Row, reviewer: str, via: str) -> None:
        self._add(("undo", event["item"], reviewer, None, None, None, 0, via), event["number"])

    def _add(self, event: tuple[Any, ...], withdraws: int | None = None) -> None:
        """`event` holds the columns of the table `events` from `kind` to `via`."""
        _, item, reviewer, *_ = event
        event = (*event, datetime.now(UTC).isoformat(timespec="seconds"), withdraws)
        run = self.database.execute
        if not (work := run("SELECT needed FROM work WHERE item = ?", [item]).fetchone()):
            raise InputError(f"{self.path.name} has no item {item}.")
        link = chain.following(chain.head(self.database), event)
        run(f"INSERT INTO events VALUES (?{', ?' * (len(event) + 1)})", (link.number, *event, link.hash))
        run("UPDATE work SET status = ?, grade = ? WHERE item = ?", (*verdict(self.standing(item), work[0]), item))
        run("DELETE FROM claims WHERE item = ? AND reviewer = ?", (item, reviewer))

    def _by_id(self, answers: Mapping[str, str]) -> list[Submission]:
        items, grades = self.rows("SELECT item, record_id FROM work"), {str(k): v for k, v in answers.items()}
        if unknown := grades.keys() - {record_id for _, record_id in items}:
            raise InputError(f'{self.path.name} has no record "{min(unknown)}".')
        return [Submission(item, grades[record_id]) for item, record_id in items if record_id in grades]

    def _conflict(self, given: Submission, earlier: sqlite3.Row) -> Conflict:
        record_id = self.rows("SELECT record_id FROM work WHERE item = ?", given.item)[0][0]
        return Conflict(record_id, given.grade, earlier["grade"], earlier["reviewer"])
