"""How confirmed misses differ from flagged crashes."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from triage.studies.logistic import Logit, design, fit_logit, odds_table, with_intercept


def profile(missed: pl.DataFrame, flagged: pl.DataFrame) -> pl.DataFrame:
    """For each level of each text column: its share of misses over its share of flagged crashes."""
    both = pl.concat([missed, flagged]).select(pl.col(pl.String).fill_null("unknown"))
    miss = np.arange(len(both)) < len(missed)
    levels = pl.concat(pl.DataFrame({"factor": column.name, "level": column, "miss": miss}) for column in both)
    counts = levels.group_by("factor", "level").agg(missed=pl.sum("miss"), flagged=(~pl.col("miss")).sum())
    shares = counts.with_columns(
        missed_share=pl.col("missed") / len(missed), flagged_share=pl.col("flagged") / len(flagged)
    )
    ratio = pl.when(pl.col("flagged") > 0).then(pl.col("missed_share") / pl.col("flagged_share"))
    return shares.with_columns(ratio=ratio).sort("factor", "level")


def regress(
    missed: pl.DataFrame, flagged: pl.DataFrame, references: Mapping[str, str], controls: int, seed: int
) -> tuple[Logit, pl.DataFrame]:
    """Misses against `controls` times as many flagged crashes, which makes the intercept arbitrary."""
    missed, flagged = (part.drop_nulls(pl.selectors.numeric()) for part in (missed, flagged))
    rows = pl.concat([missed, flagged[np.random.default_rng(seed).permutation(len(flagged))[: controls * len(missed)]]])
    coded = design(rows, references)
    fit = fit_logit(*with_intercept(coded), (np.arange(len(rows)) < len(missed)).astype(float))
    return fit, odds_table(fit, coded)
