"""What a reader should know of a run's data, beside its figures."""

import polars as pl
from pydantic import BaseModel

from triage.config.plan import Plan
from triage.evaluation.probe import LeakageFindings
from triage.leakage.screen import Caught
from triage.severity import Scale

FEW_RECORDS = 30
# What can hold no phrase or field value, and so stays in an export.
FUNNEL_KEYS = {
    "rows",
    "records",
    "set_aside",
    "parts",
    "population",
    "guarantee",
    "fields",
    "reads",
    "warnings",
    "outcome_warnings",
}


class Findings(BaseModel):
    rows: int
    """Rows in the table."""
    records: int
    """Records after any roll-up, those set aside included."""
    set_aside: dict[str, int] = {}
    parts: dict[str, dict[str, int]] = {}
    """Records by part and class, in the split that scores."""
    population: str = ""
    guarantee: str = ""
    """Whether a cap on missed KA can be guaranteed."""
    fields: list[str] = []
    reads: list[str] | None = None
    """Which of "fields" and "narrative" the scoring predictor reads. Format version 1 did not record it."""
    outcome_columns: list[Caught] = []
    allowed_columns: list[Caught] = []
    """Outcome columns that the models read, because `leakage.allow` lists them."""
    outcome_warnings: list[str] = []
    """How the outcome reached the model that scores. Empty unless the config let it."""
    notes: list[str] = []
    warnings: list[str] = []
    leakage: LeakageFindings = LeakageFindings()

    @property
    def outcome_warning(self) -> str:
        """What goes before any headline figure. Empty where the outcome was kept out."""
        return " ".join(["These figures are not predictions.", *self.outcome_warnings]) if self.outcome_warnings else ""


def class_counts(parts: dict[str, pl.DataFrame], scale: Scale) -> dict[str, dict[str, int]]:
    return {
        part: {name: int((records["truth"] == name).sum()) for name in scale.levels}
        for part, records in parts.items()
        if len(records)
    }


def scarcity_warnings(counts: dict[str, dict[str, int]], plan: Plan) -> list[str]:
    consequences = {
        "train": "the models can learn little about that class",
        "validation": "calibration and thresholds are rough",
        "test": "figures for that class are imprecise or undefined",
    }
    absent = [f"No record is {level}, so figures are over the other levels." for level in plan.absent_levels]
    return absent + [
        f"The {part} part has only {count} {name} records, so {consequences[part]}."
        for part in consequences
        for name, count in counts.get(part, {}).items()
        if count < FEW_RECORDS and name not in plan.absent_levels
    ]


def population(plan: Plan) -> str:
    if plan.data.weight is None:
        return "Figures describe records like those in the table, each counted once."
    return f"Probabilities, thresholds and figures describe the population that {plan.data.weight} weights to."


def guarantee_note(plan: Plan, counts: dict[str, int]) -> str:
    if obstacle := guarantee_obstacle(plan, sum(counts.values())):
        return f"No guarantee applies: {obstacle}"
    if not (severe := sum(counts[level] for level in plan.scale.levels[plan.scale.severe :])):
        return "No cap on missed KA can be guaranteed: the guarantee rows hold no KA record."
    tightest = 1 - 0.05 ** (1 / severe)
    return f"{severe:,} KA records are kept for guarantees; no cap on missed KA below {tightest:.1%} can be promised."


def guarantee_obstacle(plan: Plan, guarantee_records: int) -> str | None:
    """Why a cap on missed KA cannot be guaranteed, with the way out."""
    if plan.data.weight is not None:
        return "its records are weighted, and the bound needs equal weights. Run again without data.weight."
    if plan.data.cluster is not None:
        return "its records come in clusters, and the bound needs independent ones."
    if plan.split.by == "group":
        return "its records come in groups, and the bound needs independent ones. Run again without a group split."
    if crash := plan.split.crash:
        return (
            f"several records share a {crash}, and the bound needs independent ones. "
            f"Run again with --id {crash} and data.roll_up=true."
        )
    if not guarantee_records:
        return "it kept no rows that nothing was fitted on. Run again with split.guarantee=0.1."
    return None
