"""Which graded records go to people, and in what order."""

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


class QueueOptions(Section):
    twice: Share | None = None
    """The share of queued records that two people grade; by default the operating point's."""
    sample: int | None = Field(None, ge=0)
    """How many automatic decisions to mix in; by default the operating point's share of them."""
    seed: int = Field(0, ge=0)


def with_positions(decisions: pl.DataFrame, options: QueueOptions, point: OperatingPoint, digest: str) -> pl.DataFrame:
    """Add each record's `position` in the queue, null if it stays out, and its `inclusion_probability`."""
    scale, automatic = point.policy.scale, int((~decisions["deferred"]).sum())
    size = point.queue.sample_size(automatic) if options.sample is None else options.sample
    random = np.random.default_rng([options.seed, int(digest, 16)])
    chance = severe_chance(decisions.select(scale.probability_columns).to_numpy(), scale)
    return decisions.hstack(draw_queue(deferred_in_turn(decisions, scale), chance, size, random))


def deferred_in_turn(decisions: pl.DataFrame, scale: Scale) -> np.ndarray:
    """The deferred rows: stated severe outcomes, the ungraded, the rest by falling chance of KA, then blank ones."""
    danger = np.nan_to_num(severe_chance(decisions.select(scale.probability_columns).to_numpy(), scale), nan=2)
    danger[decisions["reason"].eq_missing(NOTHING_TO_READ).to_numpy()] = -1
    danger[decisions["reason"].cast(pl.String).str.starts_with(STATED_OUTCOME).fill_null(False).to_numpy()] += 3
    deferred = np.flatnonzero(decisions["deferred"].to_numpy())
    return deferred[np.argsort(-danger[deferred], kind="stable")]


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
