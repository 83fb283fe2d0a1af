"""What a search found, from all the records down to the cohort."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from triage.audit.folder import SealedFolder
from triage.audit.outputs import FACTS, open_record

FILE, ROW, TERM, CONTEXT, NEGATED, OTHER_PERSON = ADDED = [
    f"cohort_{name}" for name in ("file", "row", "term", "context", "negated", "other_person")
]


class Searched(BaseModel):
    name: str
    columns: list[str]
    records: int = 0
    with_narrative: int = 0
    hits: int = 0


class TermYield(BaseModel):
    term: str
    records: int
    only: int
    """The records that no other term found."""


class Confirmation(BaseModel):
    yes: int
    no: int
    cannot_tell: int
    reviews: str
    """The hash of the queue's last answer, which stands for them all."""


class Funnel(BaseModel):
    files: list[Searched]
    records: int
    with_narrative: int
    hits: int
    negated: int
    other_person: int
    terms: list[TermYield]
    confirmation: Confirmation | None = None


@dataclass(frozen=True)
class Cohort:
    path: Path
    folder: SealedFolder

    @cached_property
    def funnel(self) -> Funnel:
        return Funnel.model_validate(self.folder.read_json(FACTS))


def open_cohort(path: str | Path) -> Cohort:
    """Open what `triage cohort` wrote, checking that it has not changed since."""
    return Cohort(Path(path).expanduser(), open_record(path, "cohort"))
