"""Hands records to people, one at a time, so that no two get the same one unless it is to be graded twice."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from triage.errors import InputError
from triage.review.access import Person
from triage.review.queue import Queue, Submission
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


@dataclass(frozen=True)
class Dispatcher:
    queue: Queue
    show_suggestion: bool = False
    clock: Callable[[], float] = time.time

    def take(self, person: Person) -> dict[str, Any]:
        """The record that this person holds, or else the next one, and how the work stands."""
        with self.queue.writing():
            return self._view(person)

    def answer(self, person: Person, given: Submission) -> dict[str, Any]:
        """Record an answer and take the next record. Sending it again, as after a lost reply, adds nothing."""
        queue = self.queue
        with queue.writing():
            if own := self._own(person, given.item):
                if own["grade"] != given.grade:
                    raise InputError(f"You already answered {own['grade']} for that record. Undo it to change it.")
            else:
                held = "SELECT since FROM claims WHERE item = ? AND reviewer = ? AND since IS NOT NULL"
                if not (claim := queue.rows(held, given.item, person.name)):
                    raise InputError("That record is no longer yours, so the answer was not saved.")
                seen = queue.rows("SELECT 1 FROM events WHERE item = ? AND +reviewer = ?", given.item, person.name)
                timed = given._replace(seconds=self.clock() - claim[0]["since"])
                queue.append(person.kind, person.name, timed, "page", informed=self.show_suggestion or bool(seen))
            return self._view(person)

    def undo(self, person: Person, item: int) -> dict[str, Any]:
        """Withdraw an answer and give its record back to the person, with their note."""
        with self.queue.writing():
            if not (own := self._own(person, item)):
                return self._view(person)
            if not person.adjudicates and any(event["kind"] == "ruling" for event in self.queue.standing(item)):
                raise InputError("That record has been adjudicated, so your answer to it stands.")
            self.queue.withdraw(own, person.name, "page")
            self._hold(person, item, self.clock() - (own["seconds"] or 0))
            return self._view(person) | {"note": own["note"]}

    def available(self, person: Person, limit: int | None = None) -> list[int]:
        """Records that want this person's answer and that nobody else holds, in serving order."""
        query = _TO_ADJUDICATE if person.adjudicates else _TO_ANSWER
        return [row[0] for row in self.queue.rows(query, person.name, self.clock(), limit or -1)]

    def reserve(self, person: Person, items: list[int]) -> None:
        """Keep records from everyone else while this person has them in a spreadsheet."""
        with self.queue.writing():
            claims = ((item, person.name, self.clock() + SECONDS_RESERVED) for item in items)
            self.queue.database.executemany("INSERT OR REPLACE INTO claims VALUES (?, ?, NULL, ?)", claims)

    def _own(self, person: Person, item: int) -> Any:
        mine = (e for e in self.queue.standing(item) if (e["reviewer"], e["kind"]) == (person.name, person.kind))
        return next(mine, None)

    def _hold(self, person: Person, item: int, since: float) -> None:
        self.queue.rows("DELETE FROM claims WHERE reviewer = ? AND since > 0", person.name)
        claim = item, person.name, since, self.clock() + SECONDS_HELD
        self.queue.rows("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?)", *claim)

    def _next(self, person: Person) -> int | None:
        live = "SELECT item FROM claims WHERE reviewer = ? AND since > 0 AND until > ?"
        for (item,) in self.queue.rows(live, person.name, self.clock()):
            return item
        for item in self.available(person, 1):
            self._hold(person, item, self.clock())
            return item
        return None

    def _view(self, person: Person) -> dict[str, Any]:
        queue, item = self.queue, self._next(person)
        latest = "SELECT * FROM standing WHERE reviewer = ? AND via = 'page' AND kind = ? ORDER BY number DESC LIMIT 1"
        yours = sum(row[0] for row in queue.rows("SELECT count FROM tally WHERE name = ?", f"by {person.name}"))
        view: dict[str, Any] = {"progress": asdict(queue.progress()) | {"yours": yours}, "record": None, "last": None}
        for last in queue.rows(latest, person.name, person.kind):
            answered = self._content(last["item"])
            view["last"] = {key: answered[key] for key in ("item", "record_id", "suggestion", "hint")}
            view["last"]["grade"] = last["grade"]
        if item is not None:
            view["record"] = record = self._content(item)
            if not self.show_suggestion:
                del record["suggestion"], record["hint"]
            if person.adjudicates:
                shown = ("reviewer", "grade", "note")
                record["answers"] = [{key: event[key] for key in shown} for event in queue.standing(item)]
        return view

    def _content(self, item: int) -> dict[str, Any]:
        record_id, content = self.queue.rows("SELECT record_id, content FROM items WHERE item = ?", item)[0]
        return {"item": item, "record_id": record_id, **json.loads(content)}
