"""How often whole counting studies cover the known truth: python experiments/counting_coverage.py [STUDIES]

Each has fresh synthetic records, its own trained models and simulated reviewers.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from triage.studies import run_study
from triage.studies.misreporting.demo import demo_tables as flagged_tables
from triage.studies.protocol import Figure
from triage.studies.surveillance.demo import demo_tables as pregnancy_tables

Trial = Callable[[int, Path], tuple[int, Figure]]


def surveillance(terms: list[str], seed: int, out: Path) -> tuple[int, Figure]:
    crashes = pregnancy_tables(seed)[0]
    stated = {
        "attribute": {"terms": terms, "everyday_terms": ["expecting", "due date"]},
        "classifier": {"training": 100},
        "review": {"simulated": {"column": "truth"}},
        "tracking": {"enabled": False},
        "seed": seed,
    }
    return int(crashes["truth"].sum()), run_study("surveillance", stated, data=crashes, out=out).figures["total"]


def misreporting(seed: int, out: Path) -> tuple[int, Figure]:
    """A low cut-off lets false candidates in, and only 30% of all are read, so that the sample matters."""
    crashes = flagged_tables(seed, 40_000)[0]
    stated = {
        "topics": {"alcohol": {"flag": "alcohol", "cutoff": 0.5, "simulated": {"column": "true_alcohol"}}},
        "review": {"fewest": 1},
        "tracking": {"enabled": False},
        "seed": seed,
    }
    missed = crashes.filter(pl.col("date").dt.year() == 2022, "true_alcohol", alcohol="N")
    return len(missed), run_study("misreporting", stated, data=crashes, out=out).figures["alcohol.missed"]


TRIALS: dict[str, Trial] = {
    "surveillance, good terms": partial(surveillance, ["pregnan*", "trimester*", "weeks along"]),
    "surveillance, poor terms": partial(surveillance, ["pregnan*"]),
    "misreporting": misreporting,
}


def main(studies: int) -> None:
    for name, trial in TRIALS.items():
        with TemporaryDirectory() as folder:
            found = [trial(seed, Path(folder, str(seed))) for seed in range(studies)]
        truth, value, low, high = np.transpose([(known, *figure) for known, figure in found])
        print(
            f"{name}: {((low <= truth) & (truth <= high)).sum()} of {studies} intervals cover; "
            f"mean error {np.mean(value / truth - 1):+.1%}, mean width {np.mean((high - low) / truth):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
