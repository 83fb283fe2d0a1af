"""Arguments that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from triage.errors import Arguments, InputError

if TYPE_CHECKING:
    from triage.config import ReadOptions

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
NewFolder = Annotated[Path | None, typer.Option("--out", help="The folder to create; by default one in audit_logs/.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Details = Annotated[bool, typer.Option("--details", help="Also print what was inferred, and the research tables.")]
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
Tables = Annotated[
    list[str] | None, typer.Option(help="A table, a folder or zip of tables, or a database address. May be repeated.")
]
Target = Annotated[str | None, typer.Option("--target", help="The severity column.")]
Text = Annotated[str | None, typer.Option("--text", help="The narrative column.")]
Id = Annotated[list[str] | None, typer.Option("--id", help="The column that names each crash. Repeat for several.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on a running Ray cluster, such as head:6379.")]
Point = Annotated[Path | None, typer.Option(help="Decide at an operating point from `triage choose`.")]
Coverage = Annotated[float | None, typer.Option(help="Decide at this coverage, such as 0.8, and not the run's own.")]
Host = Annotated[str, typer.Option(help="The IP address to listen on.")]
PublicUrl = Annotated[str | None, typer.Option(help="The https address of a proxy in front.")]
Minutes = Annotated[float | None, typer.Option("--minutes", help="Assume that a review takes this many minutes.")]
ReviewerConfusion = Annotated[
    str | None,
    typer.Option(
        "--reviewer-confusion",
        help="Assume that reviewers grade each true level like this: [[.9,.1,0],[.1,.8,.1],[0,.1,.9]].",
    ),
]


def read_options(encoding: str | None, reading: list[str] | None) -> "ReadOptions":
    from triage.config import ReadOptions
    from triage.config.loading import validate

    stated = dict(pair.partition("=")[::2] for pair in reading or [])
    return validate(ReadOptions, stated | ({"encoding": encoding} if encoding else {}), "--read")


def config_overrides(
    assignments: list[str] | None, encoding: str | None, reading: list[str] | None, **roles: str | list[str] | None
) -> dict[str, Any]:
    """`--set`, and the options that stand for keys under `data`, as dotted keys."""
    from triage.config.loading import parse_assignments

    read = read_options(encoding, reading).model_dump(exclude_unset=True)
    data = roles | {f"read.{key}": value for key, value in read.items()}
    stated = {f"data.{key}": value for key, value in data.items() if value is not None}
    return parse_assignments(assignments or []) | stated


def one_or_several(paths: list[str] | None) -> str | list[str] | None:
    """What an option that may be repeated stands for."""
    return paths[0] if paths and len(paths) == 1 else paths or None


def takes_read(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """The reader's messages name config keys. A command with `--read` adds how to give them."""

    @wraps(command)
    def advising(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        try:
            command(*arguments, **options)
        except InputError as error:
            if not (keys := dict.fromkeys(re.findall(r"data\.read\.(?!encoding)(\w+)", str(error)))):
                raise
            flags = " or ".join(f"--read {key}=VALUE" for key in keys)
            raise InputError(f"{error.with_flags or error} On the command line: {flags}") from error

    return advising


def parsed_confusion(stated: str | None) -> Any:
    from triage.config.loading import parse_yaml

    return None if stated is None else parse_yaml(stated, "--reviewer-confusion")
