"""The hidden, owner-only folder beside an output, where unfinished work waits."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from triage.audit.folder import refuse_inside_sealed
from triage.audit.outputs import check_replaceable
from triage.data.permissions import private_folder
from triage.data.writer import atomic_output, refuse_overwriting_input, writing
from triage.errors import InputError


@contextmanager
def workspace(out: Path, *inputs: object) -> Iterator[Path]:
    """The folder for this output, held by one command at a time. It outlives a failure only if it holds parts."""
    refuse_overwriting_input(out, *inputs)
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is a folder or a device. Give the name of a file to write.")
    refuse_inside_sealed(out)
    check_replaceable(out)
    folder = out.with_name(f".{out.name}.partial")
    lock = FileLock(folder / "lock", blocking=False, mode=0o600)
    with writing(out):
        private_folder(folder)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another command is writing {out}. Wait for it, or choose another --out.") from None
        finished = False
        try:
            for leftover in folder.glob("rows-*"):
                shutil.rmtree(leftover)
            (folder / out.name).unlink(missing_ok=True)
            yield folder
            finished = True
        finally:
            spent = finished or not any(folder.glob("parts-*/*.parquet"))
            if spent:
                shutil.rmtree(folder, ignore_errors=True)
            lock.release()
            if spent and os.name == "nt":  # Windows could not delete the lock while it was held.
                with suppress(OSError):
                    (folder / "lock").unlink(missing_ok=True)
                    folder.rmdir()


@contextmanager
def unchanged(*files: Path) -> Iterator[None]:
    """Refuse files that are written to during the block, since their hashes would not be of what was read."""

    def stamp(file: Path) -> tuple[int, int]:
        return (status := file.stat()).st_size, status.st_mtime_ns

    before = {file: stamp(file) for file in files}
    yield
    for file in files:
        if stamp(file) != before[file]:
            raise InputError(f"{file.name} changed while it was being read. Try again once it is complete.")


class Parts:
    """The finished rows of one job, in order. Those of any other job are thrown away."""

    def __init__(self, folder: Path, job: str) -> None:
        self.folder = folder / f"parts-{job}"
        for other in set(folder.glob("parts-*")) - {self.folder}:
            shutil.rmtree(other)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.rows = 0
        self._files: list[Path] = []
        with suppress(OSError, pl.exceptions.PolarsError):  # The first part that is missing or damaged ends them.
            while True:
                rows = len(self._read(self._next))
                self._files.append(self._next)
                self.rows += rows

    def append(self, part: pl.DataFrame) -> None:
        with atomic_output(self._next) as temporary:
            part.write_parquet(temporary, compression="lz4", statistics=False)
        self._files.append(self._next)
        self.rows += len(part)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self._read, self._files)

    @property
    def _next(self) -> Path:
        return self.folder / f"{self.rows:012}.parquet"

    @staticmethod
    def _read(path: Path) -> pl.DataFrame:
        return pl.read_parquet(path.read_bytes())
