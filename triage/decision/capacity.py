"""Fitting the deferred records into what reviewers can take."""

from bisect import bisect_left

import numpy as np

from triage.decision.policies import DEFERRED, Graded, Policy


def overflow_chance(policy: Policy, validation: Graded, capacity: int, of: int) -> float:
    """The chance that more than `capacity` of `of` new records are deferred.

    It is beta-binomial, since the threshold itself was placed with a finite sample.
    """
    from scipy.stats import betabinom

    deferred = policy.actions(validation.probabilities) == DEFERRED
    if capacity >= of or (policy.threshold == np.inf and not deferred.any()):
        return 0.0
    records = validation.effective_records
    share = np.average(deferred, weights=validation.weight)
    return float(betabinom.sf(capacity, of, records * share + 0.5, records * (1 - share) + 0.5))


def within_capacity(policy: Policy, validation: Graded, capacity: int, of: int, risk: float) -> Policy:
    """The policy that defers the most while its chance of overflow is at most `risk`, or else defers the least."""
    thresholds = policy.thresholds(validation, np.linspace(0, 1, 2001))
    first = bisect_left(
        thresholds[:-1], True, key=lambda cut: overflow_chance(policy.at(cut), validation, capacity, of) <= risk
    )
    return policy.at(thresholds[first])
