"""A commented config for a table, with the roles that a run would infer."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from triage.config import Data
from triage.config.loading import load_config, override
from triage.data.databases import fetched, is_address
from triage.data.details import crash_config, plan_summaries, stated_roles
from triage.data.folders import sources_name
from triage.data.joining import join_tables
from triage.data.labels import with_codebook
from triage.data.records import labelled_records
from triage.data.roles import plan_records
from triage.data.writer import atomic_output
from triage.errors import InputError
from triage.leakage.screen import outcome_name

_ROLES = (
    "path",
    "preset",
    "id",
    "target",
    "narrative",
    "further_text",
    "categorical",
    "numeric",
    "excluded",
    "severity_map",
    "roll_up",
)


def write_starter(
    tables: Sequence[str | Path], out: Path | None, overrides: Mapping[str, Any]
) -> tuple[Path, list[str]]:
    """Where the config was written, and a sentence for each thing inferred."""
    first = Path("database" if is_address(tables[0]) else tables[0]).resolve()
    out = out or Path(f"{first.name.partition('.')[0]}.yaml")
    if out.exists():
        raise InputError(f"{out} already exists, and is never overwritten. Give --out another name.")
    config = with_codebook(load_config(None, overrides))
    with fetched(tables) as files:
        joined, config = join_tables(files, config)
    plan, notes = plan_records(joined.table, crash_config(joined, config))
    try:
        labelled_records(joined.table, plan, sources_name(tables))
    except InputError as error:  # The config is where to settle it, so it is still written.
        notes.append(f"Settle this before a run: {error}")
    plan, detail_notes = plan_summaries(joined, plan, config, joined.table.get_column(plan.data.id or "", default=None))
    notes, roles = [*joined.notes, *notes, *detail_notes], stated_roles(plan, config)
    fields = [*roles["categorical"], *roles["numeric"]]
    if outcomes := [name for name in fields if outcome_name(name) and name not in config.leakage.allow]:
        notes.append(f"A run will keep these outcome columns from the models: {', '.join(outcomes)}.")

    stated = override({"recipe": config.recipe, "seed": config.seed}, overrides)
    # An address is not written down, as it may hold a password.
    path = os.path.relpath(first, out.resolve().parent) if len(tables) == 1 and not is_address(tables[0]) else None
    if path is None:
        notes.append("Give a run the same tables, each with --data.")
    data = plan.data.model_dump(mode="json") | roles | {"path": path}
    shown = dict.fromkeys([*_ROLES, *stated.pop("data", {})])
    if plan.data.severity_counts:
        shown["severity_counts"] = None
    lines = [f"# {' '.join(note.split())}\n" for note in notes] + ["\n", _yaml(stated), "\ndata:\n"]
    for key in shown:
        meaning = " ".join(str(Data.model_fields[key].description).split())
        lines.append(indent(f"# {meaning}\n{_yaml({key: data[key]})}", "  "))
    with atomic_output(out) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8")
    return out, notes


def _yaml(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True)
