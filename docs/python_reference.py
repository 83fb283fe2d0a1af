"""Writes docs/python.md from the public names' signatures and docstrings."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import triage

PAGE = Path(__file__).with_name("python.md")
INTRODUCTION = (
    "Generated from the docstrings, which `help()` also shows. In the examples, `triage` has been imported, `RUN` and "
    "`OTHER` are run folders, and the CSV files hold crashes, or what the function says that it reads."
)
# The manual also teaches these, which `import triage` does not load.
FURTHER_NAMES = [
    "triage.cohort.find_cohort",
    "triage.cohort.confirmation_queue",
    "triage.cohort.write_confirmed",
    "triage.review.create_queue",
    "triage.studies.run_study",
]
# These classes have further methods, which are for the package's own use.
METHODS = {
    "triage.LeakageControl": ["fit", "transform"],
    "triage.Run": ["score", "score_file", "choose", "table", "shap_values", "report"],
    "triage.TriageClassifier": ["fit", "predict_proba", "predict", "defer", "decide"],
}


def signature(name: str, function: Any) -> str:
    """Without annotations, as the docstrings say in words what each parameter takes."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    lines = textwrap.fill(f"{name}{inspect.Signature(parameters)}", 100, subsequent_indent="    ")
    return f"```py\n{lines}\n```"


def table(title: str, text: str) -> str:
    rows = [f"| {title.removesuffix('s')} | Meaning |", "|---|---|"]
    for entry in re.split(r"\n(?=\S)", text):
        name, meaning = " ".join(entry.split()).split(" : ", 1)
        rows.append(f"| `{name}` | {meaning[0].upper()}{meaning[1:]} |")
    return "\n".join(rows)


def description(docstring: str) -> Iterator[str]:
    summary, *sections = re.split(r"\n\n(\w+)\n-+\n", docstring)
    yield summary
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Parameters", "Attributes"):
            yield table(title, text)
        elif title == "Examples":
            yield f"```pycon\n{text}\n```"
        else:
            yield f"**{title}.** {text}"


def section(name: str, heading: str) -> Iterator[str]:
    found = resolve_name(name)
    yield f"{heading} {name}"
    if inspect.isfunction(found) or hasattr(found, "fit"):
        yield signature(name.rpartition(".")[2], found)
    if found.__doc__:
        yield from description(inspect.cleandoc(found.__doc__))
    for method in METHODS.get(name, []):
        yield from section(f"{name}.{method}", "###")


def page() -> str:
    names = [f"triage.{name}" for name in sorted(triage.__all__, key=str.swapcase)] + FURTHER_NAMES
    parts = [part for name in names for part in section(name, "##")]
    return "\n\n".join(["# Python reference", INTRODUCTION, *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
