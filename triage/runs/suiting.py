"""Options for the built-in models that suit the shape of a table. What a config states of a model stands."""

from typing import Any

from triage.config.plan import RecordPlan

ROWS_PER_TREE = 12_000
SMALL_TABLE = 15_000
"""With fewer training records, a third member is quick to fit, and averages out some of the others' noise."""


def suited_models(plan: RecordPlan, fields: list[str], training_records: int) -> dict[str, dict[str, Any]]:
    if plan.recipe == "paper":
        return {}
    if any(name in plan.summaries for name in fields):  # Summaries make a table wide.
        members = ["field_trees", "wide_trees"]
        if training_records < SMALL_TABLE:
            members.append("word_trees")
        return {"pooled": {"members": members}, "catboost": {"rows_per_tree": ROWS_PER_TREE}}
    if plan.recipe == "default" and plan.data.narrative:
        # These are fitted again for each leakage setting, and `ordinal` carries most of what the text tells.
        return {
            "stacked_trees": {"learning_rate": 0.2, "depth": 3, "random_strength": 0},
            "word_trees": {"iterations": 150, "learning_rate": 0.15, "random_strength": 0, "words": 150},
        }
    return {}
