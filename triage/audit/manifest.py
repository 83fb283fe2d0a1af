"""The manifest: what a sealed folder is, what it came from and the hash of each of its files."""

import hashlib
import os
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator

from triage.audit import layout
from triage.data.digests import file_digest
from triage.errors import InputError

FORMAT_VERSION = 2
MAX_MANIFEST_BYTES = 16 * 2**20
_ROWS_HASHED_AT_ONCE = 20_000


def _listable(name: str) -> str:
    if not layout.is_inside(name):
        raise ValueError("the path leads outside the folder")
    if name in layout.UNLISTED:
        raise ValueError("the manifest cannot list itself or its seal")
    return name


Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
FileName = Annotated[str, AfterValidator(_listable)]


class InputFile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    sha256: Digest
    rows: int


class _Versioned(BaseModel):
    format_version: int


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1, 2] = 2
    kind: str
    name: str
    status: Literal["unfinished", "finished"]
    created: datetime
    synthetic: bool = False
    parents: list[Digest] = []
    inputs: list[InputFile] = []
    config: dict[str, Any] = {}
    seeds: list[int] = []
    commit: str | None = None
    dirty: bool | None = None
    libraries: dict[str, str] = {}
    models: dict[str, Any] = {}
    hardware: dict[str, Any] = {}
    files: dict[FileName, Digest] = {}
    withholdable: list[FileName] = []

    @model_validator(mode="after")
    def _withholds_only_its_files(self) -> Self:
        if not self.files.keys() >= set(self.withholdable):
            raise ValueError("withholdable names a file that is not in files")
        return self


def parse_manifest(content: bytes, place: Path) -> Manifest:
    """Read a manifest that may come from a stranger."""
    way_out = "Get a fresh copy of the folder from whoever made it."
    if len(content) > MAX_MANIFEST_BYTES:
        raise InputError(f"{place} is over {MAX_MANIFEST_BYTES // 2**20} MiB, the limit for a manifest. {way_out}")
    try:
        if (version := _Versioned.model_validate_json(content).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{place} has format version {version}, and this crash-triage reads up to {FORMAT_VERSION}. "
                "Upgrade crash-triage to open it."
            )
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = f" at {'.'.join(map(str, first['loc']))[:200]!r}" if first["loc"] else ""
        raise InputError(f"{place} is not a valid manifest{where}: {first['msg']}. {way_out}") from None


def describe_input(source: Any, rows: int) -> InputFile:
    """Name and hash a file, or a Polars or pandas frame (by its values, written out as text)."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        try:
            return InputFile(name=path.name, sha256=file_digest(path), rows=rows)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    digest = hashlib.sha256()
    for start in range(0, len(source), _ROWS_HASHED_AT_ONCE):
        if hasattr(source, "iloc"):
            part = source.iloc[start : start + _ROWS_HASHED_AT_ONCE]
            text = part.to_csv(index=any(source.index.names), lineterminator="\n")  # A named index is read too.
        else:
            text = source.slice(start, _ROWS_HASHED_AT_ONCE).write_ndjson()
        digest.update(text.encode(errors="backslashreplace"))
    return InputFile(name="data frame", sha256=digest.hexdigest(), rows=rows)
