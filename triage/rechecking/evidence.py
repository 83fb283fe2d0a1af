"""What speaks against each code, in sentences for a person to read."""

import numpy as np
import polars as pl

from triage.rechecking.doubt import Doubts
from triage.rechecking.narratives import NARRATIVE
from triage.severity import Scale
from triage.severity.grading import level_names

MOST_QUOTED = 3


def evidence_against(findings: pl.DataFrame, doubts: Doubts, coded: np.ndarray, scale: Scale) -> pl.Series:
    """The findings that speak against each code, and then how unusual that code is."""
    code, is_too_high = coded[findings["item"].to_numpy()], (doubts.suggested < coded)[findings["item"].to_numpy()]
    # A milder finding says nothing against a code that some other finding bears out.
    all_milder = (pl.col("least").max().over("item") < pl.col("code")) & pl.col("is_too_high")
    against = findings.with_columns(code=code, is_too_high=is_too_high)
    against = against.filter((pl.col("least") > pl.col("code")) | all_milder)
    against = against.sort("least", "trust", "text", descending=True)
    ended = pl.col("text").str.replace(r'([^.!?])"$', '${1}".')
    quoted = against.with_columns(text=ended).group_by("item").agg(pl.col("text").head(MOST_QUOTED).str.join(" "))

    in_columns = findings.filter(pl.col("source") != NARRATIVE)
    unsupported = doubts.suggested < coded
    unsupported[in_columns["item"].to_numpy()] = False
    no_support = "No count and no person's injury shows that anyone was hurt." if len(in_columns) else None
    rows = pl.DataFrame(
        {
            "item": np.arange(len(coded)),
            "coded": level_names(coded, scale),
            "percent": np.rint(100 * doubts.expected[np.arange(len(coded)), coded]).astype(np.int64),
            "unsupported": unsupported,
        }
    ).join(quoted, "item", "left", maintain_order="left")
    unusual = pl.format("Of records like this one, {}% are coded {}.", "percent", "coded")
    parts = ["text", pl.when("unsupported").then(pl.lit(no_support, pl.String)), unusual]
    return rows.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()
