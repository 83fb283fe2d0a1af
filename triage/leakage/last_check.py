"""The last check: whether a model of all the inputs together does better than a crash's causes allow."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from triage.data.records import OutcomeClass
from triage.errors import InputError
from triage.leakage.groups import Groups
from triage.leakage.screen import Caught, balanced_sample
from triage.leakage.signs import Giveaway, Ranking, Sign, giveaway_groups, in_both, shares, too_high_auc

MOST_PER_CLASS = 1500
FEWEST_RECORDS = 40
# On the honest columns of four agencies' tables, models stay under each `cause_auc`.
_RANKINGS = (
    Ranking("injury", "the mildest", outcome_auc=0.95, cause_auc=0.88),
    Ranking("severe", "lesser injury", outcome_auc=0.92, cause_auc=0.83),
    Ranking("severe", "milder", outcome_auc=0.975, cause_auc=0.92),
)
_GIVEAWAYS = (
    Giveaway("injury", "the mildest", share=0.7, ratio=50, cause_ratio=12),
    Giveaway("severe", "lesser injury", share=0.45, ratio=30, cause_ratio=8),
    Giveaway("severe", "milder", share=0.6, ratio=100, cause_ratio=20),
)
_THRESHOLDS = 200
_MOST_ROUNDS = 10
_SHARE_OF_BLAME = 0.4


def too_good(scores: np.ndarray, truth: np.ndarray) -> Sign | None:
    """Why these held-out scores, which rise with the severity, are beyond what causes can give."""
    is_scored = np.isfinite(scores)
    scores, truth = scores[is_scored], truth[is_scored]
    if len(truth) < FEWEST_RECORDS:
        return None
    step = np.searchsorted(np.quantile(scores, np.linspace(0, 1, _THRESHOLDS)), scores)
    counts = np.zeros((_THRESHOLDS, len(OutcomeClass)), dtype=np.int64)
    np.add.at(counts, (step, truth), 1)
    totals, at_or_above = counts.sum(axis=0), counts[::-1].cumsum(axis=0)
    # With no class between them, the mildest and the severe are far apart, and causes tell them apart well.
    first = 0 if totals[OutcomeClass.INJURY] else -1
    for ranking in _RANKINGS[first:]:
        if auc := too_high_auc(ranking, counts):
            return Sign(f"tells {ranking.higher} crashes from {ranking.lower} ones with an AUC of {auc:.2f}", auc)
    for giveaway in _GIVEAWAYS[first:]:
        for threshold in giveaway_groups(giveaway, at_or_above, totals, tries=10):
            marked, spared = shares(giveaway, at_or_above[threshold], totals)
            return Sign(f"picks out {in_both(giveaway, marked, spared)}", marked)
    return None


def check_fields(fields: pl.DataFrame, truth: np.ndarray, column_of: Mapping[str, str]) -> list[Caught]:
    """The columns without which a model of these training rows is no longer too good.

    `column_of` gives each field's source column.
    """
    if not fields.width or len(truth) < FEWEST_RECORDS:
        return []
    rows = balanced_sample(truth, MOST_PER_CLASS)
    truth, columns = truth[rows], np.array([column_of[name] for name in fields.columns])
    features = np.column_stack([_feature(field, truth) for field in fields[rows]])
    caught: list[Caught] = []
    for _ in range(_MOST_ROUNDS):
        scores, importance = _cross_fitted(features, truth)
        if (sign := too_good(scores, truth)) is None:
            return caught
        blame = {str(column): importance[columns == column].sum() for column in dict.fromkeys(columns)}
        responsible = [column for column in blame if blame[column] >= _SHARE_OF_BLAME * max(blame.values())]
        reason = f"a model leans on it, and {sign.reason}, which no causes could"
        caught += [Caught(column=column, reason=reason, statistic=round(sign.statistic, 4)) for column in responsible]
        is_kept = ~np.isin(columns, responsible)
        if not is_kept.any():
            return caught
        features, columns = features[:, is_kept], columns[is_kept]
    raise InputError(
        f"The outcome is spread over many columns. Without {', '.join(found.column for found in caught)}, a model "
        "still did better than a crash's causes allow. List what is recorded after the crash under data.excluded."
    )


def _feature(field: pl.Series, truth: np.ndarray) -> np.ndarray:
    """Numbers keep their order. Categories go by how common they are, and trees can cut out any one of them."""
    return Groups.of(field, truth).levels.astype(np.float32)


def _cross_fitted(features: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores for each half of the records from boosted trees on the other half, and each feature's importance."""
    from catboost import CatBoostRegressor

    scores, importance = np.full(len(truth), np.nan), np.zeros(features.shape[1])
    for half in (0, 1):
        is_scored = np.arange(len(truth)) % 2 == half
        if np.ptp(truth[~is_scored]) and np.ptp(features[~is_scored], axis=0).any():
            model = CatBoostRegressor(
                iterations=40, learning_rate=0.3, depth=4, border_count=32, verbose=False, allow_writing_files=False
            ).fit(features[~is_scored], truth[~is_scored])
            scores[is_scored] = model.predict(features[is_scored])
            importance += model.get_feature_importance()
    return scores, importance
