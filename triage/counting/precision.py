"""How many more reviews a stated precision needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from triage.counting.evidence import Reviewed
from triage.decision.policies import severe_chance
from triage.evaluation.bootstrap import LEVEL
from triage.review.selection import count_variance, inclusion_probabilities
from triage.severity import Scale

_Z = stats.norm.ppf((1 + LEVEL) / 2)
_HALVINGS = 14


@dataclass(frozen=True)
class ReviewsNeeded:
    """A forecast from the model's probabilities. It supposes that reviewers can grade each record."""

    margin: float
    """The half-width asked for, in severe crashes."""
    reviews: int
    """How many more records people must grade."""
    waiting: int
    """How many queued records have no answer yet."""
    sample_share: float | None
    """The share of automatic decisions that must be sampled, if finishing the queues will not do."""


def reviews_needed(batches: Sequence[Reviewed], scale: Scale, margin: float, met: bool) -> ReviewsNeeded:
    """Reviewers first work down the queues. Past their ends, the samples grow. `met` says that none is needed."""

    def forecast(effort: float) -> tuple[float, int]:
        variances, reviews = zip(*(_forecast(batch, scale, effort) for batch in batches), strict=True)
        return _Z * math.sqrt(sum(variances)), sum(reviews)

    waiting = forecast(1)[1]
    if met:
        return ReviewsNeeded(margin, 0, waiting, None)
    too_little, enough = 0.0, 2.0
    for _ in range(_HALVINGS):
        middle = (too_little + enough) / 2
        if forecast(middle)[0] <= margin:
            enough = middle
        else:
            too_little = middle
    reviews = forecast(enough)[1]
    return ReviewsNeeded(margin, reviews, waiting, enough - 1 if reviews > waiting else None)


def _forecast(batch: Reviewed, scale: Scale, effort: float) -> tuple[float, int]:
    """The severe count's variance, and the further reviews that it takes.

    An `effort` up to 1 is the share of the queue that is read. Past 1, the rest is the share of others sampled.
    """
    design, reviewed = batch.design, batch.evidence.reviewed
    chance, queued = severe_chance(batch.evidence.probabilities, scale), np.isfinite(design.position)
    read = reviewed | (design.position < effort * queued.sum())
    probability, reviews = design.review_probabilities(read), int((read & ~reviewed).sum())
    others = design.others
    if (added := math.ceil((effort - 1) * len(others)) - int(queued[others].sum())) > 0:
        probability[others] = inclusion_probabilities(chance[others], int(queued[others].sum()) + added)
        reviews += added
    if (probability == 0).any():  # Records that rest on the model have no precision that can be vouched for.
        return math.inf, reviews
    return count_variance(chance, probability), reviews
