"""The figures beside the scores: how often carriers are inspected, and how scores go with crashes."""

import numpy as np
from scipy import stats

from triage.studies.mode import Z95
from triage.studies.protocol import Figure

MILES = 100_000


def inspection_rate(inspections: np.ndarray, exposure: np.ndarray) -> dict[str, Figure]:
    """Inspections per unit of exposure: the mean of ratios, the ratio of sums, and a flat prior's posterior."""
    posterior = stats.gamma(inspections.sum() + 1, scale=1 / exposure.sum())
    return {
        "inspection_rate_mean_of_ratios": Figure(float((inspections / exposure).mean())),
        "inspection_rate_pooled": Figure(float(inspections.sum() / exposure.sum())),
        "inspection_rate": Figure(float(posterior.mean()), *map(float, posterior.interval(0.95))),
    }


def rank_correlation(first: np.ndarray, second: np.ndarray) -> Figure:
    """Spearman's, with the interval of Bonett and Wright (2000). It is undefined where either side is constant."""
    if len(first) < 4 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return Figure(None)
    rho = float(stats.spearmanr(first, second).statistic)
    centre, half = np.arctanh(np.clip(rho, -1 + 1e-12, 1 - 1e-12)), Z95 * np.sqrt((1 + rho**2 / 2) / (len(first) - 3))
    return Figure(rho, float(np.tanh(centre - half)), float(np.tanh(centre + half)))
