"""Policies: from probabilities to a class for each record, and whether a person should look."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from triage.config import CostMatrix, PolicyName
from triage.severity import KA

DEFERRED = 3
"""The column of a confusion matrix that follows the three classes."""
FLAG_FROM = 0.35
"""From this probability a record is graded KA whatever the costs say, as such a flag is often right."""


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
    none, minor, severe = probabilities.T
    return np.array([none * column[0] + minor * column[1] + severe * column[2] for column in cost.T]).T


class Policy(BaseModel):
    """Gives each record a grade and a risk, and defers it when that risk is above `threshold`.

    `confidence` takes the most probable class, and its risk is 1 - p. `expected_cost` takes the class of least
    expected cost, which is also its risk.

    `cautious` separates grading from reviewing. It grades by least expected cost, lifts a record to KA from a
    probability of `flag_from`, and takes the chance of a missed KA crash as the risk. Without `flag_from`, it is
    `expected_cost` with `penalty` added to both costs of grading a KA crash too low. A `proportional` penalty is
    larger for O than for BC, in the ratio of those two costs.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    name: PolicyName
    cost: CostMatrix
    penalty: float = 0.0
    proportional: bool = True
    flag_from: float | None = None
    threshold: float = np.inf

    @classmethod
    def named(
        cls, name: PolicyName, cost: list[list[float]], penalty: float | None = None, proportional: bool = True
    ) -> Self:
        """The policy that a user means by this name, deferring nothing. Only `cautious` takes a penalty."""
        if name != "cautious":
            return cls(name=name, cost=cost, proportional=proportional)
        if penalty is None:
            return cls(name=name, cost=cost, proportional=proportional, flag_from=FLAG_FROM)
        return cls(name=name, cost=cost, proportional=proportional, penalty=penalty)

    def risks(self, probabilities: np.ndarray) -> np.ndarray:
        """What the choice of a grade minimises, for each possible grade."""
        if self.name == "confidence":
            return 1 - probabilities
        return expected_costs(probabilities, self.penalised_cost())

    def penalised_cost(self) -> np.ndarray:
        cost = np.array(self.cost)
        as_o, as_bc = cost[KA, :KA]
        cost[KA, :KA] += self.penalty * np.array([as_o / as_bc if self.proportional and as_o > as_bc > 0 else 1, 1])
        return cost

    def penalised(self, penalty: float) -> Self:
        """The cautious policy with this penalty on the same costs, deferring nothing."""
        return self.named("cautious", self.cost, float(penalty), self.proportional)

    def decide(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each record's class and its risk. A tie goes to the more severe class; no answer gives NaN risk."""
        none, minor, severe = self.risks(probabilities).T  # Several times quicker than reducing each short row.
        least = np.minimum(np.minimum(none, minor), severe)
        decision = np.where(severe == least, KA, minor == least)
        if self.flag_from is None:
            return decision, least
        chance = probabilities[:, KA]
        decision = np.where(chance >= self.flag_from, KA, decision)
        # A flag misses nothing, so its risk is below zero: people see it last, and the least sure flags first.
        return decision, np.where(decision == KA, -chance, chance)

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
        return accumulate(np.bincount(self.entering(sample, thresholds), sample.weight, 9 * (len(thresholds) + 1)))

    def entering(self, sample: Graded, thresholds: np.ndarray) -> np.ndarray:
        """Each record's cell in a flat (first threshold that keeps it, truth, decision) array."""
        decision, risk = self.decide(sample.probabilities)
        return np.searchsorted(thresholds, risk) * 9 + sample.truth * 3 + decision  # NaN sorts last: never kept.


def accumulate(entering: np.ndarray) -> np.ndarray:
    """From sums over the cells of `Policy.entering` to (..., thresholds, truth, action) counts."""
    kept = entering.reshape(*entering.shape[:-1], -1, 3, 3).cumsum(axis=-3)
    deferred = (kept[..., -1:, :, :] - kept[..., :-1, :, :]).sum(axis=-1, keepdims=True)
    return np.concatenate([kept[..., :-1, :, :], deferred], axis=-1)
