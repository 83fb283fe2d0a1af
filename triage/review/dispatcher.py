"""Hands records to people, one at a time, so that no two get the same one unless it is to be graded twice."""

import json
import sqlite3
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from triage.errors import InputError
from triage.review.access import Person
from triage.review.explanation import why_not_likeliest, why_unreadable
from triage.review.queue import MAX_NOTE, Queue, Submission
from triage.review.store import WANTED

SECONDS_HELD = 30 * 60
SECONDS_RESERVED = 7 * 24 * 3600
_OTHERS = "(SELECT count(*) FROM claims WHERE item = work.item AND reviewer != ?1 AND until > ?2)"
_TO_ANSWER = f"""
SELECT item FROM work INDEXED BY wanted WHERE {WANTED}
AND (status = 'open' OR NOT EXISTS (SELECT 1 FROM standing WHERE item = work.item AND +reviewer = ?1))
AND {_OTHERS} < needed - CASE status WHEN 'open' THEN 0 ELSE (SELECT count(*) FROM standing WHERE item = work.item) END
ORDER BY position LIMIT ?3"""
_TO_ADJUDICATE = f"SELECT item FROM work WHERE status = 'disputed' AND {_OTHERS} = 0 ORDER BY position LIMIT ?3"
_AWAITING_OTHERS = "SELECT count(*) FROM standing CROSS JOIN work USING (item) WHERE reviewer = ? AND status = 'second'"
_HELD = """
SELECT item, status FROM claims CROSS JOIN work USING (item) WHERE reviewer = ? AND since > 0 AND until > ?
ORDER BY claims.rowid DESC"""


@dataclass(frozen=True)
class Dispatcher:
    queue: Queue
    show_suggestion: bool = False
    clock: Callable[[], float] = time.time

    def take(self, person: Person, last: int | None = None) -> dict[str, Any]:
        """The record that this person holds, or else the next one, and how their work stands.

        The answer that it offers to undo is their latest, or the one to the item `last`. Each of the two comes with
        a `version`, by which `answer` and `undo` tell that another tab has changed it since.
        """
        with self.queue.writing():
            return self._view(person, last)

    def answer(self, person: Person, given: Submission, version: int | None = None) -> dict[str, Any]:
        """Record an answer and take the next record. Sending it again, as after a lost reply, adds nothing."""
        with self.queue.writing():
            if own := self._own(person, given.item):
                self._add_note(person, own, given.note)
            else:
                self._add_answer(person, given, version)
            view = self._view(person, given.item)
        if own and own["grade"] != given.grade:
            kept = " Your note is kept with it." if given.note else ""
            raise InputError(
                f"You already answered {own['grade']} for {self._name(given.item)}, so {given.grade} was not saved."
                f"{kept} To change it, undo that answer."
            )
        return view

    def undo(self, person: Person, item: int, version: int | None = None) -> dict[str, Any]:
        """Withdraw an answer and give its record back to the person, with their note."""
        with self.queue.writing():
            if not (own := self._own(person, item)):
                return self._view(person)
            if version not in (None, own["number"]):
                raise InputError(f"Your answer for {self._name(item)} changed in another tab, so it was not undone.")
            if not person.adjudicates and any(event["kind"] == "ruling" for event in self.queue.standing(item)):
                raise InputError(f"Record {self._name(item)} has been adjudicated, so your answer to it stands.")
            self.queue.withdraw(own, person.name, "page")
            self._hold(person, item, self.clock() - (own["seconds"] or 0))
            return self._view(person)

    def available(self, person: Person, limit: int | None = None) -> list[int]:
        """Records that want this person's answer and that nobody else holds, in serving order."""
        query = _TO_ADJUDICATE if person.adjudicates else _TO_ANSWER
        return [row[0] for row in self.queue.rows(query, person.name, self.clock(), limit or -1)]

    def reserve(self, person: Person, items: list[int]) -> None:
        """Keep records from everyone else while this person has them in a spreadsheet."""
        with self.queue.writing():
            claims = ((item, person.name, self.clock() + SECONDS_RESERVED) for item in items)
            self.queue.database.executemany("INSERT OR REPLACE INTO claims VALUES (?, ?, NULL, ?)", claims)

    def _own(self, person: Person, item: int) -> sqlite3.Row | None:
        mine = (e for e in self.queue.standing(item) if (e["reviewer"], e["kind"]) == (person.name, person.kind))
        return next(mine, None)

    def _history(self, person: Person, item: int) -> list[sqlite3.Row]:
        """This person's answers to a record and their undoings, the latest first."""
        query = "SELECT * FROM events WHERE item = ? AND +reviewer = ? ORDER BY number DESC"
        return self.queue.rows(query, item, person.name)

    def _add_answer(self, person: Person, given: Submission, version: int | None) -> None:
        queue, history = self.queue, self._history(person, given.item)
        held = "SELECT since, status FROM claims JOIN work USING (item) WHERE item = ? AND reviewer = ? AND since > 0"
        claims = queue.rows(held, given.item, person.name)
        if not claims:
            obstacle = "is no longer yours"
        elif person.adjudicates and claims[0]["status"] != "disputed":
            obstacle = "is no longer in dispute"
        elif version not in (None, _version(history)):
            obstacle = "changed in another tab"
        else:
            timed = given._replace(seconds=self.clock() - claims[0]["since"])
            queue.append(person.kind, person.name, timed, "page", informed=self.show_suggestion or bool(history))
            return
        raise InputError(f"Record {self._name(given.item)} {obstacle}, so your answer was not saved.")

    def _add_note(self, person: Person, own: sqlite3.Row, note: str | None) -> None:
        """Join a note from another tab to that of the standing answer."""
        earlier = own["note"] or ""
        if not note or note in earlier:
            return
        joined = note if earlier in note else f"{earlier}; {note}"
        if len(joined) > MAX_NOTE:
            raise InputError(f"You already answered {self._name(own['item'])}, and its note has no room for more.")
        self.queue.withdraw(own, person.name, "page")
        noted = Submission(own["item"], own["grade"], joined, own["seconds"])
        self.queue.append(person.kind, person.name, noted, "page", informed=bool(own["informed"]))

    def _hold(self, person: Person, item: int, since: float) -> None:
        self.queue.rows("DELETE FROM claims WHERE reviewer = ? AND since > 0 AND until <= ?", person.name, self.clock())
        claim = item, person.name, since, self.clock() + SECONDS_HELD
        self.queue.rows("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?)", *claim)

    def _next(self, person: Person) -> int | None:
        """Records that were undone come back first, the last undone first."""
        for item, status in self.queue.rows(_HELD, person.name, self.clock()):
            if status == "disputed" or not person.adjudicates:
                return item
        if not (free := self.available(person, 1)):
            return None
        self._hold(person, free[0], self.clock())
        return free[0]

    def _view(self, person: Person, last: int | None = None) -> dict[str, Any]:
        item = self._next(person)
        record = None if item is None else self._record(person, item)
        return {"progress": self._progress(person), "record": record, "last": self._last(person, last)}

    def _progress(self, person: Person) -> dict[str, int]:
        """A reviewer's counts never depend on what anyone answered, which would tell them when they disagree."""
        queue, progress = self.queue, self.queue.progress()
        yours = sum(row[0] for row in queue.rows("SELECT count FROM tally WHERE name = ?", f"by {person.name}"))
        if person.adjudicates:
            return asdict(progress) | {"yours": yours, "left": progress.disputed}
        awaiting_others = queue.rows(_AWAITING_OTHERS, person.name)[0][0]
        return {"yours": yours, "left": progress.open + progress.second - awaiting_others}

    def _record(self, person: Person, item: int) -> dict[str, Any]:
        record, history = self._content(item), self._history(person, item)
        record["version"] = _version(history)
        record["note"] = next((event["note"] for event in history if event["kind"] != "undo"), None)
        record["unreadable"] = why_unreadable(record["hint"])
        if not self.show_suggestion:
            del record["suggestion"], record["hint"], record["why"]
        if person.adjudicates:
            shown = ("reviewer", "grade", "note")
            record["answers"] = [{key: event[key] for key in shown} for event in self.queue.standing(item)]
        return record

    def _last(self, person: Person, item: int | None) -> dict[str, Any] | None:
        latest = "SELECT * FROM standing WHERE reviewer = ? AND via = 'page' AND kind = ? ORDER BY number DESC LIMIT 1"
        event = None if item is None else self._own(person, item)
        if event is None:
            event = next(iter(self.queue.rows(latest, person.name, person.kind)), None)
        if event is None:
            return None
        content = self._content(event["item"])
        shown = {key: content[key] for key in ("item", "record_id", "suggestion", "hint", "why")}
        return shown | {"grade": event["grade"], "note": event["note"], "version": event["number"]}

    def _content(self, item: int) -> dict[str, Any]:
        record_id, stored = self.queue.rows("SELECT record_id, content FROM items WHERE item = ?", item)[0]
        content = {"item": item, "record_id": record_id, **json.loads(stored)}
        return content | {"why": why_not_likeliest(content["suggestion"], content["hint"])}

    def _name(self, item: int) -> str:
        """The record's id, or its number if the queue has no such item."""
        return next((row[0] for row in self.queue.rows("SELECT record_id FROM work WHERE item = ?", item)), str(item))


def _version(history: list[sqlite3.Row]) -> int:
    return history[0]["number"] if history else 0
