"""Every command and Python entry point, on synthetic cohorts of a tenth and of ten times the published size."""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from timing import TRIAGE, timed

import triage
from triage.cohort import find_cohort
from triage.data.demo import demo_cohort

SIZES = (480, 48_000)
COMMANDS = [
    "init crashes.csv --out crashes.yaml",
    "run --data crashes.csv --out run",
    "choose run --coverage 0.8 --out point.json",
    "score run crashes.csv --out graded.csv",
    "evaluate given.csv --out evaluation",
    "cohort crashes.csv --terms dementia --out hits.csv",
    "review export graded.csv --out sheet.xlsx",
    "review import graded.csv grades.csv --reviewer first",
    "review results graded.csv --out final.csv",
    "report run",
    "compare run evaluation",
    "verify run",
    "replay run",
    "explain run RECORD",
    "export run --out run.zip",
]


def write_inputs_of(command: str) -> None:
    """What a user would have made between the commands."""
    if command.startswith("evaluate"):
        truth = pl.read_parquet("run/data.parquet", columns=["record_id", "truth"])
        graded = pl.read_csv("graded.csv", infer_schema=False).select("record_id", "p_O", "p_BC", "p_KA")
        graded.join(truth, on="record_id").write_csv("given.csv")
    elif command.startswith("review import"):
        pl.read_excel("sheet.xlsx").select("record_id", grade=pl.lit("BC")).write_csv("grades.csv")


def commands() -> dict[str, float]:
    seconds = {}
    for command in COMMANDS:
        write_inputs_of(command)
        words = [triage.load("run").predictions["record_id"][0] if w == "RECORD" else w for w in command.split()]
        name = " ".join(words[: 1 + (words[0] == "review")])
        seconds[f"triage {name}"] = timed(*TRIAGE, *words).seconds
    return seconds


def functions(table: pl.DataFrame) -> dict[str, float]:
    """From pandas frames, in a process that has already done its imports."""
    frame, run = table.to_pandas(), triage.load("run")
    features = np.random.default_rng(0).normal(size=(len(table), 25))
    classifier = triage.TriageClassifier(LogisticRegression())
    calls: dict[str, Callable[[], object]] = {
        "triage.run": partial(triage.run, frame, out="again"),
        "triage.evaluate": partial(triage.evaluate, pl.read_csv("given.csv").to_pandas(), out="evaluated"),
        "Run.score": partial(run.score, frame),
        "Run.choose": partial(run.choose, capacity=300, of=1000),
        "Run.report": partial(run.report, "paper"),
        "triage.compare": partial(triage.compare, "run", "again"),
        "find_cohort": partial(find_cohort, "crashes.csv", "dementia", "found.csv"),
        "TriageClassifier.fit": partial(classifier.fit, features, features[:, :3].argmax(axis=1)),
    }
    seconds = {}
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        seconds[name] = time.perf_counter() - start
    return seconds


def measure(records: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        (table := demo_cohort(seed=records, records=records)).write_csv("crashes.csv")
        return commands() | functions(table)


if __name__ == "__main__":
    columns = [measure(size) for size in map(int, sys.argv[1:] or SIZES)]
    for name in columns[0]:
        print(f"| `{name}` | {' | '.join(f'{column[name]:.2f}' for column in columns)} |")
