"""What a reader should know of a run's data, beside its figures."""

from typing import Any

import polars as pl
from pydantic import BaseModel

from triage.config import Config
from triage.leakage.screen import Caught
from triage.severity import CLASSES

FEW_RECORDS = 30


class Findings(BaseModel):
    rows: int
    """Rows in the table."""
    records: int
    """Records after any roll-up, those set aside included."""
    set_aside: dict[str, int] = {}
    parts: dict[str, dict[str, int]] = {}
    """Records by part and class, in the split that scores."""
    population: str = ""
    fields: list[str] = []
    outcome_columns: list[Caught] = []
    notes: list[str] = []
    warnings: list[str] = []
    leakage: dict[str, Any] = {}


def class_counts(parts: dict[str, pl.DataFrame]) -> dict[str, dict[str, int]]:
    return {
        part: {name: int((records["truth"] == name).sum()) for name in CLASSES}
        for part, records in parts.items()
        if len(records)
    }


def scarcity_warnings(counts: dict[str, dict[str, int]]) -> list[str]:
    consequences = {
        "train": "the models can learn little about that class",
        "validation": "calibration and thresholds are rough",
        "test": "figures for that class are imprecise or undefined",
    }
    return [
        f"The {part} part has only {count} {name} records, so {consequences[part]}."
        for part in consequences
        for name, count in counts.get(part, {}).items()
        if count < FEW_RECORDS
    ]


def population(config: Config) -> str:
    if config.data.weight is None:
        return "Figures describe records like those in the table, each counted once."
    return f"Probabilities, thresholds and figures describe the population that {config.data.weight} weights to."
