"""How many cases to expect among people in crashes, and each county's rate."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from triage.errors import InputError

PREGNANT_SHARE_OF_YEAR = 40 / 52
LOSS_SCENARIOS = (1.15, 1.30)


def point_prevalence(fertility_rate: float) -> float:
    """The share of women who are pregnant on a given day, from live births a year per 1,000."""
    return PREGNANT_SHARE_OF_YEAR * fertility_rate / 1000


def age_adjustment(people: np.ndarray, birth_rates: np.ndarray, fertility_rate: float) -> float:
    """How much more fertile these people's ages are than the population's; one entry for each age band."""
    return float(people @ birth_rates / (fertility_rate * people.sum()))


@dataclass(frozen=True)
class Smoothed:
    rate: float
    variance: float
    """Between areas, beyond Poisson noise. At or under zero, every area gets the overall rate."""
    smoothed: np.ndarray
    low: np.ndarray
    high: np.ndarray
    own_weight: np.ndarray


def smooth(counts: np.ndarray, exposures: np.ndarray) -> Smoothed:
    """Gamma-Poisson shrinkage with moment estimates (Marshall 1991)."""
    if np.any(exposures <= 0) or np.any(counts < 0) or not counts.sum():
        raise InputError("Impossible counts: smoothing needs some cases, none negative, and exposure in every area.")
    rate = counts.sum() / exposures.sum()
    variance = exposures @ (counts / exposures - rate) ** 2 / exposures.sum() - rate / exposures.mean()
    if variance <= 0:  # The areas share one rate, and so its interval.
        own_weight = np.zeros(len(counts))
        shape, precision = own_weight + counts.sum(), own_weight + exposures.sum()
    else:
        shape, precision = counts + rate**2 / variance, exposures + rate / variance
        own_weight = exposures / precision
    low, high = stats.gamma.ppf([[0.025], [0.975]], shape, scale=1 / precision)
    return Smoothed(rate, variance, shape / precision, low, high, own_weight)
