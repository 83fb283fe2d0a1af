"""How commands speak: results to stdout, progress and errors to stderr, and users' text always as text."""

import io
import json
import logging
import math
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

SYNTHETIC = "SYNTHETIC DATA: these figures say nothing about real crashes."
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """Without the control characters that would let a cell steer the terminal."""
    return _CONTROL.sub("?", str(text))


def say(text: object = "") -> None:
    print(plain(text))


def say_json(content: Any) -> None:
    from pydantic_core import to_json

    print(json.dumps(json.loads(to_json(content, inf_nan_mode="null")), indent=2))  # As ASCII, for any terminal.


def say_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, name in enumerate(header):
        table.add_column(plain(name), justify="right" if position else "left")
    for row in rows:
        table.add_row(*map(plain, row))
    say(f"\n{title}")
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(table)


def synthetic_mark(synthetic: bool) -> str:
    return " (synthetic)" if synthetic else ""


def nearby(path: Path) -> Path:
    """A path under the working folder, as the user would type it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def number(value: float | None, form: str = ".3f") -> str:
    return "undefined" if value is None or math.isnan(value) else format(value, form)


def with_interval(row: dict[str, Any], name: str, form: str = ".3f") -> str:
    """A figure and its interval, from the cells NAME, NAME_low and NAME_high."""
    value, low, high = (number(row.get(name + end), form) for end in ("", "_low", "_high"))
    return value if "undefined" in (value, low) or value == low == high else f"{value} [{low}, {high}]"


def escape_unprintable() -> None:
    """A pipe on Windows, or an old locale, cannot hold every letter of a narrative."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def show_progress() -> None:
    logger = logging.getLogger("triage")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler := logging.StreamHandler(sys.stderr))
    handler.addFilter(lambda record: not hasattr(record, "file_only"))


def fail(message: str, status: int) -> NoReturn:
    print(f"Error: {plain(message)}", file=sys.stderr)
    sys.exit(status)
