"""The severity queue of a scored batch or of a run's test rows, made when it is first asked for."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import polars as pl

from triage.audit import layout
from triage.audit.folder import SealedFolder, open_folder
from triage.audit.outputs import record_path
from triage.config import Data
from triage.config.loading import validate
from triage.config.plan import Plan
from triage.data.databases import takes_addresses
from triage.data.folders import TableFile, table_files
from triage.data.header import name_key
from triage.data.labels import with_meanings
from triage.data.records import FIELD
from triage.decision.forecasts import decided
from triage.errors import InputError
from triage.review.batch_input import MovedData, coded_levels, queued_records, reading_plan
from triage.review.creation import create_queue
from triage.review.question import severity_question
from triage.review.queue import Queue
from triage.review.selection import QueueOptions, with_positions
from triage.review.store import is_queue, queue_beside
from triage.review.written import WRITTEN, shown_columns
from triage.runs.run import Run
from triage.scoring.batch import open_batch
from triage.scoring.point import OperatingPoint
from triage.severity import Scale
from triage.severity.grading import level_names

DECISIONS = "decisions"
log = logging.getLogger(__name__)


@takes_addresses("data")
def open_queue(
    path: Path | str,
    *,
    twice: float | None = None,
    sample: int | None = None,
    seed: int | None = None,
    run: Path | str | None = None,
    data: MovedData = None,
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
        queue = Queue(queue_beside(path))
        _refuse_stale(queue, path)
    else:
        return _for_run(path, options) if path.is_dir() else _for_batch(path, options, run, data)
    definition = queue.definition
    fixed = {"twice": definition.twice, "seed": definition.seed, "sample": definition.about.get("sample")}
    if changed := [name for name in stated if stated[name] != fixed[name]]:
        raise InputError(
            f"--{changed[0]} was fixed when {queue.path.name} was made, and cannot change. Leave it out, "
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
    fields = written.select("record_id", *(FIELD + name for name in shown_columns(run.plan, _shown_fields(run))))
    records = (
        _queued(decisions, run.scale)
        .join(stored.select("record_id", "narrative"), "record_id")
        .join(fields, "record_id")
    )
    return _create(path, run, run.folder, run.plan.data, options, decisions, [records.sort("item")])


def _for_batch(path: Path, options: QueueOptions, run_path: Path | str | None, data_path: MovedData) -> Queue:
    batch = open_batch(path)
    run, source = batch.run(run_path), batch.source(data_path)
    plan, fields = reading_plan(batch, run), _shown_fields(run)
    log.info("Making the queue of %s.", path.name)
    decisions = with_positions(pl.concat(batch.grades()), options, batch.point, batch.digest)
    with table_files(source) as files:
        decisions = decisions.with_columns(truth=_known_truth(files, plan, decisions["record_id"]))
        records = queued_records(files, plan, fields, _queued(decisions, run.scale))
        return _create(path, run, batch.folder, plan.data, options, decisions, records)


def _shown_fields(run: Run) -> list[str]:
    """Those that passed the outcome screen. One that the config only let through is not among them."""
    allowed = set(map(name_key, run.plan.leakage.allow))
    fields = run.folder.read_json(layout.fields_file(0))
    return [name for name in fields if name_key(run.plan.source_of(name)) not in allowed]


def _known_truth(files: Sequence[TableFile], plan: Plan, ids: pl.Series) -> pl.Expr | pl.Series:
    """The input's own severities, if it has any. They measure reviewers, who never see them."""
    try:
        levels = coded_levels(files, plan, ids)
    except InputError as error:
        log.warning("Reviewers will not be measured against the input's severities. %s", error)
        levels = None
    return pl.lit(None, pl.String) if levels is None else level_names(levels, plan.scale)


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
        (_labelled(part, plan.data.labels) for part in records),
        parent=run.digest,
        twice=point.queue.twice if options.twice is None else options.twice,
        seed=options.seed,
        synthetic=data.synthetic,
        about=about,
        tables={DECISIONS: decisions.drop(*run.scale.probability_columns, "expected_cost", "reason", "position")},
    )


def _labelled(records: pl.DataFrame, labels: Mapping[str, Mapping[str, str]]) -> pl.DataFrame:
    shown = (name for name in labels if FIELD + name in records.columns)
    return records.with_columns(with_meanings(records[FIELD + name], labels[name]) for name in shown)
