"""Where a run's config departs from its recipe."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from triage.config.loading import load_config, merge
from triage.config.plan import Plan

# The rest of `data` says where the table is and what its columns are, and can quote its values.
_DATA_CHOICES = (
    "data.excluded",
    "data.weight",
    "data.cluster",
    "data.stratum",
    "data.bins",
    "data.prefer_bins",
    "data.roll_up",
)
_NOT_METHOD = ("name", "recipe", "scale", "data", "tracking", "decision.predictor")


def changes_from_recipe(plan: Plan) -> list[dict[str, str]]:
    """A row for each key of the method whose value is not the recipe's."""
    recipe = load_config({"recipe": plan.recipe}).model_dump(mode="json")
    recipe["decision"]["cost"] = [[float(cost) for cost in row] for row in plan.scale.default_cost()]
    recipe["models"] = merge(plan.suited, recipe["models"])
    theirs = dict(flattened(recipe))
    return [
        {"key": key, "run": value, "recipe": theirs.get(key, "–")}
        for key, value in flattened(plan.model_dump(mode="json", include=set(recipe)))
        if value != theirs.get(key) and (_within(key, _DATA_CHOICES) or not _within(key, _NOT_METHOD))
    ]


def flattened(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each dotted key, with its value as text."""
    for key, value in section.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _within(key: str, sections: tuple[str, ...]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)
