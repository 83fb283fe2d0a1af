"""Grades HTTP requests on one thread, and logs each decision.

Scoring one record costs nearly as much as scoring twenty, so the requests that arrive meanwhile are scored together.
No record's grade depends on another, so nobody can tell.
"""

import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from pydantic_core import to_json

from triage.config import ReadOptions
from triage.data.folders import Sources
from triage.data.permissions import private_folder
from triage.data.windows import schema_of
from triage.data.writer import append_whole
from triage.errors import InputError
from triage.runs.run import Run
from triage.scoring.file_check import FIRST_RECORDS, check_file
from triage.scoring.point import OperatingPoint
from triage.serving.requests import Row, ScoreRequest, as_frame


@dataclass(frozen=True)
class Graded:
    grades: list[dict[str, Any]]
    warnings: list[str]


class ScoringService:
    def __init__(self, run: Run, point: OperatingPoint, log_folder: Path, read: ReadOptions) -> None:
        self.run, self.point, self.read = run, point, read
        self.about = {"run": run.digest, "point": point.fingerprint, "synthetic": run.manifest.synthetic}
        self._log_folder = private_folder(log_folder)
        self._scorer = run.scorer(point)
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[ScoreRequest, asyncio.Future[Graded]]] = []
        self._turn: asyncio.Task[None] | None = None

    async def grade(self, request: ScoreRequest) -> Graded:
        self._waiting.append((request, reply := asyncio.get_running_loop().create_future()))
        if self._turn is None or self._turn.done():
            self._turn = asyncio.create_task(self._work())
        return await reply

    async def _work(self) -> None:
        while self._waiting:
            taken, self._waiting = self._waiting, []
            requests = [request for request, _ in taken]
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self.grade_all, requests)
            for (_, reply), outcome in zip(taken, outcomes, strict=True):
                if reply.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    reply.set_exception(outcome)
                else:
                    reply.set_result(outcome)

    def grade_all(self, requests: list[ScoreRequest]) -> list[Graded | Exception]:
        """What each request would get if it came alone."""
        outcomes: dict[int, Graded | Exception] = {}
        alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            if self._can_share(request):
                alike[tuple(request.rows[0])].append(index)
        for indices in alike.values():
            if len(indices) > 1:
                with suppress(Exception):  # Each is then tried alone, and the one at fault is told why.
                    outcomes |= self._together({index: requests[index] for index in indices})
        for index, request in enumerate(requests):
            if index not in outcomes:
                try:
                    outcomes[index] = self._alone(request)
                except Exception as error:
                    outcomes[index] = error
        return [outcomes[index] for index in range(len(requests))]

    def _can_share(self, request: ScoreRequest) -> bool:
        return len(request.rows) == 1 and not (request.lost or request.accept) and schema_of(self.run.plan) is None

    def _together(self, requests: dict[int, ScoreRequest]) -> dict[int, Graded]:
        """A record that cannot be read is left out, since its reason would name its row among the others."""
        records = self._records(as_frame([request.rows[0] for request in requests.values()]))
        row = pl.int_range(1, len(records) + 1)
        readable = records["fault"].is_null()
        own_id = pl.when(pl.col("record_id") == pl.format("row-{}", row)).then(pl.lit("row-1")).otherwise("record_id")
        grades = self._logged(self._scorer.score(records.with_columns(record_id=own_id).filter(readable)))
        indices = pl.Series(list(requests)).filter(readable)
        return {index: Graded([grade], []) for index, grade in zip(indices, grades, strict=True)}

    def _alone(self, request: ScoreRequest) -> Graded:
        records = self._records({name: self._table(name, rows) for name, rows in request.tables.items()})
        lost, accept = self.run.inputs_named(request.lost), self.run.inputs_named(request.accept)
        warnings = check_file(records.head(FIRST_RECORDS), self._scorer.inputs, lost, accept)
        return Graded(self._logged(self.run.scorer(self.point, lost).score(records)), warnings)

    def _table(self, name: str, rows: list[Row]) -> pl.DataFrame:
        """A table without rows has no columns in JSON, so it is given those that it had in training."""
        schema = schema_of(self.run.plan)
        if rows:
            return as_frame(rows)
        for table in schema.tables if schema else []:
            if table.name == name:
                return pl.DataFrame(schema=dict.fromkeys(table.header, pl.String))
        raise InputError(f'The table "{name}" has no rows. Leave it out.')

    def _records(self, tables: Sources) -> pl.DataFrame:
        return pl.concat(self._scorer.records(tables, self.read))

    def _logged(self, scored: pl.DataFrame) -> list[dict[str, Any]]:
        """The day's log gets each decision before anyone is told it. It holds none of a record but its id."""
        now = datetime.now(UTC)
        stamp = {"at": now.isoformat(timespec="milliseconds"), "run": self.about["run"], "point": self.about["point"]}
        grades = scored.to_dicts()
        path = self._log_folder / f"{now:%Y-%m-%d}.jsonl"
        append_whole(path, b"".join(to_json(stamp | grade) + b"\n" for grade in grades))
        return grades
