"""Writes docs/config.md from the schema."""

import json
from collections.abc import Iterator
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from triage.config import Config
from triage.config.loading import MAX_CONFIG_BYTES, MAX_CONFIG_DEPTH
from triage.config.shipped import shipped
from triage.predictors.registry import BUILT_IN, GROUP

PAGE = Path(__file__).with_name("config.md")
HEADER = "| Key | Default | Meaning |\n|---|---|---|"


def rows(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from rows(type(field.default), f"{prefix}{name}.")
            continue
        default = "the recipe's"
        if not field.is_required():
            default = f"`{json.dumps(to_jsonable_python(field.get_default(call_default_factory=True)))}`"
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        meaning = (field.description or "") + (f" One of {', '.join(f'`{c}`' for c in choices)}." if choices else "")
        yield f"| `{prefix}{name}` | {default} | {' '.join(meaning.split())} |"


def page() -> str:
    parts = [
        "# Config reference",
        "Generated from the schema. `--set` overrides the config file, which overrides the recipe, which overrides "
        "the defaults below. An unknown key is an error. A config may hold "
        f"{MAX_CONFIG_BYTES:,} bytes, nested {MAX_CONFIG_DEPTH} deep, with no YAML aliases.",
        "\n".join([HEADER, *rows(Config)]),
        "## Recipes",
    ]
    for recipe in sorted((shipped("configs") / "recipes").glob("*.yaml")):
        parts += [f"### {recipe.stem}", f"```yaml\n{recipe.read_text(encoding='utf-8')}```"]
    parts += ["## Predictor options", "These go under `models.NAME`."]
    names: dict[type[BaseModel], list[str]] = {}
    for name, target in BUILT_IN.items():
        names.setdefault(EntryPoint(name, target, GROUP).load().Options, []).append(name)
    for options, sharing in names.items():
        if options.model_fields:
            parts += [f"### {', '.join(sharing)}", "\n".join([HEADER, *rows(options)])]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
