"""Opens a zip file that may come from a stranger, in bounded time and memory."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from triage.errors import InputError

MAX_EXPANSION = 200
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)
"""What `zipfile` raises for a file that is cut short, changed, encrypted or of a kind that it does not know."""
_BYTES_PER_ENTRY = 256


@contextmanager
def open_zip(path: Path, max_entries: int, way_out: str) -> Iterator[zipfile.ZipFile]:
    """Its entries can be judged by their stated sizes, past which `zipfile` never reads."""
    too_many = InputError(f"{path.name} lists more than {max_entries:,} files, which is the limit. {way_out}")

    class BoundedReader(io.BufferedReader):
        """`ZipFile` takes the whole list of entries into memory as it opens, in one read. Its other reads are short."""

        def read(self, size: int | None = -1) -> bytes:
            if size and size > _BYTES_PER_ENTRY * max_entries:
                raise too_many
            return super().read(size)

    with BoundedReader(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
        if len(archive.infolist()) > max_entries:
            raise too_many
        for entry in archive.infolist():
            # With bzip2 or LZMA, a few bytes could fill the memory before their stated size is looked at.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{path.name} is compressed in an unusual way. {way_out}")
        yield archive
