"""The penalty that a run in format version 1 tuned against the published rule. Only its replay needs this."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache

import numpy as np

from triage.config import Decision
from triage.decision.policies import DEFERRED, Graded, Policy
from triage.severity import DEFAULT_SCALE

MISS_TARGET = 0.5
# Our own probabilities judge both rules, which flatters ours a little, so the whole budget is not spent.
COST_LIMIT = 0.985
# In units of the dearest error, so that the grid suits any cost matrix.
PENALTY_GRID = np.r_[0, np.geomspace(0.02, 50, 255)]


def tuned_penalty(validation: Graded, published: Graded, decision: Decision) -> float:
    """The least penalty that halves the published rule's missed KA at this coverage, but none that costs more than it.

    Whatever it costs, the penalty is large enough to miss no more than that rule does.
    `published` holds that rule's probabilities for the same rows. Both rules are judged by what `validation`'s
    calibrated probabilities expect of them, which is far steadier than counting errors among a few hundred rows.
    """
    by_confidence, severe = Policy.of(decision, DEFAULT_SCALE, "confidence"), DEFAULT_SCALE.severe
    matrix, weighted = (
        np.array(by_confidence.cost),
        np.nan_to_num(validation.probabilities) * validation.weight[:, None],
    )

    def expected(policy: Policy, sample: Graded) -> tuple[float, float]:
        action = policy.ranked_actions(sample, decision.coverage)
        kept = action != DEFERRED
        counts = np.array([np.bincount(action[kept], column[kept], len(matrix)) for column in weighted.T])
        return (counts * matrix).sum() / max(counts.sum(), 1e-300), counts[severe:, :severe].sum()

    budget, missed = expected(by_confidence, published)
    penalties = PENALTY_GRID * matrix.max()

    @cache
    def outcome(index: int) -> tuple[float, float]:
        return expected(by_confidence.cautious(penalties[index]), validation)

    def first(holds: Callable[[float, float], bool]) -> int:
        return bisect_left(range(len(penalties) - 1), True, key=lambda index: holds(*outcome(index)))

    halving = first(lambda _, misses: misses <= MISS_TARGET * missed)
    matching = first(lambda _, misses: misses <= missed)
    affordable = first(lambda spent, _: spent > COST_LIMIT * budget) - 1
    return float(penalties[max(matching, min(halving, affordable))])
