"""A sealed folder as one ZIP file. It may come from a stranger, so its entries become plain files or nothing."""

import os
import shutil
import stat
import tempfile
import weakref
import zipfile
from collections.abc import Mapping
from pathlib import Path

from triage.audit import layout
from triage.data.permissions import private_folder
from triage.data.zips import DAMAGE, MAX_EXPANSION, open_zip
from triage.errors import CheckFailed, InputError

MAX_ENTRIES = 200_000
FREELY_EXPANDED_BYTES = 128 * 2**20
_WAY_OUT = "Ask for a fresh `triage export`."


def pack(archive: Path, root: str, files: Mapping[str, Path | bytes], comment: bytes = b"") -> None:
    with zipfile.ZipFile(archive, "w") as packed:
        packed.comment = comment
        for name, content in files.items():
            entry = zipfile.ZipInfo(f"{root}/{name}")
            entry.external_attr = (stat.S_IFREG | 0o600) << 16
            # Parquet is compressed already, and weights hardly shrink.
            entry.compress_type = zipfile.ZIP_DEFLATED if name.endswith(layout.TEXT_SUFFIXES) else zipfile.ZIP_STORED
            if isinstance(content, bytes):
                packed.writestr(entry, content)
            else:
                entry.file_size = content.stat().st_size
                with content.open("rb") as source, packed.open(entry, "w") as target:
                    shutil.copyfileobj(source, target)


class Unpacked:
    """An archive's files in a private temporary folder, which goes when this object does."""

    def __init__(self, archive: Path) -> None:
        scratch = Path(tempfile.mkdtemp(prefix="triage-")).resolve()
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self.archive, self.path = archive.resolve(), scratch / archive.name
        private_folder(self.path)
        try:
            with open_zip(archive, MAX_ENTRIES, _WAY_OUT) as packed:
                self.comment = packed.comment
                for name, entry in _entries(packed, archive, shutil.disk_usage(scratch).free).items():
                    _extract(packed, entry, self.path, name)
        except DAMAGE as error:
            raise CheckFailed(f"{archive} is damaged: {str(error)[:200]}. {_WAY_OUT}") from None
        except OSError as error:
            raise InputError(f"{archive} cannot be unpacked: {error.strerror}. {_WAY_OUT}") from None


def is_archive(path: Path) -> bool:
    """A truncated archive still counts, so that it is reported as damaged."""
    return os.path.isfile(path) and path.suffix.lower() == ".zip"  # noqa: PTH113 (never raises)


def _entries(packed: zipfile.ZipFile, archive: Path, free: int) -> dict[str, zipfile.ZipInfo]:
    """The files by their names within the folder."""
    entries = [entry for entry in packed.infolist() if not entry.filename.endswith("/")]
    size = sum(entry.file_size for entry in entries)
    if size > max(FREELY_EXPANDED_BYTES, MAX_EXPANSION * archive.stat().st_size):
        raise InputError(
            f"{archive} would expand to {size:,} bytes; the limit is {MAX_EXPANSION} times its own size. {_WAY_OUT}"
        )
    if size > free:
        raise InputError(f"{archive} needs {size:,} bytes to unpack. Set TMPDIR to a folder with that much room.")
    for entry in entries:
        is_plain = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
        if not (is_plain and layout.is_inside(entry.orig_filename)):
            raise InputError(f"{archive} holds {entry.orig_filename[:200]!a}, no plain file within it. {_WAY_OUT}")
    roots = {entry.filename.partition("/")[0] for entry in entries}
    root = f"{roots.pop()}/" if len(roots) == 1 else ""
    named = {entry.filename.removeprefix(root): entry for entry in entries}
    if len(named) < len(entries):
        raise InputError(f"{archive} holds two files of one name. {_WAY_OUT}")
    return named


def _extract(packed: zipfile.ZipFile, entry: zipfile.ZipInfo, folder: Path, name: str) -> None:
    for parent in reversed(Path(name).parents):
        (folder / parent).mkdir(mode=0o700, exist_ok=True)
    with packed.open(entry) as source, (folder / name).open("xb") as target:
        try:
            shutil.copyfileobj(source, target)
        except DAMAGE:
            raise zipfile.BadZipFile(f"{name!a} is changed") from None
