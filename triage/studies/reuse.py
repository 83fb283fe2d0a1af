"""Answers that people gave in one of a study's queues, carried to another that asks the same of the same text."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

import polars as pl

from triage.config import Section
from triage.errors import CheckFailed, InputError
from triage.review import Queue, is_queue
from triage.review.queue import Submission
from triage.review.verification import require_whole

CARRIED = "earlier queue"
log = logging.getLogger(__name__)


class Reuse(Section):
    path: str | None = None
    """A folder with earlier queues whose answers may be reused, besides the one that this study's queues go in."""


def carry_answers(queue: Queue, homes: Sequence[Path]) -> None:
    """Give `queue` each person's latest answer from the queues in these folders, in the order they were given."""
    if not (elsewhere := list(_answers_elsewhere(queue, homes))):
        return
    given = pl.concat([*elsewhere, _first_hand(queue)]).sort("at", maintain_order=True)
    adjudicator_or_reviewer = pl.when(kind="answer").then("reviewer").alias("person")
    latest = given.filter(pl.struct("record_id", "narrative", adjudicator_or_reviewer).is_last_distinct())
    wanted = latest.drop("item").join(_records(queue), ["record_id", "narrative"], maintain_order="left")
    carried = 0
    for (reviewer, kind), rows in groupby(wanted.to_dicts(), lambda row: (row["reviewer"], row["kind"])):
        answers = [Submission(row["item"], row["grade"], row["note"]) for row in rows]
        carried += queue.record(reviewer, answers, adjudicate=kind == "ruling", replace=True, via=CARRIED).added
    if carried:
        log.info("Reused %s answers from earlier queues in %s.", f"{carried:,}", queue.path.name)


def _answers_elsewhere(queue: Queue, homes: Sequence[Path]) -> Iterator[pl.DataFrame]:
    for path in sorted({path.resolve() for home in homes for path in home.iterdir()} - {queue.path}):
        try:
            if not is_queue(path):
                continue
            other = Queue(path)
        except (InputError, CheckFailed, PermissionError):  # It may be someone else's, and nothing to do with this.
            continue
        with closing(other):
            if (other.question, other.definition.synthetic) == (queue.question, queue.definition.synthetic):
                require_whole(other)
                yield _first_hand(other)


def _records(queue: Queue) -> pl.DataFrame:
    records = queue.settled().select("item", "record_id")
    return records.with_columns(queue.contents(records["item"])["narrative"].fill_null(""))


def _first_hand(queue: Queue) -> pl.DataFrame:
    """The answers that were given in this very queue, with the text that each was given to."""
    answers = queue.answers().filter(pl.col("via") != CARRIED)
    return answers.join(_records(queue).drop("record_id"), "item", maintain_order="left")
