"""Scores a file into a file, a batch at a time."""

from dataclasses import dataclass
from pathlib import Path

from triage.config import ReadOptions
from triage.data.reader import Source
from triage.data.writer import atomic_output, refuse_overwriting_input, spreadsheet_safe
from triage.errors import InputError
from triage.scoring.scorer import Scorer


@dataclass(frozen=True)
class Scored:
    records: int
    deferred: int


def score_file(scorer: Scorer, source: Source, out: Path, options: ReadOptions | None = None) -> Scored:
    import pyarrow.parquet

    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{out.name}: the name must end in .csv or .parquet.")
    refuse_overwriting_input(out, source)
    records = deferred = 0
    with atomic_output(out) as temporary, temporary.open("wb") as file:
        parquet = None
        for batch in map(scorer.score, scorer.records(source, options)):
            if out.suffix.lower() == ".csv":
                spreadsheet_safe(batch).write_csv(file, include_header=not records)
            else:
                table = batch.to_arrow()
                parquet = parquet or pyarrow.parquet.ParquetWriter(file, table.schema)
                parquet.write_table(table)
            records, deferred = records + len(batch), deferred + int(batch["deferred"].sum())
        if parquet:
            parquet.close()
    return Scored(records, deferred)
