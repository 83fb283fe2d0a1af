"""Which graded records go to people, and in what order."""

import math
from bisect import bisect_left

import numpy as np
import polars as pl
from pydantic import Field

from triage.config import Section, Share
from triage.decision.policies import severe_chance
from triage.scoring.guards import STATED_OUTCOME
from triage.scoring.pipeline import NOTHING_TO_READ
from triage.scoring.point import OperatingPoint
from triage.severity import Scale

# The part of the sample that is spread evenly, so that no record's chance is tiny where the model is sure and wrong.
EVEN_SHARE = 0.2
# For every so many deferred records that come up in their turn, about one is drawn from further down.
IN_TURN_FOR_EACH_DRAWN = 4
# The forecast width of the severe count's interval, against a plain random sample's. The real one should be under 1.3.
WIDTH_TO_PLAIN = 1.15
# The forecast gives this weight to a model that knows nothing, so that one which is too sure cannot shrink the sample.
DISTRUST = 0.3
# Where severe crashes are rare, a smaller sample finds too few of them for a narrow interval that still holds.
FEWEST_SAMPLED_FOR_EACH_DEFERRED = 0.4


class QueueOptions(Section):
    twice: Share | None = None
    """The share of queued records that two people grade; by default the operating point's."""
    sample: int | None = Field(None, ge=0)
    """How many automatic decisions to mix in; by default the operating point's share, or more if counts need it."""
    seed: int = Field(0, ge=0)


def with_positions(decisions: pl.DataFrame, options: QueueOptions, point: OperatingPoint, digest: str) -> pl.DataFrame:
    """Add each record's `position` in the queue, null if it stays out, and its `inclusion_probability`."""
    chance = severe_chances(decisions, point.policy.scale)
    in_turn, size = deferred_in_turn(decisions, chance), options.sample
    if size is None:
        size = point.queue.sample_size(len(decisions) - len(in_turn))
        if not point.fixes_its_sample:
            size = max(size, sample_size_for_counts(in_turn, chance))
    random = np.random.default_rng([options.seed, int(digest, 16)])
    return decisions.hstack(draw_queue(in_turn, chance, size, random))


def severe_chances(decisions: pl.DataFrame, scale: Scale) -> np.ndarray:
    """Each record's probability of a severe crash; NaN where the model gave no grade."""
    return severe_chance(decisions.select(scale.probability_columns).to_numpy(), scale)


def deferred_in_turn(decisions: pl.DataFrame, chance: np.ndarray) -> np.ndarray:
    """The deferred rows: stated severe outcomes, the ungraded, the rest by falling `chance` of KA, then blank ones."""
    danger = np.nan_to_num(chance, nan=2)
    danger[decisions["reason"].eq_missing(NOTHING_TO_READ).to_numpy()] = -1
    danger[decisions["reason"].cast(pl.String).str.starts_with(STATED_OUTCOME).fill_null(False).to_numpy()] += 3
    deferred = np.flatnonzero(decisions["deferred"].to_numpy())
    return deferred[np.argsort(-danger[deferred], kind="stable")]


def sample_size_for_counts(in_turn: np.ndarray, chance: np.ndarray) -> int:
    """The smallest sample with which the queue counts severe crashes nearly as well as a plain random sample would.

    The plain sample has as many reviews as the whole queue. The answer is never more than the rows `in_turn`.
    """
    others, records = np.delete(chance, in_turn), len(chance)
    most = min(len(in_turn), len(others))
    fewest = math.ceil(FEWEST_SAMPLED_FOR_EACH_DEFERRED * len(in_turn))
    if most <= fewest:
        return most
    share = np.nanmean(chance)
    spread = share * (1 - share)

    def is_enough(size: int) -> bool:
        with_model = count_variance(others, inclusion_probabilities(others, size))
        without_model = len(others) * (len(others) / size - 1) * spread
        plain = records * (records / (len(in_turn) + size) - 1) * spread
        return (1 - DISTRUST) * with_model + DISTRUST * without_model <= WIDTH_TO_PLAIN**2 * plain

    return bisect_left(range(most), True, lo=fewest, key=is_enough)


def count_variance(chance: np.ndarray, inclusion: np.ndarray) -> float:
    """The variance of the difference estimator of a count, if each record's `chance` is right."""
    return float(((1 / inclusion - 1) * chance * (1 - chance)).sum())


def draw_queue(in_turn: np.ndarray, chance: np.ndarray, size: int, random: np.random.Generator) -> pl.DataFrame:
    """Each record's `position` and `inclusion_probability`, for the rows `in_turn` and a sample of `size` others.

    `chance` is each record's probability of what the sample is to count. The sample takes random places in random
    order, so any first part of it is a random sample too. Some of the rows `in_turn` are drawn forward at random, so
    that wherever reviewers stop, they have read a random sample of those whose turn never came.
    """
    others = np.setdiff1d(np.arange(len(chance)), in_turn, assume_unique=True)
    others = others[np.argsort(chance[others], kind="stable")]
    inclusion = np.ones(len(chance))
    inclusion[others] = inclusion_probabilities(chance[others], size)
    sample = random.permutation(others[_systematic_sample(inclusion[others], random)])

    turn = np.arange(len(in_turn)) / max(len(in_turn), 1)
    drawn_at = random.random(len(in_turn)) * IN_TURN_FOR_EACH_DRAWN
    order = np.empty(len(in_turn) + len(sample), dtype=np.int64)
    sampled = random.permutation(len(order)) < len(sample)
    order[sampled], order[~sampled] = sample, in_turn[np.argsort(np.minimum(turn, drawn_at))]
    position = pl.repeat(None, len(chance), dtype=pl.Int64, eager=True).scatter(order, np.arange(len(order)))
    return pl.DataFrame({"position": position, "inclusion_probability": inclusion})


def inclusion_probabilities(chance: np.ndarray, size: int) -> np.ndarray:
    """Probabilities that sum to `size` and follow sqrt(p(1 - p)), which gives a count its least variance."""
    if size >= len(chance):
        return np.ones(len(chance))
    spread = np.sqrt(np.clip(chance * (1 - chance), 1e-12, None))
    worth = (1 - EVEN_SHARE) * spread + EVEN_SHARE * spread.mean()
    # Records that would pass a probability of 1 are taken for certain, and the others share what is left.
    falling = np.sort(worth)[::-1]
    factors = (size - np.arange(len(worth))) / np.cumsum(falling[::-1])[::-1]
    return np.minimum(worth * factors[np.argmax(falling * factors <= 1)], 1)


def _systematic_sample(inclusion: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Madow's method: points one apart, from a random start, along the running sum of the probabilities."""
    points = random.random() + np.arange(round(inclusion.sum()))
    return np.minimum(np.searchsorted(np.cumsum(inclusion), points, side="right"), len(inclusion) - 1)
