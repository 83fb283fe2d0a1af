"""Areas under the ROC and precision-recall curves, for each cut between two levels of the scale."""

from collections.abc import Iterator

import numpy as np

from triage.decision.policies import Graded
from triage.evaluation.bootstrap import Resamples, interval
from triage.evaluation.frontier import Row
from triage.evaluation.metrics import ratio
from triage.severity import Scale

BINS = 48
"""Areas are exact. Their resamples group the scores into bins, at a cost that does not grow with the records."""


def discrimination(sample: Graded, resamples: Resamples, scale: Scale) -> Iterator[Row]:
    weight = sample.weight * sample.answered
    for cut in range(1, scale.size):
        score, is_above = np.nan_to_num(sample.probabilities[:, cut:].sum(axis=1)).round(12), sample.truth >= cut
        row: Row = {"at_least": scale.levels[cut], "share": float(ratio(weight[is_above].sum(), weight.sum()))}
        distinct, rank = np.unique(score, return_inverse=True)
        exact = _areas(np.bincount(2 * rank + is_above, weight, 2 * len(distinct))[None])
        edges = np.quantile(score[is_above], np.arange(1, BINS) / BINS) if is_above.any() else np.zeros(1)
        (totals,) = resamples.totals((2 * np.searchsorted(edges, score) + is_above, weight, 2 * BINS))
        for name, draws in _areas(totals).items():
            low, high = interval(np.clip(draws - draws[0] + exact[name][0], 0, 1))
            row |= {name: float(exact[name][0]), f"{name}_low": low, f"{name}_high": high}
        yield row


def _areas(totals: np.ndarray) -> dict[str, np.ndarray]:
    """Each row holds the weight below and above the cut for each score in turn, from the lowest."""
    below, above = totals[:, -2::-2], totals[:, ::-2]
    found, false = above.cumsum(axis=1), below.cumsum(axis=1)
    precision = np.nan_to_num(ratio(found, found + false))
    return {
        "roc_auc": ratio((below * (found - above / 2)).sum(axis=1), found[:, -1] * false[:, -1]),
        "average_precision": ratio((above * precision).sum(axis=1), found[:, -1]),
    }
