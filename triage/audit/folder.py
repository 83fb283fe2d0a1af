"""Writing a folder and sealing it. Until the seal is written, the folder says that it is unfinished."""

import hashlib
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from triage.audit import layout, provenance
from triage.audit.log import logging_to
from triage.audit.manifest import InputFile, Manifest
from triage.audit.portable import portable_config
from triage.audit.sealed import SealedFolder, blanks_as_figures, open_folder, seal_content, walk
from triage.data.digests import file_digest
from triage.data.permissions import make_private, owner_only
from triage.data.writer import atomic_output, csv_bytes, fsync, writing
from triage.errors import InputError

__all__ = [
    "DEFAULT_HOME",
    "FolderWriter",
    "SealedFolder",
    "new_folder",
    "open_folder",
    "refuse_inside_sealed",
    "replace_file",
]

DEFAULT_HOME = Path("audit_logs")
_log = logging.getLogger(__name__)


class FolderWriter:
    """A folder being written. Get one from `new_folder`."""

    def __init__(self, path: Path, manifest: Manifest, log: ExitStack) -> None:
        self.path = path
        self.inputs: list[InputFile] = []
        self.models: dict[str, Any] = {}
        self.is_sealed = False
        self._manifest = manifest
        self._log = log
        self._tables: dict[str, pl.DataFrame] = {}

    def file(self, name: str) -> Path:
        """Where to write a file or directory; its parents are made."""
        if self.is_sealed:
            raise RuntimeError(f"{name} cannot be written: the folder is sealed.")
        if not layout.is_inside(name) or name in layout.UNLISTED:
            raise InputError(f"{name!r} cannot name a file in a sealed folder. Use a plain relative path.")
        with writing(self.path):
            for parent in reversed(Path(name).parents):
                (self.path / parent).mkdir(mode=0o700, exist_ok=True)
        return self.path / name

    def write_table(self, name: str, frame: pl.DataFrame) -> None:
        if not name.endswith((".parquet", ".csv")):
            raise ValueError(f"{name} ends in neither .parquet nor .csv.")
        self._tables[name] = frame
        with atomic_output(self.file(name)) as temporary:
            if name.endswith(".parquet"):
                frame.write_parquet(temporary)
            else:  # The quotes are how a reader tells the id "007" from the number 7.
                temporary.write_bytes(csv_bytes(frame, quote_style="non_numeric"))

    def write_json(self, name: str, content: Any) -> None:
        self._write(name, "wb", json_bytes(content, indent=2))

    def write_text(self, name: str, text: str) -> None:
        self._write(name, "wb", text.encode())

    def append_lines(self, name: str, lines: Iterable[Mapping[str, Any]]) -> None:
        self._write(name, "ab", b"".join(map(json_bytes, lines)))

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read_table(self, name: str) -> pl.DataFrame:
        """A table as it will read once sealed."""
        return blanks_as_figures(self._tables[name]) if name.endswith(".csv") else self._tables[name]

    def read_json(self, name: str) -> Any:
        return from_json((self.path / name).read_bytes())

    @property
    def manifest(self) -> Manifest:
        """The manifest so far, which lists no files."""
        return self._manifest.model_copy(update={"inputs": list(self.inputs), "models": _portable(self.models)})

    def seal(self) -> SealedFolder:
        if self.is_sealed:
            raise RuntimeError("The folder is already sealed.")
        self._log.close()
        with writing(self.path):
            files = {}
            for name, is_plain in sorted(walk(self.path)):
                if not (is_plain and layout.is_inside(name)):
                    raise InputError(f"{self.path / name} cannot be sealed. Save only plain files, plainly named.")
                if name != layout.MANIFEST:
                    _settle(self.path / name)
                    files[name] = file_digest(self.path / name)
            for directory, _, _ in os.walk(self.path):
                _settle(Path(directory))
            withholdable = [name for name in files if layout.is_sensitive(name, self._manifest.kind)]
            finished = {"status": "finished", "files": files, "withholdable": withholdable}
            content = json_bytes(self.manifest.model_copy(update=finished), indent=2)
            replace_file(self.path / layout.MANIFEST, content)
            replace_file(self.path / layout.SEAL, seal_content(hashlib.sha256(content).hexdigest()))
            self.is_sealed = True
        return open_folder(self.path)

    def _write(self, name: str, mode: str, content: bytes) -> None:
        with writing(self.path), open(self.file(name), mode, opener=owner_only) as file:
            file.write(content)


@contextmanager
def new_folder(
    out: Path | None,
    kind: str,
    *,
    name: str,
    config: dict[str, Any],
    seeds: Sequence[int] = (),
    parents: Sequence[str] = (),
    synthetic: bool = False,
) -> Iterator[FolderWriter]:
    """Start a folder at `out`, or under ./audit_logs. Call `seal()` before leaving, or it stays unfinished.

    An `InputError` removes it instead.
    """
    commit, dirty = provenance.code_revision()
    manifest = Manifest(
        kind=kind,
        name=name,
        status="unfinished",
        created=datetime.now(UTC).replace(microsecond=0),
        synthetic=synthetic,
        parents=list(parents),
        config=_portable(config),
        seeds=list(seeds),
        commit=commit,
        dirty=dirty,
        libraries=provenance.library_versions(),
        hardware=provenance.hardware(),
    )
    with writing(out or DEFAULT_HOME):
        path = Path(out or DEFAULT_HOME / _unique_name(manifest)).expanduser().resolve()
        existed = path.exists()
        _claim(path, manifest)
    log = ExitStack()
    writer = FolderWriter(path, manifest, log)
    try:
        with writing(path):
            (path / layout.LOG).touch(mode=0o600)
            log.enter_context(logging_to(path / layout.LOG))
        yield writer
    except BaseException as error:
        if not writer.is_sealed:
            # The message may quote a record, and the user is shown it anyway.
            _log.info("Stopped unfinished by %s.", type(error).__name__, extra={"file_only": True})
            log.close()
            with suppress(OSError):
                if isinstance(error, InputError):
                    _discard(path, keep_directory=existed)
                else:
                    _close_to_others(path)
        raise
    finally:
        log.close()


def replace_file(path: Path, content: bytes) -> None:
    """Write an owner-only file that is seen whole or not at all."""
    if path.is_symlink():
        path.unlink()
    with atomic_output(path) as temporary:
        temporary.write_bytes(content)


def refuse_inside_sealed(path: Path | str) -> None:
    """Refuse to write at a path within a run or any other sealed folder."""
    parents = Path(path).expanduser().resolve().parents
    if any((parent / layout.SEAL).is_file() and (parent / layout.MANIFEST).is_file() for parent in parents):
        raise InputError(f"{path} lies inside a sealed folder, which must not change. Give --out another place.")


def _unique_name(manifest: Manifest) -> str:
    name = re.sub(r"\W+", "-", manifest.name)[:40].strip("-") or manifest.kind
    return f"{manifest.created:%Y%m%d-%H%M%S}-{name}-{secrets.token_hex(4)}"


def _claim(path: Path, manifest: Manifest) -> None:
    """Of several writers, the one that creates the manifest has the folder."""
    taken = InputError(f"{path} already exists, and is never overwritten. Give --out a new folder.")
    refuse_inside_sealed(path)
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise taken
        make_private(path)
        with open(path / layout.MANIFEST, "xb", opener=owner_only) as file:
            file.write(json_bytes(manifest, indent=2))
    except FileExistsError:
        raise taken from None


def _discard(path: Path, *, keep_directory: bool) -> None:
    """A refusal says all there is to know, and the corrected command needs the same place."""
    for entry in path.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name != layout.MANIFEST:
            entry.unlink()
    (path / layout.MANIFEST).unlink()  # It goes last, since it is this writer's claim to the folder.
    if not keep_directory:
        path.rmdir()


def _close_to_others(path: Path) -> None:
    for entry in path.rglob("*"):
        if not entry.is_symlink():
            make_private(entry)


def _settle(path: Path) -> None:
    """Close a file or directory to other users, whichever library wrote it, and flush it to disk."""
    make_private(path)
    fsync(path)


def json_bytes(content: Any, indent: int | None = None) -> bytes:
    """Standard JSON has no infinity or NaN, so they go as text, which pydantic and `float` read back."""
    plain = content.model_dump() if isinstance(content, BaseModel) else content
    return to_json(plain, indent=indent, inf_nan_mode="strings", fallback=lambda array: array.tolist()) + b"\n"


def _portable(settings: dict[str, Any]) -> dict[str, Any]:
    return from_json(json_bytes(portable_config(settings)))
