"""Is a queue, with every review in it, as it was recorded?"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from triage.data.digests import file_digest
from triage.errors import CheckFailed
from triage.review import chain, store
from triage.review.queue import Queue, verdict


@dataclass(frozen=True)
class ReviewCheck:
    problems: list[str]
    events: int = 0
    head: str | None = None
    """Whoever can write the folder can forge it afresh, so compare this with a copy that was kept elsewhere."""
    parent: str | None = None


def verify_reviews(path: Path | str, *, parent: str | None = None, head: str | None = None) -> ReviewCheck | None:
    """Check the queue at `path` or beside it; None if there is none.

    `parent` is the digest of the run or batch that it should be chained to, and `head` a hash that it should hold.
    """
    folder = Path(path) if store.is_queue(path) else store.queue_beside(path)
    if not folder.exists():
        return None
    if not store.is_queue(folder):
        return ReviewCheck([f"{store.DATABASE} is missing"])
    try:
        with closing(Queue(folder)) as queue, queue.reading():
            noted = chain.noted_head(queue.path)  # Read first: a server may be adding reviews.
            problems = [*_changed_records(queue), *_changed_reviews(queue.database)]
            if cut_off := chain.tail_problem(queue.database, noted):
                problems.append(cut_off)
            if parent not in (None, queue.definition.parent, queue.definition.about.get("source")):
                problems.append("the reviews are chained to another run")
            if head not in (None, queue.digest) and not queue.rows("SELECT 1 FROM events WHERE hash = ?", head):
                problems.append("the chain does not hold the expected head: reviews were cut off or rewritten")
            return ReviewCheck(problems, *queue.head, queue.definition.parent)
    except CheckFailed as error:
        return ReviewCheck([str(error)])


def require_whole(queue: Queue) -> None:
    if (check := verify_reviews(queue.path)) and check.problems:
        raise CheckFailed(
            f"{queue.path} is not as it was recorded: {'; '.join(check.problems)}. Restore it from a copy."
        )


def _changed_records(queue: Queue) -> Iterator[str]:
    if chain.items_digest(queue.database) != queue.definition.items:
        yield "the records shown to reviewers are changed"
    present = {file.name: file for file in queue.path.iterdir() if file.is_file()}
    for name, digest in queue.definition.files.items():
        if name not in present or file_digest(present[name]) != digest:
            yield f"{name} is missing or changed"


def _changed_reviews(database: sqlite3.Connection) -> Iterator[str]:
    link = chain.origin(database)
    standing: dict[int, sqlite3.Row] = {}
    for row in database.execute("SELECT * FROM events ORDER BY number"):
        link = chain.following(link, row[1:-1])
        if link != chain.Link(row["number"], row["hash"]):
            yield f"review {link.number:,} is changed or missing" + (", or the question is" if link.number == 1 else "")
            return
        if standing.pop(row["withdraws"], None) is None:
            standing[link.number] = row
    # The grades that are read back come from `work`, so that must follow from the chain.
    by_item = groupby(sorted(standing.values(), key=lambda row: row["item"]), lambda row: row["item"])
    answers = {item: list(rows) for item, rows in by_item}
    joined = "SELECT item, needed, status, grade FROM items LEFT JOIN work USING (item, position, needed, record_id)"
    extra = database.execute("SELECT (SELECT count(*) FROM work) - (SELECT count(*) FROM items)").fetchone()[0]
    if extra or any(verdict(answers.get(row[0], ()), row[1]) != row[2:] for row in database.execute(joined)):
        yield "the settled grades do not follow from the reviews"
