"""Agencies' shipped configs: recognises one from the tables' headers, and lays it beneath the user's config."""

from collections.abc import Callable, Mapping
from typing import Any

from triage.config import Config
from triage.config.loading import merge, read_config, validate
from triage.config.shipped import shipped
from triage.errors import InputError, suggestion

HasColumn = Callable[[str], bool]


def shipped_presets() -> dict[str, dict[str, Any]]:
    return {path.stem: read_config(path) for path in sorted((shipped("configs") / "agencies").glob("*.yaml"))}


def with_preset(config: Config, has_column: HasColumn) -> tuple[Config, list[str]]:
    """The config with `data.preset` settled and applied, and a sentence that says so."""
    name = config.data.preset
    presets = {} if name == "none" else shipped_presets()
    if name == "auto":
        name = next((each for each, preset in presets.items() if _recognises(preset, has_column)), "none")
    if name == "none":
        return config.model_copy(update={"data": config.data.model_copy(update={"preset": name})}), []
    if name not in presets:
        raise InputError(f'Config, data.preset: there is no "{name}". {suggestion(name, ["auto", "none", *presets])}')

    stated, preset = config.model_dump(exclude_unset=True, exclude_none=True), presets[name]
    theirs = stated.get("data", {})
    data = _applicable(preset["data"], config, has_column)
    beneath = {"data": data}
    if "scale" in preset and "severity_map" in data:
        beneath["scale"] = preset["scale"]
    values = merge(beneath, stated)
    values["data"] |= {key: [*theirs.get(key, []), *data[key]] for key in ("categorical", "numeric", "excluded")}
    values["data"]["preset"] = name
    note = f"Read as {preset['title']}, with the shipped config {name}. To do without it, set data.preset=none."
    return validate(Config, values), [note]


def _recognises(preset: Mapping[str, Any], has_column: HasColumn) -> bool:
    return any(all(map(has_column, columns)) for columns in preset["recognised_by"])


def _applicable(preset: Mapping[str, Any], config: Config, has_column: HasColumn) -> dict[str, Any]:
    """What a preset says of the columns that these tables have, and that the user has not spoken for."""
    stated, data = config.data, dict(preset)
    spoken_for = {name.casefold().rpartition(".")[2] for name in [*stated.fields, *config.leakage.allow]}
    for role, column in preset.items():
        # A role that is stated as null, such as no weight, is the user's word too.
        is_stated = role in stated.model_fields_set and role not in ("id", "target")
        if isinstance(column, str) and (is_stated or not has_column(column)):
            del data[role]
    keeps_target = (stated.target or preset["target"]).casefold() == preset["target"].casefold()
    if stated.severity_map or not keeps_target:
        data.pop("severity_map", None)
    for key in ("categorical", "numeric"):
        names = [] if stated.others == "ignore" else preset.get(key, [])
        data[key] = [name for name in names if has_column(name) and name.casefold() not in spoken_for]
    for key in ("missing", "labels"):
        data[key] = {name: value for name, value in preset.get(key, {}).items() if name == "*" or has_column(name)}
    data["excluded"] = [name for name in preset["excluded"] if name.casefold() not in spoken_for]
    return data
