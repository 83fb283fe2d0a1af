"""Standard errors of CISS's weighted KA share under each design, and the coverage of intervals in simulated surveys.

survey_design.py
"""

import os
from pathlib import Path

import numpy as np
import polars as pl

from triage.data.survey import survey_units
from triage.evaluation.bootstrap import Resamples, interval


def share_draws(records: pl.DataFrame, resamples: int, seed: int) -> np.ndarray:
    drawn = Resamples.draw(survey_units(records, np.arange(len(records))), resamples, seed)
    (totals,) = drawn.totals((records["severe"].to_numpy().astype(np.int64), records["weight"].to_numpy(), 2))
    return totals[:, 1] / totals.sum(axis=1)


def linearised_error(records: pl.DataFrame) -> float:
    """The textbook Taylor-series error of a ratio, with clusters drawn with replacement."""
    weight, severe = pl.col("weight"), pl.col("severe")
    residual = weight * (severe - (weight * severe).sum() / weight.sum()) / weight.sum()
    defaults = {"stratum": pl.lit(0), "cluster": pl.int_range(pl.len())}
    filled = records.with_columns(residual=residual, **{k: v for k, v in defaults.items() if k not in records.columns})
    clusters = filled.group_by("stratum", "cluster").agg(pl.col("residual").sum())
    return clusters.group_by("stratum").agg(pl.col("residual").var() * pl.len())["residual"].sum() ** 0.5


def ciss(folder: Path) -> pl.DataFrame:
    sites = pl.read_csv(folder / "agencies/ciss/CRASH.csv.gz", infer_schema=False).select("PSU", "PSUSTRAT").unique()
    crashes = pl.read_csv(folder / "ciss_2017_2021.csv", infer_schema=False).filter(pl.col("severity") != "Unknown")
    return crashes.join(sites, left_on="site", right_on="PSU", validate="m:1").select(
        severe=pl.col("severity").is_in(["K", "A"]),
        weight=pl.col("sampling_weight").cast(pl.Float64),
        cluster="site",
        stratum="PSUSTRAT",
    )


def simulated(random: np.random.Generator) -> pl.DataFrame:
    """12 strata of 3 clusters of 100 records. The true share is 0.2."""
    rates = np.repeat(np.linspace(0.12, 0.28, 12), 3) + random.uniform(-0.1, 0.1, 36)
    cluster = np.repeat(np.arange(36), 100)
    design = pl.DataFrame({"cluster": cluster, "stratum": cluster // 3}).cast(pl.String)
    return design.with_columns(severe=random.random(3600) < rates[cluster], weight=1.0)


if __name__ == "__main__":
    records = ciss(Path(os.environ["TRIAGE_DATA_DIR"]))
    designs = {"by row": ["cluster", "stratum"], "by site": ["stratum"], "by site within strata": []}
    for name, dropped in designs.items():
        draws = share_draws(records.drop(dropped), 20_000, 0)
        reference = linearised_error(records.drop(dropped))
        print(f"CISS {name}: share {draws[0]:.4f}, error {draws[1:].std():.4f}, linearised {reference:.4f}")
    random = np.random.default_rng(0)
    surveys = [simulated(random) for _ in range(1000)]
    for name in ("by row", "by site within strata"):
        limits = [interval(share_draws(survey.drop(designs[name]), 400, 0)) for survey in surveys]
        print(f"Coverage {name}: {np.mean([low <= 0.2 <= high for low, high in limits]):.3f} of {len(limits)}")
