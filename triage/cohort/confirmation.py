"""People confirm a search's hits in the review queue, and those that they confirm become the cohort."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from triage.audit.manifest import InputFile
from triage.audit.outputs import FACTS, OUTPUT, publishing, refuse_overwriting_records, reviews_path
from triage.cohort.funnel import ADDED, FILE, NEGATED, OTHER_PERSON, ROW, TERM, Cohort, Confirmation, open_cohort
from triage.cohort.search import narratives
from triage.config import ReadOptions
from triage.data.reader import find_column, read_table
from triage.data.records import FIELD
from triage.data.roles import find_role
from triage.data.terms import TermList
from triage.data.writer import check_suffix, write_table
from triage.errors import InputError
from triage.scoring.workspace import workspace
from triage.shell import quoted

if TYPE_CHECKING:
    from triage.review import Queue

GUIDANCE = "Answer no if the narrative denies it, says it of someone outside the crash, or means something else."


def confirmation_queue(hits: str | Path, twice: float = 0.0) -> "Queue":
    """Open the queue in which people say whether each hit belongs in the cohort. It is made if it does not exist.

    Parameters
    ----------
    hits : a file that `find_cohort` wrote. The queue lies beside it, and `triage review serve` shows it.
    twice : for a new queue, the share of hits that two people answer.

    Returns
    -------
    The queue, as from `create_queue`.

    Examples
    --------
    >>> from triage.cohort import confirmation_queue, find_cohort
    >>> queue = confirmation_queue(find_cohort("2023.csv", "dementia", "hits.csv").path)
    >>> list(queue.question.values)
    ['yes', 'no', 'cannot tell']
    >>> queue.close()
    """
    from triage.review import Question, Queue, create_queue

    cohort = open_cohort(hits)
    home = reviews_path(cohort.path)
    if home.exists() and (queue := Queue(home)).definition.parent == cohort.folder.digest:
        return queue
    table, config = _read(cohort), cohort.folder.manifest.config
    searched = (find_column(name, table.columns) for file in cohort.funnel.files for name in file.columns)
    place = pl.format("{} row {}", FILE, ROW)
    id_column = find_role("id", table.drop(ADDED))
    items = table.with_columns(narrative=narratives(table, list(dict.fromkeys(filter(None, searched))))).select(
        record_id=pl.lit(table[id_column]).fill_null(place) if id_column else place,
        narrative="narrative",
        highlight=TermList.parse(config["terms"]).find_all(pl.col("narrative")).list.first(),
        hint=pl.when(pl.col(NEGATED) == "true")
        .then(pl.lit("The search marked this as denied."))
        .when(pl.col(OTHER_PERSON) == "true")
        .then(pl.lit("The search marked this as about someone else.")),
        **{FIELD + "term": TERM},
    )
    question = Question.of(
        f"Does this crash belong in the cohort ({config['list']})?", ["yes", "no"], guidance=GUIDANCE
    )
    return create_queue(
        home, question, items, parent=cohort.folder.digest, twice=twice, about={"inputs": _inputs(cohort)}
    )


def confirmed(hits: str | Path) -> pl.DataFrame:
    """The hits that reviewers settled as yes. Every hit must have been settled."""
    return _settle(open_cohort(hits))[0]


def write_confirmed(hits: str | Path, out: str | Path) -> Cohort:
    """Keep the hits that reviewers confirmed, as `triage confirmed` does.

    Parameters
    ----------
    hits : a file that `find_cohort` wrote. Every hit in its queue must have been settled.
    out : the file to write, which `triage.run` can read.

    Returns
    -------
    The confirmed cohort. Its `funnel` goes on from the search's own, and its record cites that search.

    Examples
    --------
    >>> from triage.cohort import confirmation_queue, find_cohort, write_confirmed
    >>> queue = confirmation_queue(find_cohort("2024.csv", "dementia", "found.csv").path)
    >>> recorded = queue.record("reviewer", dict.fromkeys(queue.settled()["record_id"], "yes"))
    >>> queue.close()
    >>> write_confirmed("found.csv", "cohort.csv").funnel.confirmation.no
    0
    """
    check_suffix(out := Path(out).expanduser())
    cohort = open_cohort(hits)
    refuse_overwriting_records(out, _inputs(cohort))
    kept, confirmation = _settle(cohort)
    with workspace(out, hits) as folder:
        write_table(kept, table := folder / out.name)
        with publishing(
            table,
            out,
            "cohort",
            rows=len(kept),
            inputs=[InputFile.model_validate(cohort.folder.read_json(OUTPUT))],
            config=cohort.folder.manifest.config | {"reviews": confirmation.reviews},
            parents=[cohort.folder.digest],
        ) as record:
            record.write_json(FACTS, cohort.funnel.model_copy(update={"confirmation": confirmation}))
    return open_cohort(out)


def _inputs(cohort: Cohort) -> list[str]:
    return [file.sha256 for file in cohort.folder.manifest.inputs]


def _settle(cohort: Cohort) -> tuple[pl.DataFrame, Confirmation]:
    from triage.review.verification import require_whole

    way_out = f"Finish with `triage review serve {quoted(cohort.path)}`."
    if not reviews_path(cohort.path).exists():
        raise InputError(f"Nobody has reviewed {cohort.path.name}. {way_out}")
    require_whole(queue := confirmation_queue(cohort.path))
    answers = queue.settled().sort("item")["grade"]
    if unsettled := answers.null_count():
        raise InputError(f"{cohort.path.name}: {unsettled:,} of {len(answers):,} hits are not settled. {way_out}")
    yes, no = (int((answers == answer).sum()) for answer in ("yes", "no"))
    counts = Confirmation(yes=yes, no=no, cannot_tell=len(answers) - yes - no, reviews=queue.head.hash)
    return _read(cohort).filter(answers == "yes"), counts


def _read(cohort: Cohort) -> pl.DataFrame:
    if not cohort.folder.read_json(OUTPUT)["rows"]:
        raise InputError(f"{cohort.path.name} holds no hits, so there is nothing to confirm.")
    return read_table(cohort.path, ReadOptions(header_row=1))
