"""Which graded records go to people, and in what order."""

import numpy as np
import polars as pl
from pydantic import Field

from triage.config import Section, Share
from triage.scoring.pipeline import NOTHING_TO_READ
from triage.scoring.point import OperatingPoint


class QueueOptions(Section):
    twice: Share | None = None
    """The share of queued records that two people grade; by default the operating point's."""
    sample: int | None = Field(None, ge=0)
    """How many automatic decisions to mix in; by default the operating point's share of them."""
    seed: int = Field(0, ge=0)


def with_positions(decisions: pl.DataFrame, options: QueueOptions, point: OperatingPoint, digest: str) -> pl.DataFrame:
    """Add each record's `position` in the queue, null if it stays out.

    Deferred records go by falling chance of KA, after those that the model could not grade, and before blank ones.
    The sample takes random places in random order, so any first part of it is a random sample too.
    """
    random = np.random.default_rng([options.seed, int(digest, 16)])
    automatic = np.flatnonzero(~decisions["deferred"].to_numpy())
    drawn = min(point.queue.sample_size(len(automatic)) if options.sample is None else options.sample, len(automatic))
    scale = point.policy.scale
    chance = pl.sum_horizontal(scale.probability_columns[scale.severe :], ignore_nulls=False)
    danger = pl.when(pl.col("reason") == NOTHING_TO_READ).then(-1).otherwise(chance.fill_null(2))
    deferred = decisions.with_row_index().filter("deferred").sort(danger, descending=True, maintain_order=True)

    order = np.empty(len(deferred) + drawn, dtype=np.int64)
    sampled = random.permutation(len(order)) < drawn
    order[sampled], order[~sampled] = random.choice(automatic, drawn, replace=False), deferred["index"].to_numpy()
    position = pl.repeat(None, len(decisions), dtype=pl.Int64, eager=True).scatter(order, np.arange(len(order)))
    return decisions.with_columns(position=position)
