"""Find the columns that hold the outcome, by name and by association with severity on training rows.

A column is caught when it alone ranks crashes better than a circumstance of a crash can, or when some of its values
all but settle the grade. Either must hold beyond chance, so a small table or a rare class raises no false alarm.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict
from scipy.special import bdtrc

from triage.data.records import OutcomeClass
from triage.leakage.names import named_outcome

# Delta-v, among the strongest causes of injury, tells KA from O with an AUC near .76 in NASS-CDS. A column is caught
# when it is far above that, and surely above it.
_CAUSE_AUC = 0.76
_OUTCOME_AUC = 0.85
_Z = 2.58  # One-sided, at the level _ALPHA.
_ALPHA = 0.005
_CAUSE_ODDS = 6  # No seat belt multiplies the odds of KA about so much; a group must be purer than that plus luck.
_FOLDS = 5
_BANDS = 20
_RARE = 5

_MILDEST, _INJURY, _SEVERE = OutcomeClass
_CONTRASTS = {
    "severe crashes from the mildest": ([_SEVERE], [_MILDEST]),
    "the mildest crashes from the rest": ([_INJURY, _SEVERE], [_MILDEST]),
    "severe crashes from the rest": ([_SEVERE], [_MILDEST, _INJURY]),
}
# Classes, the purity that settles a grade, and the least share of those classes that the group must hold. A death
# flag is rare, so any size counts for KA. Nearly every pedestrian is hurt, so a small group of injuries is no leak.
_GIVEAWAYS = {
    "severe": ([_SEVERE], 0.95, 0.0),
    "injury": ([_INJURY, _SEVERE], 0.99, 0.15),
    "the mildest": ([_MILDEST], 0.99, 0.3),
}


class Caught(BaseModel):
    """A column kept from the models. `statistic` is the AUC or share quoted in `reason`; a name has none."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    column: str
    reason: str
    statistic: float | None = None


def outcome_name(column: str) -> bool:
    """Whether agencies use this name for an outcome."""
    return named_outcome(column) is not None


def screen_columns(fields: pl.DataFrame, truth: np.ndarray, allow: Sequence[str]) -> list[Caught]:
    """The outcome columns among training rows' fields, in the table's order, apart from those allowed.

    `truth` holds each record's `OutcomeClass`.
    """
    screened = (_screen(column, truth) for column in fields if column.name not in allow)
    return [caught for caught in screened if caught]


def _screen(column: pl.Series, truth: np.ndarray) -> Caught | None:
    if outcome := named_outcome(column.name):
        return Caught(column=column.name, reason=f"its name speaks of {outcome}")
    if len(np.unique(truth)) < 2:
        return None
    for levels in _readings(column):
        counts = _tabulate(levels, truth)
        if found := _ranks_too_well(counts) or _settles_a_grade(counts.sum(axis=0)):
            return Caught(column=column.name, reason=found[0], statistic=round(found[1], 4))
    return None


def _readings(column: pl.Series) -> Iterator[np.ndarray]:
    """Each record's level, 0 for a blank: by value, and by quantile band too where there are many numbers."""
    levels = column.rank("dense").fill_null(0).to_numpy()
    yield levels
    if levels.max() > _BANDS:
        spelt = column.str.replace(",", ".", literal=True) if column.dtype == pl.String else column
        numbers = spelt.cast(pl.Float64, strict=False)
        if numbers.n_unique() > _BANDS:
            yield (numbers.rank() * _BANDS / numbers.count()).ceil().fill_null(0).cast(pl.Int64).to_numpy()


def _tabulate(levels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Records by fold, level and class. Level 0 holds the blanks, and level 1 all values too rare to judge."""
    common = np.bincount(levels) >= _RARE
    renumbered = np.where(common, common.cumsum() + 1, 1)
    renumbered[0] = 0
    fold = np.empty(len(truth), dtype=np.int64)
    fold[np.argsort(truth, kind="stable")] = np.arange(len(truth)) % _FOLDS
    shape = (_FOLDS, int(renumbered.max()) + 1, len(OutcomeClass))
    cells = np.ravel_multi_index((fold, renumbered[levels], truth), shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def _ranks_too_well(counts: np.ndarray) -> tuple[str, float] | None:
    for contrast, sides in _CONTRASTS.items():
        positive, negative = (counts[..., side].sum(axis=-1) for side in sides)
        if positive.any() and negative.any():
            auc = _held_out_auc(positive, negative)
            error = _auc_error(_CAUSE_AUC, float(positive.sum()), float(negative.sum()))
            if auc > max(_OUTCOME_AUC, _CAUSE_AUC + _Z * error):
                return f"alone it tells {contrast} with an AUC of {auc:.2f}, as an outcome would", auc
    return None


def _held_out_auc(positive: np.ndarray, negative: np.ndarray) -> float:
    """The AUC of scoring each fold's records by their level's rate in the other folds."""
    hits, misses = positive.sum(axis=0) - positive, negative.sum(axis=0) - negative
    prior = positive.sum() / (positive.sum() + negative.sum())
    _, rank = np.unique(((hits + prior) / (hits + misses + 1)).ravel(), return_inverse=True)
    above, below = np.bincount(rank, positive.ravel()), np.bincount(rank, negative.ravel())
    return float(above @ (below.cumsum() - below / 2) / (above.sum() * below.sum()))


def _auc_error(auc: float, positives: float, negatives: float) -> float:
    """The standard error of an AUC (Hanley and McNeil 1982)."""
    pairs = (positives - 1) * (auc / (2 - auc) - auc**2) + (negatives - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return float(np.sqrt((auc * (1 - auc) + pairs) / (positives * negatives)))


def _settles_a_grade(counts: np.ndarray) -> tuple[str, float] | None:
    """Try each level, all filled cells together, and everything but the commonest level."""
    total, sizes = counts.sum(axis=0), counts.sum(axis=1)
    unusual = counts[1:].sum(axis=0) - counts[1 + sizes[1:].argmax()] if len(counts) > 1 else total
    groups = np.vstack([counts[0], total - counts[0], unusual, counts[1:]])
    size, tries = groups.sum(axis=1), np.count_nonzero(sizes)
    for grade, (classes, purity, least_share) in _GIVEAWAYS.items():
        inside, everywhere = groups[:, classes].sum(axis=1), total[classes].sum()
        plausible = _CAUSE_ODDS * everywhere / (total.sum() + (_CAUSE_ODDS - 1) * everywhere)
        pure = np.flatnonzero((size > 0) & (inside >= purity * size) & (inside >= least_share * everywhere))
        for group in pure[bdtrc(inside[pure] - 1, size[pure], plausible) < _ALPHA / tries]:
            where = {0: "it is blank", 1: "it is filled in"}.get(group, "it has certain values")
            reason = f"where {where}, {inside[group]:,} of {size[group]:,} training records are {grade} crashes"
            return reason, float(inside[group] / size[group])
    return None
