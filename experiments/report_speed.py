"""The report's size and speed on CISS and on ten copies of it. Runs already in the folder given are used again."""

import shutil
import sys
import time
from pathlib import Path
from statistics import median

import polars as pl
from playwright.sync_api import sync_playwright
from timing import TRIAGE, data_file, timed

ROUNDS = 3
# What writing the page adds to a run, in a process that has imported all that a run has.
RENDER = """
import sys, time, triage.runs.experiment
start = time.perf_counter()
from triage.report.run_page import render
render(triage.load(sys.argv[1]))
print(time.perf_counter() - start)
"""


def make_run(home: Path, copies: int) -> Path:
    if not (run := home / f"ciss-{copies}").exists():
        ciss = pl.read_csv(data_file("ciss_2017_2021.csv"), infer_schema=False)
        table = pl.concat(ciss.with_columns(pl.col("crash_id") + f"-{copy}") for copy in range(copies))
        table.write_csv(source := home / f"ciss-{copies}.csv")
        options = ("--set", "tracking.enabled=false", "--set", "evaluation.subgroups=[oldest_age, body_type, light]")
        # The large run is there for its rows, so it fits one setting and few trees.
        trees = [f"--set=models.{name}.iterations=20" for name in ("catboost", "stacked_trees", "word_trees")]
        lighter = [*trees, "--set=settings=[redacted]"] * (copies > 1)
        timed(*TRIAGE, "run", "ciss", "--data", source, "--out", run, *options, *lighter)
    return run


def seconds_to_open(page: Path) -> float:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, start = browser.new_page(), time.perf_counter()
        tab.goto(page.as_uri())
        tab.screenshot()
        return time.perf_counter() - start


if __name__ == "__main__":
    home = Path(sys.argv[1]).resolve()
    home.mkdir(parents=True, exist_ok=True)
    for run in [make_run(home, copies) for copies in (1, 10)]:
        command = median(timed(*TRIAGE, "report", run).seconds for _ in range(ROUNDS))
        render = median(float(timed(sys.executable, "-c", RENDER, run).output) for _ in range(ROUNDS))
        page = home / f"{run.name}.report/report.html"
        print(
            f"{run.name}: triage report {command:.1f} s, rendering within a run {render:.2f} s, "
            f"page {page.stat().st_size / 1e6:.2f} MB, opens in {seconds_to_open(page):.2f} s"
        )
