"""Today's files cut down to what an earlier format version held, so that a replay compares like with like."""

from typing import Any

import polars as pl

from triage.scoring.point import OperatingPoint

_COLUMNS_SINCE_2 = r"^(w_.*|mcnemar_p|(flagged|graded_too_high|missed_ka_equal_attention)(_published)?(_low|_high)?)$"


def as_sealed_by(format_version: int, content: Any) -> Any:
    """`content` is a table, a calibrator or an operating point."""
    if format_version > 1:
        return content
    if isinstance(content, pl.DataFrame):
        content = content.drop(pl.selectors.matches(_COLUMNS_SINCE_2))
        is_comparison = "cost_published" in content.columns
        return content.drop(pl.selectors.starts_with("ka_precision")) if is_comparison else content
    if isinstance(content, OperatingPoint):
        return content.model_copy(update={"format_version": 1})
    return content
