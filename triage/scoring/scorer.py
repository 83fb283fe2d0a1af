"""Grades new records at an operating point."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from triage.config import ReadOptions
from triage.data.reader import Source, read_batches, source_name
from triage.data.records import roll_up, to_records
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import decided
from triage.scoring.pipeline import Pipeline
from triage.scoring.point import OperatingPoint


@dataclass(frozen=True)
class Scorer:
    pipeline: Pipeline
    calibrator: Calibrator
    point: OperatingPoint

    def records(self, source: Source, options: ReadOptions | None = None) -> Iterator[pl.DataFrame]:
        """Batches of records, prepared as the run's own were. Only the columns that the model reads are needed."""
        data, fields, place = self.pipeline.config.data, self.pipeline.fields, source_name(source)
        data = data.model_copy(update={"read": options or ReadOptions()})
        columns = [*fields, *filter(None, [data.narrative, data.id if data.roll_up else None])]

        def batches() -> Iterator[pl.DataFrame]:
            row = 1
            for table in read_batches(source, options, columns=columns, optional=[data.id] if data.id else []):
                yield to_records(table, data, place, fields, row)
                row += len(table)

        return roll_up(pl.concat(batches())).iter_slices(50_000) if data.roll_up else batches()

    def score(self, records: pl.DataFrame) -> pl.DataFrame:
        """One row for each record, which no other record can change."""
        prediction = self.pipeline.predict(records)[self.point.predictor]
        probabilities = self.calibrator.probabilities(prediction.logits)
        return records.select("record_id").hstack(
            decided(probabilities, pl.Series(prediction.failures), self.point.policy)
        )
