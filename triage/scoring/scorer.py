"""Grades new records at an operating point."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from triage.config import ReadOptions
from triage.config.plan import Plan
from triage.data.fields import source_columns
from triage.data.folders import Sources, table_files
from triage.data.records import to_records, with_withheld_text
from triage.data.windows import ReadLog, open_tables, schema_of, stream_records, unjoined_batches
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import decided
from triage.scoring.guards import CONTROLLED, Guard, guards_for, with_stated
from triage.scoring.pipeline import Pipeline
from triage.scoring.point import OperatingPoint
from triage.scoring.profile import NARRATIVE, InputProfile
from triage.threads import at_once, cores

MOST_THREADS = 16
FEWEST_FOR_A_THREAD = 500


@dataclass(frozen=True)
class Scorer:
    pipeline: Pipeline
    calibrator: Calibrator
    point: OperatingPoint
    inputs: Sequence[InputProfile]
    """What the predictor reads, as it was in training."""
    guards: Sequence[Guard]

    @classmethod
    def build(
        cls,
        pipeline: Pipeline,
        calibrator: Calibrator,
        point: OperatingPoint,
        profile: Sequence[InputProfile],
        lost: Collection[str],
    ) -> Self:
        sources = pipeline.sources(point.predictor)
        inputs = [found for found in profile if found.kind in sources]
        # A guard's trial records hold only what the predictor reads, but the pipeline prepares every input.
        unread = [
            pl.lit(None, found.typical.dtype).alias(found.column) for found in profile if found.kind not in sources
        ]

        def model(records: pl.DataFrame) -> np.ndarray:
            filled = records.with_columns(blank for blank in unread if blank.meta.output_name() not in records)
            return calibrator.probabilities(pipeline.predict(filled, records[CONTROLLED])[point.predictor].logits)

        return cls(pipeline, calibrator, point, inputs, guards_for(inputs, model, pipeline.control, lost))

    def records(self, source: Sources, options: ReadOptions | None = None) -> Iterator[pl.DataFrame]:
        plan = self.pipeline.plan
        return read_records(source, plan, self.pipeline.fields, options or ReadOptions())

    @property
    def is_quick(self) -> bool:
        return all(predictor.thread_safe for predictor in self.pipeline.predictors.values())

    @property
    def threads(self) -> int:
        return min(cores(), MOST_THREADS) if self.is_quick else 1

    def score_on_every_core(self, records: pl.DataFrame) -> pl.DataFrame:
        """As `score`, for a caller that has no threads of its own."""
        if (pieces := min(self.threads, len(records) // FEWEST_FOR_A_THREAD)) < 2:
            return self.score(records)
        slices = records.iter_slices(math.ceil(len(records) / pieces))
        return pl.concat(at_once([partial(self.score, piece) for piece in slices]))

    def score(self, records: pl.DataFrame) -> pl.DataFrame:
        """One row for each record, which no other record can change. One that cannot be read gets no grade."""
        controlled = self.pipeline.control.read_and_apply(records[NARRATIVE])
        prediction = self.pipeline.predict(records, controlled.narratives, controlled.tokens)[self.point.predictor]
        probabilities, failures = self.calibrator.probabilities(prediction.logits), pl.Series(prediction.failures)
        if "fault" in records.columns and records["fault"].count():
            probabilities[records["fault"].is_not_null().to_numpy()] = np.nan
            failures = records["fault"].fill_null(failures)
        scored = decided(probabilities, failures, self.point.policy).insert_column(0, records["record_id"])
        records = with_stated(records, self.pipeline.control, controlled.clauses)
        records = records.hstack([controlled.narratives.alias(CONTROLLED)])
        for guard in self.guards:
            may_hold = ~scored["deferred"].to_numpy() | guard.replaces_other_reasons
            if may_hold.any() and len(rows := np.flatnonzero(guard.suspects(records).to_numpy() & may_hold)):
                reasons = guard.reasons(records[rows], probabilities[rows], self.point.policy)
                scored = scored.with_columns(
                    deferred=scored["deferred"].clone().scatter(rows, reasons.is_not_null()),
                    reason=scored["reason"].clone().scatter(rows, reasons),
                )
        return scored


def read_records(
    source: Sources,
    plan: Plan,
    fields: list[str],
    options: ReadOptions,
    scratch: Path | None = None,
    log: ReadLog | None = None,
) -> Iterator[pl.DataFrame]:
    """Batches of records, prepared as the run's own were. Only the tables and columns that the model reads are needed.

    Rows that must be joined wait in `scratch`, or else in memory.
    """
    plan, row = plan.reading_with(options), 1
    with table_files(source, scratch) as files:
        if schema := schema_of(plan):
            yield from stream_records(open_tables(files, schema, plan, fields, log), scratch)
            return
        columns = [*source_columns(plan.data, fields), *plan.data.texts]
        for place, table in unjoined_batches(files, plan, columns, typed=True, log=log):
            yield with_withheld_text(to_records(table, plan.data, place, fields, row), table, plan)
            row += len(table)
