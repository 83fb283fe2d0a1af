"""Writes docs/commands.md from the commands' own help."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from triage.cli import app

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = (
    "Generated from the commands' own help, which `triage COMMAND --help` also prints. A command exits with 0 when it "
    "is done, 1 when a check fails and 2 on bad input. `python -m triage` is the same as `triage`."
)


def commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        elif not command.hidden:
            yield f"{prefix} {name}", command


def is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def spelling(parameter: Any) -> str:
    if is_argument(parameter):
        return (parameter.metavar or parameter.name.upper()).strip("[].")
    names = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return f"{names} {parameter.metavar}" if parameter.metavar else names


def usage(name: str, command: Any) -> str:
    words = [name]
    for parameter in filter(is_argument, command.params):
        word = spelling(parameter) + ("..." if parameter.nargs == -1 else "")
        words.append(word if parameter.required else f"[{word}]")
    return " ".join([*words, "[OPTIONS]"])


def row(parameter: Any) -> str:
    default = ""
    if parameter.required:
        default = "required"
    elif parameter.default is not None and parameter.default is not False:
        default = f"`{parameter.default}`"
    meaning = " ".join((parameter.help or "").split()).replace("|", "\\|")
    if parameter.multiple and "repeat" not in meaning.lower():
        meaning += " May be repeated."
    return f"| `{spelling(parameter)}` | {default} | {meaning} |"


def page() -> str:
    found = dict(commands(get_command(app), "triage"))
    contents = ["| Command | Purpose |", "|---|---|"]
    sections = []
    for name, command in found.items():
        description = inspect.cleandoc(command.help)
        summary = " ".join(description.split("\n\n")[0].split())
        contents.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {summary} |")
        rows = [row(parameter) for parameter in command.params if not parameter.hidden]
        table = "\n".join(["| Argument or option | Default | Meaning |", "|---|---|---|", *rows])
        sections += [f"## {name}", description, f"```text\n{usage(name, command)}\n```", table]
    return "\n\n".join(["# Command reference", INTRODUCTION, "\n".join(contents), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
