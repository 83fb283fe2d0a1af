"""Fitting a whole queue into what reviewers can take: deferred records, the random sample and second readings."""

import math
from bisect import bisect_left, bisect_right

import numpy as np
from pydantic import BaseModel

from triage.config import Share
from triage.decision.policies import DEFERRED, Graded, Policy

MOST_SAMPLED = 2_000
# The least that a queue samples when no capacity binds it. It takes more where the count of severe crashes needs it.
SAMPLED_WITHOUT_CAPACITY = 0.1
# The sample finds few severe crashes, so by default it must leave most of a small capacity to the deferred records.
SAMPLE_SHARE_OF_CAPACITY = 0.2


class QueueShares(BaseModel, frozen=True):
    """The reviews that a queue adds to the deferred records."""

    twice: Share = 0.1
    """The share of queued records that two people grade."""
    sampled: Share = 0.05
    """The share of automatic decisions that are mixed in as a random sample."""

    def sample_size(self, automatic: int) -> int:
        return min(math.ceil(self.sampled * automatic), MOST_SAMPLED)

    def reviews(self, deferred: int, records: int) -> int:
        """The most readings that a batch can need when this many of its records are deferred."""
        queued = deferred + self.sample_size(records - deferred)
        return queued + math.ceil(self.twice * queued)

    def room(self, capacity: int, records: int) -> int:
        """The most records that can be deferred within the capacity, or -1 if the sample alone is too large."""
        return bisect_right(range(records + 1), capacity, key=lambda deferred: self.reviews(deferred, records)) - 1


def usual_sampled_share(capacity: int, records: int) -> float:
    return min(QueueShares().sampled, math.floor(SAMPLE_SHARE_OF_CAPACITY * capacity) / records)


def overflow_chance(policy: Policy, validation: Graded, room: int, records: int) -> float:
    """The chance that more than `room` of so many new records are deferred.

    It is beta-binomial, since the threshold itself was placed with a finite sample.
    """
    from scipy.stats import betabinom

    deferred = policy.actions(validation.probabilities) == DEFERRED
    if room >= records or (policy.threshold == np.inf and not deferred.any()):
        return 0.0
    size, share = validation.effective_records, np.average(deferred, weights=validation.weight)
    return float(betabinom.sf(room, records, size * share + 0.5, size * (1 - share) + 0.5))


def within_capacity(policy: Policy, validation: Graded, room: int, records: int, risk: float) -> Policy:
    """The policy that defers the most while its chance of overflow is at most `risk`, or else defers the least."""
    thresholds = policy.thresholds(validation, np.linspace(0, 1, 2001))
    first = bisect_left(
        thresholds[:-1], True, key=lambda cut: overflow_chance(policy.at(cut), validation, room, records) <= risk
    )
    return policy.at(thresholds[first])
