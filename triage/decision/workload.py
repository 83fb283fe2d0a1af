"""What model and people would do together, given assumptions about the people."""

import numpy as np

from triage.config import Review
from triage.decision.policies import DEFERRED
from triage.severity import KA


def assumed_figures(counts: np.ndarray, cost: np.ndarray, review: Review) -> dict[str, np.ndarray]:
    """From (..., truth, action) counts: hours for 1,000 records, and cost and missed KA once people have graded."""
    records, deferred = counts.sum(axis=(-2, -1)), counts[..., DEFERRED]
    figures = {}
    if review.minutes is not None:
        figures["assumed_hours_per_1000"] = 1000 * deferred.sum(axis=-1) / records * review.minutes / 60
    if review.confusion is not None:
        graded = counts[..., :DEFERRED] + deferred[..., None] * np.array(review.confusion)
        severe = graded[..., KA, :].sum(axis=-1)
        figures["assumed_system_cost"] = np.tensordot(graded, cost) / records
        figures["assumed_system_missed_ka"] = graded[..., KA, :KA].sum(axis=-1) / np.where(severe > 0, severe, np.nan)
    return figures
