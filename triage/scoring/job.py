"""Scores a file into a file: in bounded memory, on every core, and from where a killed job stopped."""

import hashlib
import logging
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_json

from triage.audit import layout, provenance
from triage.audit.folder import open_folder
from triage.audit.manifest import InputFile, describe_input
from triage.audit.outputs import FACTS, parents_of, publishing, record_path, refuse_if_reviewed, reviews_path
from triage.config import ReadOptions
from triage.data.databases import takes_addresses
from triage.data.folders import listed, origins
from triage.data.reader import in_batches
from triage.data.records import UNREADABLE
from triage.data.windows import ReadLog
from triage.data.writer import check_suffix, table_writer
from triage.decision.forecasts import Key
from triage.decision.sets import ConformalSets
from triage.errors import CheckFailed, InputError
from triage.runs.run import Run
from triage.scoring.batch import Batch, BatchFacts, open_batch
from triage.scoring.drift import Tally, expected_coverage, measure_drift
from triage.scoring.file_check import check_file, first_records
from triage.scoring.guards import LOST_INPUT, STATED_OUTCOME
from triage.scoring.point import OperatingPoint
from triage.scoring.portable import open_scoring_files, scoring_files, write_files
from triage.scoring.profile import Share
from triage.scoring.scorer import Scorer, read_records
from triage.scoring.workers import Mapper, Progress, Work, on_threads
from triage.scoring.workspace import Parts, unchanged, workspace

QUICK_BATCH, SLOW_BATCH = 5_000, 128
RECORDS_AT_ONCE, BYTES_AT_ONCE = 50_000, 24_000_000
"""Each batch has a fixed cost, so the threads share as many records as both of these allow."""
log = logging.getLogger(__name__)


@takes_addresses("file")
def score_file(
    run: Run,
    point: OperatingPoint,
    file: str | Path | Sequence[str | Path],
    out: str | Path,
    read: ReadOptions | None = None,
    *,
    sets: float | None = None,
    ray: str | None = None,
    batch_size: int | None = None,
    lost: Collection[str] = (),
    accept: Collection[str] = (),
) -> Batch:
    """Write one row for each record to `out`, and a sealed record of the job beside it."""
    named, out = [Path(str(each)).expanduser() for each in listed(file)], Path(out).expanduser()
    check_suffix(out)
    if batch_size is not None and batch_size < 1:
        raise InputError(f"--batch-size must be at least 1, not {batch_size}.")
    lost, accept = run.inputs_named(lost), run.inputs_named(accept)
    conformal = run.conformal_sets(point, sets)
    read = read or ReadOptions()
    files, data, read_log = [Path(str(each)) for each in origins(named)], run.plan.data, ReadLog()
    for path in files:
        if not path.is_file():
            raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    with workspace(out, *files) as folder:
        config: dict[str, Any] = {"point": point.model_dump(mode="json"), "read": read.model_dump()}
        if conformal:
            config["sets"] = sets
        config |= {option: sorted(names) for option, names in [("lost", lost), ("accept", accept)] if names}
        with unchanged(*files):
            with ThreadPoolExecutor(1) as thread:  # Loading the model leaves a core free for hashing.
                described = thread.map(partial(describe_input, rows=0), files)
                scorer, sources = run.scorer(point, lost), list(described)
            if not _is_scored(out, run, sources, config):
                refuse_if_reviewed(out)
            elif reviews_path(out).exists() and parents_of(out):  # The table is whole, and its reviews cite it.
                log.warning("%s is already scored and under review, so it is kept as it is.", out.name)
                (batch := open_batch(out)).remember(run.path, named)
                return batch
            batches = read_records(named, run.plan, scorer.pipeline.fields, read, folder, read_log)
            first, records = first_records(batches)
            tally = Tally(scorer.inputs)
            for warning in check_file(first, tally.inputs, lost, accept):
                log.warning("Warning: %s", warning)
            parts = Parts(folder, _job_key(run, sources, config))
            size = batch_size or _usual_batch_size(scorer, first, ray)
            _score_the_rest(tally.counting(records), parts, run, scorer, lost, ray, size)
        validation = run.forecast(Key(0, point.setting, point.predictor)).graded("validation")
        facts = _assemble(parts, table := folder / out.name, tally, expected_coverage(validation, point), conformal)
        facts.warnings.extend(read_log.warnings)
        rows = Counter[object]()
        for table_file, count in read_log.rows.items():
            rows[table_file.origin] += count
        with publishing(
            table,
            out,
            "batch",
            rows=facts.records,
            inputs=[each.model_copy(update={"rows": rows[path]}) for path, each in zip(files, sources, strict=True)],
            config=config,
            parents=[run.digest, *(digest for path in files for digest in parents_of(path))],
            synthetic=data.synthetic,
        ) as record:
            record.write_json(layout.POINT, point)
            record.write_json(FACTS, facts)
    (batch := open_batch(out)).remember(run.path, named)
    return batch


def _score_the_rest(
    records: Iterable[pl.DataFrame],
    parts: Parts,
    run: Run,
    scorer: Scorer,
    lost: Collection[str],
    ray: str | None,
    size: int,
) -> None:
    if parts.rows:
        log.info("Resuming after %s records.", f"{parts.rows:,}")
    batches = in_batches(_after(records, parts.rows), size)
    progress = Progress("Scored", parts.rows)
    with _workers(run, scorer, lost, ray) as grade:
        for part in grade(batches):
            parts.append(part)
            progress.add(len(part))


def _usual_batch_size(scorer: Scorer, first: pl.DataFrame, ray: str | None) -> int:
    if not scorer.is_quick:
        return SLOW_BATCH
    if ray is not None:
        return QUICK_BATCH
    at_once = min(RECORDS_AT_ONCE, int(BYTES_AT_ONCE * len(first) / max(first.estimated_size(), 1)))
    return max(at_once // scorer.threads, QUICK_BATCH)


def _workers(run: Run, scorer: Scorer, lost: Collection[str], ray: str | None) -> AbstractContextManager[Mapper]:
    if ray is None:
        return on_threads(scorer.score, scorer.threads)
    from triage.scoring.cluster import on_ray

    # Workers share no disk with us, so they are sent the model and the profile. The run's records stay here.
    gpu = any(predictor.can_use_gpu for predictor in scorer.pipeline.predictors.values())
    return on_ray(partial(_load_grader, scoring_files(run, scorer.point), run.trust, lost), ray, gpu=gpu)


def _load_grader(files: dict[str, bytes], trust: Collection[str] | None, lost: Collection[str]) -> Work:
    with tempfile.TemporaryDirectory() as folder:
        write_files(files, Path(folder))
        run, point = open_scoring_files(Path(folder), trust)
        return run.scorer(point, lost).score


def _assemble(parts: Parts, table: Path, tally: Tally, coverage: Share, sets: ConformalSets | None) -> BatchFacts:
    """Write the parts as one table, in pieces of a fixed size so that its bytes do not depend on theirs."""
    hashes, warnings, first_fault = np.empty(parts.rows, np.uint64), [], None
    records = deferred = unreadable = lost_input = stated = 0
    with table_writer(table) as write:
        for part in in_batches(parts, 100_000):
            write(sets.added_to(part) if sets else part)
            hashes[records : records + len(part)] = part["record_id"].hash()
            records += len(part)
            deferred += int(part["deferred"].sum())
            lost_input += int(part["reason"].str.starts_with(LOST_INPUT).sum())
            stated += int(part["reason"].str.starts_with(STATED_OUTCOME).sum())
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
    drift = measure_drift(tally, records, deferred, lost_input, stated, coverage)
    return BatchFacts(
        records=records,
        deferred=deferred,
        unreadable=unreadable,
        lost_input=lost_input,
        stated_outcome=stated,
        drift=drift,
        warnings=warnings,
    )


def _after(batches: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    for batch in batches:
        if rows < len(batch):
            yield batch.slice(rows)
        rows = max(rows - len(batch), 0)


def _is_scored(out: Path, run: Run, sources: list[InputFile], config: dict[str, Any]) -> bool:
    """Whether this very job made the record beside `out`, so that doing it again disturbs no review."""
    with suppress(InputError, CheckFailed):
        earlier = open_folder(record_path(out), "batch").manifest
        if earlier.format_version == 1:  # It wrote down UTF-8 where no encoding was given.
            config = config | {"read": config["read"] | {"encoding": config["read"]["encoding"] or "utf-8"}}
        return (earlier.parents[0], _digests(earlier.inputs), earlier.config) == (run.digest, _digests(sources), config)
    return False


def _digests(sources: Iterable[InputFile]) -> list[str]:
    return [source.sha256 for source in sources]


def _job_key(run: Run, sources: list[InputFile], config: dict[str, Any]) -> str:
    made_with = provenance.library_versions(), provenance.code_revision()[0]
    return hashlib.sha256(to_json([run.digest, *_digests(sources), config, made_with])).hexdigest()[:32]
