"""Policies: from probabilities to a grade for each record, and whether a person should look."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from triage.config import CostMatrix, Decision, PolicyName, require_square
from triage.severity import DEFAULT_SCALE, Scale

DEFERRED = -1
"""The action that is no grade, and the last column of a confusion matrix."""
FLAG_FROM = 0.35
"""From this probability a record is graded severe whatever the costs say, as such a flag is often right."""


@dataclass(frozen=True)
class Graded:
    """Calibrated probabilities beside the truth. A record that got no usable answer has NaN probabilities."""

    probabilities: np.ndarray
    truth: np.ndarray
    weight: np.ndarray

    @property
    def answered(self) -> np.ndarray:
        return np.isfinite(self.probabilities[:, 0])

    @property
    def effective_records(self) -> float:
        """Kish's effective sample size."""
        return self.weight.sum() ** 2 / (self.weight**2).sum()


def expected_costs(probabilities: np.ndarray, cost: np.ndarray) -> np.ndarray:
    # Not a matrix product: BLAS rounds a row differently with the size of its batch.
    return np.array([reduce(np.add, probabilities.T * column[:, None]) for column in cost.T]).T


def severe_chance(probabilities: np.ndarray, scale: Scale) -> np.ndarray:
    return reduce(np.add, probabilities.T[scale.severe :])


def _least(risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's last smallest column, and its value. Going by columns is far quicker than reducing short rows."""
    least, level = reduce(np.minimum, risks.T), np.zeros(len(risks), dtype=np.int64)
    for index, column in enumerate(risks.T[1:], 1):
        level = np.where(column == least, index, level)
    return level, least


class Policy(BaseModel):
    """Gives each record a grade and a risk, and defers it when that risk is above `threshold`.

    `confidence` takes the most probable level, and its risk is 1 - p. `expected_cost` takes the level of least
    expected cost, which is also its risk.

    `cautious` separates grading from reviewing. It grades by least expected cost, lifts a record to severe from a
    probability of `flag_from`, and takes the chance of a missed severe crash as the risk. Without `flag_from`, it is
    `expected_cost` with `penalty` added to each cost of missing a severe crash. A `proportional` penalty grows with
    that cost.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    name: PolicyName
    scale: Scale = DEFAULT_SCALE
    cost: CostMatrix
    penalty: float = 0.0
    proportional: bool = True
    flag_from: float | None = None
    threshold: float = np.inf

    @model_validator(mode="after")
    def _fits_its_scale(self) -> Self:
        require_square("cost", self.cost, self.scale)
        return self

    @classmethod
    def of(cls, decision: Decision, scale: Scale, name: PolicyName | None = None) -> Self:
        """The policy that these options describe, or another on the same costs. It defers nothing yet."""
        cost = decision.cost or scale.default_cost()
        plain = cls(name=name or decision.policy, scale=scale, cost=cost, proportional=decision.proportional)
        return plain.cautious(decision.penalty) if plain.name == "cautious" else plain

    def cautious(self, penalty: float | None = None) -> Self:
        """The cautious policy on the same costs, deferring nothing."""
        rule = {"penalty": float(penalty or 0), "flag_from": FLAG_FROM if penalty is None else None}
        return self.model_copy(update={"name": "cautious", "threshold": np.inf} | rule)

    def risks(self, probabilities: np.ndarray) -> np.ndarray:
        """What the choice of a grade minimises, for each possible grade."""
        if self.name == "confidence":
            return 1 - probabilities
        return expected_costs(probabilities, self.penalised_cost())

    def penalised_cost(self) -> np.ndarray:
        cost, severe = np.array(self.cost, dtype=np.float64), self.scale.severe
        for misses in cost[severe:, :severe]:
            nearest = misses[-1]
            misses += self.penalty * (np.maximum(misses / nearest, 1) if self.proportional and nearest > 0 else 1)
        return cost

    def decide(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each record's level and its risk. A tie goes to the more severe level; no answer gives NaN risk."""
        risks, severe = self.risks(probabilities), self.scale.severe
        decision, least = _least(risks)
        if self.flag_from is None:
            return decision, least
        chance = severe_chance(probabilities, self.scale)
        decision = np.where(chance >= self.flag_from, severe + _least(risks[:, severe:])[0], decision)
        # A flag misses nothing, so its risk is below zero: people see it last, and the least sure flags first.
        return decision, np.where(decision >= severe, -chance, chance)

    @property
    def doubt(self) -> str:
        """The reason given for a record that the threshold defers."""
        if self.name == "confidence":
            return "low confidence"
        return "high expected cost" if self.flag_from is None else "may be severe"

    def defers(self, risk: np.ndarray) -> np.ndarray:
        return ~(risk <= self.threshold)

    def actions(self, probabilities: np.ndarray) -> np.ndarray:
        """Each record's class, or DEFERRED."""
        decision, risk = self.decide(probabilities)
        return np.where(self.defers(risk), DEFERRED, decision)

    def at(self, threshold: float) -> Self:
        return self.model_copy(update={"threshold": float(threshold)})

    def thresholds(self, sample: Graded, coverages: np.ndarray) -> np.ndarray:
        """The thresholds that keep as nearly as possible these shares of the sample. Tied records stay together."""
        risk = self.decide(sample.probabilities)[1][sample.answered]
        levels, level = np.unique(risk, return_inverse=True)
        kept = np.r_[0, np.cumsum(np.bincount(level, sample.weight[sample.answered]))] / sample.weight.sum()
        nearest = np.searchsorted((kept[:-1] + kept[1:]) / 2, coverages, side="right")
        # Halfway to the next record, so that rounding in a later scoring cannot move one across.
        cuts = np.r_[-np.inf, (levels[:-1] + levels[1:]) / 2, levels[-1:]]
        return np.select([coverages >= 1, coverages <= 0], [np.inf, -np.inf], cuts[nearest])

    def covering(self, sample: Graded, coverage: float) -> Self:
        return self.at(self.thresholds(sample, np.array([coverage]))[0])

    def ranked_actions(self, sample: Graded, coverage: float) -> np.ndarray:
        """Keep exactly this share of the sample itself, least risk first and ties in row order.

        This is how the published table is made. It looks at the other records, so it cannot be used to score.
        """
        decision, risk = self.decide(sample.probabilities)
        order = np.argsort(risk, kind="stable")
        weight = sample.weight[order]
        kept = np.empty(len(order), dtype=bool)
        kept[order] = np.cumsum(weight) - weight / 2 <= coverage * weight.sum()
        return np.where(kept & sample.answered, decision, DEFERRED)

    def confusions(self, sample: Graded, thresholds: np.ndarray) -> np.ndarray:
        """Weighted (thresholds, truth, action) counts at each of many rising thresholds, in one pass."""
        cell, shape = self.entering(sample, thresholds)
        return accumulate(np.bincount(cell, sample.weight, np.prod(shape)).reshape(shape))

    def entering(self, sample: Graded, thresholds: np.ndarray) -> tuple[np.ndarray, tuple[int, int, int]]:
        """Each record's flat cell in a (first threshold that keeps it, truth, decision) array, and that shape."""
        decision, risk = self.decide(sample.probabilities)
        first = np.searchsorted(thresholds, risk)  # NaN sorts last, so it is never kept.
        shape = (len(thresholds) + 1, self.scale.size, self.scale.size)
        return np.ravel_multi_index((first, sample.truth, decision), shape), shape


def accumulate(entering: np.ndarray) -> np.ndarray:
    """From sums over the cells of `Policy.entering` to (..., thresholds, truth, action) counts."""
    kept = entering.cumsum(axis=-3)
    deferred = (kept[..., -1:, :, :] - kept[..., :-1, :, :]).sum(axis=-1, keepdims=True)
    return np.concatenate([kept[..., :-1, :, :], deferred], axis=-1)
