"""Today's files cut down to what format version 1 held, so that a replay compares like with like.

That version will never change, so what it held is listed here in full. A new column or table needs no entry.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

import polars as pl

from triage.audit import layout
from triage.scoring.point import OperatingPoint


def _with_intervals(*figures: str) -> list[str]:
    return [figure + end for figure, end in product(figures, ("", "_low", "_high"))]


_LEVELS = ("O", "BC", "KA")
_KEY = ("setting", "predictor")
_DECISION_FIGURES = (
    *("achieved_coverage", "accuracy", "macro_f1", "ka_precision", "ka_recall", "under_triage", "missed_ka", "ka_as_o"),
    *("deferred_ka", "false_ka", "cost", "cost_mild", "cost_baseline", "cost_dear"),
)
_COMPARED = (
    *("accuracy", "macro_f1", "ka_recall", "missed_ka", "ka_as_o", "false_ka", "cost", "log_loss", "brier", "ece"),
)
_AGAINST_RIVALS = [figure + rival for figure, rival in product(_COMPARED, ("_vs_reference", "_vs_full"))]
_COUNTS = (
    *("records", "kept", "ka_records"),
    *(f"n_{truth}_as_{decision}" for truth, decision in product(_LEVELS, _LEVELS)),
    *(f"n_{truth}_deferred" for truth in _LEVELS),
)
_MEASURED = (
    *("failures", *_COUNTS),
    *_with_intervals(*_DECISION_FIGURES, "log_loss", "brier", "ece", "confidence_right", "confidence_wrong"),
)
_COMPARISON = (
    *(*_KEY, "policy", "coverage", "achieved_coverage"),
    *_with_intervals(*(figure + side for figure, side in product(_COMPARED, ("", "_published", "_difference")))),
)
_SWEEP = ("part", "penalty", "coverage", "threshold", *_DECISION_FIGURES, *_COUNTS)
_TABLES = {
    "agreement": ("split", *_KEY, "other", "label_agreement", "probability_distance"),
    "comparison": ("split", *_COMPARISON),
    "comparison_summary": ("splits", *_COMPARISON, *_with_intervals("achieved_coverage")),
    "frontier": (
        *("policy", "predictor", *_SWEEP),
        *_with_intervals("missed_ka", "deferred_ka", "false_ka", "cost", "macro_f1"),
    ),
    "penalties": ("chosen", *_SWEEP),
    "reliability": ("split", *_KEY, "calibration", "event", "bin", "records", "stated", "observed"),
    "subgroups": ("split", "column", "value", *_MEASURED),
    "summary": (
        *("splits", *_KEY, "calibration", "policy", "coverage"),
        *_with_intervals(*_COMPARED, *_AGAINST_RIVALS, "achieved_coverage", "aurc"),
        *_with_intervals("cost_mild", "cost_baseline", "cost_dear"),
    ),
}
_COLUMNS_IN_VERSION_1 = {
    layout.PREDICTIONS: (
        *("split", *_KEY, "part", "record_id", "unit", "truth", "weight", "failure"),
        *(f"{kind}_{level}" for kind, level in product(("logit", "p"), _LEVELS)),
        *("decision", "deferred", "expected_cost", "reason"),
    ),
    layout.RESULTS: (
        *("split", *_KEY, "calibration", "policy", "coverage", "penalty", "threshold", "aurc", *_MEASURED),
        *("reference", "label_agreement", "probability_distance", *_with_intervals(*_AGAINST_RIVALS)),
    ),
    **{layout.table_file(name): columns for name, columns in _TABLES.items()},
}


def as_sealed_by(format_version: int, files: Mapping[str, Any]) -> dict[str, Any]:
    """`files` holds a run's tables, calibrators and operating point, by file name."""
    if format_version > 1:
        return dict(files)
    earlier: dict[str, Any] = {}
    for name, content in files.items():
        if isinstance(content, OperatingPoint):
            earlier[name] = content.model_copy(update={"format_version": 1})
        elif not isinstance(content, pl.DataFrame):
            earlier[name] = content
        elif name in _COLUMNS_IN_VERSION_1:
            held = {*_COLUMNS_IN_VERSION_1[name], "synthetic"}
            earlier[name] = content.select(column for column in content.columns if column in held)
    return earlier
