"""Every figure, from weighted counts. An undefined figure is NaN.

Figures describe the records that were decided automatically, except `missed_ka`, `ka_as_o`, `deferred_ka` and
`false_ka`, which are shares of all KA crashes, or of all others, deferred ones included, and `flagged` and
`graded_too_high`, which are shares of all records.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from triage.config.plan import Plan
from triage.decision.policies import DEFERRED, Graded
from triage.evaluation.bootstrap import Resamples, rate_interval
from triage.evaluation.intervals import Discordance
from triage.probability import to_logits
from triage.severity import Scale

Draws = dict[str, np.ndarray]

SCENARIOS = {"cost_mild": (1, 1), "cost_baseline": (1, 2), "cost_dear": (2, 3)}
"""What a missed severe crash costs: a fixed part, and a part for each level. The rest of the matrix is the user's."""


RATES = {
    "achieved_coverage": ("decided", "records"),
    "flagged": ("flags", "records"),
    "graded_too_high": ("too_high", "records"),
    "accuracy": ("right", "decided"),
    "ka_precision": ("right_flags", "flags"),
    "ka_recall": ("right_flags", "severe_kept"),
    "under_triage": ("severe_missed", "severe_kept"),
    "missed_ka": ("severe_missed", "severe"),
    "ka_as_o": ("severe_as_mildest", "severe"),
    "deferred_ka": ("severe_reviewed", "severe"),
    "false_ka": ("false_flags", "others"),
}


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator > 0, numerator / denominator, np.nan)


def confusion_cells(truth: np.ndarray, action: np.ndarray, scale: Scale) -> tuple[np.ndarray, tuple[int, int]]:
    """Each record's flat cell in a (truth, action) matrix, whose last column is deferred, and that shape."""
    shape = (scale.size, scale.size + 1)
    return np.ravel_multi_index((truth, action), shape, mode=("raise", "wrap")), shape


def confusion(truth: np.ndarray, action: np.ndarray, scale: Scale, weight: np.ndarray | None = None) -> np.ndarray:
    cell, shape = confusion_cells(truth, action, scale)
    return np.bincount(cell, weight, np.prod(shape)).reshape(shape)


def tallies(counts: np.ndarray, scale: Scale) -> dict[str, np.ndarray]:
    """The counts that every rate is made of, from one confusion matrix or a stack of them."""
    cut, kept = scale.severe, counts[..., :DEFERRED]
    blocks = {
        "records": counts,
        "decided": kept,
        "reviewed": counts[..., DEFERRED:],
        "severe": counts[..., cut:, :],
        "others": counts[..., :cut, :],
        "severe_kept": kept[..., cut:, :],
        "severe_reviewed": counts[..., cut:, DEFERRED:],
        "severe_missed": kept[..., cut:, :cut],
        "severe_as_mildest": kept[..., cut:, :1],
        "flags": kept[..., cut:],
        "right_flags": kept[..., cut:, cut:],
        "false_flags": kept[..., :cut, cut:],
        "too_high": np.triu(kept, 1),
        "right": kept * np.eye(scale.size, dtype=kept.dtype),
    }
    return {name: block.sum(axis=(-2, -1)) for name, block in blocks.items()}


def discordances(
    truth: np.ndarray, first: np.ndarray, second: np.ndarray, weight: np.ndarray, scale: Scale
) -> dict[str, Discordance]:
    """For each rate that two sets of actions take over the same records. Weights are scaled to as many records."""
    (one, shape), (other, _) = confusion_cells(truth, first, scale), confusion_cells(truth, second, scale)
    cells = math.prod(shape)
    pair = np.ravel_multi_index((one, other), (cells, cells))
    weights, counts = (np.bincount(pair, each, cells**2).reshape(cells, cells) for each in (weight, weight > 0))
    counts_toward = tallies(np.eye(cells).reshape(cells, *shape), scale)
    found = {}
    for name, (part, whole) in RATES.items():
        event, among = counts_toward[part], counts_toward[whole]
        records = among @ counts @ among
        if records and not among @ (counts + counts.T) @ (1 - among):
            per_record = among @ weights @ among / records
            first_only, second_only = (event @ side @ (1 - event) / per_record for side in (weights, weights.T))
            found[name] = Discordance(round(float(first_only), 6), round(float(second_only), 6), float(records))
    return found


def scenario_cost(cost: np.ndarray, scale: Scale, scenario: str) -> np.ndarray:
    fixed, for_each_level = SCENARIOS[scenario]
    truth, grade = np.indices(cost.shape)
    is_miss = (truth >= scale.severe) & (grade < scale.severe)
    return np.where(is_miss, fixed + for_each_level * (truth - grade), cost)


def decision_figures(counts: np.ndarray, cost: np.ndarray, scale: Scale, absent: Collection[str] = ()) -> Draws:
    """From one confusion matrix, or a stack of them. Macro-F1 leaves out the levels that the whole table lacks."""
    kept, tally = counts[..., :DEFERRED], tallies(counts, scale)
    f1 = ratio(2 * np.diagonal(kept, axis1=-2, axis2=-1), kept.sum(axis=-1) + kept.sum(axis=-2))
    matrices = {"cost": cost} | {name: scenario_cost(cost, scale, name) for name in SCENARIOS}
    return (
        {name: ratio(tally[part], tally[whole]) for name, (part, whole) in RATES.items()}
        | {"macro_f1": f1[..., [level not in absent for level in scale.levels]].mean(axis=-1)}
        | {name: ratio(np.tensordot(kept, matrix), tally["decided"]) for name, matrix in matrices.items()}
    )


def confidence_bin(confidence: np.ndarray, bins: int) -> np.ndarray:
    return np.minimum((confidence * bins).astype(np.int64), bins - 1)


def measure(sample: Graded, action: np.ndarray, resamples: Resamples, plan: Plan) -> Draws:
    """Each figure as its observed value followed by its resamples."""
    scale, bins = plan.scale, plan.evaluation.bins
    cell, shape = confusion_cells(sample.truth, action, scale)
    kept = sample.weight * (action != DEFERRED)
    probabilities, rows = np.nan_to_num(sample.probabilities), np.arange(len(action))
    confidence, of_truth = probabilities.max(axis=1), probabilities[rows, sample.truth]
    top_is_right = scale.size - 1 - probabilities[:, ::-1].argmax(axis=1) == sample.truth
    counts, gaps, brier, log_loss, top, confidences = resamples.totals(
        (cell, sample.weight, int(np.prod(shape))),
        (confidence_bin(confidence, bins), kept * (confidence - top_is_right), bins),
        (0, kept * ((probabilities**2).sum(axis=1) - 2 * of_truth + 1), 1),
        (0, kept * -to_logits(of_truth), 1),
        (top_is_right, kept, 2),
        (top_is_right, kept * confidence, 2),
    )
    decided, (wrong, right) = top.sum(axis=1), ratio(confidences, top).T
    return decision_figures(counts.reshape(-1, *shape), plan.cost, scale, plan.absent_levels) | {
        "log_loss": ratio(log_loss[:, 0], decided),
        "brier": ratio(brier[:, 0], decided),
        "ece": ratio(np.abs(gaps).sum(axis=1), decided),
        "confidence_right": right,
        "confidence_wrong": wrong,
    }


def with_intervals(figures: Draws, tally: Draws | None = None, suffix: str = "") -> dict[str, float]:
    """Table cells NAME, NAME_low and NAME_high. Unweighted `tallies` give rates of 0 and 1 an honest interval."""
    records = {} if tally is None else {name: tally[whole] for name, (_, whole) in RATES.items()}
    records.pop("achieved_coverage", None)  # Keeping everything is certain, not a lucky sample.
    cells: dict[str, float] = {}
    for name, draws in figures.items():
        low, high = rate_interval(draws, float(records.get(name, 0)))
        cells |= {name + suffix: float(draws[0]), f"{name}{suffix}_low": low, f"{name}{suffix}_high": high}
    return cells


def record_counts(counts: np.ndarray, weighted: np.ndarray, scale: Scale) -> dict[str, float]:
    """The denominators and the confusion matrix, as table cells: `n_` in records, and `w_` weighted to as many."""
    scaled = weighted * counts.sum() / weighted.sum() if weighted.any() else weighted
    return {
        "records": int(counts.sum()),
        "kept": int(counts[:, :DEFERRED].sum()),
        "ka_records": int(counts[scale.severe :].sum()),
        **{name: int(count) for name, count in zip(cell_names("n", scale), counts.flat, strict=True)},
        **{name: round(float(count), 6) for name, count in zip(cell_names("w", scale), scaled.flat, strict=True)},
    }


def cell_names(prefix: str, scale: Scale) -> list[str]:
    actions = [*(f"as_{name}" for name in scale.levels), "deferred"]
    return [f"{prefix}_{truth}_{action}" for truth in scale.levels for action in actions]


def weighted_confusion(row: Mapping[str, Any], scale: Scale) -> np.ndarray:
    """The matrix that `record_counts` put in a table's row."""
    return np.array([row[name] for name in cell_names("w", scale)], dtype=np.float64).reshape(scale.size, -1)
