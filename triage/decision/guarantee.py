"""A finite-sample cap on missed KA, by Learn then Test (Angelopoulos et al., 2021)."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from triage.decision.policies import DEFERRED, Graded, Policy
from triage.errors import InputError

COVERAGES = np.arange(201) / 200


@dataclass(frozen=True)
class Certified:
    policy: Policy
    severe: int
    """KA crashes in the sample that was tested."""
    missed: int


def candidates(policy: Policy, validation: Graded) -> list[Policy]:
    """One way of grading with ever less review, from all records to none. Each misses all that the one before does."""
    return [policy.at(threshold) for threshold in policy.thresholds(validation, COVERAGES)]


def certify(policies: list[Policy], sample: Graded, cap: float, delta: float) -> Certified:
    """The last policy before the first whose misses in `sample` fail to show, at level `delta`, a rate under `cap`.

    Neither the policies nor their order may depend on `sample`.
    """
    cut = policies[0].scale.severe
    severe, certified = sample.probabilities[sample.truth >= cut], None
    for policy in policies:
        action = policy.actions(severe)
        missed = int(((action != DEFERRED) & (action < cut)).sum())
        if bdtr(missed, len(severe), cap) > delta:
            break
        certified = Certified(policy, len(severe), missed)
    if certified is None:
        raise InputError(
            f"The guarantee rows hold {len(severe):,} KA records, which cannot support a cap of {cap:g} at "
            f"{1 - delta:.0%} confidence: that takes at least {records_needed(cap, delta, missed):,} KA records. "
            "Raise the cap, or run again with more data or a larger split.guarantee."
        )
    return certified


def records_needed(cap: float, delta: float, missed: int = 0) -> int:
    """The fewest KA records among which this many misses would pass."""
    enough = int(4 * (missed + 1 - np.log(delta)) / cap)
    return bisect_left(range(enough), True, lo=missed, key=lambda records: bdtr(missed, records, cap) <= delta)
