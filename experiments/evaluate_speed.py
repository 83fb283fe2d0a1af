"""`triage evaluate` on a CSV file of a million made-up probabilities, from start to sealed folder."""

import tempfile

import numpy as np
import polars as pl
from timing import TRIAGE, timed

from triage.probability import softmax
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import level_names

RECORDS = 1_000_000

if __name__ == "__main__":
    random = np.random.default_rng(0)
    logits = random.normal(size=(RECORDS, 3))
    truth = level_names((logits + random.gumbel(size=logits.shape)).argmax(axis=1), DEFAULT_SCALE)
    table = pl.from_numpy(softmax(2 * logits), DEFAULT_SCALE.probability_columns, orient="row").with_columns(
        truth=truth
    )
    with tempfile.TemporaryDirectory() as folder:
        table.with_row_index("record_id").write_csv(f"{folder}/given.csv", float_precision=5)
        done = timed(*TRIAGE, "evaluate", "given.csv", "--out", "run", "--set", "tracking.enabled=false", cwd=folder)
    print(f"{RECORDS:,} records: {done.seconds:.1f} s, {done.peak_mb:,.0f} MB")
