"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from triage.config import ReadOptions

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


def read_options(encoding: str | None, reading: list[str] | None) -> "ReadOptions":
    from triage.config import ReadOptions
    from triage.config_loading import validate

    stated = dict(pair.partition("=")[::2] for pair in reading or [])
    return validate(ReadOptions, stated | ({"encoding": encoding} if encoding else {}), "--read")
