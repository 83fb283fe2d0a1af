"""The counts behind a run's rates, as the columns RATE_numerator and RATE_denominator, which a `Table` shows.

In a weighted run they are weighted, and scaled to the number of records.
"""

import numpy as np
import polars as pl

from triage.evaluation.metrics import RATES, cell_names, tallies
from triage.runs.run import Run
from triage.severity import Scale


def with_counts(figures: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    """For a table whose rows each hold a confusion matrix."""
    cells = cell_names("w", scale)
    if cells[0] not in figures.columns:  # Format 1 stored no weighted matrix for a subgroup.
        return figures
    matrices = figures.select(cells).to_numpy().reshape(len(figures), scale.size, scale.size + 1)
    tally = tallies(matrices, scale)
    counts: dict[str, np.ndarray] = {}
    for rate, (part, whole) in RATES.items():
        counts |= {f"{rate}_numerator": tally[part], f"{rate}_denominator": tally[whole]}
    return figures.hstack(pl.DataFrame(counts))


def out_of(figures: pl.DataFrame, **denominators: float | pl.Expr) -> pl.DataFrame:
    """For a table that holds only the rates, given what each was taken over."""
    figures = figures.with_columns(**{f"{rate}_denominator": whole for rate, whole in denominators.items()})
    return figures.with_columns(
        (pl.col(rate) * pl.col(f"{rate}_denominator")).alias(f"{rate}_numerator") for rate in denominators
    )


def tested_records(run: Run) -> pl.DataFrame:
    """Each predictor's test records from every split, with `truth`, `weight` and whether it `answered`."""
    tested = run.predictions.filter(part="test", setting=run.key.setting)
    return tested.select("predictor", "split", "record_id", "truth", "weight", answered=pl.col("failure").is_null())


def weight_of(*conditions: pl.Expr) -> pl.Expr:
    """The weight of the `tested_records` that meet these conditions, where all together weigh as many as they are."""
    weight = pl.col("weight")
    return weight.filter(*conditions).sum() * (weight > 0).sum() / weight.sum()
