"""A table that a command writes for people, such as `graded.csv`, and the sealed folder beside it that vouches for it.

graded.csv           the table
graded.csv.audit/    sealed: its parents, its inputs' hashes, and its own hash
graded.csv.review    the reviewers' queue, if there is one
"""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from triage.audit.folder import FolderWriter, SealedFolder, new_folder, open_folder
from triage.audit.manifest import InputFile
from triage.audit.sealed import Problem
from triage.data.digests import file_digest
from triage.data.writer import refuse_replacing
from triage.errors import CheckFailed, InputError

OUTPUT = "output.json"
FACTS = "facts.json"


def refuse_overwriting_records(out: Path, digests: Collection[str]) -> None:
    """Refuse an output that is, by its hash, a file that an earlier command read."""
    if out.is_file() and file_digest(out) in digests:
        raise InputError(f"{out.name} holds the records themselves, and writing would destroy it. Choose another name.")


def record_path(output: str | Path) -> Path:
    return _beside(output, "audit")


def reviews_path(output: str | Path) -> Path:
    return _beside(output, "review")


def open_record(output: str | Path, kind: str | tuple[str, ...] | None = None) -> SealedFolder:
    """The folder beside a table, once the table is known to be the one that it describes."""
    path = Path(output).expanduser()
    if not record_path(path).is_dir():
        missing = f"has no {record_path(path).name} beside it" if path.exists() else "does not exist"
        raise InputError(f"{output} {missing}. Name a file that `triage score` or `triage cohort` wrote.")
    record = open_folder(record_path(path), kind)
    for problem in output_problems(path, record):
        raise CheckFailed(f"{problem} since it was written. Restore it, or move it away and make it again.")
    return record


def output_problems(output: Path, record: SealedFolder) -> list[Problem]:
    if not output.is_file():
        return [Problem(output.name, "missing")]
    return [] if file_digest(output) == record.read_json(OUTPUT)["sha256"] else [Problem(output.name, "changed")]


def parents_of(source: object) -> list[str]:
    """The digest of the cohort or batch that this file is, for a later folder to cite. An edited file cites none."""
    if isinstance(source, str | os.PathLike):
        with suppress(InputError, CheckFailed):
            return [open_record(Path(source)).digest]
    return []


def check_replaceable(output: Path) -> None:
    """Refuse to write over a table that its record does not vouch for, or over something else in the record's place."""
    if (record := record_path(output)).exists() and not (record / OUTPUT).is_file():
        raise InputError(f"{record} is in the way of the record of {output.name}. Move it, or choose another --out.")
    try:
        ours = [InputFile.model_validate_json((record / OUTPUT).read_bytes()).sha256]
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        ours = []
    refuse_replacing(output, ours)


@contextmanager
def publishing(
    table: Path,
    output: Path,
    kind: str,
    *,
    rows: int,
    inputs: Sequence[InputFile],
    config: dict[str, Any],
    parents: Sequence[str] = (),
    synthetic: bool = False,
) -> Iterator[FolderWriter]:
    """Move a finished table from its scratch folder to `output`, with a record that is sealed when the block ends.

    An earlier record of the very same result stays, so whatever cites its digest still holds.
    """
    scratch, home = table.with_name("record"), record_path(output)
    shutil.rmtree(scratch, ignore_errors=True)
    with new_folder(scratch, kind, name=kind, config=config, parents=parents, synthetic=synthetic) as folder:
        folder.inputs.extend(inputs)
        folder.write_json(OUTPUT, InputFile(name=output.name, sha256=file_digest(table), rows=rows))
        yield folder
        fresh = folder.seal()
    check_replaceable(output)
    if not _same_result(fresh, home):
        refuse_if_reviewed(output)
        # The table goes first and comes back last, so it never lies beside another table's record.
        output.unlink(missing_ok=True)
        if home.exists():
            home.replace(scratch.with_name(f"earlier-{fresh.digest}"))
        scratch.replace(home)
    table.replace(output)


def refuse_if_reviewed(output: Path) -> None:
    if (reviews := reviews_path(output)).exists():
        raise InputError(
            f"{output.name} is under review in {reviews.name}, and this would replace the rows that the reviews "
            f"belong to. Choose another --out, or move away everything named {output.name}*."
        )


def _same_result(fresh: SealedFolder, home: Path) -> bool:
    def result(record: SealedFolder) -> tuple[object, ...]:
        manifest = record.manifest
        hashes = [source.sha256 for source in manifest.inputs], record.read_json(OUTPUT)["sha256"]
        return manifest.kind, manifest.parents, manifest.config, hashes

    try:
        (earlier := open_folder(home)).check()
        return result(earlier) == result(fresh)
    except (InputError, CheckFailed):
        return False


def _beside(output: str | Path, suffix: str) -> Path:
    path = Path(output).expanduser()
    return path.with_name(f"{path.name}.{suffix}")
