"""A scored file, opened again with the run and the records that it came from."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl
from pydantic import BaseModel, ValidationError

from triage.audit import layout
from triage.audit.folder import SealedFolder, refuse_inside_sealed, replace_file
from triage.audit.outputs import FACTS, open_record, reviews_path
from triage.config import ReadOptions
from triage.data.digests import file_digest
from triage.data.folders import listed, origins
from triage.data.reader import read_batches
from triage.data.writer import SEPARATORS, refuse_overwriting_input, refuse_replacing
from triage.errors import CheckFailed, InputError
from triage.runs.run import Run
from triage.scoring.drift import Drift
from triage.scoring.point import OperatingPoint

_PLACES = "places.json"


class BatchFacts(BaseModel, frozen=True):
    records: int
    deferred: int
    unreadable: int
    lost_input: int = 0
    """How many are deferred because their decision hangs on a lost input."""
    stated_outcome: int = 0
    """How many are deferred because their narrative states a severe injury or a death."""
    drift: Drift
    warnings: list[str]


class Places(BaseModel):
    """Where the run and the input were. Paths differ between machines, so they are not sealed; hashes are."""

    run: list[str] = []
    data: list[str] = []


@dataclass(frozen=True)
class Batch:
    path: Path
    folder: SealedFolder

    @property
    def digest(self) -> str:
        return self.folder.digest

    @property
    def synthetic(self) -> bool:
        return self.folder.manifest.synthetic

    @property
    def run_digest(self) -> str:
        return self.folder.manifest.parents[0]

    @cached_property
    def point(self) -> OperatingPoint:
        return OperatingPoint.model_validate(self.folder.read_json(layout.POINT))

    @cached_property
    def facts(self) -> BatchFacts:
        return BatchFacts.model_validate(self.folder.read_json(FACTS))

    def grades(self) -> Iterator[pl.DataFrame]:
        """The file's rows, typed and in order."""
        typed = (
            pl.col(*self.point.policy.scale.probability_columns, "expected_cost").cast(pl.Float64),
            pl.col("deferred") == "true",
        )
        separator = SEPARATORS.get(self.path.suffix.lower(), ",")
        for text in read_batches(self.path, ReadOptions(separator=separator, header_row=1)):
            yield text.with_columns(typed)

    def run(self, path: str | Path | None = None, trust: Collection[str] = ()) -> Run:
        """The run that scored it. `path` is needed only if that has moved."""
        for place in [Path(path)] if path else self._places("run"):
            with suppress(InputError, CheckFailed):
                if (run := Run(place, trust)).digest == self.run_digest:
                    return run
        problem = f"is not {path}" if path else "has moved or changed"
        raise InputError(f"The run behind {self.path.name} ({self.run_digest[:12]}) {problem}. Name it with --run.")

    def source(self, path: str | Path | Sequence[str | Path] | None = None) -> Path | list[Path]:
        """What was scored: a file or a zip, or else several files. `path` is needed only if that has moved."""
        scored = self.folder.manifest.inputs
        places = [Path(str(each)).expanduser() for each in listed(path)] if path else self._places("data")
        found: dict[tuple[str, str], Path] = {}
        for place in places:
            with suppress(InputError):  # A folder that no longer holds a table.
                files = [file for each in origins(place) if (file := Path(str(each))).is_file()]
                found = {(file_digest(file), file.name): file for file in files} | found
            by_digest = {digest: file for (digest, _), file in found.items()}
            if all(each.sha256 in by_digest for each in scored):
                files = [found.get((each.sha256, each.name), by_digest[each.sha256]) for each in scored]
                return files if len(files) > 1 else files[0]
        lost = next(each for each in scored if each.sha256 not in {digest for digest, _ in found})
        problem = f"differs from {', '.join(map(str, places))}" if path else "has moved or changed"
        raise InputError(f"{lost.name}, which {self.path.name} grades, {problem}. Name it, as it was, with --data.")

    def remember(self, run: Path, data: Sequence[Path]) -> None:
        """Note both paths: the relative one serves when everything moves together, the absolute one when not."""

        def paths(named: Sequence[Path]) -> list[str]:
            absolute = [str(path.resolve()) for path in named]
            with suppress(ValueError):  # On another drive.
                return [*(os.path.relpath(path, self.path.parent.resolve()) for path in absolute), *absolute]
            return absolute

        places = Places(run=paths([run]), data=paths(data))
        replace_file(self.folder.beside(_PLACES), places.model_dump_json().encode())

    def _places(self, what: str) -> list[Path]:
        try:
            places = Places.model_validate_json(self.folder.beside(_PLACES).read_bytes())
        except (OSError, ValidationError):
            return []
        return [self.path.parent / place for place in getattr(places, what)]


def refuse_overwriting_batches(out: Path, batches: Collection[Batch]) -> None:
    """Refuse, before any work, an output that is not ours to replace or lies in a folder that must not change."""
    refuse_inside_sealed(out)
    for batch in batches:
        refuse_overwriting_input(out, batch.path)
        if out.resolve().is_relative_to(reviews_path(batch.path).resolve()):
            raise InputError(f"{out.name} would lie inside a review queue. Choose another place.")
    refuse_replacing(out)


def open_batch(path: str | Path) -> Batch:
    """Open what `triage score` wrote, checking that it has not changed since."""
    return Batch(Path(path).expanduser(), open_record(path, "batch"))
