"""What an operating point does to a set of crashes, beside what no model at all would do. Counts in, counts out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from triage.decision.policies import DEFERRED, Policy
from triage.evaluation.metrics import decision_figures, tallies, weighted_confusion

LINES = {
    "reviewed": ("Go to people", ",.0f"),
    "severe_reviewed": ("Severe crashes among them", ",.0f"),
    "severe_missed": ("Severe crashes missed", ",.0f"),
    "flags": ("Flagged severe automatically", ",.0f"),
    "right_flags": ("Flags that are right", ",.0f"),
    "too_high": ("Graded too high", ",.0f"),
    "accuracy": ("Accuracy of automatic grades", ".1%"),
    "cost": ("Cost of an automatic grade", ".3f"),
}
"""What a programme lead reads, in order, with each line's label and format."""


@dataclass(frozen=True)
class Headline:
    """Two weighted (truth, action) confusion matrices of the same records, with the same number of reviews."""

    ours: np.ndarray
    no_model: np.ndarray
    """Every record gets the commonest grade, and the reviews are spent at random. These are expected counts."""
    commonest: str
    policy: Policy

    @classmethod
    def of(cls, row: Mapping[str, Any], validation_row: Mapping[str, Any], policy: Policy) -> Self:
        """From a row of figures. The commonest grade is that of the validation rows, as a user would know it."""
        ours = weighted_confusion(row, policy.scale)
        commonest = int(weighted_confusion(validation_row, policy.scale).sum(axis=1).argmax())
        workload = ours[:, DEFERRED].sum() / ours.sum()
        no_model = np.zeros_like(ours)
        no_model[:, commonest] = ours.sum(axis=1) * (1 - workload)
        no_model[:, DEFERRED] = ours.sum(axis=1) * workload
        return cls(ours, no_model, policy.scale.levels[commonest], policy)

    @property
    def severe(self) -> float:
        return float(self.ours[self.policy.scale.severe :].sum())

    @property
    def sides(self) -> dict[str, np.ndarray]:
        return {"ours": self.ours, "no_model": self.no_model}

    def figures(self, counts: np.ndarray) -> dict[str, float]:
        """The counts in LINES and every rate, for one of the two matrices."""
        scale, cost = self.policy.scale, np.array(self.policy.cost)
        return {
            name: float(value)
            for name, value in (decision_figures(counts, cost, scale) | tallies(counts, scale)).items()
        }

    def summary(self) -> dict[str, Any]:
        """Both sides' lines, for a program to read."""
        sides = {side: self.figures(counts) for side, counts in self.sides.items()}
        lines = {side: {name: figures[name] for name in LINES} for side, figures in sides.items()}
        return {"severe": self.severe, "commonest": self.commonest} | lines

    @property
    def no_model_meaning(self) -> str:
        return f"With no model, all are graded {self.commonest}, the commonest grade, and reviews are random."

    def cautions(self) -> list[str]:
        """Ways in which these decisions are no better than having no model."""
        ours, no_model = self.figures(self.ours), self.figures(self.no_model)
        cautions = []
        if ours["cost"] > no_model["cost"] + 1e-9:
            cautions.append(f"The automatic grades cost more than grading every crash {self.commonest} would.")
        if ours["severe_missed"] > no_model["severe_missed"] + 1e-9:
            cautions.append("More severe crashes are missed than with no model.")
        return cautions
