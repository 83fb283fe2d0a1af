"""The chance that each record had of being reviewed, given how far reviewers have got."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import xlogy

# A sample speaks for its stratum once it has this many records, or this share of the stratum.
FEWEST_SAMPLED, LEAST_SHARE = 10, 0.02


@dataclass(frozen=True)
class Design:
    """How a queue was drawn."""

    in_turn: np.ndarray
    """The rows that were all queued, the most urgent first."""
    inclusion: np.ndarray
    """Each record's probability of being queued."""
    position: np.ndarray
    """Each record's place in the queue; infinite if it stayed out."""

    @classmethod
    def drawn(cls, in_turn: np.ndarray, queue: pl.DataFrame) -> Self:
        """From each record's `position` and `inclusion_probability`, as `draw_queue` gives them."""
        position = queue["position"].cast(pl.Float64).fill_null(np.inf)
        return cls(in_turn, queue["inclusion_probability"].to_numpy(), position.to_numpy())

    @property
    def others(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.inclusion)), self.in_turn, assume_unique=True)

    def review_probabilities(self, reviewed: np.ndarray) -> np.ndarray:
        """Each record's chance of being among the `reviewed`, or 0 where too few like it were to speak for it.

        There are three strata: queued rows whose turn has come, those whose turn has not, and all the others. Within
        each, the queue's order is random, so the reviewed records are a random part of the queued ones.
        """
        chances = np.zeros(len(reviewed))
        for rows in [*np.split(self.in_turn, [_turns_reached(reviewed[self.in_turn])]), self.others]:
            read = reviewed[rows].sum()
            if read and read >= min(FEWEST_SAMPLED, LEAST_SHARE * len(rows)):
                chances[rows] = self.inclusion[rows] * read / np.isfinite(self.position[rows]).sum()
        return chances


def _turns_reached(reviewed: np.ndarray) -> int:
    """How far down reviewers got: the likeliest change point in the share reviewed.

    The last answer would not tell, since some records are drawn forward and a spreadsheet may come back late.
    """
    before, read_before = np.arange(len(reviewed) + 1), np.concatenate([[0], np.cumsum(reviewed)])

    def log_likelihood(read: np.ndarray, records: np.ndarray) -> np.ndarray:
        share = read / np.maximum(records, 1)
        return xlogy(read, share) + xlogy(records - read, 1 - share)

    fit = log_likelihood(read_before, before) + log_likelihood(read_before[-1] - read_before, before[::-1])
    return int(fit.argmax())
