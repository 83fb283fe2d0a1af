"""The severity queue of a scored batch or of a run's test rows, made when it is first asked for."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from triage.audit import layout
from triage.audit.folder import SealedFolder, open_folder
from triage.audit.outputs import record_path
from triage.config import Data, ReadOptions
from triage.config.loading import validate
from triage.data.fields import source_columns
from triage.data.header import name_key
from triage.data.reader import find_column, read_batches, read_header
from triage.data.records import FIELD, roll_up
from triage.decision.forecasts import decided
from triage.errors import InputError
from triage.review.creation import create_queue
from triage.review.question import severity_question
from triage.review.queue import Queue
from triage.review.selection import QueueOptions, with_positions
from triage.review.store import is_queue, queue_beside
from triage.review.written import WRITTEN, as_written, rolled_up
from triage.runs.run import Run
from triage.scoring.batch import open_batch
from triage.scoring.point import OperatingPoint
from triage.severity import Scale
from triage.severity.grading import grade, level_names

DECISIONS = "decisions"
log = logging.getLogger(__name__)


def open_queue(
    path: Path | str,
    *,
    twice: float | None = None,
    sample: int | None = None,
    seed: int | None = None,
    run: Path | str | None = None,
    data: Path | str | None = None,
) -> Queue:
    """The queue at `path` or beside it. See `QueueOptions`; `run` and `data` name a batch's if they moved."""
    path = Path(path).expanduser()
    stated = {
        name: value for name, value in {"twice": twice, "sample": sample, "seed": seed}.items() if value is not None
    }
    options = validate(QueueOptions, stated, "Review options")
    if is_queue(path):
        queue = Queue(path)
    elif is_queue(queue_beside(path)):
        _refuse_stale(queue := Queue(queue_beside(path)), path)
    else:
        return _for_run(path, options) if path.is_dir() else _for_batch(path, options, run, data)
    definition = queue.definition
    fixed = {"twice": definition.twice, "seed": definition.seed, "sample": definition.about.get("sample")}
    for name in (name for name in stated if stated[name] != fixed[name]):
        raise InputError(
            f"--{name} was fixed when {queue.path.name} was made, and cannot change. Leave it out, "
            "or move that folder away to start again."
        )
    return queue


def _refuse_stale(queue: Queue, path: Path) -> None:
    record = path if path.is_dir() else record_path(path)
    if (source := queue.definition.about.get("source")) and record.is_dir() and open_folder(record).digest != source:
        raise InputError(
            f"{queue.path.name} belongs to an earlier {path.name}. Name that folder itself to carry on with it, "
            "or move it away to review this one."
        )


def _for_run(path: Path, options: QueueOptions) -> Queue:
    run = Run(path)
    if not run.has_models:
        raise InputError(f"{path.name} evaluated a file of probabilities, so it holds no records for people to read.")
    forecast = run.forecast(run.key)
    test = forecast.part("test")
    decisions = test.select("record_id", "truth", "weight", "unit").hstack(
        decided(forecast.graded("test").probabilities, test["failure"], run.default_point.policy)
    )
    decisions = with_positions(decisions, options, run.default_point, run.digest)
    stored = run.folder.read_table(layout.DATA)
    written = run.table(WRITTEN) if run.folder.has(layout.table_file(WRITTEN)) else stored
    fields = written.select("record_id", *(FIELD + name for name in _shown_fields(run)))
    records = (
        _queued(decisions, run.scale)
        .join(stored.select("record_id", "narrative"), "record_id")
        .join(fields, "record_id")
    )
    return _create(path, run, run.folder, run.plan.data, options, decisions, [records.sort("item")])


def _for_batch(path: Path, options: QueueOptions, run_path: Path | str | None, data_path: Path | str | None) -> Queue:
    batch = open_batch(path)
    run, source = batch.run(run_path), batch.source(data_path)
    read = ReadOptions.model_validate(batch.folder.manifest.config["read"])
    data, fields = run.plan.data.model_copy(update={"read": read}), _shown_fields(run)
    log.info("Making the queue of %s.", path.name)
    decisions = with_positions(pl.concat(batch.grades()), options, batch.point, batch.digest)
    decisions = decisions.with_columns(truth=_known_truth(source, data, run.scale, decisions["record_id"]))
    queued, rows = _queued(decisions, run.scale), _written_rows(source, data, fields)
    if data.roll_up:
        ids = queued["record_id"].implode()
        held = pl.concat(part.filter(pl.col("record_id").is_in(ids)).drop("item") for part in rows)
        records: Iterable[pl.DataFrame] = [queued.join(rolled_up(held, data), "record_id", maintain_order="left")]
    else:
        records = (part.drop("record_id").join(_within(queued, part), "item", maintain_order="left") for part in rows)
    return _create(path, run, batch.folder, data, options, decisions, records)


def _within(queued: pl.DataFrame, part: pl.DataFrame) -> pl.DataFrame:
    return queued.slice(queued["item"].search_sorted(part["item"][0]), len(part))


def _shown_fields(run: Run) -> list[str]:
    """Those that passed the outcome screen. One that the config only let through is not among them."""
    allowed = set(map(name_key, run.plan.leakage.allow))
    return [name for name in run.folder.read_json(layout.fields_file(0)) if name_key(name) not in allowed]


def _written_rows(source: Path, data: Data, fields: list[str]) -> Iterator[pl.DataFrame]:
    columns, start = [*source_columns(data, fields), *filter(None, [data.narrative])], 0
    for table in read_batches(source, data.read, columns=columns, optional=[data.id] if data.id else [], lenient=True):
        rows = as_written(table, data, fields, start + 1)
        yield rows.with_columns(item=pl.int_range(start, start + len(rows)))
        start += len(rows)


def _known_truth(source: Path, data: Data, scale: Scale, ids: pl.Series) -> pl.Expr | pl.Series:
    """The input's own severities, if it has any. They measure reviewers, who never see them."""
    if data.target is None or find_column(data.target, read_header(source, data.read)) is None:
        return pl.lit(None, pl.String)
    parts = _written_rows(source, data.model_copy(update={"narrative": None}), [data.target])
    rows = pl.concat(part.select("record_id", truth=FIELD + data.target) for part in parts)
    try:
        rows = rows.with_columns(
            grade(rows["truth"], scale, f'{source.name}, column "{data.target}"', data.severity_map)
        )
    except InputError as error:
        log.warning("Reviewers will not be measured against the input's severities. %s", error)
        return pl.lit(None, pl.String)
    if data.roll_up:
        rows = ids.to_frame().join(roll_up(rows), "record_id", "left", maintain_order="left")
    return level_names(rows["truth"], scale)


def _queued(decisions: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    percents = (pl.format(f"{name} {{}}%", (100 * pl.col(f"p_{name}")).round().cast(pl.Int64)) for name in scale.levels)
    hint = pl.concat_str(percents, separator=", ").fill_null(pl.format("The model gave no grade: {}.", "reason"))
    rows = decisions.with_columns(item=pl.int_range(pl.len())).drop_nulls("position")
    return rows.select("item", "position", "record_id", suggestion="decision", hint=hint)


def _create(
    path: Path,
    run: Run,
    source: SealedFolder,
    data: Data,
    options: QueueOptions,
    decisions: pl.DataFrame,
    records: Iterable[pl.DataFrame],
) -> Queue:
    plan, point = run.plan, OperatingPoint.model_validate(source.read_json(layout.POINT))
    about = {
        "source": source.digest,
        "inputs": [file.sha256 for file in (*source.manifest.inputs, *run.folder.manifest.inputs)],
        "decimal": data.read.decimal,
        "sample": options.sample,
        "scale": run.scale.model_dump(),
        "cost": plan.decision.cost,
        "confusion": plan.review.confusion,
        "columns": {"id": data.id or "record_id", "target": data.target, "narrative": data.narrative},
    }
    return create_queue(
        queue_beside(path),
        severity_question(run.scale),
        records,
        parent=run.digest,
        twice=point.queue.twice if options.twice is None else options.twice,
        seed=options.seed,
        synthetic=data.synthetic,
        about=about,
        tables={DECISIONS: decisions.drop(*run.scale.probability_columns, "expected_cost", "reason", "position")},
    )
