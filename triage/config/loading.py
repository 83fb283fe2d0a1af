"""From a recipe, a YAML file and overrides, in rising order of precedence, to a checked config."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from triage.config import Config
from triage.config.estimators import name_estimators
from triage.config.shipped import shipped
from triage.errors import ADDRESS, InputError, suggestion

MAX_CONFIG_BYTES = 1_000_000
MAX_CONFIG_DEPTH = 20
MAX_CONFIG_VALUES = 50_000
_IF_A_TABLE = "If it is a table, pass it with --data."

Model = TypeVar("Model", bound=BaseModel)
ConfigSource = str | Path | Mapping[str, Any] | None


def load_config(source: ConfigSource = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """`source` is a path, the name of a shipped config or a mapping; `overrides` has dotted keys."""
    stated = name_estimators(override(read_config(source), overrides or {}))
    recipes = {path.stem: path for path in (shipped("configs") / "recipes").glob("*.yaml")}
    recipe = str(stated.get("recipe", "default"))
    if recipe not in recipes:
        raise InputError(f'Config, recipe: there is no recipe "{recipe}". {suggestion(recipe, recipes)}')
    return validate(Config, merge(read_config(recipes[recipe]), stated))


def read_config(source: ConfigSource, folder: str = "configs") -> dict[str, Any]:
    if source is None or isinstance(source, Mapping):
        return dict(source or {})
    path = find_config(source, folder)
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path.name} is over {MAX_CONFIG_BYTES:,} bytes. {_IF_A_TABLE}")
    try:
        values = parse_yaml(path.read_bytes(), path.name)
    except InputError as error:
        if path.suffix.lower() in (".yaml", ".yml"):
            raise
        raise InputError(f"{path.name} cannot be read as a config. {_IF_A_TABLE} {error}") from error
    if not isinstance(values, dict | None):
        raise InputError(f"{path.name} does not hold YAML keys and values. {_IF_A_TABLE}")
    values = values or {}
    data = values.get("data")
    for key in ("path", "codebook"):
        if isinstance(data, dict) and isinstance(data.get(key), str) and not re.match(ADDRESS, data[key]):
            data[key] = str(path.parent / Path(data[key]).expanduser())
    return values


def find_config(source: str | Path, folder: str = "configs") -> Path:
    if Path(source).is_file():
        return Path(source)
    names = {path.stem: path for path in sorted(shipped(folder).glob("*.yaml"))}
    if str(source) in names:
        return names[str(source)]
    if Path(source).is_dir():
        raise InputError(f'"{source}" is a folder, and not a config. If it holds tables, pass it with --data.')
    raise InputError(f'"{source}" is neither a file nor a shipped config. {suggestion(str(source), names)}')


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Keys stay as written: YAML would read a severity code `01` as 1, or `No` as false."""
        values = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in values:
                raise yaml.MarkedYAMLError(problem="this key is repeated or is not text", problem_mark=key.start_mark)
            if node.flow_style and ":" in key.value and not (key.style or value.value):
                raise yaml.MarkedYAMLError(problem="a colon needs a space after it", problem_mark=key.start_mark)
            values[key.value] = self.construct_object(value, deep=True)
        return values


def parse_yaml(text: str | bytes, place: str) -> Any:
    try:
        depth = values = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_CONFIG_DEPTH:
                raise InputError(f"{place} is nested more than {MAX_CONFIG_DEPTH} deep.")
            if (values := values + isinstance(event, yaml.NodeEvent)) > MAX_CONFIG_VALUES:
                raise InputError(f"{place} holds over {MAX_CONFIG_VALUES:,} keys and values. Shorten its lists.")
            if isinstance(event, yaml.AliasEvent):  # A few aliases can stand for gigabytes.
                raise InputError(f"{place} uses the YAML alias *{event.anchor}. Write its value out, or quote it.")
        return yaml.load(text, _Loader)
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{place}{line} is not valid YAML: {getattr(error, 'problem', None) or error}.") from error


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` pairs from the command line, with YAML values."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f'--set takes KEY=VALUE, such as seed=3, but got "{assignment}".')
        # YAML reserves these marks, but they start separators, decimal marks and date formats.
        literal = value.startswith((",", "|", "%", "#", "\t"))
        overrides[key.strip()] = value if literal else parse_yaml(value, f"--set {key}")
    return overrides


def override(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(values)
    for dotted, value in overrides.items():
        if dotted.count(".") >= MAX_CONFIG_DEPTH:
            raise InputError(f"The key {dotted[:40]}... is nested more than {MAX_CONFIG_DEPTH} deep.")
        for step in [None, value] if value == {} else [value]:  # An empty mapping clears what the file stated.
            first, *rest = dotted.split(".")
            for key in reversed(rest):
                step = {key: step}
            values = merge(values, {first: step})
    return values


def merge(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in top.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def validate(model: type[Model], values: Any, place: str = "Config") -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = [
            f"{', '.join(filter(None, [place, '.'.join(map(str, problem['loc']))]))}: "
            f"{problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()[:10]
        ]
        raise InputError("\n".join(lines)) from None
