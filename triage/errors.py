"""The two ways a command fails on purpose."""

import importlib
from collections.abc import Iterable
from difflib import get_close_matches
from types import ModuleType


class InputError(ValueError):
    """Bad input (exit status 2). The message names the place, the cause and the way out."""


class CheckFailed(Exception):
    """A check ran and did not hold (exit status 1)."""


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
        raise InputError(
            f'This needs {error.name}, which comes with the "{extra}" extra. '
            f'In a checkout of crash-triage, run: pip install ".[{extra}]"'
        ) from error
