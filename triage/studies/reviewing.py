"""Yes-or-no questions put to people through the review queue, or to their simulated stand-ins."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import polars as pl
from pydantic import model_validator

from triage.config import Names, Section, Share
from triage.data.terms import TermList
from triage.errors import InputError
from triage.review import CANNOT_TELL, Question, Queue, create_queue, is_queue
from triage.review.verification import require_whole
from triage.studies.inputs import flags
from triage.studies.protocol import Figure, Waiting, Workspace
from triage.studies.reuse import Reuse, carry_answers

SIMULATED = "The reviewers are simulated: a rule answered in place of people, so no count here is confirmed by reading."
_GRADES = {True: "yes", False: "no", None: CANNOT_TELL}
_LABEL = pl.col("grade").replace_strict({"yes": True, "no": False}, default=None, return_dtype=pl.Boolean)


class Simulated(Section):
    """Stands in for people, to try a design. Every output says so."""

    column: str | None = None
    """A flag that holds the right answer."""
    terms: Names = []
    """Or: the answer is yes where the narrative holds one of these."""
    slips: Share = 0.0
    """How often the second coder differs. An adjudicator then gives the right answer."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if bool(self.column) == bool(self.terms):
            raise ValueError("give either a column or terms")
        return self

    def truth(self, table: pl.DataFrame, narrative: str, place: str) -> pl.Series:
        if self.column:
            return flags(table[self.column], place)
        return table.select(TermList.parse(self.terms, "Config, simulated").contains(pl.col(narrative))).to_series()


@dataclass(frozen=True)
class Ask:
    question: str
    guidance: str
    records: pl.DataFrame
    """`record_id`, a redacted `narrative` and, for simulated reviewers, `truth`."""
    twice: float
    slips: float | None = None
    """None where people answer."""


@dataclass(frozen=True)
class Reviews:
    records: pl.DataFrame
    """The records less their narratives, with `label`: true, false, or null for unsure."""
    codings: pl.DataFrame
    """Each coder's own answer and each ruling, with the `head` hash of the queue that people worked in."""

    @property
    def first_labels(self) -> pl.Series:
        """Each record's label as its first coder gave it, which no later coding or ruling changes."""
        first = self.codings.unique("record_id", keep="first").select("record_id", first=_LABEL)
        return self.records.join(first, "record_id", "left", maintain_order="left")["first"]


def review_tables(
    reviews: Mapping[str, Reviews], simulated: list[str]
) -> tuple[dict[str, pl.DataFrame], dict[str, Figure]]:
    """The record of all queues; how many records two people coded; and their kappa before disputes were settled."""

    def stacked(by_queue: list[pl.DataFrame]) -> pl.DataFrame:
        marked = (table.with_columns(queue=pl.lit(name)) for name, table in zip(reviews, by_queue, strict=True))
        return pl.concat(marked, how="diagonal_relaxed").with_columns(simulated=pl.col("queue").is_in(simulated))

    tables = {
        "reviews": stacked([each.records for each in reviews.values()]),
        "codings": stacked([each.codings for each in reviews.values()]),
    }
    own = tables["codings"].filter(kind="answer").sort("reviewer").group_by("queue", "record_id").agg("grade")
    pairs = [grades[:2] for grades in own["grade"].to_list() if len(grades) > 1]
    table = np.array([[pairs.count([one, other]) for other in _GRADES.values()] for one in _GRADES.values()])
    return tables, {"coded_twice": Figure(len(pairs)), "kappa": Figure(cohen_kappa(table))}


def cohen_kappa(table: np.ndarray) -> float | None:
    """Agreement beyond chance in a square table of counts; None where chance alone gives full agreement."""
    total, chance = float(table.sum()), float(table.sum(axis=0) @ table.sum(axis=1))
    return (total * float(np.trace(table)) - chance) / (total**2 - chance) if chance < total**2 else None


def review(work: Workspace, asks: Mapping[str, Ask], reuse: Reuse) -> dict[str, Reviews]:
    """The answers in each named queue. Coders see shuffled text and no score. Raises `Waiting` until all are in."""
    seed, found, waiting = work.config.seed, {}, {}
    for name, ask in asks.items():
        with ExitStack() as stack:
            # Simulated answers are never left where a later run could take them for people's.
            lasting = ask.slips is None and len(ask.records)
            path = work.queue_path(name) if lasting else Path(stack.enter_context(TemporaryDirectory()), name)
            shown = ask.records.select("record_id", "narrative").sort("record_id")
            shown = shown[np.random.default_rng(seed).permutation(len(shown))]
            question = Question.of(ask.question, ["yes", "no"], ask.guidance)
            queue = stack.enter_context(closing(_queue_at(path, question, shown, ask.twice, work)))
            if lasting:
                carry_answers(queue, [path.parent, *_named_home(reuse)])
            if ask.slips is not None:
                _simulate(queue, ask.records, ask.slips, np.random.default_rng(seed))
            require_whole(queue)
            if not (progress := queue.progress()).finished:
                waiting[queue.path] = progress.records - progress.settled
            labels = queue.settled().select("record_id", label=_LABEL)
            records = ask.records.drop("narrative", "truth", strict=False)
            head = pl.lit(queue.head.hash if lasting else None, pl.String)
            codings = queue.answers().select("record_id", "reviewer", "kind", "grade", head=head)
            found[name] = Reviews(records.join(labels, "record_id", maintain_order="left"), codings)
    if waiting:
        raise Waiting(waiting)
    return found


def _queue_at(path: Path, question: Question, shown: pl.DataFrame, twice: float, work: Workspace) -> Queue:
    """A queue of other records is left as it is, and this one takes the next name: PATH.2, PATH.3 and so on."""
    place, number = path, 1
    while True:
        is_taken = is_queue(place)
        try:
            return create_queue(
                place, question, shown, twice=twice, seed=work.config.seed, synthetic=work.config.data.synthetic
            )
        except InputError:
            if not is_taken:
                raise
        number += 1
        place = path.with_name(f"{path.name}.{number}")


def _named_home(reuse: Reuse) -> list[Path]:
    if reuse.path is None:
        return []
    if not (home := Path(reuse.path).expanduser()).is_dir():
        raise InputError(f"Config, reuse.path: {home} is not a folder. Name the one that holds the earlier queues.")
    return [home.parent if is_queue(home) else home]


def _simulate(queue: Queue, records: pl.DataFrame, slips: float, random: np.random.Generator) -> None:
    truth = dict(records.select("record_id", "truth").rows())
    queue.record("simulated 1", {record: _GRADES[right] for record, right in truth.items()})
    again = queue.settled().filter(status="second")["record_id"]
    second = {record: not truth[record] if random.random() < slips else truth[record] for record in again}
    queue.record("simulated 2", {record: _GRADES[given] for record, given in second.items()})
    disputed = queue.settled().filter(status="disputed")["record_id"]
    queue.record("simulated 3", {record: _GRADES[truth[record]] for record in disputed}, adjudicate=True)
