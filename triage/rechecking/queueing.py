"""The list of suspects as a file, and the review queue beside it."""

import math
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from triage.audit.folder import refuse_inside_sealed
from triage.config import Config
from triage.data.databases import takes_addresses
from triage.data.folders import Sources, origins, table_files
from triage.data.writer import check_suffix, refuse_overwriting_input, refuse_replacing, user_output, write_table
from triage.decision.capacity import MOST_SAMPLED, QueueShares
from triage.errors import InputError
from triage.rechecking.ranking import Ranking, rank
from triage.review import Queue, create_queue, is_queue, queue_beside
from triage.review.batch_input import queued_records
from triage.review.question import severity_question
from triage.review.selection import draw_queue

SUSPECTS = "suspects"
USUAL_SHARE, FEWEST = 0.05, 30


@takes_addresses("sources")
def write_suspects(
    config: Config, sources: Sources, out: Path, suspects: int | None = None, sample: int | None = None
) -> Ranking:
    """Write the ranking to `out`, and queue its first `suspects` records and a `sample` of the others."""
    check_suffix(out := out.expanduser())
    refuse_inside_sealed(out)
    refuse_overwriting_input(out, *origins(sources))
    refuse_replacing(out)
    _refuse_if_answered(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    ranking = rank(config, sources, out.parent)
    with user_output(out) as finished, TemporaryDirectory(".partial", f".{out.name[:50]}.", out.parent) as scratch:
        write_table(ranking.table, draft := Path(scratch, out.name))
        _create_queue(ranking, sources, draft, suspects, sample).close()
        draft.replace(finished)
        _refuse_if_answered(out)
        refuse_replacing(out)
        # The list goes first and comes back last, so it never lies without its own queue.
        out.unlink(missing_ok=True)
        if is_queue(queue_beside(out)):
            queue_beside(out).replace(Path(scratch, "earlier"))
        queue_beside(draft).replace(queue_beside(out))
    return ranking


def _refuse_if_answered(out: Path) -> None:
    if is_queue(queue_beside(out)):
        with closing(Queue(queue_beside(out))) as queue:
            if queue.head.number or f"{SUSPECTS}.parquet" not in queue.definition.files:
                raise InputError(f"{out.name} is under review in {queue.path.name}. Choose another --out.")


def _create_queue(ranking: Ranking, sources: Sources, out: Path, suspects: int | None, sample: int | None) -> Queue:
    """Reviewers see neither the code nor the evidence until they have answered."""
    plan, records = ranking.plan, ranking.records
    usual = min(max(math.ceil(USUAL_SHARE * len(records)), FEWEST), MOST_SAMPLED)
    in_turn = np.arange(min(usual if suspects is None else suspects, len(records)))
    random = np.random.default_rng(plan.seed)
    drawn = draw_queue(in_turn, records["wrong"].to_numpy(), usual if sample is None else sample, random)
    listed = records.hstack(drawn).with_columns(suspect=pl.int_range(pl.len()) < len(in_turn))
    hint = pl.format("It was coded {}. {}", "coded", "evidence")
    queued = listed.drop_nulls("position").select("item", "position", "record_id", suggestion="suggested", hint=hint)
    data = plan.data
    about = {
        "decimal": data.read.decimal,
        "sample": sample,
        "scale": plan.scale.model_dump(),
        "columns": {"id": data.id or "record_id", "target": data.target, "narrative": data.narrative},
    }
    with table_files(sources, out.parent) as files:
        return create_queue(
            queue_beside(out),
            severity_question(plan.scale),
            queued_records(files, plan, ranking.fields, queued.sort("item")),
            twice=QueueShares().twice,
            seed=plan.seed,
            synthetic=data.synthetic,
            about=about,
            tables={SUSPECTS: listed.drop("suggested", "doubt", "evidence")},
        )
