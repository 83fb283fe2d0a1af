"""From classified hits and an audit of non-hits to corrected totals (Rafe and Das 2026, arXiv:2610.00213)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from triage.errors import InputError


@dataclass(frozen=True)
class Funnel:
    """Narratives in each year."""

    hits: np.ndarray
    positives: np.ndarray
    non_hits: np.ndarray

    def __post_init__(self) -> None:
        if np.any(self.positives < 0) or np.any(self.positives > self.hits) or np.any(self.non_hits < 0):
            raise InputError("Impossible counts: positives must lie between 0 and the hits, and none is negative.")


@dataclass(frozen=True)
class Audit:
    """Of `scored` random non-hits the classifier flagged some; people confirmed `confirmed` of `reviewed`."""

    scored: int
    flagged: int
    reviewed: int
    confirmed: int
    sensitivity: float = 1.0
    """The share of the screen's misses that the classifier is assumed to flag."""

    def __post_init__(self) -> None:
        if not 0 <= self.confirmed <= self.reviewed <= self.flagged <= self.scored:
            raise InputError(f"Impossible counts: confirmed <= reviewed <= flagged <= scored does not hold in {self}.")
        if self.flagged and not self.reviewed:
            raise InputError("Empty stratum: no flagged non-hit has a yes or a no. Settle some in the review queue.")

    @property
    def rate(self) -> float:
        """Cases for each non-hit."""
        if not self.flagged:
            return 0.0
        return self.flagged / self.scored * self.confirmed / self.reviewed / self.sensitivity

    def draw_rates(self, draws: int, random: np.random.Generator) -> np.ndarray:
        if not self.scored:
            return np.zeros(draws)
        if self.flagged:
            flagged = random.binomial(self.scored, self.flagged / self.scored, draws) / self.scored
        else:
            flagged = jeffreys(0, self.scored, draws, random)
        return flagged * jeffreys(self.confirmed, self.reviewed, draws, random) / self.sensitivity


@dataclass(frozen=True)
class Totals:
    """Cases in each year; with draws, one row a draw."""

    among_hits: np.ndarray
    missed: np.ndarray
    clipped: np.ndarray

    @property
    def cases(self) -> np.ndarray:
        return self.among_hits + self.missed


def jeffreys(
    successes: ArrayLike, trials: ArrayLike, size: int | tuple[int, ...], random: np.random.Generator
) -> np.ndarray:
    """Draws of a share that leave room for errors where none was seen."""
    return random.beta(np.add(successes, 0.5), np.subtract(trials, successes) + 0.5, size)


def rogan_gladen(
    positives: ArrayLike, hits: ArrayLike, sensitivity: ArrayLike, specificity: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """True cases among the hits, and whether they were clipped to lie between 0 and the hits."""
    informedness = np.add(sensitivity, specificity) - 1
    if not np.all(informedness > 0):
        raise InputError(
            "The correction is not identified: sensitivity and specificity must sum to more than 1, so the reviews "
            "do not show that the classifier beats chance. Review more hits or improve the classifier."
        )
    cases = (positives - np.multiply(hits, np.subtract(1, specificity))) / informedness
    kept = np.clip(cases, 0, hits)
    return kept, ~np.isclose(kept, cases)


def correct(funnel: Funnel, sensitivity: float, specificity: float, miss_rate: float) -> Totals:
    among_hits, clipped = rogan_gladen(funnel.positives, funnel.hits, sensitivity, specificity)
    return Totals(among_hits, funnel.non_hits * miss_rate, clipped)


def draw_totals(
    funnel: Funnel, sensitivity: np.ndarray, specificity: np.ndarray, miss_rate: np.ndarray, random: np.random.Generator
) -> Totals:
    """Each draw's accuracy and miss rate are shared by all years; each year's positives are drawn afresh."""
    share = funnel.positives / np.maximum(funnel.hits, 1)
    positives = random.binomial(funnel.hits, share, (len(sensitivity), len(share)))
    among_hits, clipped = rogan_gladen(positives, funnel.hits, sensitivity[:, None], specificity[:, None])
    return Totals(among_hits, np.outer(miss_rate, funnel.non_hits), clipped)


def summarise(draws: np.ndarray) -> np.ndarray:
    """The median and the 95% interval, over the first axis."""
    return np.percentile(draws, [50, 2.5, 97.5], axis=0)


def homogeneity(flagged: np.ndarray, scored: np.ndarray) -> tuple[float, int, float] | None:
    """Pearson's chi-square, its degrees of freedom and p for one audit rate in all years, where that is defined."""
    cells = np.array([flagged, scored - flagged])[:, scored > 0]
    if cells.shape[1] < 2 or not cells.sum(axis=1).all():
        return None
    test = stats.chi2_contingency(cells, correction=False)
    return float(test.statistic), int(test.dof), float(test.pvalue)
