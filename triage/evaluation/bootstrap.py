"""Bootstrap resamples shared by every figure of one set of records, so that all differences are paired."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from triage.data.survey import UNITS_IN_A_STRATUM

LEVEL = 0.95
# Independent units pooled at random are still independent, so resampling such blocks costs the same at any size.
MAX_BLOCKS = 1024
FEW_RECORDS = 20

Tally = tuple[np.ndarray | int, np.ndarray, int]
"""Each record's cell, its value, and the number of cells."""


@dataclass(frozen=True)
class Resamples:
    block: np.ndarray
    """Each record's block."""
    counts: np.ndarray
    """(resamples, blocks): how often each block is drawn."""

    @classmethod
    def draw(cls, unit: np.ndarray, resamples: int, seed: int) -> Self:
        """Records of one `unit`, such as a site, are drawn together."""
        random = np.random.default_rng(seed)
        units, index = np.unique(unit, return_inverse=True)
        if len(units) > 1 and units[0] >= UNITS_IN_A_STRATUM:
            block, counts = _within_strata(units // UNITS_IN_A_STRATUM, resamples, random)
            return cls(block[index], counts)
        blocks = min(len(units), MAX_BLOCKS)
        drawn = random.integers(blocks, size=(resamples, blocks)) + blocks * np.arange(resamples)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=resamples * blocks).reshape(resamples, blocks)
        return cls(random.permutation(len(units))[index] % blocks, counts.astype(np.float32))

    def totals(self, *tallies: Tally) -> list[np.ndarray]:
        """For each (cell, value, cells), the sum of values by cell: the observed row first, then each resample's."""
        return np.split(self.resampled(self.by_block(*tallies)), np.cumsum([n for _, _, n in tallies])[:-1], axis=1)

    def by_block(self, *tallies: Tally) -> np.ndarray:
        """A row for each block, with the cells of all the tallies side by side."""
        blocks = self.counts.shape[1]
        return np.hstack(
            [np.bincount(self.block * n + cell, value, blocks * n).reshape(blocks, n) for cell, value, n in tallies]
        )

    def resampled(self, by_block: np.ndarray) -> np.ndarray:
        """From sums by block, along the first axis, to the observed total followed by each resample's."""
        columns = by_block.reshape(len(by_block), -1).T
        totals, is_used = np.zeros((len(columns), 1 + len(self.counts))), columns.any(axis=1)
        totals[:, 0] = columns.sum(axis=1)
        totals[is_used, 1:] = columns[is_used].astype(np.float32) @ self.counts.T
        return totals.T.reshape(-1, *by_block.shape[1:])


def _within_strata(stratum: np.ndarray, resamples: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's block, and the blocks' counts, by the rescaled bootstrap of Rao, Wu and Yue (1992).

    Drawing all n clusters of a stratum would lose a share 1/n of the variance, so n - 1 are drawn and scaled up.
    """
    _, stratum, sizes = np.unique(stratum, return_inverse=True, return_counts=True)
    # A lone cluster shows no variance. Lone ones form a stratum together, or a single one joins the smallest stratum.
    lone = sizes == 1
    if lone.any():
        home = lone.argmax() if lone.sum() > 1 else np.where(lone, np.inf, sizes).argmin()
        stratum = np.where(lone[stratum], home, stratum)
    block, counts, first = np.empty(len(stratum), np.int64), [], 0
    for number in np.unique(stratum):
        members = np.flatnonzero(stratum == number)
        blocks = min(len(members), max(2, MAX_BLOCKS * len(members) // len(stratum)))
        block[members] = first + random.permutation(len(members)) % blocks
        counts.append(random.multinomial(blocks - 1, np.full(blocks, 1 / blocks), resamples) * blocks / (blocks - 1))
        first += blocks
    return block, np.hstack(counts).astype(np.float32)


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The percentile interval of a figure given as its observed value followed by its resamples."""
    low, high = intervals(draws)
    return float(low), float(high)


def intervals(draws: np.ndarray) -> np.ndarray:
    """The low and the high limits of many figures, whose draws lie along the last axis.

    An interval is undefined if its figure is, or if half of its resamples are.
    """
    is_defined = np.isfinite(draws)
    ordered = np.where(is_defined[..., 1:], draws[..., 1:], np.inf)
    ordered.sort(axis=-1)
    count = np.count_nonzero(is_defined[..., 1:], axis=-1)
    tail = (count * (1 - LEVEL) / 2).astype(np.int64)
    limits = np.moveaxis(np.take_along_axis(ordered, np.stack([tail, count - 1 - tail], axis=-1), axis=-1), -1, 0)
    return np.where(is_defined[..., 0] & (count >= draws.shape[-1] / 2), limits.round(6), np.nan)


def rate_intervals(draws: np.ndarray, records: ArrayLike) -> np.ndarray:
    """As `intervals`, but widened to the exact binomial limits where few records lie on one side of a rate.

    Resampling cannot draw what it has not seen, so there its own limits are too close.
    """
    events = np.round(draws[..., 0] * records, 6)
    is_scarce = (np.asarray(records) >= 1) & (np.minimum(events, records - events) < FEW_RECORDS)
    scarce = np.where(is_scarce, events, np.nan)
    (low, high), (least, most) = intervals(draws), exact_limits(scarce, scarce, records)
    return np.round([np.fmin(low, least), np.fmax(high, most)], 6)


def exact_limits(fewest: ArrayLike, most: ArrayLike, records: ArrayLike) -> np.ndarray:
    """Clopper and Pearson's limits for a rate whose count of events lies from `fewest` to `most`."""
    from scipy.special import betaincinv

    tail, (fewest, most, records) = (1 - LEVEL) / 2, np.broadcast_arrays(fewest, most, records)
    low = np.where(fewest <= 0, 0.0, betaincinv(fewest, records - fewest + 1, tail))
    high = np.where(most >= records, 1.0, betaincinv(most + 1, records - most, 1 - tail))
    return np.array([low, high])


def across_splits(values: np.ndarray, test_over_rest: float) -> tuple[float, float, float]:
    """The mean over repeated splits and its interval.

    The splits share records, so the variance is inflated as in Nadeau and Bengio (2003).
    """
    from scipy.special import stdtrit

    values = values[np.isfinite(values)]
    if len(values) < 2:
        return (values[0] if len(values) else np.nan), np.nan, np.nan
    error = np.sqrt((1 / len(values) + test_over_rest) * values.var(ddof=1))
    reach = stdtrit(len(values) - 1, (1 + LEVEL) / 2) * error
    return values.mean(), values.mean() - reach, values.mean() + reach
