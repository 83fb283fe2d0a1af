"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from triage.config import ReadOptions, Review

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
NewFolder = Annotated[Path | None, typer.Option("--out", help="The folder to create; by default one in audit_logs/.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config key with a YAML value.")
]
Trust = Annotated[
    list[str] | None, typer.Option("--trust", help="A plug-in, model or address that the saved run may use.")
]
Encoding = Annotated[str | None, typer.Option("--encoding", help="The file's text encoding, such as windows-1252.")]
Reading = Annotated[
    list[str] | None,
    typer.Option(
        "--read", metavar="KEY=VALUE", help="Settle how to read the file: separator, header_row, sheet, decimal."
    ),
]
Minutes = Annotated[float | None, typer.Option("--minutes", help="Assume that a review takes this many minutes.")]
ReviewerConfusion = Annotated[
    str | None,
    typer.Option(
        "--reviewer-confusion",
        help="Assume that reviewers grade true O, BC, KA like this: [[.9,.1,0],[.1,.8,.1],[0,.1,.9]].",
    ),
]


def read_options(encoding: str | None, reading: list[str] | None) -> "ReadOptions":
    from triage.config import ReadOptions
    from triage.config_loading import validate

    stated = dict(pair.partition("=")[::2] for pair in reading or [])
    return validate(ReadOptions, stated | ({"encoding": encoding} if encoding else {}), "--read")


def review_assumptions(stated: "Review", minutes: float | None, confusion: str | None) -> "Review":
    """The run's assumptions about reviewers, with any given on the command line in their place."""
    from triage.config_loading import parse_yaml, validate

    given = {"minutes": minutes, "confusion": confusion and parse_yaml(confusion, "--reviewer-confusion")}
    return validate(type(stated), stated.model_dump() | {k: v for k, v in given.items() if v is not None}, "Reviewers")
