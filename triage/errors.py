"""The two ways a command fails on purpose."""

import importlib
import inspect
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import wraps
from types import ModuleType
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

ADDRESS = r"[A-Za-z][\w+]{1,30}://|(?:postgres|sqlite|mysql|mssql|oracle)[\w+]*:[/\\]"
"""How a database's address starts, even once it has been taken for a path and lost a slash."""


class InputError(ValueError):
    """Raised for bad input, such as a missing column. Its message names the place, the cause and the way out.

    It is a kind of `ValueError`. A command prints the message and exits with status 2.
    """

    with_flags: str | None = None
    """The message for the command line, where `names_arguments` has reworded it."""

    def __init__(self, message: str = "") -> None:
        # Any message may repeat what the user typed.
        message = re.sub(rf"((?:{ADDRESS})[^\s:/@]*:)\S*@", r"\1...@", str(message))
        super().__init__(re.sub(r"([?&]password=)[^&\s]*", r"\1...", message))


class CheckFailed(Exception):
    """Raised when a check does not hold, as when a file in a sealed folder has changed.

    A command prints the message and exits with status 1.
    """


def names_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Messages are written with the command line's flags. A Python caller is told of the arguments instead."""
    flags = "|".join(name.replace("_", "-") for name in inspect.signature(function).parameters)

    def argument(flag: re.Match[str]) -> str:
        return flag[1].replace("-", "_") + (f"={flag[2]}" if flag[2] else "")

    @wraps(function)
    def rewording(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except InputError as error:
            error.with_flags = error.with_flags or str(error)
            message = re.sub(rf"--({flags})\b(?: ([A-Z])\b)?", argument, str(error))
            error.args = (re.sub(r"--trust (\S+)", r'trust=["\1"]', message),)
            raise

    return rewording


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists the names when none is near."""
    names = {name.casefold(): name for name in known}
    if near := get_close_matches(word.casefold(), names, n=1):
        return f'Did you mean "{names[near[0]]}"?'
    listed = list(names.values())
    return f"Choose from: {', '.join(listed[:40])}{', ...' if len(listed) > 40 else ''}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(str(error.name), extra) from error


def missing_extra(needed: str, extra: str) -> InputError:
    return InputError(
        f'This needs {needed}, which comes with the "{extra}" extra. '
        f'In a checkout of crash-triage, run: pip install ".[{extra}]"'
    )
