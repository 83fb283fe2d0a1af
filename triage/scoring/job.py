"""Scores a file into a file: in bounded memory, on every core, and from where a killed job stopped."""

import hashlib
import logging
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_json

from triage.audit import layout, provenance
from triage.audit.folder import open_folder
from triage.audit.manifest import InputFile, describe_input
from triage.audit.outputs import FACTS, parents_of, publishing, record_path, refuse_if_reviewed
from triage.config import ReadOptions
from triage.data.reader import find_column, in_batches, read_header
from triage.data.records import UNREADABLE
from triage.data.writer import check_suffix, table_writer
from triage.errors import CheckFailed, InputError
from triage.scoring.batch import COLUMNS, Batch, BatchFacts, open_batch
from triage.scoring.drift import Tally, measure_drift, unseen_values
from triage.scoring.point import OperatingPoint
from triage.scoring.saved import SavedRun
from triage.scoring.scorer import Scorer, read_records
from triage.scoring.workers import Mapper, Progress, cores, on_threads
from triage.scoring.workspace import Parts, unchanged, workspace

QUICK_BATCH, SLOW_BATCH = 5_000, 128
MOST_THREADS = 16
log = logging.getLogger(__name__)


def score_file(
    run: SavedRun,
    point: OperatingPoint,
    file: str | Path,
    out: str | Path,
    read: ReadOptions | None = None,
    *,
    ray: str | None = None,
    batch_size: int | None = None,
) -> Batch:
    """Write one row for each record to `out`, and a sealed record of the job beside it."""
    file, out = Path(file).expanduser(), Path(out).expanduser()
    check_suffix(out)
    if batch_size is not None and batch_size < 1:
        raise InputError(f"--batch-size must be at least 1, not {batch_size}.")
    scorer, read = run.scorer(point), read or ReadOptions()
    header, data = read_header(file, read), run.config.data
    with workspace(out, file) as folder:
        config = {"point": point.model_dump(mode="json"), "read": read.model_dump()}
        with unchanged(file):
            source = describe_input(file, 0)
            if not _is_scored(out, run, source, config):
                refuse_if_reviewed(out)
            parts = Parts(folder, _job_key(run, source, config))
            records = read_records(file, run.config, scorer.pipeline.fields, read, folder)
            _score_the_rest(records, parts, run, scorer, ray, batch_size)
        facts = _assemble(parts, table := folder / out.name, run, point)
        if data.id and not find_column(data.id, header):
            facts.warnings.append(f'{file.name} has no column "{data.id}", so records are named row-1, row-2, ...')
        with publishing(
            table,
            out,
            "batch",
            rows=facts.records,
            inputs=[source.model_copy(update={"rows": facts.records})],
            config=config,
            parents=[run.digest, *parents_of(file)],
            synthetic=data.synthetic,
        ) as record:
            record.write_json(layout.POINT, point)
            record.write_json(FACTS, facts)
    (batch := open_batch(out)).remember(run.path, file)
    return batch


@dataclass(frozen=True)
class Grader:
    """The batch function: the same one on a thread and on a cluster."""

    scorer: Scorer
    unseen: list[pl.Expr]

    def __call__(self, records: pl.DataFrame) -> pl.DataFrame:
        return self.scorer.score(records).hstack(records.select(self.unseen).get_columns())


def _score_the_rest(
    records: Iterable[pl.DataFrame], parts: Parts, run: SavedRun, scorer: Scorer, ray: str | None, size: int | None
) -> None:
    if parts.rows:
        log.info("Resuming after %s records.", f"{parts.rows:,}")
    quick = all(predictor.thread_safe for predictor in scorer.pipeline.predictors.values())
    batches = in_batches(_after(records, parts.rows), size or (QUICK_BATCH if quick else SLOW_BATCH))
    progress = Progress("Scored", parts.rows)
    with _workers(run, scorer, ray, min(cores(), MOST_THREADS) if quick else 1) as grade:
        for part in grade(batches):
            parts.append(part)
            progress.add(len(part))


def _workers(run: SavedRun, scorer: Scorer, ray: str | None, threads: int) -> AbstractContextManager[Mapper]:
    unseen = unseen_values(run, scorer.pipeline.fields)
    if ray is None:
        return on_threads(Grader(scorer, unseen), threads)
    from triage.scoring.cluster import on_ray

    # Workers share no disk with us, so they are sent the model. The run's own records stay here.
    point = scorer.point
    names = [
        layout.fields_file(0),
        layout.control_file(0, point.setting),
        layout.calibration_file(0, point.setting, point.predictor),
    ]
    homes = tuple(f"{layout.model_folder(0, point.setting, name)}/" for name in scorer.pipeline.predictors)
    names += [layout.SEAL, layout.MANIFEST, *(name for name in run.folder.manifest.files if name.startswith(homes))]
    files = {name: (run.path / name).read_bytes() for name in names}
    return on_ray(partial(_load_grader, files, run.trust, point, unseen), ray)


def _load_grader(
    files: dict[str, bytes], trust: Collection[str] | None, point: OperatingPoint, unseen: list[pl.Expr]
) -> Grader:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return Grader(SavedRun(folder, trust).scorer(point), unseen)


def _assemble(parts: Parts, table: Path, run: SavedRun, point: OperatingPoint) -> BatchFacts:
    """Write the parts as one table, in pieces of a fixed size so that its bytes do not depend on theirs."""
    tally, hashes, unreadable, warnings = Tally(), np.empty(parts.rows, np.uint64), 0, []
    first_fault = None
    with table_writer(table) as write:
        for part in in_batches(parts, 100_000):
            write(part.select(COLUMNS))
            hashes[tally.records : tally.records + len(part)] = part["record_id"].hash()
            tally.add(part)
            if len(faults := part["reason"].filter(part["reason"].str.starts_with(UNREADABLE))):
                unreadable, first_fault = unreadable + len(faults), first_fault or faults[0]
    if unreadable:
        warnings.append(f"{unreadable:,} of the records are deferred without a grade. The first: {first_fault}.")
    hashes.sort()
    if repeats := int((hashes[1:] == hashes[:-1]).sum()):
        warnings.append(
            f"{repeats:,} of the records repeat an earlier id, and each is graded by itself. "
            "If they are the people of one crash, use a run with data.roll_up=true."
        )
    drift = measure_drift(tally, run, point)
    return BatchFacts(
        records=tally.records, deferred=tally.deferred, unreadable=unreadable, drift=drift, warnings=warnings
    )


def _after(batches: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    for batch in batches:
        if rows < len(batch):
            yield batch.slice(rows)
        rows = max(rows - len(batch), 0)


def _is_scored(out: Path, run: SavedRun, source: InputFile, config: dict[str, Any]) -> bool:
    """Whether this very job made the record beside `out`, so that doing it again disturbs no review."""
    with suppress(InputError, CheckFailed):
        earlier = open_folder(record_path(out), "batch").manifest
        return (earlier.parents[0], earlier.inputs[0].sha256, earlier.config) == (run.digest, source.sha256, config)
    return False


def _job_key(run: SavedRun, source: InputFile, config: dict[str, Any]) -> str:
    made_with = provenance.library_versions(), provenance.code_revision()[0]
    return hashlib.sha256(to_json([run.digest, source.sha256, config, made_with])).hexdigest()[:32]
