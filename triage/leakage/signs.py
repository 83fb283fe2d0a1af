"""What tells an outcome from a cause. A cause shifts the odds of a grade; an outcome all but settles it.

Each sign compares the shares of two classes, so none depends on how common severe crashes are, and each must hold
beyond chance. The limits lie above the strongest causes in public tables, which are quoted beside them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from triage.data.records import OutcomeClass
from triage.leakage.groups import Groups

ALPHA = 0.005
_Z = 2.58  # One-sided, at the level ALPHA.
_FOLDS = 5

_CLASSES = {
    "the mildest": [OutcomeClass.MILDEST],
    "lesser injury": [OutcomeClass.INJURY],
    "severe": [OutcomeClass.SEVERE],
    "injury": [OutcomeClass.INJURY, OutcomeClass.SEVERE],
    "milder": [OutcomeClass.MILDEST, OutcomeClass.INJURY],
}


@dataclass(frozen=True)
class Giveaway:
    """A group that holds `share` of the `marked` crashes, and a share `ratio` times smaller of the `spared` ones."""

    marked: str
    spared: str
    share: float
    ratio: float
    cause_ratio: float
    """A ratio that ordinary causes reach. The group must be above it beyond chance."""
    needs_constant: bool = False
    """Only in a field that is blank, zero or otherwise the same for the uninjured."""
    cause_can_match: bool = False
    """Being on foot or thrown from a vehicle can look the same, so other evidence may clear the column."""


GIVEAWAYS = (
    # Motorcyclists and the unbelted are up to 5 times commoner in severe crashes than in lesser injury ones.
    Giveaway("severe", "lesser injury", share=0.25, ratio=12, cause_ratio=4),
    Giveaway("severe", "milder", share=0.35, ratio=40, cause_ratio=8),
    Giveaway("lesser injury", "severe", share=0.2, ratio=15, cause_ratio=3),
    Giveaway("the mildest", "injury", share=0.25, ratio=40, cause_ratio=8),
    Giveaway("injury", "the mildest", share=0.65, ratio=12, cause_ratio=5),
    # Total ejection, in 5% of severe crashes, is 50 times commoner there than in the rest.
    Giveaway("severe", "milder", share=0.1, ratio=150, cause_ratio=6, cause_can_match=True),
    Giveaway("severe", "milder", share=0.02, ratio=500, cause_ratio=10, cause_can_match=True),
    # People on foot or on bicycles, in 17% of injury crashes, are 85 times commoner there than in the rest.
    Giveaway("injury", "the mildest", share=0.4, ratio=20, cause_ratio=6, cause_can_match=True),
    Giveaway("injury", "the mildest", share=0.2, ratio=200, cause_ratio=10, cause_can_match=True),
    Giveaway("injury", "the mildest", share=0.25, ratio=20, cause_ratio=6, needs_constant=True, cause_can_match=True),
    Giveaway("injury", "the mildest", share=0.03, ratio=400, cause_ratio=25, needs_constant=True, cause_can_match=True),
)
_LEAST_SHARE = min(giveaway.share for giveaway in GIVEAWAYS)
_LEAST_RATIO = min(giveaway.ratio for giveaway in GIVEAWAYS)


@dataclass(frozen=True)
class Ranking:
    """An AUC that is above `outcome_auc`, and above `cause_auc` beyond chance."""

    higher: str
    lower: str
    outcome_auc: float
    cause_auc: float


# Delta-v, among the strongest causes of injury, tells KA from O with an AUC near .76 in NASS-CDS.
ONE_COLUMN = (
    Ranking("severe", "the mildest", 0.85, 0.76),
    Ranking("injury", "the mildest", 0.85, 0.76),
    Ranking("severe", "milder", 0.85, 0.76),
)
_LEAST_DISTANCE = 0.4  # Classes whose total variation distance is less than this give an AUC under .85.


@dataclass(frozen=True)
class Sign:
    reason: str
    statistic: float
    group: int | None = None
    """The group that gave the grade away, where a cause could have done the same."""


def signs_of(groups: Groups, truth: np.ndarray, fields: int) -> Iterator[Sign]:
    """Each sign that a field shows, the surest first. `fields` is the number of like fields that are tried."""
    counts, totals = groups.counts, groups.totals
    # Most fields are far from any sign, which two cheap bounds show.
    by_level, by_group = (table[:, totals > 0] / totals[totals > 0] for table in (groups.by_level, counts))
    if np.ptp(by_level, axis=1).sum() / 2 >= _LEAST_DISTANCE:
        by_fold = _by_fold(groups, truth)
        for ranking in ONE_COLUMN:
            if auc := too_high_auc(ranking, _ranked(by_fold, ranking)):
                told = f"{ranking.higher} crashes from {ranking.lower} ones"
                yield Sign(f"alone it tells {told} with an AUC of {auc:.2f}, as an outcome would", auc)
    largest = by_group.max(axis=1)
    if not ((largest >= _LEAST_SHARE) & (largest >= _LEAST_RATIO * by_group.min(axis=1))).any():
        return
    tries = fields * np.where(groups.is_obvious, 1, np.count_nonzero(groups.by_level.any(axis=1)))
    for giveaway in GIVEAWAYS:
        if giveaway.needs_constant and not groups.is_constant_when_uninjured:
            continue
        for group in giveaway_groups(giveaway, counts, totals, tries)[:1].tolist():
            marked, spared = shares(giveaway, counts[group], totals)
            reason = f"{groups.describe(group)} for {in_both(giveaway, marked, spared)}"
            yield Sign(reason, marked, group if giveaway.cause_can_match else None)


def giveaway_groups(giveaway: Giveaway, counts: np.ndarray, totals: np.ndarray, tries: ArrayLike) -> np.ndarray:
    """The groups that show the sign, from the one that holds most of the marked crashes."""
    marked, spared = (count_of(side, counts) for side in (giveaway.marked, giveaway.spared))
    all_marked, all_spared = (count_of(side, totals) for side in (giveaway.marked, giveaway.spared))
    if not all_marked or not all_spared:
        return np.empty(0, dtype=np.int64)
    is_large = marked >= giveaway.share * all_marked
    found = np.flatnonzero(is_large & (marked * all_spared >= giveaway.ratio * spared * all_marked))
    # Given the group's size, its marked records are binomial, at the odds that a cause would give.
    odds = giveaway.cause_ratio * all_marked / all_spared
    chance = bdtrc(marked[found] - 1, marked[found] + spared[found], odds / (1 + odds))
    found = found[chance * np.broadcast_to(tries, len(counts))[found] < ALPHA]
    return found[np.argsort(-marked[found], kind="stable")]


def count_of(side: str, counts: np.ndarray) -> np.ndarray:
    return counts[..., _CLASSES[side]].sum(axis=-1)


def shares(giveaway: Giveaway, counts: np.ndarray, totals: np.ndarray) -> tuple[float, float]:
    marked, spared = (count_of(side, counts) / count_of(side, totals) for side in (giveaway.marked, giveaway.spared))
    return float(marked), float(spared)


def in_both(giveaway: Giveaway, marked: float, spared: float) -> str:
    return f"{marked:.0%} of {giveaway.marked} crashes and {spared:.1%} of {giveaway.spared} ones"


def too_high_auc(ranking: Ranking, counts: np.ndarray) -> float | None:
    """`counts` holds records by score, from the lowest, and by `OutcomeClass`."""
    above, below = count_of(ranking.higher, counts), count_of(ranking.lower, counts)
    if not above.any() or not below.any():
        return None
    auc = float(above @ (below.cumsum() - below / 2) / (above.sum() * below.sum()))
    error = _auc_error(ranking.cause_auc, float(above.sum()), float(below.sum()))
    return auc if auc > max(ranking.outcome_auc, ranking.cause_auc + _Z * error) else None


def _by_fold(groups: Groups, truth: np.ndarray) -> np.ndarray:
    """Records by fold, level and class."""
    shape = (_FOLDS, *groups.by_level.shape)
    cells = (np.arange(len(truth)) % _FOLDS * shape[1] + groups.levels) * shape[2] + truth
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def _ranked(counts: np.ndarray, ranking: Ranking) -> np.ndarray:
    """Records by class, with each fold's in the order of their level's rate in the other folds."""
    others = counts.sum(axis=0) - counts
    hits, misses = count_of(ranking.higher, others), count_of(ranking.lower, others)
    prior = hits.sum() / max(1, hits.sum() + misses.sum())
    order = np.argsort(((hits + prior) / (hits + misses + 1)).ravel(), kind="stable")
    return counts.reshape(-1, len(OutcomeClass))[order]


def _auc_error(auc: float, positives: float, negatives: float) -> float:
    """The standard error of an AUC (Hanley and McNeil 1982)."""
    pairs = (positives - 1) * (auc / (2 - auc) - auc**2) + (negatives - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return float(np.sqrt((auc * (1 - auc) + pairs) / (positives * negatives)))
