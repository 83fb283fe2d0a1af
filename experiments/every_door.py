"""Every command, route and Python entry point, on synthetic cohorts of a tenth and of ten times the published size."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import polars as pl
from serve_speed import serving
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
    "score run new.csv --out graded.csv",
    "evaluate given.csv --out evaluation",
    "cohort crashes.csv --terms dementia --out hits.csv",
    "review export graded.csv --out sheet.xlsx",
    "review import graded.csv grades.csv --reviewer first",
    "review results graded.csv --out final.csv",
    "count graded.csv --by light",
    "history graded.csv --out history.html",
    "recheck --data crashes.csv --out suspects.csv",
    "retrain run graded.csv --out retrained",
    "report run",
    "compare run evaluation",
    "verify run",
    "replay run",
    "explain run RECORD",
    "export run --out run.zip",
    "export run --mlflow-model --out model",
    "sign run --key signing.pem",
    "mirror run",
]


def write_inputs_of(command: str) -> None:
    """What a user would have made between the commands."""
    if command.startswith("evaluate"):
        truth = pl.read_csv("new.csv", infer_schema=False).select(record_id="crash_id", truth="severity")
        graded = pl.read_csv("graded.csv", infer_schema=False).select("record_id", "p_O", "p_BC", "p_KA")
        graded.join(truth, on="record_id").write_csv("given.csv")
    elif command.startswith("review import"):
        pl.read_excel("sheet.xlsx", infer_schema_length=0).select("record_id", grade=pl.lit("BC")).write_csv(
            "grades.csv"
        )
    elif command.startswith("sign"):
        timed(*TRIAGE, "keygen", "--out", "signing.pem")


def commands() -> dict[str, float]:
    seconds = {}
    for command in COMMANDS:
        write_inputs_of(command)
        words = [triage.load("run").predictions["record_id"][0] if w == "RECORD" else w for w in command.split()]
        name = " ".join(words[:2]) if words[0] == "review" else words[0]
        if "--mlflow-model" in words:
            name += " --mlflow-model"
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
        "Run.shap_values": run.shap_values,
        "triage.recheck": partial(triage.recheck, data=frame),
        "triage.count": partial(triage.count, "graded.csv", by="light"),
        "LeakageControl.fit_transform": partial(
            triage.LeakageControl().fit_transform, frame.drop(columns="severity"), frame["severity"]
        ),
        "triage.compare": partial(triage.compare, "run", "again"),
        "find_cohort": partial(find_cohort, "crashes.csv", "dementia", "found.csv"),
        "TriageClassifier.fit": partial(classifier.fit, features, features[:, :3].argmax(axis=1)),
    }
    return timings(calls)


def routes(table: pl.DataFrame) -> dict[str, float]:
    """One month on `triage serve`. The request to score holds a tenth of its records."""
    with serving(*TRIAGE, "serve", "run") as port:
        while not (tokens := Path("run.served/tokens.json")).exists():
            time.sleep(0.2)
        token = json.loads(tokens.read_bytes())["analyst"]

        def ask(method: str, path: str, body: object = None) -> bytes:
            content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            with urlopen(Request(f"http://127.0.0.1:{port}{path}", content, headers, method=method)) as reply:
                return reply.read()

        def grade_a_month() -> None:
            ask("POST", "/api/months", {"name": "March"})
            ask("PUT", "/api/months/1/files/new.csv", Path("new.csv").read_bytes())
            ask("POST", "/api/months/1/start", {})
            while json.loads(ask("GET", "/api/months"))[0]["state"] == "working":
                time.sleep(0.1)

        ask("POST", "/score", table.row(0, named=True))
        downloads = [f"/api/months/1/{what}" for what in ("grades", "suspects", "corrections", "counts")]
        return timings(
            {
                "POST /score": partial(ask, "POST", "/score", table.head(len(table) // 10).to_dicts()),
                "POST /api/months/1/start": grade_a_month,
                "POST /api/months/1/grades/team": partial(
                    ask, "POST", "/api/months/1/grades/team", {"reviewers": ["first"]}
                ),
                **{f"GET {path}": partial(ask, "GET", path) for path in ("/api/months", *downloads, "/history/")},
            }
        )


def timings(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    seconds = {}
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        seconds[name] = time.perf_counter() - start
    return seconds


def measure(records: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        (table := demo_cohort(seed=records, records=records)).write_csv("crashes.csv")
        new = demo_cohort(seed=records + 1, records=records)
        (new := new.with_columns(crash_id="new-" + pl.col("crash_id").cast(pl.String))).write_csv("new.csv")
        return commands() | routes(new) | functions(table)


if __name__ == "__main__":
    columns = [measure(size) for size in map(int, sys.argv[1:] or SIZES)]
    for name in columns[0]:
        print(f"| `{name}` | {' | '.join(f'{column[name]:.2f}' for column in columns)} |")
