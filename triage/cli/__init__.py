"""The `triage` command: argument parsing and printing, nothing else.

Every module here imports the product inside its functions, so that `triage --help` stays quick.
"""

import atexit
import gc
from typing import Annotated

import typer

from triage.cli import (
    checking,
    choosing,
    counting,
    evaluating,
    mirroring,
    monitoring,
    rechecking,
    reporting,
    reviewing,
    running,
    scoring,
    searching,
    serving,
    studying,
)
from triage.cli.console import escape_unprintable, fail, say, show_progress
from triage.errors import CheckFailed, InputError

app = typer.Typer(
    help="Grade crashes by severity, pass the doubtful ones to people, and keep a record that anyone can check.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would print local variables, narratives among them.
    rich_markup_mode=None,
)
for commands in (
    running,
    evaluating,
    choosing,
    scoring,
    reviewing,
    rechecking,
    counting,
    monitoring,
    serving,
    reporting,
    checking,
    mirroring,
    searching,
    studying,
):
    app.add_typer(commands.app)


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"crash-triage {version('crash-triage')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_say_version, help="Show the version and exit.")] = False,
) -> None:
    """Options that come before a command."""


def main() -> None:
    # Libraries make many objects that are never garbage; searching them, and again at exit, costs 0.3 s.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    escape_unprintable()
    show_progress()
    try:
        app(prog_name="triage")
    except CheckFailed as error:
        fail(str(error), 1)
    except InputError as error:
        fail(error.with_flags or str(error), 2)
    except OSError as error:
        fail(f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.", 2)
