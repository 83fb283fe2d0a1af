"""Is a folder exactly as it was sealed?

A pass shows that the folder agrees with its digest. Anyone can seal a forged folder afresh, so compare that digest
with one that came to you by another route, or check a signature.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from triage.audit import layout
from triage.audit.manifest import describe_input
from triage.audit.outputs import output_problems, record_path
from triage.audit.sealed import Problem, SealedFolder, file_problems, try_opening
from triage.checks.signing import signature_problems
from triage.checks.target import is_recorded_table
from triage.data.databases import takes_addresses
from triage.data.folders import origins
from triage.errors import InputError
from triage.review.store import is_queue
from triage.review.verification import ReviewCheck, verify_reviews


class Verification(BaseModel, frozen=True):
    ok: bool
    digest: str | None
    kind: str | None = None
    files: int = 0
    synthetic: bool = False
    withheld: list[str] = []
    """The files that an export leaves out. Nothing about them is checked."""
    reviews: ReviewCheck | None = None
    passed: list[str] = []
    problems: list[Problem]


@takes_addresses("source")
def verify(
    path: Path | str,
    *,
    digest: str | None = None,
    key: Path | str | None = None,
    signature: Path | str | None = None,
    source: object = None,
    mlflow: bool | str = False,
    review_head: str | None = None,
) -> Verification:
    """Check a run, study, export, scored batch, cohort or review queue, and name everything that is wrong with it.

    `digest` is one that came by another route, `key` the signer's public key, `source` the table that was read, and
    `mlflow` True for the store beside the folder, or a server's address. Nothing else uses the network.
    `review_head` is a hash that the chain of reviews was known to hold.
    """
    if digest is not None and not re.fullmatch("[0-9a-f]{64}", digest := digest.strip().lower()):
        raise InputError("--digest takes all 64 hexadecimal characters that the run printed.")
    if signature is not None and key is None:
        raise InputError("A signature is checked against the signer's public key. Add --key.")
    path = Path(path).expanduser()
    if is_queue(path):
        if digest or key or mlflow or source is not None:
            raise InputError(f"{path} is a review queue, which takes only --review-head. Name what it is a queue of.")
        reviews = verify_reviews(path, head=review_head)
        problems = _chain_problems(reviews)
        passed = [] if problems else ["reviews"]
        return Verification(
            ok=not problems, digest=None, kind="queue", reviews=reviews, passed=passed, problems=problems
        )
    table = path if is_recorded_table(path) else None
    opening = try_opening(record_path(path) if table else path)
    if (folder := opening.folder) is None:
        return Verification(ok=False, digest=opening.digest, problems=opening.problems)

    checks = {"files": opening.problems + file_problems(folder.path, folder.manifest, folder.withheld)}
    is_whole = not checks["files"]
    if digest is not None:
        checks["digest"] = [] if digest == folder.digest else [Problem(layout.SEAL, "not the digest that was given")]
    if key is not None:
        checks["signature"] = signature_problems(folder, key, signature)
    if source is not None:
        checks["source"] = source_problems(folder, source)
    if is_whole and folder.has(layout.SPLITS):
        checks["splits"] = list(_overlaps(folder.read_table(layout.SPLITS)))
    if is_whole and table:
        checks["table"] = output_problems(table, folder)
    if is_whole and mlflow:
        from triage.audit.mirror.copy import copy_problems

        checks["mlflow"] = copy_problems(folder, None if mlflow is True else mlflow)
    chained_to = next(iter(folder.manifest.parents), "") if folder.manifest.kind == "batch" else folder.digest
    if (reviews := verify_reviews(path, parent=chained_to, head=review_head)) or review_head:
        checks["reviews"] = _chain_problems(reviews)
    return Verification(
        ok=not any(checks.values()),
        digest=folder.digest,
        kind=folder.manifest.kind,
        files=len(folder.manifest.files) - len(folder.withheld),
        synthetic=folder.manifest.synthetic,
        withheld=sorted(folder.withheld),
        reviews=reviews,
        passed=[name for name, problems in checks.items() if not problems],
        problems=[problem for problems in checks.values() for problem in problems],
    )


def source_problems(folder: SealedFolder, source: Any) -> list[Problem]:
    """Each table given must be one that was read. A run or a batch must be given all of its tables."""
    given, inputs = [describe_input(origin, rows=0) for origin in origins(source)], folder.manifest.inputs
    read = ", ".join(stated.name for stated in inputs) or "nothing"
    known, present = {stated.sha256 for stated in inputs}, {found.sha256 for found in given}
    problems = [Problem(found.name, f"not what was read ({read})") for found in given if found.sha256 not in known]
    if not problems and folder.manifest.kind in ("run", "batch"):
        return [Problem(stated.name, "missing") for stated in inputs if stated.sha256 not in present]
    return problems


def _chain_problems(reviews: ReviewCheck | None) -> list[Problem]:
    if reviews is None:
        return [Problem("the review queue", "missing")]
    return [Problem("the review queue", f"not as it was recorded: {problem}") for problem in reviews.problems]


def _overlaps(splits: pl.DataFrame) -> Iterator[Problem]:
    if not {"split", "record_id", "part"} <= set(splits.columns):
        yield Problem(layout.SPLITS, "not a table of splits")
        return
    repeated = splits.filter(pl.struct("split", "record_id").is_duplicated())
    for split, record in repeated.select("split", "record_id").head(1).iter_rows():
        parts = " and ".join(map(str, repeated.filter(split=split, record_id=record)["part"].head(4)))
        yield Problem(layout.SPLITS, f'not disjoint: record "{record}" is in {parts} of split {split}')
