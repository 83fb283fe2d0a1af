"""How often whole surveillance studies cover the known total: python experiments/counting_coverage.py [STUDIES]

Each has fresh synthetic records, its own trained classifiers and simulated reviewers.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from triage.studies import run_study
from triage.studies.surveillance.demo import demo_tables

CONFIG = {
    "attribute": {"terms": ["pregnan*", "trimester*", "weeks along"], "everyday_terms": ["expecting", "due date"]},
    "classifier": {"training": 100},
    "review": {"simulated": {"column": "truth"}},
    "tracking": {"enabled": False},
}


def main(studies: int) -> None:
    rows = []
    for seed in range(studies):
        crashes = demo_tables(seed)[0]
        with TemporaryDirectory() as folder:
            study = run_study("surveillance", CONFIG | {"seed": seed}, data=crashes, out=Path(folder, "run"))
            rows.append((crashes["truth"].sum(), *study.figures["total"]))
    truth, value, low, high = np.transpose(rows)
    print(f"{((low <= truth) & (truth <= high)).sum()} of {studies} intervals cover")
    print(f"Mean error {np.mean(value / truth - 1):+.1%}, mean width {np.mean((high - low) / truth):.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
