"""Grades new records at an operating point."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from triage.config import ReadOptions
from triage.config.plan import Plan
from triage.data.cells import FAULT
from triage.data.fields import source_columns
from triage.data.reader import Source, read_batches, source_name
from triage.data.records import to_records
from triage.data.rolling import roll_up_batches
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import decided
from triage.scoring.guards import Guard, guards_for
from triage.scoring.pipeline import Pipeline
from triage.scoring.point import OperatingPoint
from triage.scoring.profile import InputProfile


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
            return calibrator.probabilities(pipeline.predict(filled)[point.predictor].logits)

        return cls(pipeline, calibrator, point, inputs, guards_for(inputs, model, lost))

    def records(self, source: Source, options: ReadOptions | None = None) -> Iterator[pl.DataFrame]:
        plan = self.pipeline.plan
        return read_records(source, plan, self.pipeline.fields, options or ReadOptions())

    def score(self, records: pl.DataFrame) -> pl.DataFrame:
        """One row for each record, which no other record can change. One that cannot be read gets no grade."""
        prediction = self.pipeline.predict(records)[self.point.predictor]
        probabilities, failures = self.calibrator.probabilities(prediction.logits), pl.Series(prediction.failures)
        if "fault" in records.columns and records["fault"].count():
            probabilities[records["fault"].is_not_null().to_numpy()] = np.nan
            failures = records["fault"].fill_null(failures)
        scored = decided(probabilities, failures, self.point.policy).insert_column(0, records["record_id"])
        for guard in self.guards:
            rows = (guard.suspects(records) & ~scored["deferred"]).arg_true()
            if len(rows):
                reasons = guard.reasons(records[rows], probabilities[rows.to_numpy()], self.point.policy)
                scored = scored.with_columns(
                    deferred=scored["deferred"].clone().scatter(rows, reasons.is_not_null()),
                    reason=scored["reason"].clone().scatter(rows, reasons),
                )
        return scored


def read_records(
    source: Source,
    plan: Plan,
    fields: list[str],
    options: ReadOptions,
    scratch: Path | None = None,
) -> Iterator[pl.DataFrame]:
    """Batches of records, prepared as the run's own were. Only the columns that the model reads are needed.

    The run's own read options belonged to its file, and play no part.
    Rows to roll up wait in `scratch`, or else in memory.
    """
    data = plan.data.model_copy(update={"read": options})
    columns = [*source_columns(data, fields), *filter(None, [data.narrative, data.id if data.roll_up else None])]

    def batches() -> Iterator[pl.DataFrame]:
        row, optional = 1, [data.id] if data.id else []
        # Among rows that are rolled up, nobody can tell which record a ragged one belongs to.
        lenient = not data.roll_up
        for table in read_batches(source, options, columns=columns, optional=optional, lenient=lenient, typed=True):
            if data.roll_up:
                table = table.with_columns(pl.lit(None, pl.String).alias(FAULT))
            yield to_records(table, data, source_name(source), fields, row)
            row += len(table)

    return roll_up_batches(batches(), scratch) if data.roll_up else batches()
