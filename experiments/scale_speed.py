"""Whole commands on statewide files, each beside its baseline.

    python experiments/scale_speed.py FOLDER STEP [RECORDS]

The steps are prepare, score, tables, unrepeated, growth, cohort, cohort_plain, small and run.
Files and models are made in FOLDER when first needed, and kept there; `prepare` makes them all (3.2 GB).
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import polars as pl
from statewide import statewide
from timing import TRIAGE, Timed, baseline_script, data_file, timed

import triage
from triage.data.terms import TermList

CISS = data_file("ciss_2017_2021.csv")
OF_VEHICLES = ["body_type", "movement", "damage_plane", "model_year", "occupants", "oldest_age", "any_unbelted"]
TERMS = TermList.load("dementia").terms
PANDAS_SEARCH = """
import sys, pandas
rows = pandas.read_csv(sys.argv[1])
rows[rows.narrative.str.contains(sys.argv[2], case=False, na=False)].to_csv(sys.argv[3], index=False)
"""


def show(name: str, run: Timed, records: int, baseline: Timed | None = None) -> None:
    ratio = f", {baseline.seconds / run.seconds:.1f}x" if baseline else ""
    print(
        f"{name}: {run.seconds:.2f} s, {records / run.seconds:,.0f} a second, {run.peak_mb:,.0f} MB{ratio}", flush=True
    )


def models(folder: Path) -> tuple[Path, Path]:
    """The default recipe and the baseline, both fitted on CISS."""
    if not (ours := folder / "run").exists():
        timed(*TRIAGE, "run", "ciss", "--data", CISS, "--out", ours, "--set", "tracking.enabled=false")
    if not (theirs := folder / "baseline.joblib").exists():
        timed(sys.executable, baseline_script(), "fit", CISS, theirs)
    return ours, theirs


def scored(folder: Path, out: Path, records: int) -> Timed:
    return timed(*TRIAGE, "score", models(folder)[0], statewide(records, folder), "--out", out / f"{time.time()}.csv")


def score(folder: Path, out: Path, records: int = 1_000_000) -> None:
    plain = timed(sys.executable, baseline_script(), "score", models(folder)[1], statewide(records, folder), out / "b")
    show("plain_recipe.py score", plain, records)
    show("triage score", scored(folder, out, records), records, plain)


def as_two_tables(file: Path, folder: Path) -> Path:
    """The same crashes with a shuffled table of their vehicles. All but the first of each are from other crashes."""
    if not folder.exists():
        flat = pl.read_csv(file, infer_schema=False)
        rows = pl.col("vehicles").cast(pl.Int64).fill_null(1).clip(1, 3)
        others = flat.select("crash_id", pl.col(OF_VEHICLES).shuffle(0), further=pl.int_ranges(1, rows))
        vehicles = pl.concat(
            [flat.select("crash_id", *OF_VEHICLES), others.explode("further").drop_nulls("further")[:, :-1]]
        )
        folder.mkdir()
        flat.drop(OF_VEHICLES).write_csv(folder / "crashes.csv")
        vehicles.sample(fraction=1, shuffle=True, seed=0).write_csv(folder / "vehicles.csv")
    return folder


def two_table_run(folder: Path) -> Path:
    if not (fitted := folder / "run-tables").exists():
        stated = ["data.id=crash_id", "data.excluded=[year,site]", "settings=[redacted]", "predictors=[pooled]"]
        assignments = [f"--set={each}" for each in (*stated, "tracking.enabled=false")]
        timed(*TRIAGE, "run", "--data", as_two_tables(CISS, folder / "ciss-tables"), *assignments, "--out", fitted)
    return fitted


def tables(folder: Path, out: Path, records: int = 1_000_000) -> None:
    """The baseline cannot join tables, so this is to be set beside its time in `score`."""
    files = as_two_tables(statewide(records, folder), folder / f"{records}-tables")
    done = timed(*TRIAGE, "score", two_table_run(folder), files, "--out", out / "graded.csv")
    show("triage score on two tables", done, records)


def unrepeated(folder: Path, out: Path) -> None:
    """Real narratives, each met once, beside CISS's fields. Both sides are timed on one call, with the model loaded."""
    sys.path.append(str(baseline_script().parent))
    import joblib
    import plain_recipe

    loaded, baseline = triage.load(models(folder)[0]), joblib.load(models(folder)[1])
    ciss = pl.read_csv(CISS, infer_schema=False)
    sgo = pl.read_csv(data_file("sgo_incidents.csv"), infer_schema=False)["narrative"].unique(maintain_order=True)
    loaded.score(ciss.head(20).with_columns(narrative=sgo.head(20)))
    for name, rows in {"CISS": ciss, "SGO": ciss.head(len(sgo)).with_columns(narrative=sgo)}.items():
        frame, start = rows.to_pandas(), time.perf_counter()
        plain_recipe.fused_logits(baseline, frame)
        between = time.perf_counter()
        loaded.score(rows, accept=["narrative"])
        ours, theirs = time.perf_counter() - between, between - start
        print(f"{name}, {len(rows):,} narratives: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f}x")


def growth(folder: Path, out: Path, records: int = 5_000_000) -> None:
    show(f"triage score on {records:,}", scored(folder, out, records), records)


def cohort(folder: Path, out: Path, records: int = 5_000_000) -> None:
    """Against pandas at its best: a pattern without \\b or \\w stays in Arrow's regex engine."""
    words = "|".join(term.replace(" ", "[^a-z0-9]+").replace("*", "[a-z]*") for term in TERMS)
    searched(statewide(records, folder), out, records, f"(?:^|[^a-z0-9])(?:{words})(?:[^a-z0-9]|$)")


def cohort_plain(folder: Path, out: Path, records: int = 5_000_000) -> None:
    """Against the pattern as it is usually written, which pandas hands to Python's engine."""
    words = "|".join(term.replace(" ", r"\W+").replace("*", r"\w*") for term in TERMS)
    searched(statewide(records, folder), out, records, rf"\b(?:{words})\b")


def searched(file: Path, out: Path, records: int, pattern: str) -> None:
    if shutil.which("rg"):  # It goes first, and so fills the page cache for the others.
        timed("rg", "-c", "Ref 0", file)
        show("ripgrep, which parses nothing", timed("rg", "-i", "--no-unicode", pattern, file), records)
    plain = timed(sys.executable, "-c", PANDAS_SEARCH, file, pattern, out / "pandas.csv")
    show("pandas", plain, records)
    ours = timed(*TRIAGE, "cohort", file, "--terms", "dementia", "--out", out / "hits.csv", "--json")
    show("triage cohort", ours, records, plain)
    same = pl.read_csv(out / "hits.csv")["crash_id"].equals(pl.read_csv(out / "pandas.csv")["crash_id"])
    print(f"{json.loads(ours.output)['hits']:,} hits; the same rows: {same}")


def small(folder: Path, out: Path, records: int = 100) -> None:
    print(f"triage --help: {median(timed(*TRIAGE, '--help').seconds for _ in range(5)):.2f} s")
    print(f"triage score on {records}: {median(scored(folder, out, records).seconds for _ in range(3)):.2f} s")
    loaded, table = triage.load(models(folder)[0]), pl.read_csv(statewide(records, folder))
    for name, rows in [("Polars", table), ("pandas", table.to_pandas())]:
        seconds = []
        for record in [rows[index : index + 1] for index in range(records)]:
            start = time.perf_counter()
            loaded.score(record)
            seconds.append(time.perf_counter() - start)
        print(f"One record from {name}: {1000 * median(seconds):.1f} ms")


def run(folder: Path, out: Path, records: int = 145_000) -> None:
    seconds = []
    for size in (records // 10, records):
        fitted = timed(*TRIAGE, "run", "ciss", "--data", statewide(size, folder), "--out", out / str(size) / "run")
        show(f"triage run on {size:,}", fitted, size)
        seconds.append(fitted.seconds)
    print(f"Ten times the records take {seconds[1] / seconds[0]:.1f} times as long.")


def prepare(folder: Path, _: Path) -> None:
    models(folder)
    for records in (100, 14_500, 145_000, 1_000_000, 5_000_000):
        statewide(records, folder)


if __name__ == "__main__":
    steps = {
        step.__name__: step for step in (prepare, score, tables, unrepeated, growth, cohort, cohort_plain, small, run)
    }
    (home := Path(sys.argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        steps[sys.argv[2]](home, Path(scratch), *map(int, sys.argv[3:]))
