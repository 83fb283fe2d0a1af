"""Every figure, from weighted counts. An undefined figure is NaN.

Figures describe the records that were decided automatically, except `missed_ka`, `ka_as_o`, `deferred_ka` and
`false_ka`, which are shares of all KA crashes, or of all others, deferred ones included, and `flagged` and
`graded_too_high`, which are shares of all records.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from triage.decision.policies import DEFERRED, Graded
from triage.evaluation.bootstrap import Resamples, rate_interval
from triage.probability import to_logits
from triage.severity import CLASSES, KA

Figures = dict[str, np.ndarray]

SCENARIOS = {"cost_mild": (3, 2), "cost_baseline": (5, 3), "cost_dear": (8, 5)}
"""The costs of grading a KA crash O and BC. The rest of the matrix is the user's."""


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator > 0, numerator / denominator, np.nan)


def confusion(truth: np.ndarray, action: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """(truth, action) counts; the last column is deferred."""
    return np.bincount(truth * 4 + action, weight, minlength=12).reshape(3, 4)


def _rates(counts: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    kept, severe, others = counts[..., :DEFERRED], counts[..., KA, :], counts[..., :KA, :]
    decided, too_low = kept.sum(axis=(-2, -1)), severe[..., :KA].sum(axis=-1)
    every_severe, kept_severe = severe.sum(axis=-1), severe[..., :DEFERRED].sum(axis=-1)
    records = counts.sum(axis=(-2, -1))
    return {
        "achieved_coverage": (decided, records),
        "flagged": (counts[..., KA].sum(axis=-1), records),
        "graded_too_high": (np.triu(kept, 1).sum(axis=(-2, -1)), records),
        "accuracy": (np.trace(kept, axis1=-2, axis2=-1), decided),
        "ka_precision": (severe[..., KA], counts[..., KA].sum(axis=-1)),
        "ka_recall": (severe[..., KA], kept_severe),
        "under_triage": (too_low, kept_severe),
        "missed_ka": (too_low, every_severe),
        "ka_as_o": (severe[..., 0], every_severe),
        "deferred_ka": (severe[..., DEFERRED], every_severe),
        "false_ka": (others[..., KA].sum(axis=-1), others.sum(axis=(-2, -1))),
    }


def decision_figures(counts: np.ndarray, cost: np.ndarray) -> Figures:
    """From one confusion matrix, or a stack of them."""
    kept = counts[..., :DEFERRED]
    f1 = ratio(2 * np.diagonal(kept, axis1=-2, axis2=-1), kept.sum(axis=-1) + kept.sum(axis=-2))
    matrices = {"cost": cost} | {name: np.vstack([cost[:KA], [*row, cost[KA, KA]]]) for name, row in SCENARIOS.items()}
    decided = kept.sum(axis=(-2, -1))
    return (
        {name: ratio(*parts) for name, parts in _rates(counts).items()}
        | {"macro_f1": f1.mean(axis=-1)}
        | {name: ratio(np.tensordot(kept, matrix), decided) for name, matrix in matrices.items()}
    )


def confidence_bin(confidence: np.ndarray, bins: int) -> np.ndarray:
    return np.minimum((confidence * bins).astype(np.int64), bins - 1)


def measure(sample: Graded, action: np.ndarray, cost: np.ndarray, resamples: Resamples, bins: int) -> Figures:
    """Each figure as its observed value followed by its resamples."""
    kept = sample.weight * (action != DEFERRED)
    probabilities, rows = np.nan_to_num(sample.probabilities), np.arange(len(action))
    confidence, of_truth = probabilities.max(axis=1), probabilities[rows, sample.truth]
    top_is_right = KA - probabilities[:, ::-1].argmax(axis=1) == sample.truth
    counts, gaps, brier, log_loss, top, confidences = resamples.totals(
        (sample.truth * 4 + action, sample.weight, 12),
        (confidence_bin(confidence, bins), kept * (confidence - top_is_right), bins),
        (0, kept * ((probabilities**2).sum(axis=1) - 2 * of_truth + 1), 1),
        (0, kept * -to_logits(of_truth), 1),
        (top_is_right, kept, 2),
        (top_is_right, kept * confidence, 2),
    )
    decided, (wrong, right) = top.sum(axis=1), ratio(confidences, top).T
    return decision_figures(counts.reshape(-1, 3, 4), cost) | {
        "log_loss": ratio(log_loss[:, 0], decided),
        "brier": ratio(brier[:, 0], decided),
        "ece": ratio(np.abs(gaps).sum(axis=1), decided),
        "confidence_right": right,
        "confidence_wrong": wrong,
    }


def with_intervals(figures: Figures, counts: np.ndarray | None = None, suffix: str = "") -> dict[str, float]:
    """Table cells NAME, NAME_low and NAME_high. Unweighted `counts` give rates of 0 and 1 an honest interval."""
    records = {} if counts is None else {name: total for name, (_, total) in _rates(counts).items()}
    records.pop("achieved_coverage", None)  # Keeping everything is certain, not a lucky sample.
    cells: dict[str, float] = {}
    for name, draws in figures.items():
        low, high = rate_interval(draws, float(records.get(name, 0)))
        cells |= {name + suffix: float(draws[0]), f"{name}{suffix}_low": low, f"{name}{suffix}_high": high}
    return cells


def record_counts(counts: np.ndarray, weighted: np.ndarray) -> dict[str, float]:
    """The denominators and the confusion matrix, as table cells: `n_` in records, and `w_` weighted to as many."""
    scaled = weighted * counts.sum() / weighted.sum() if weighted.any() else weighted
    return {
        "records": int(counts.sum()),
        "kept": int(counts[:, :DEFERRED].sum()),
        "ka_records": int(counts[KA].sum()),
        **{name: int(count) for name, count in zip(cell_names("n"), counts.flat, strict=True)},
        **{name: round(float(count), 6) for name, count in zip(cell_names("w"), scaled.flat, strict=True)},
    }


def cell_names(prefix: str) -> list[str]:
    actions = [*(f"as_{name}" for name in CLASSES), "deferred"]
    return [f"{prefix}_{truth}_{action}" for truth in CLASSES for action in actions]


def weighted_confusion(row: Mapping[str, Any]) -> np.ndarray:
    """The matrix that `record_counts` put in a table's row."""
    return np.array([row[name] for name in cell_names("w")], dtype=np.float64).reshape(len(CLASSES), -1)
