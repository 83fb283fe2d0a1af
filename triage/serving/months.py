"""A month's folder: the files that were dropped, how far its job has got, and what it made.

months/7/month.json     its name and state, replaced whole at each step
months/7/input/         the files
months/7/grades.csv     the batch, with its record and its queue beside it, as `triage score` leaves them
months/7/suspects.csv   the list from `recheck`, with its queue
"""

import re
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from triage.audit.folder import replace_file
from triage.config import ReadOptions
from triage.data.folders import is_table_name
from triage.data.permissions import private_folder
from triage.errors import InputError
from triage.review import Queue, is_queue, queue_beside

MAX_FILE_BYTES, MAX_MONTH_BYTES, MAX_FILES = 500_000_000, 2_000_000_000, 20
List = Literal["grades", "suspects"]
LISTS: tuple[List, ...] = ("grades", "suspects")
_FILE_NAME = re.compile(r"\w[\w .,&'()+#-]{0,119}")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *\..*", re.IGNORECASE)


class Status(BaseModel):
    name: str
    state: Literal["uploading", "working", "failed", "done"] = "uploading"
    step: str = ""
    error: str = ""
    unlike: list[str] = []
    """Columns that the file check stopped at. The analyst must say of each that it is lost or right."""
    lost: list[str] = []
    accept: list[str] = []
    run: str = ""
    trust: list[str] = []
    read: ReadOptions = ReadOptions()
    notes: list[str] = []
    count_by: list[str] = []
    """The columns that counts can be given by."""


@dataclass(frozen=True)
class Month:
    folder: Path

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def inputs(self) -> Path:
        return self.folder / "input"

    @property
    def files(self) -> list[Path]:
        return sorted(file for file in self.inputs.iterdir() if is_table_name(file.name))

    @property
    def point(self) -> Path:
        return self.folder / "point.json"

    def table(self, which: List) -> Path:
        return self.folder / f"{which}.csv"

    def queue_path(self, which: List) -> Path | None:
        return path if is_queue(path := queue_beside(self.table(which))) else None

    @property
    def status(self) -> Status:
        return Status.model_validate_json((self.folder / "month.json").read_bytes())

    def update(self, **changes: Any) -> None:
        self.save(self.status.model_copy(update=changes))

    def save(self, status: Status) -> None:
        replace_file(self.folder / "month.json", status.model_dump_json(indent=2).encode())

    def place_for(self, name: str, size: int) -> Path:
        """Where an upload goes, if it is within the limits. They are checked before a byte of it is read."""
        if self.status.state != "uploading":
            raise InputError("This month has been started, so its files cannot change. Add another month.")
        if not _FILE_NAME.fullmatch(name) or _WINDOWS_DEVICE.fullmatch(name):
            raise InputError("A file's name may have 120 letters, digits, spaces and . , & ' ( ) + # - _ Rename it.")
        if not is_table_name(name):
            raise InputError(f"{name} is not a table. Choose CSV, Excel or Parquet files, or a zip of them.")
        others = [file for file in self.files if file.name != name]
        if len(others) >= MAX_FILES or size + sum(file.stat().st_size for file in others) > MAX_MONTH_BYTES:
            raise InputError(f"A month may have {MAX_FILES} files, of {MAX_MONTH_BYTES // 10**9} GB in all. Zip them.")
        return self.inputs / name

    def remove(self) -> None:
        for path in filter(None, map(self.queue_path, LISTS)):
            with closing(Queue(path)) as queue:
                if queue.head.number:
                    raise InputError("People have reviewed records of this month, so it cannot be removed.")
        (self.folder / "month.json").unlink()
        # The empty folder stays, so that its number, which old links hold, is never given to another month.
        shutil.rmtree(self.folder)
        private_folder(self.folder)


@dataclass(frozen=True)
class Months:
    home: Path

    def all(self) -> list[Month]:
        """The oldest first."""
        return sorted((Month(file.parent) for file in self.home.glob("*/month.json")), key=lambda month: month.number)

    def finished(self) -> list[Month]:
        return [month for month in self.all() if month.status.state == "done"]

    def get(self, number: int) -> Month:
        if not (self.home / str(number) / "month.json").is_file():
            raise InputError("That month has been removed. Reload the page.")
        return Month(self.home / str(number))

    def add(self, name: str) -> Month:
        taken = [int(folder.name) for folder in private_folder(self.home).iterdir() if folder.name.isdecimal()]
        month = Month(private_folder(self.home / str(max(taken, default=0) + 1)))
        private_folder(month.inputs)
        month.save(Status(name=name))
        return month
