"""Who may open a queue. Each person has a token of their own, which outlives the server."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from triage.audit.folder import replace_file
from triage.errors import InputError
from triage.review.queue import reviewer_name

TOKENS = "tokens.json"
PORT = "port.txt"


@dataclass(frozen=True)
class Person:
    name: str
    adjudicates: bool = False

    @property
    def kind(self) -> str:
        return "ruling" if self.adjudicates else "answer"


_ROSTER = TypeAdapter(dict[str, Person])


def admitted(folder: Path) -> dict[str, Person]:
    """Whose links work now, by their tokens."""
    try:
        return _ROSTER.validate_json((folder / TOKENS).read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}


def admit(
    folder: Path, reviewers: Sequence[str] = (), adjudicators: Sequence[str] = (), *, renew: bool = False
) -> dict[str, Person]:
    """People by their tokens. A role for which nobody is named keeps those who last had it; anyone else is shut out."""
    earlier = admitted(folder)
    named = [Person(reviewer_name(name)) for name in reviewers]
    named += [Person(reviewer_name(name), adjudicates=True) for name in adjudicators]
    people = list(dict.fromkeys(named))
    for default in (Person("reviewer"), Person("adjudicator", adjudicates=True)):
        if not any(person.kind == default.kind for person in named):
            people += [person for person in earlier.values() if person.kind == default.kind] or [default]
    tokens = {} if renew else {person: token for token, person in earlier.items()}
    roster = {tokens.get(person) or secrets.token_urlsafe(24): person for person in people}
    if both := {p.name for p in people if p.adjudicates} & {p.name for p in people if not p.adjudicates}:
        raise InputError(f'"{min(both)}" would both review and adjudicate. Give each role its own name.')
    replace_file(folder / TOKENS, _ROSTER.dump_json(roster, indent=2))
    return roster


def port_of_links(folder: Path, usual: int) -> int | None:
    """The port in the links that people hold, or None if they hold none. Where none was noted, it is the usual one."""
    if not admitted(folder):
        return None
    noted = (folder / PORT).read_bytes().strip() if (folder / PORT).is_file() else b""
    return int(noted) if noted.isdigit() and int(noted) < 2**16 else usual


def note_port(folder: Path, port: int) -> None:
    replace_file(folder / PORT, f"{port}\n".encode())
