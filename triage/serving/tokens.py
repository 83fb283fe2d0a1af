"""The tokens that open the analyst's page and the scoring route."""

import secrets
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from triage.audit.folder import replace_file


class Tokens(BaseModel):
    """The analyst's opens everything. A records system's can only score."""

    analyst: str = Field(default_factory=lambda: secrets.token_urlsafe(24), min_length=16)
    scoring: str = Field(default_factory=lambda: secrets.token_urlsafe(24), min_length=16)


def kept_tokens(folder: Path, renew: bool) -> Tokens:
    """They outlive the server, so that a bookmark and a records system keep working."""
    try:
        tokens = Tokens() if renew else Tokens.model_validate_json((folder / "tokens.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        tokens = Tokens()
    replace_file(folder / "tokens.json", tokens.model_dump_json(indent=2).encode())
    return tokens
