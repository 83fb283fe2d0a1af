"""Finds the sealed folder behind what a user names: a folder, an export, or a table with its record beside it."""

from pathlib import Path

from triage.audit.outputs import open_record, record_path
from triage.audit.sealed import SealedFolder, open_folder


def is_recorded_table(path: Path) -> bool:
    return bool(path.name) and not path.is_dir() and record_path(path).is_dir()


def open_whole(path: Path | str) -> SealedFolder:
    """Open it, and check every file."""
    path = Path(path).expanduser()
    folder = open_record(path) if is_recorded_table(path) else open_folder(path)
    folder.check()
    return folder
