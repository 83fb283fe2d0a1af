"""Reading a sealed folder, which may come from a stranger: no link is followed and no file is used unchecked."""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from triage.audit import layout
from triage.audit.manifest import MAX_MANIFEST_BYTES, Manifest, file_digest, parse_manifest
from triage.errors import CheckFailed, InputError

if TYPE_CHECKING:
    import polars as pl

_QUOTED = re.compile(rb'(?:"[^"]*")+')


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    what: Literal["changed", "missing", "extra", "unfinished"]

    def __str__(self) -> str:
        return f"{self.file if self.file.isprintable() else ascii(self.file)} is {self.what}"


@dataclass(frozen=True)
class SealedFolder:
    path: Path
    digest: str
    manifest: Manifest

    def has(self, name: str) -> bool:
        """Whether the manifest lists this file, or anything under this directory."""
        return any(_is_within(listed, name) for listed in self.manifest.files)

    def file(self, name: str) -> Path:
        """The path of a file or directory, once its content is known to be what was sealed."""
        if not self.has(name):
            raise InputError(f"{self.path} was sealed without {name}. Use a folder that holds it.")
        self.check(name)
        return self.path / name

    def check(self, under: str = "") -> None:
        """Raise CheckFailed unless the whole folder, or this part of it, is what was sealed."""
        if problems := file_problems(self.path, self.manifest, under):
            raise _not_as_sealed(self.path, problems)

    def read_table(self, name: str) -> "pl.DataFrame":
        import polars as pl

        from triage.data.cells import FORMULA_START

        if name.endswith(".parquet"):
            return pl.read_parquet(self.file(name), glob=False, hive_partitioning=False)
        content = self.file(name).read_bytes()
        # Text was written in quotes, which Polars ignores as it infers types; so it infers from a copy without text.
        masked = _QUOTED.sub(lambda cell: cell[0] if cell[0] in {b'"true"', b'"false"'} else b"x", content)
        inferred = pl.read_csv(masked, infer_schema_length=None)
        # A column of bare blanks is a figure that was undefined throughout.
        types = [pl.Float64() if 0 < column.null_count() == len(column) else column.dtype for column in inferred]
        table = pl.read_csv(content, schema_overrides=types)
        guard = f"^'(?P<text>{FORMULA_START})"  # What `spreadsheet_safe` put on.
        table = table.with_columns(pl.col(pl.String).str.replace(guard, "${text}"))
        return table.rename(lambda column: re.sub(guard, r"\g<text>", column))

    def read_json(self, name: str) -> Any:
        return json.loads(self.file(name).read_bytes())

    def beside(self, suffix: str) -> Path:
        """Where things made after sealing go: `beside("mirror.json")` of `runs/a` is `runs/a.mirror.json`."""
        return self.path.with_name(f"{self.path.name}.{suffix.removeprefix('.')}")


def open_folder(path: Path | str, kind: str | tuple[str, ...] | None = None) -> SealedFolder:
    """Open a finished folder of one of these kinds. Its files are checked as they are asked for."""
    path = Path(path).expanduser()
    digest, manifest, problems = read_seal(path)
    if set(problems) == {Problem(layout.MANIFEST, "missing"), Problem(layout.SEAL, "missing")}:
        raise InputError(f"{path} has no {layout.MANIFEST}. Name the folder that a triage command wrote.")
    if manifest and manifest.status == "unfinished":
        raise CheckFailed(f"{path} is unfinished: it is still being written, or was stopped. Wait, or run it again.")
    if problems or digest is None or manifest is None:
        raise _not_as_sealed(path, problems)
    kinds = (kind,) if isinstance(kind, str) else kind
    if kinds and manifest.kind not in kinds:
        raise InputError(f"{path} is of the kind {manifest.kind!r}. Name a folder of the kind {' or '.join(kinds)}.")
    return SealedFolder(path.resolve(), digest, manifest)


def read_seal(folder: Path) -> tuple[str | None, Manifest | None, list[Problem]]:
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


def file_problems(folder: Path, manifest: Manifest, under: str = "") -> list[Problem]:
    """Each way that the files on disk differ from those that the manifest lists."""
    listed = {name: digest for name, digest in manifest.files.items() if _is_within(name, under)}
    try:
        found = {name: is_plain for name, is_plain in walk(folder) if _is_within(name, under)}
        changed = [
            name
            for name in listed.keys() & found.keys()
            if not found[name] or file_digest(folder / name) != listed[name]
        ]
    except OSError as error:
        raise _unreadable(error) from error
    extra = found.keys() - listed.keys() - {layout.SEAL, layout.MANIFEST}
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
