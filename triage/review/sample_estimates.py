"""Missed KA in service, from the random sample of automatic decisions. Counts in, intervals out."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from triage.evaluation.bootstrap import LEVEL, exact_limits
from triage.evaluation.metrics import ratio

_TAIL = (1 - LEVEL) / 2
_DRAWS = 20_000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    """`drawn` of `records` at random. `severe` were judged KA; `unknown` have no grade, and may be anything."""

    records: int
    drawn: int
    severe: float
    unknown: float

    @classmethod
    def weighted(cls, records: int, weight: np.ndarray, severe: np.ndarray, unknown: np.ndarray) -> Self:
        """The equal-chance sample that is as precise as one drawn with these weights. Equal weights change nothing.

        Its size follows from the weights of the severe records found, and of one more that the sample may have
        missed (Tiwari, Clegg and Zou, 2006).
        """
        if not len(weight):
            return cls(records, 0, 0, 0)
        counted = np.append(weight[severe | unknown], np.average(weight, weights=weight))
        drawn = int(np.clip(round(weight.sum() / np.average(counted, weights=counted)), 1, records))
        return cls(records, drawn, *(round(drawn * np.average(each, weights=weight), 9) for each in (severe, unknown)))

    @property
    def share(self) -> float:
        return self.severe / (self.drawn - self.unknown) if self.drawn > self.unknown else np.nan

    @property
    def total(self) -> float:
        return self.share * self.records if self.records else 0.0


def judged_count(sample: Sample) -> Estimate:
    """How many of the records would be judged KA: exact, with every unknown counted against each limit."""
    records, drawn = sample.records, sample.drawn
    fewest, most = math.floor(sample.severe), math.ceil(sample.severe + sample.unknown)
    if not drawn:
        return Estimate(sample.total, 0, records)
    totals = range(records + 1)
    low = bisect_left(totals, True, key=lambda t: stats.hypergeom.sf(fewest - 1, records, t, drawn) > _TAIL)
    beyond = bisect_left(totals, True, key=lambda t: stats.hypergeom.cdf(most, records, t, drawn) <= _TAIL)
    return Estimate(sample.total, low, beyond - 1)


def true_count(sample: Sample, confusion: np.ndarray, severe: int) -> Estimate:
    """How many truly are KA, if reviewers err as `confusion` says (Rogan and Gladen, 1978).

    `severe` is the first severe level. Reviewers call each level severe at its own rate, and the mix of levels is
    unknown, so each limit takes the worse.
    """
    false, hits = np.split(confusion[:, severe:].sum(axis=1), [severe])
    if hits.min() <= false.max():
        return Estimate(np.nan, 0, sample.records)
    low, high = exact_limits(sample.severe, sample.severe + sample.unknown, sample.drawn)
    judged, mistaken = np.array([sample.share, low, high]), np.array([false.mean(), false.max(), false.min()])
    hit = np.array([hits.mean(), hits.max(), hits.min()])
    value, least, most = np.clip((judged - mistaken) / (hit - mistaken), 0, 1).tolist()
    if least == most:  # Reviewers found fewer, or more, than any true count could give with these error rates.
        return Estimate(np.nan, 0, sample.records)
    return Estimate(sample.records * value, sample.records * least, sample.records * most)


def judged_share(lower: Sample, severe: Sample, deferred: Sample, seed: int = 0) -> Estimate:
    """Missed KA as a share of all KA, from automatic O and BC, automatic KA, and every deferred record.

    Each limit joins the distributions behind the exact limits of its parts (Fay, Proschan and Brittain, 2015).
    """
    random = np.random.default_rng(seed)

    def totals(sample: Sample, high: bool) -> np.ndarray:
        found = sample.severe + sample.unknown * high
        a, b = found + high, max(sample.drawn - found, 0) + (not high)
        share = random.beta(a, b, _DRAWS) if a and b else np.full(_DRAWS, float(high))
        return found + random.binomial(sample.records - sample.drawn, share)

    def limit(high: bool) -> float:
        missed = totals(lower, high)
        shares = ratio(missed, missed + totals(severe, not high) + totals(deferred, not high))
        return float(np.quantile(np.nan_to_num(shares, nan=high), 1 - _TAIL if high else _TAIL))

    everything = lower.total + severe.total + deferred.total
    return Estimate(lower.total / everything if everything else np.nan, limit(False), limit(True))
