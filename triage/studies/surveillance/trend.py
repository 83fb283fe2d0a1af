"""The yearly change in the rate: a negative binomial regression, refitted for all draws at once."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import special

from triage.errors import InputError

# Below the first, the fit is Poisson to six digits; above the second, a few yearly counts say nothing.
LOG_DISPERSIONS = (np.log(1e-7), np.log(100.0))


@dataclass(frozen=True)
class Trends:
    """One entry for each draw."""

    slope: np.ndarray
    error: np.ndarray
    dispersion: np.ndarray
    """The variance is mean + dispersion * mean². Zero is Poisson."""
    freedom: int

    def draw_ratios(self, random: np.random.Generator) -> np.ndarray:
        """Each year's rate over the last's, with the error of each fit added.

        A few years understate their own dispersion, so the error is scaled and drawn as in least squares.
        """
        error = self.error * np.sqrt((self.freedom + 2) / self.freedom)
        return np.exp(self.slope + error * random.standard_t(self.freedom, len(self.slope)))


def fit_trends(
    counts: np.ndarray, exposures: np.ndarray, years: np.ndarray, unusual_years: Collection[int] = ()
) -> Trends:
    """Maximum likelihood for each row of `counts`. Each unusual year gets a term of its own."""
    # Such a term fits its year exactly, even one with no cases, so it tells nothing of the slope.
    ordinary = ~np.isin(years, list(unusual_years))
    counts, offset, years = np.rint(counts)[:, ordinary], np.log(exposures[ordinary]), years[ordinary]
    if len(years) < 3 or np.any(np.count_nonzero(counts, axis=1) < 2):
        raise InputError("The trend is not identified: it needs three ordinary years, and cases in two of them.")
    x = np.column_stack([np.ones(len(years)), years - years.mean()])
    coefficients = np.outer(np.log(counts.sum(axis=1) / np.exp(offset).sum()), [1, 0])
    dispersion = np.zeros((len(counts), 1))
    for _ in range(200):
        mean = np.exp(offset + coefficients @ x.T)
        damping = 1 + dispersion * mean
        curvature = np.einsum("dt,ti,tj->dij", mean * (1 + dispersion * counts) / damping**2, x, x)
        step = np.linalg.solve(curvature, (((counts - mean) / damping) @ x)[..., None])[..., 0]
        coefficients += np.clip(step, -0.5, 0.5)
        before, dispersion = dispersion, _dispersion(counts, np.exp(offset + coefficients @ x.T))
        if np.abs(step).max() < 1e-4 and np.allclose(dispersion * mean, before * mean, 1e-2, 1e-2):
            error = np.sqrt(np.linalg.inv(curvature)[:, 1, 1])
            return Trends(coefficients[:, 1], error, dispersion[:, 0], len(years) - 2)
    raise InputError("The trend did not converge: the yearly counts are too few or too uneven.")


def _dispersion(counts: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The root of the likelihood's slope, by bisection; zero where counts vary no more than Poisson ones."""
    spread = ((counts - mean) ** 2 - counts).sum(axis=1) > 0
    found = np.zeros((len(counts), 1))
    counts, mean = counts[spread], mean[spread]
    low, high = (np.full((len(counts), 1), end) for end in LOG_DISPERSIONS)
    for _ in range(18):
        middle = (low + high) / 2
        size = np.exp(-middle)
        gain = special.digamma(counts + size) - special.digamma(size) - np.log1p(mean / size)
        too_high = (gain + (mean - counts) / (size + mean)).sum(axis=1, keepdims=True) > 0
        low, high = np.where(too_high, low, middle), np.where(too_high, middle, high)
    found[spread] = np.exp((low + high) / 2)
    return found
