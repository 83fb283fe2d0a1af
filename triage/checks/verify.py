"""Is a folder exactly as it was sealed?

A pass shows that the folder agrees with its digest. Anyone can seal a forged folder afresh, so compare that digest
with one that came to you by another route.
"""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from triage.audit.sealed import Problem, file_problems, read_seal


class Verification(BaseModel):
    model_config = ConfigDict(frozen=True)

    ok: bool
    digest: str | None
    files: int
    synthetic: bool
    problems: list[Problem]


def verify(path: Path | str) -> Verification:
    """Name each changed, missing or extra file. This reads nothing outside the folder, and writes nothing."""
    folder = Path(path).expanduser()
    digest, manifest, problems = read_seal(folder)
    if manifest and manifest.status == "finished":
        problems += file_problems(folder, manifest)
    return Verification(
        ok=not problems,
        digest=digest,
        files=len(manifest.files) if manifest else 0,
        synthetic=bool(manifest and manifest.synthetic),
        problems=problems,
    )
