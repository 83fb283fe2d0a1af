"""Every figure, from weighted counts. An undefined figure is NaN.

Figures describe the records that were decided automatically, except `missed_ka`, `ka_as_o`, `deferred_ka` and
`false_ka`, which are shares of all KA crashes, or of all others, deferred ones included, and `flagged` and
`graded_too_high`, which are shares of all records.
"""

import math
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import numpy as np

from triage.config.plan import Plan
from triage.decision.policies import DEFERRED, Graded
from triage.evaluation.bootstrap import Resamples, rate_intervals
from triage.evaluation.intervals import Cells, Discordance
from triage.probability import to_logits
from triage.severity import Scale

Draws = dict[str, np.ndarray]
"""By figure, its observed value followed by its resamples. A second axis, if there is one, is for several policies."""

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


_PAIRED_RATES = ("accuracy", "ka_recall", "missed_ka", "ka_as_o", "false_ka")


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator > 0, numerator / denominator, np.nan)


def confusion_cells(truth: np.ndarray, action: np.ndarray, scale: Scale) -> tuple[np.ndarray, tuple[int, int]]:
    """Each record's flat cell in a (truth, action) matrix, whose last column is deferred, and that shape."""
    shape = (scale.size, scale.size + 1)
    return truth * shape[1] + np.where(action == DEFERRED, scale.size, action), shape


def confusion(truth: np.ndarray, action: np.ndarray, scale: Scale, weight: np.ndarray | None = None) -> np.ndarray:
    """One matrix, or a stack of them if `action` has a row for each of several policies."""
    cell, shape = confusion_cells(truth, action, scale)
    return _count(cell, weight, shape)


def _count(cell: np.ndarray, weight: np.ndarray | None, shape: tuple[int, int]) -> np.ndarray:
    by_row = [np.bincount(row, weight, math.prod(shape)) for row in np.atleast_2d(cell)]
    return np.reshape(by_row, (*cell.shape[:-1], *shape))


def tallies(counts: np.ndarray, scale: Scale) -> dict[str, np.ndarray]:
    """The counts that every rate is made of, from one confusion matrix or a stack of them."""
    names, masks = _tally_masks(scale.size, scale.severe)
    return dict(zip(names, _weighted_sums(counts, masks), strict=True))


@cache
def _tally_masks(size: int, cut: int) -> tuple[list[str], np.ndarray]:
    """The tallies' names, and for each the cells of a confusion matrix that count towards it."""
    truth, action = np.indices((size, size + 1))
    is_reviewed, is_severe = action == size, truth >= cut
    is_flagged = ~is_reviewed & (action >= cut)
    masks = {
        "records": np.full(truth.shape, True),
        "decided": ~is_reviewed,
        "reviewed": is_reviewed,
        "severe": is_severe,
        "others": ~is_severe,
        "severe_kept": is_severe & ~is_reviewed,
        "severe_reviewed": is_severe & is_reviewed,
        "severe_missed": is_severe & (action < cut),
        "severe_as_mildest": is_severe & (action == 0),
        "flags": is_flagged,
        "right_flags": is_flagged & is_severe,
        "false_flags": is_flagged & ~is_severe,
        "too_high": ~is_reviewed & (action > truth),
        "right": action == truth,
    }
    return list(masks), np.array(list(masks.values()))


def _weighted_sums(counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """For each matrix of `factors`, its product with every matrix of `counts`, summed over the cells."""
    if counts.ndim < 4:  # A page shows these, and BLAS would round them differently on another processor.
        return np.einsum("fta,...ta->f...", factors.astype(np.float64), counts)
    # The resamples of many policies. They go last, where they lie side by side in memory.
    by_cell = np.moveaxis(counts.reshape(*counts.shape[:-2], -1), 0, -1)
    sums = factors.reshape(len(factors), -1).astype(np.float64) @ by_cell
    return np.moveaxis(sums, (-2, -1), (0, 1))


def discordances(
    truth: np.ndarray, first: np.ndarray, second: np.ndarray, weight: np.ndarray, scale: Scale
) -> dict[str, Discordance]:
    """For each compared rate, how two sets of actions differ. Weights are scaled to as many records."""
    (one, shape), (other, _) = confusion_cells(truth, first, scale), confusion_cells(truth, second, scale)
    cells = math.prod(shape)
    weights, counts = (_count(one * cells + other, each, (cells, cells)) for each in (weight, weight > 0))
    names, masks = _tally_masks(scale.size, scale.severe)
    counts_toward = dict(zip(names, masks.reshape(-1, cells).astype(np.float64), strict=True))
    found = {}
    for name in _PAIRED_RATES:
        event, among = (counts_toward[tally] for tally in RATES[name])
        records, unpaired = among @ counts @ among, among @ counts @ (1 - among) + (1 - among) @ counts @ among
        records = np.where((records > 0) & (unpaired == 0), records, np.nan)
        per_record = among @ weights @ among / records
        first_only, second_only = event @ weights @ (1 - event), (1 - event) @ weights @ event
        found[name] = Discordance(np.round(first_only / per_record, 6), np.round(second_only / per_record, 6), records)
    return found


def scenario_cost(cost: np.ndarray, scale: Scale, scenario: str) -> np.ndarray:
    fixed, for_each_level = SCENARIOS[scenario]
    truth, grade = np.indices(cost.shape)
    is_miss = (truth >= scale.severe) & (grade < scale.severe)
    return np.where(is_miss, fixed + for_each_level * (truth - grade), cost)


def decision_figures(counts: np.ndarray, cost: np.ndarray, scale: Scale, absent: Collection[str] = ()) -> Draws:
    """From one confusion matrix, or a stack of them. Macro-F1 leaves out the levels that the whole table lacks."""
    tally, (truth, action) = tallies(counts, scale), np.indices((scale.size, scale.size + 1))
    figures = {name: ratio(tally[part], tally[whole]) for name, (part, whole) in RATES.items()}

    present = np.flatnonzero([level not in absent for level in scale.levels])[:, None, None]
    is_of_level, is_graded_level = (truth == present) & (action < scale.size), action == present
    hits = _weighted_sums(counts, is_of_level & is_graded_level)
    figures["macro_f1"] = ratio(2 * hits, _weighted_sums(counts, 1.0 * is_of_level + is_graded_level)).mean(axis=0)

    costs = np.zeros((1 + len(SCENARIOS), *truth.shape))
    costs[..., :DEFERRED] = [cost, *(scenario_cost(cost, scale, name) for name in SCENARIOS)]
    mean_costs = ratio(_weighted_sums(counts, costs), tally["decided"])
    return figures | dict(zip(["cost", *SCENARIOS], mean_costs, strict=True))


def confidence_bin(confidence: np.ndarray, bins: int) -> np.ndarray:
    return np.minimum((confidence * bins).astype(np.int64), bins - 1)


def measure(sample: Graded, action: np.ndarray, resamples: Resamples, plan: Plan) -> Draws:
    """Each figure of these actions, which may have a row for each of several policies."""
    scale, bins = plan.scale, plan.evaluation.bins
    probabilities, cells = np.nan_to_num(sample.probabilities), scale.size * (scale.size + 1)
    confidence, of_truth = probabilities.max(axis=1), probabilities[np.arange(len(sample.truth)), sample.truth]
    top_is_right = scale.size - 1 - probabilities[:, ::-1].argmax(axis=1) == sample.truth
    in_bin, surprise = confidence_bin(confidence, bins), -to_logits(of_truth)
    squared_error = (probabilities**2).sum(axis=1) - 2 * of_truth + 1

    def by_block(action: np.ndarray) -> np.ndarray:
        kept = sample.weight * (action != DEFERRED)
        return resamples.by_block(
            (confusion_cells(sample.truth, action, scale)[0], sample.weight, cells),
            (in_bin, kept * (confidence - top_is_right), bins),
            (0, kept * squared_error, 1),
            (0, kept * surprise, 1),
            (top_is_right, kept, 2),
            (top_is_right, kept * confidence, 2),
        )

    blocks = by_block(action) if action.ndim == 1 else np.stack([by_block(row) for row in action], axis=1)
    widths = np.cumsum([cells, bins, 1, 1, 2])
    counts, gaps, brier, log_loss, top, confidences = np.split(resamples.resampled(blocks), widths, axis=-1)
    counts = counts.reshape(*counts.shape[:-1], scale.size, -1)
    decided, mean = top.sum(axis=-1), ratio(confidences, top)
    return decision_figures(counts, plan.cost, scale, plan.absent_levels) | {
        "log_loss": ratio(log_loss[..., 0], decided),
        "brier": ratio(brier[..., 0], decided),
        "ece": ratio(np.abs(gaps).sum(axis=-1), decided),
        "confidence_right": mean[..., 1],
        "confidence_wrong": mean[..., 0],
    }


def with_intervals(figures: Draws, tally: Draws | None = None, suffix: str = "") -> Cells:
    """Table cells NAME, NAME_low and NAME_high. Unweighted `tallies` give rates of 0 and 1 an honest interval."""
    draws = np.array([figure.T for figure in figures.values()], dtype=np.float64)
    records = np.zeros(draws.shape[:-1])
    for index, name in enumerate(figures):
        # Keeping everything is certain, and not a lucky sample.
        if tally is not None and name in RATES and name != "achieved_coverage":
            records[index] = tally[RATES[name][1]]
    lows, highs = rate_intervals(draws, records).tolist()
    cells: Cells = {}
    for name, value, low, high in zip(figures, draws[..., 0].tolist(), lows, highs, strict=True):
        cells |= {name + suffix: value, f"{name}{suffix}_low": low, f"{name}{suffix}_high": high}
    return cells


def record_counts(counts: np.ndarray, weighted: np.ndarray, scale: Scale) -> Cells:
    """The denominators and the confusion matrix, as table cells: `n_` in records, and `w_` weighted to as many."""
    tally = {name: total.astype(np.int64) for name, total in tallies(counts, scale).items()}
    counts, weighted = (matrix.reshape(*matrix.shape[:-2], -1).T for matrix in (counts, weighted))
    scaled = np.nan_to_num(ratio(weighted * tally["records"], weighted.sum(axis=0)))
    return {
        "records": tally["records"].tolist(),
        "kept": tally["decided"].tolist(),
        "ka_records": tally["severe"].tolist(),
        **dict(zip(cell_names("n", scale), counts.astype(np.int64).tolist(), strict=True)),
        **dict(zip(cell_names("w", scale), scaled.round(6).tolist(), strict=True)),
    }


def cell_names(prefix: str, scale: Scale) -> list[str]:
    actions = [*(f"as_{name}" for name in scale.levels), "deferred"]
    return [f"{prefix}_{truth}_{action}" for truth in scale.levels for action in actions]


def weighted_confusion(row: Mapping[str, Any], scale: Scale) -> np.ndarray:
    """The matrix that `record_counts` put in a table's row."""
    return np.array([row[name] for name in cell_names("w", scale)], dtype=np.float64).reshape(scale.size, -1)
