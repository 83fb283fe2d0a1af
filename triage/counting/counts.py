"""Counts over one batch or many, overall and by columns of the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from triage.counting.batches import open_batches, run_of, source_of
from triage.counting.estimator import Totals, estimates, limits
from triage.counting.evidence import Reviewed, batch_evidence
from triage.counting.precision import ReviewsNeeded, reviews_needed
from triage.data.databases import takes_addresses
from triage.errors import InputError, names_arguments
from triage.review.batch_input import input_columns
from triage.runs.run import Run
from triage.scoring.batch import Batch
from triage.severity import Scale

COLUMNS = ("level", "estimate", "low", "high", "basis")
REVIEWS, SAMPLE, PARTLY_MODEL, MODEL = "reviews", "reviews and sample", "reviews and model", "model"
BASIS_MEANS = {
    REVIEWS: "People have read every record, so the counts are as right as they are.",
    SAMPLE: "The counts rest on reviews and a random sample, so they hold whether or not the model is right.",
    PARTLY_MODEL: "Some records have no random sample that speaks for them yet, so their part rests on the model.",
    MODEL: "The counts rest on the model alone. The intervals hold only if these crashes are like its training ones.",
}
MOST_GROUPS = 100_000


@dataclass(frozen=True)
class Counts:
    table: pl.DataFrame
    """The `by` columns, `level`, `estimate`, `low`, `high` and `basis`."""
    overall: pl.DataFrame
    """The same without `by`."""
    severe: dict[str, Any]
    """One row of that kind for the severe levels together."""
    records: int
    reviewed: int
    unsettled: int
    """Reviewed records that are disputed or marked "cannot tell"."""
    needed: ReviewsNeeded | None
    synthetic: bool


@names_arguments
@takes_addresses("data")
def count(
    *batches: str | Path,
    by: str | Sequence[str] = (),
    precision: float | None = None,
    run: Sequence[str | Path] = (),
    data: Sequence[str | Path] = (),
) -> Counts:
    """Estimate how many crashes there are at each level, with 95% intervals, as `triage count` does.

    Parameters
    ----------
    *batches : files that `score` wrote. Any reviews beside them are used.
    by : columns of the input to count within, such as a county.
    precision : also say how many more reviews would give the severe count within this share of itself.
    run, data : the runs and the scored files, if they have moved. For a scored database, `data` is its address.

    Returns
    -------
    The counts, whose `table` is what the command writes.

    Examples
    --------
    >>> batch = triage.load("RUN").score_file("march.csv", "graded.csv")
    >>> triage.count("graded.csv", by="light").table.columns
    ['light', 'level', 'estimate', 'low', 'high', 'basis']
    """
    by = list(dict.fromkeys([by] if isinstance(by, str) else by))
    if precision is not None and not 0 < precision < 1:
        raise InputError(f"--precision is a share between 0 and 1, such as 0.1 for ±10%, not {precision:g}.")
    opened = open_batches(batches)
    runs = [run_of(batch, run) for batch in opened]
    scale = runs[0].scale
    reviewed = [batch_evidence(batch, its_run) for batch, its_run in zip(opened, runs, strict=True)]
    groups, members = _groups(opened, runs, by, data)
    counted = np.column_stack([np.eye(scale.size), np.arange(scale.size) >= scale.severe])
    parts = zip(reviewed, members, strict=True)
    totals = Totals.added([Totals.of(part.evidence, counted, member, max(len(groups), 1)) for part, member in parts])

    overall = _table(totals.overall(), scale)
    table = _table(totals, scale).filter(pl.int_range(pl.len()) % (scale.size + 1) < scale.size)
    if by:
        table = groups[np.repeat(np.arange(len(groups)), scale.size)].hstack(table)
    severe = overall.row(-1, named=True)
    return Counts(
        table=table,
        overall=overall.head(scale.size),
        severe=severe,
        records=int(totals.records.sum()),
        reviewed=int((totals.records - totals.unreviewed).sum()),
        unsettled=sum(int((part.evidence.answers.sum(axis=1) > 1).sum()) for part in reviewed),
        needed=None if precision is None else _needed(reviewed, scale, severe, precision),
        synthetic=any(batch.synthetic for batch in opened),
    )


def _groups(
    batches: Sequence[Batch], runs: Sequence[Run], by: list[str], data: Sequence[str | Path]
) -> tuple[pl.DataFrame, list[np.ndarray]]:
    """The combinations of `by` in order, and for each batch the one that each record has."""
    if not by:
        return pl.DataFrame(), [np.zeros(batch.facts.records, dtype=np.int64) for batch in batches]
    columns = [input_columns(batch, run, by, source_of(batch, data)) for batch, run in zip(batches, runs, strict=True)]
    # Months and county codes go in the order of their numbers, and anything else in that of its text.
    order = [key for name in by for key in (pl.col(name).cast(pl.Float64, strict=False), pl.col(name))]
    groups = pl.concat(columns).unique().sort(order, nulls_last=True)
    if len(groups) > MOST_GROUPS:
        raise InputError(f"--by gives {len(groups):,} groups, over the limit of {MOST_GROUPS:,}. Name coarser columns.")
    numbered = groups.with_row_index(index := "#" + "".join(by))
    members = [part.join(numbered, by, "left", nulls_equal=True, maintain_order="left")[index] for part in columns]
    groups = groups.rename({name: f"input.{name}" for name in by if name in COLUMNS})
    return groups, [member.to_numpy() for member in members]


def _table(totals: Totals, scale: Scale) -> pl.DataFrame:
    """For each group, a row for each level and one for the severe levels together."""
    by_level, (low, high) = estimates(totals, scale.size), limits(totals)
    estimate = np.column_stack([by_level, by_level[:, scale.severe :].sum(axis=1)])
    rests_on = [totals.unreviewed == 0, totals.modelled == 0, totals.modelled == totals.records]
    basis = np.select(rests_on, [REVIEWS, SAMPLE, MODEL], PARTLY_MODEL)
    return pl.DataFrame(
        {
            "level": [*scale.levels, scale.severe_name] * len(estimate),
            "estimate": estimate.round(1).ravel(),
            "low": np.minimum(low, np.floor(estimate.round(1))).astype(np.int64).ravel(),
            "high": np.maximum(high, np.ceil(estimate.round(1))).astype(np.int64).ravel(),
            "basis": np.repeat(basis, scale.size + 1),
        }
    )


def _needed(reviewed: Sequence[Reviewed], scale: Scale, severe: dict[str, Any], precision: float) -> ReviewsNeeded:
    margin = precision * severe["estimate"]
    met = severe["basis"] in (REVIEWS, SAMPLE) and severe["high"] - severe["low"] <= 2 * margin
    return reviews_needed(reviewed, scale, margin, met)
