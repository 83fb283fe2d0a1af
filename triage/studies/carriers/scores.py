"""Each carrier's score and rank with intervals, which carry the error of the estimated items too."""

import numpy as np
import polars as pl
from scipy.special import ndtr

from triage.studies.carriers.model import Grid, Items, Patterns, posteriors
from triage.studies.mode import Z95

RANK_DRAWS = 400
# A posterior is kept as its quantiles at these normal scores, so that a draw is one look-up.
_STEPS_EACH_SIDE, _STEPS_TO_95 = 17, 8
_STEP = Z95 / _STEPS_TO_95
_SCORES = _STEP * np.arange(-_STEPS_EACH_SIDE, _STEPS_EACH_SIDE + 1)
_LOW, _HIGH = _STEPS_EACH_SIDE - _STEPS_TO_95, _STEPS_EACH_SIDE + _STEPS_TO_95


def score_carriers(patterns: Patterns, items: Items, grid: Grid, threshold: float = 1.0, seed: int = 0) -> pl.DataFrame:
    """One row for each carrier: score, sd, p_above (the threshold) and rank (1 is least safe), with 95% intervals."""
    nodes = Grid(grid.reach, grid.spacing / 2).nodes  # Quantiles need a finer grid than means do.
    edges = np.r_[nodes - grid.spacing / 4, nodes[-1] + grid.spacing / 4]
    rates = items.curves(nodes, patterns.family)[0]
    count = len(patterns.trials)
    mean, sd, widening, above = np.empty((4, count))
    quantiles = np.empty((count, len(_SCORES)), np.float32)
    shifts = np.empty((count, items.root.shape[1]), np.float32)
    for rows, mass, _ in posteriors(patterns, items, nodes):
        mean[rows] = mass @ nodes
        centred = mass * (nodes - mean[rows, None])
        variance = centred @ nodes
        # The mean's derivative in an item parameter is the posterior covariance of θ with that parameter's score.
        violations, trials = patterns.violations[rows], patterns.trials[rows]
        by_alpha = items.alpha * (violations * variance[:, None] - trials * (centred @ (rates * nodes).T))
        shifts[rows] = np.hstack([by_alpha, -trials * (centred @ rates.T)]) @ items.root
        sd[rows] = np.sqrt(variance + (shifts[rows] ** 2).sum(axis=1))
        widening[rows] = sd[rows] / np.sqrt(variance)
        # Each row's distribution function is lifted above the last, so that one interpolation serves them all.
        lift = 2.0 * np.arange(len(mass))[:, None]
        below = np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
        quantiles[rows] = np.interp(ndtr(_SCORES) + lift, (below + lift).ravel(), np.tile(edges, len(mass)))
        cut = mean[rows] + (threshold - mean[rows]) / widening[rows]
        above[rows] = (mass * np.clip((edges[1:] - cut[:, None]) / (grid.spacing / 2), 0, 1)).sum(axis=1)
    low, high = mean + widening * (quantiles[:, [_LOW, _HIGH]].T - mean)
    ranks = _ranks(quantiles, shifts, patterns.of_carrier, np.random.default_rng(seed))
    columns = {"score": mean, "score_low": low, "score_high": high, "sd": sd, "p_above": np.minimum(above, 1)}
    scores = pl.DataFrame(columns | ranks)[patterns.of_carrier]
    return scores.with_columns(score_order=pl.col("score").rank("min", descending=True).cast(pl.Int64))


def _ranks(
    quantiles: np.ndarray, shifts: np.ndarray, of_carrier: np.ndarray, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """The median rank and its interval, from draws of the items and then of every carrier's score.

    Scores are shrunk towards 0 and true values are not, so the order of the scores can lie outside such an interval.
    Carriers with one pattern share the ranks of the first.
    """
    pattern = np.sort(of_carrier)
    first = np.unique(pattern, return_index=True)[1]
    flat, row_start, last = quantiles.ravel(), pattern * len(_SCORES), len(_SCORES) - 1
    ranks = np.empty((len(quantiles), RANK_DRAWS), np.int32)
    for draw in range(RANK_DRAWS):
        position = np.clip(random.standard_normal(len(pattern), np.float32) / _STEP + last / 2, 0, last - 1e-3)
        step = position.astype(np.intp)
        lower = flat[row_start + step]
        score = lower + (position - step).astype(np.float32) * (flat[row_start + step + 1] - lower)
        score += (shifts @ random.standard_normal(shifts.shape[1], np.float32))[pattern]
        ranks[:, draw] = len(score) + 1 - np.searchsorted(np.sort(score), score[first], side="right")
    ranks.sort(axis=1)
    tail = RANK_DRAWS // 40
    places = {"rank": RANK_DRAWS // 2, "rank_low": tail - 1, "rank_high": -tail}
    return {name: ranks[:, place].astype(np.int64) for name, place in places.items()}
