"""What model and people would do together, given assumptions about the people."""

import numpy as np

from triage.config import Review
from triage.decision.policies import DEFERRED, Policy


def assumed_figures(counts: np.ndarray, policy: Policy, review: Review) -> dict[str, np.ndarray]:
    """From (..., truth, action) counts: hours for 1,000 records, and cost and missed KA once people have graded."""
    records, deferred = counts.sum(axis=(-2, -1)), counts[..., DEFERRED]
    figures = {}
    if review.minutes is not None:
        figures["assumed_hours_per_1000"] = 1000 * deferred.sum(axis=-1) / records * review.minutes / 60
    if review.confusion is not None:
        graded = counts[..., :DEFERRED] + deferred[..., None] * np.array(review.confusion)
        cut = policy.scale.severe
        severe, missed = graded[..., cut:, :].sum(axis=(-2, -1)), graded[..., cut:, :cut].sum(axis=(-2, -1))
        figures["assumed_system_cost"] = (graded * np.array(policy.cost)).sum(axis=(-2, -1)) / records
        figures["assumed_system_missed_ka"] = missed / np.where(severe > 0, severe, np.nan)
    return figures
