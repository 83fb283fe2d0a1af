"""Opens what `--data` names, be it a file, a folder, a zip or several of them, as a list of table files."""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeAlias, Union

from triage.data.databases import copy_sqlite, is_sqlite_file
from triage.data.reader import Source, source_name
from triage.data.zips import DAMAGE, MAX_EXPANSION, open_zip
from triage.errors import InputError

Sources: TypeAlias = Union[Source, Sequence[Source], Mapping[str, Source]]  # noqa: UP007

MAX_FILES = 1000
MAX_UNZIPPED_BYTES = 20 * 2**30
MAX_ZIP_ENTRIES = 20_000
_SMALL_ZIP_BYTES = 2**24
_TABLE_SUFFIX = (
    r"(\.(csv|tsv|txt|dat|tab|psv|parquet|xlsx?|xlsm|(geo|nd)?json|jsonl|sas7bdat|xpt|dta|z?sav|sqlite3?|zip))(\.gz)?$"
)
_DOCUMENT = r"(read ?me|licen[cs]e|notes?|sources?)\b"
_WAY_OUT = "Unzip the tables that you need, and name their folder."
_OURS = (".audit", ".review", ".report", "audit_logs", "__MACOSX")


@dataclass(frozen=True, eq=False)
class TableFile:
    label: str
    """Its path within what the user named."""
    source: Source
    origin: Source
    """What a manifest vouches for: the file itself, or the zip that holds it."""

    @property
    def stem(self) -> str:
        return re.sub(_TABLE_SUFFIX, "", PurePosixPath(self.label).name, flags=re.IGNORECASE)

    @property
    def subject(self) -> str:
        """The name without its year: `Vehicles_2019` gives `Vehicles`."""
        return re.sub(r"[\W_]*\d[\W\d_]*", " ", self.stem).strip() or self.stem

    @property
    def edition(self) -> str:
        """What the files of one year have in common: their folder, and the numbers in their names."""
        return "-".join([*PurePosixPath(self.label).parent.parts, *re.findall(r"\d+", self.stem)])


def listed(sources: Sources) -> list[Source]:
    if isinstance(sources, Mapping):
        return list(sources.values())
    return list(sources) if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]


def sources_name(sources: Sources) -> str:
    return ", ".join(sources if isinstance(sources, Mapping) else map(source_name, listed(sources)))


def origins(sources: Sources) -> list[Source]:
    """The files and frames themselves, with each folder replaced by its tables."""
    return [source for _, source in _labelled(sources)]


@contextmanager
def table_files(
    sources: Sources, scratch: Path | None = None, keep: Callable[[Source], bool] = lambda source: True
) -> Iterator[list[TableFile]]:
    """Zips and SQLite files are unpacked into an owner-only folder under `scratch`, until the block ends."""
    kept = [(label, source) for label, source in _labelled(sources) if keep(source)]
    if not any(_is_zip(source) or is_sqlite_file(source) for _, source in kept):
        yield [TableFile(label, source, source) for label, source in kept]
        return
    with tempfile.TemporaryDirectory(prefix="rows-", dir=scratch) as folder:
        files = []
        for index, (label, source) in enumerate(kept):
            within = PurePosixPath(label).with_suffix("") if len(kept) > 1 else PurePosixPath()
            if is_sqlite_file(source):
                copies = copy_sqlite(Path(str(source)).expanduser(), Path(folder, str(index)))
                files += [TableFile(str(within / path.name), path, source) for path in copies]
            elif _is_zip(source):
                members = _unzip(Path(str(source)).expanduser(), Path(folder, str(index)))
                files += [TableFile(str(within / name), path, source) for name, path in members]
            else:
                files.append(TableFile(label, source, source))
        yield files


def _labelled(sources: Sources) -> list[tuple[str, Source]]:
    if isinstance(sources, Mapping):
        return [(str(name), source) for name, source in sources.items()]
    named = listed(sources)
    if not named:
        raise InputError("There is no table to read. Name one with --data.")
    found: dict[Path, Source] = {}
    others: list[tuple[str, Source]] = []
    for position, source in enumerate(named):
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if path and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a very long name.
            found |= {file.absolute(): file for file in _tables_in(path)}
        elif path and os.path.isfile(path):  # noqa: PTH113
            found[path.absolute()] = source
        else:
            others.append((source_name(source) if path or len(named) == 1 else f"table {chr(65 + position)}", source))
    root = os.path.commonpath([path.parent for path in found]) if found else ""
    return [(path.relative_to(root).as_posix(), source) for path, source in found.items()] + others


def _tables_in(folder: Path) -> list[Path]:
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_skipped(name) and not Path(parent, name, "SEAL").exists()]
        # What `score` or `recheck` wrote into the folder is no input.
        files += [Path(parent, name) for name in names if is_table_name(name) and not _is_output(Path(parent, name))]
        if len(files) > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} tables, which is the limit. Name a folder within it.")
    if not files:
        raise InputError(f"{folder} holds no table, such as a .csv or .parquet file. Check the path.")
    return sorted(files)


def _is_output(file: Path) -> bool:
    return any(file.with_name(file.name + beside).exists() for beside in (".audit", ".review"))


def _is_skipped(name: str) -> bool:
    return name.startswith((".", "~$")) or name.endswith(_OURS)


def is_table_name(name: str) -> bool:
    return (
        not _is_skipped(name) and bool(re.search(_TABLE_SUFFIX, name.lower())) and not re.match(_DOCUMENT, name.lower())
    )


def _is_zip(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".zip"


def _unzip(path: Path, folder: Path) -> list[tuple[str, Path]]:
    """Each table's name in the zip, and where it now is. No name in the zip decides which folder is written to."""
    unpacked = []
    try:
        with open_zip(path, MAX_ZIP_ENTRIES, _WAY_OUT) as archive:
            for index, member in enumerate(_checked_members(archive, path)):
                (home := folder / str(index)).mkdir(parents=True)
                name = member.filename.replace("\\", "/").lstrip("/")
                file = home / re.sub(r"[^\w. -]", "_", PurePosixPath(name).name)[-100:]
                with archive.open(member) as packed, file.open("wb") as plain:
                    shutil.copyfileobj(packed, plain)
                unpacked.append((name, file))
    except (*DAMAGE, OSError) as error:
        raise InputError(f"{path.name} cannot be unzipped: {error}. {_WAY_OUT}") from error
    return unpacked


def _checked_members(archive: zipfile.ZipFile, path: Path) -> list[zipfile.ZipInfo]:
    members = [
        member
        for member in archive.infolist()
        if is_table_name((name := PurePosixPath(member.filename)).name) and not name.is_relative_to("__MACOSX")
    ]
    size = sum(member.file_size for member in members)
    if len(members) > MAX_FILES:
        raise InputError(f"{path.name} holds over {MAX_FILES:,} tables, which is the limit. {_WAY_OUT}")
    if size > min(MAX_UNZIPPED_BYTES, max(_SMALL_ZIP_BYTES, MAX_EXPANSION * path.stat().st_size)):
        raise InputError(
            f"{path.name} unzips to {size / 2**20:,.0f} MB. The limit is {MAX_UNZIPPED_BYTES >> 30} GB, "
            f"and {MAX_EXPANSION} times its own size. {_WAY_OUT}"
        )
    if any(_is_zip(member.filename) for member in members):
        raise InputError(f"{path.name} holds other zips. Unzip it, and name the folder.")
    if not members:
        raise InputError(f"{path.name} holds no table, such as a .csv or .parquet file. Check the path.")
    return sorted(members, key=lambda member: member.filename)
