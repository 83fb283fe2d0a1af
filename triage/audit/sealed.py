"""Reading a sealed folder, which may come from a stranger: no link is followed and no file is used unchecked."""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triage.audit import layout
from triage.audit.archive import Unpacked, is_archive
from triage.audit.manifest import MAX_MANIFEST_BYTES, Manifest, parse_manifest
from triage.data.digests import file_digest
from triage.errors import CheckFailed, InputError

if TYPE_CHECKING:
    import polars as pl

MAX_ROWS_PER_BYTE = 100
_QUOTED = re.compile(rb'(?:"[^"]*")+')


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    what: str
    """`changed`, `missing`, `extra`, `unfinished`, or a phrase that follows "is"."""

    def __str__(self) -> str:
        return f"{self.file if self.file.isprintable() else ascii(self.file)} is {self.what}"


@dataclass(frozen=True)
class SealedFolder:
    path: Path
    digest: str
    manifest: Manifest
    withheld: frozenset[str] = frozenset()
    unpacked: Unpacked | None = None

    @property
    def origin(self) -> Path:
        """The folder itself, or the archive of which `path` is a temporary copy."""
        return self.unpacked.archive if self.unpacked else self.path

    def has(self, name: str) -> bool:
        """Whether the folder was sealed with this file, or anything under this directory, and does not withhold it."""
        return any(_is_within(listed, name) and listed not in self.withheld for listed in self.manifest.files)

    def file(self, name: str) -> Path:
        """The path of a file or directory, once its content is known to be what was sealed."""
        if any(_is_within(withheld, name) for withheld in self.withheld):
            raise InputError(f"{self.origin} is an export that withholds {name}. Ask for `triage export --full`.")
        if not self.has(name):
            raise InputError(f"{self.origin} was sealed without {name}. Use a folder that holds it.")
        self.check(name)
        return self.path / name

    def check(self, under: str = "") -> None:
        """Raise CheckFailed unless the whole folder, or this part of it, is what was sealed."""
        if problems := file_problems(self.path, self.manifest, self.withheld, under):
            raise _not_as_sealed(self.origin, problems)

    def read_table(self, name: str) -> "pl.DataFrame":
        from polars.exceptions import PanicException, PolarsError

        path = self.file(name)
        try:
            return _read_parquet(path) if name.endswith(".parquet") else _read_csv(path)
        except (PolarsError, PanicException) as error:
            raise self._malformed(name) from error

    def read_json(self, name: str) -> Any:
        content = self.file(name).read_bytes()
        try:
            return json.loads(content)
        except (ValueError, RecursionError) as error:
            raise self._malformed(name) from error

    def beside(self, suffix: str) -> Path:
        """Where things made after sealing go: `beside("mirror.json")` of `runs/a` is `runs/a.mirror.json`."""
        return self.origin.with_name(f"{self.origin.name}.{suffix.removeprefix('.')}")

    def _malformed(self, name: str) -> CheckFailed:
        return CheckFailed(f"{self.origin}: {name} was sealed in a form that triage never writes. Get a fresh copy.")


@dataclass(frozen=True)
class Opening:
    """What was found at a path. `folder` is there whenever a finished manifest can be read, whatever else is wrong."""

    folder: SealedFolder | None
    digest: str | None
    problems: list[Problem]


def try_opening(path: Path) -> Opening:
    """Read the seal of a folder or an archive."""
    unpacked = Unpacked(path) if is_archive(path) else None
    home = unpacked.path if unpacked else path
    digest, manifest, problems = _read_seal(home)
    if digest is None or manifest is None:
        return Opening(None, digest, problems)
    is_export = _read_start(home / layout.WITHHELD) == withheld_notice(digest, manifest)
    withheld = frozenset(manifest.withholdable if is_export else ())
    return Opening(SealedFolder(home.resolve(), digest, manifest, withheld, unpacked), digest, problems)


def open_folder(path: Path | str, kind: str | tuple[str, ...] | None = None) -> SealedFolder:
    """Open a finished folder of one of these kinds, or its export. Files are checked as they are asked for."""
    path = Path(path).expanduser()
    opening = try_opening(path)
    folder, problems = opening.folder, opening.problems
    if set(problems) == {Problem(layout.MANIFEST, "missing"), Problem(layout.SEAL, "missing")}:
        raise InputError(f"{path} has no {layout.MANIFEST}. Name the folder that a triage command wrote.")
    if Problem(layout.MANIFEST, "unfinished") in problems:
        raise CheckFailed(f"{path} is unfinished: it is still being written, or was stopped. Wait, or run it again.")
    if problems or folder is None:
        raise _not_as_sealed(path, problems)
    kinds, found = (kind,) if isinstance(kind, str) else kind, folder.manifest.kind
    if kinds and found not in kinds:
        raise InputError(f"{path} is of the kind {found!r}. Name a folder of the kind {' or '.join(kinds)}.")
    return folder


def withheld_notice(digest: str, manifest: Manifest) -> bytes:
    """What marks an export. The manifest fixes every byte, so an export withholds all that it may, or nothing."""
    return json.dumps({"digest": digest, "withheld": sorted(manifest.withholdable)}, indent=2).encode() + b"\n"


def _read_seal(folder: Path) -> tuple[str | None, Manifest | None, list[Problem]]:
    """The manifest's digest, the manifest if it can be read, and whatever is wrong with it or the seal."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises where a parent is closed to us)
        raise InputError(f"{folder} is not a folder that can be opened. Name the folder that a triage command wrote.")
    content, seal = _read_start(folder / layout.MANIFEST), _read_start(folder / layout.SEAL)
    problems = [] if seal is not None else [Problem(layout.SEAL, "missing")]
    if content is None:
        return None, None, [Problem(layout.MANIFEST, "missing"), *problems]
    digest = hashlib.sha256(content).hexdigest()
    holds = seal == seal_content(digest)
    try:
        manifest = parse_manifest(content, folder / layout.MANIFEST)
    except InputError:
        if holds or len(content) > MAX_MANIFEST_BYTES:
            raise
        return digest, None, [Problem(layout.MANIFEST, "changed"), *problems]
    if manifest.status == "unfinished":
        return None, manifest, [Problem(layout.MANIFEST, "unfinished")]
    if seal is not None and not holds:
        problems.append(Problem(layout.SEAL, "changed"))
        if re.fullmatch(rb"[0-9a-f]{64}\n", seal):  # Both look right, so either may be the one that was edited.
            problems.append(Problem(layout.MANIFEST, "changed"))
    return digest, manifest, problems


def seal_content(digest: str) -> bytes:
    return f"{digest}\n".encode()


def file_problems(folder: Path, manifest: Manifest, withheld: frozenset[str], under: str = "") -> list[Problem]:
    """Each way that the files on disk differ from those that the manifest lists."""
    listed = {
        name: digest for name, digest in manifest.files.items() if _is_within(name, under) and name not in withheld
    }
    try:
        found = {name: is_plain for name, is_plain in walk(folder) if _is_within(name, under)}
        changed = [
            name
            for name in listed.keys() & found.keys()
            if not found[name] or file_digest(folder / name) != listed[name]
        ]
    except OSError as error:
        raise _unreadable(error) from error
    extra = found.keys() - listed.keys() - (layout.UNLISTED if withheld else {layout.SEAL, layout.MANIFEST})
    return sorted(
        [Problem(name, "changed") for name in changed]
        + [Problem(name, "missing") for name in listed.keys() - found.keys()]
        + [Problem(os.fsencode(name).decode(errors="backslashreplace"), "extra") for name in extra]
    )


def walk(folder: Path) -> Iterator[tuple[str, bool]]:
    """The name of everything but directories, and whether it is a plain file rather than a link, pipe or device."""
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    prefixes.append(f"{prefix}{entry.name}/")
                else:
                    yield prefix + entry.name, entry.is_file(follow_symlinks=False)


def _read_parquet(path: Path) -> "pl.DataFrame":
    import polars as pl

    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    if (rows := table.select(pl.len()).collect().item()) > 10**6 + MAX_ROWS_PER_BYTE * path.stat().st_size:
        raise InputError(f"{path.name} claims {rows:,} rows, far more than a file of its size holds. Get a fresh copy.")
    return table.collect()


def blanks_as_figures(table: "pl.DataFrame") -> "pl.DataFrame":
    """In a sealed CSV, a column of bare blanks is a figure that was undefined throughout."""
    import polars as pl

    return table.cast({column.name: pl.Float64 for column in table if 0 < column.null_count() == len(column)})


def _read_csv(path: Path) -> "pl.DataFrame":
    import polars as pl

    from triage.data.cells import FORMULA_START

    content = path.read_bytes()
    # Polars ignores quotes as it infers types, so quoted text gets a mark that no number has. Booleans are quoted too.
    marked = _QUOTED.sub(lambda cell: cell[0] if cell[0] in {b'"true"', b'"false"'} else b'"~' + cell[0][1:], content)
    table = pl.read_csv(marked, infer_schema_length=None)
    table = blanks_as_figures(table)
    added = f"^~(?:'(?P<text>{FORMULA_START}))?"  # The mark, and the apostrophe that `spreadsheet_safe` put on.
    table = table.with_columns(pl.col(pl.String).str.replace(added, "${text}"))
    return table.rename(lambda column: re.sub(added, r"\g<text>", column))


def _is_within(name: str, under: str) -> bool:
    return under in {"", name} or name.startswith(f"{under}/")


def _read_start(path: Path) -> bytes | None:
    """Enough of a plain file to tell whether it is over the limit, or None where there is no plain file."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return None
        with path.open("rb") as file:
            return file.read(MAX_MANIFEST_BYTES + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _unreadable(error) from error


def _unreadable(error: OSError) -> InputError:
    return InputError(f"{error.filename} cannot be read: {error.strerror}. Ask the folder's owner for a copy.")


def _not_as_sealed(folder: Path, problems: list[Problem]) -> CheckFailed:
    return CheckFailed(
        f"{folder} is not as it was sealed: {'; '.join(map(str, problems[:5]))}. "
        "`triage verify` lists every difference. Get a fresh copy, or run it again."
    )
