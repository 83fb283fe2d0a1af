"""Peak memory on several large tables, made by resampling STATS19's crashes and vehicles, with the vehicles shuffled.

    tables_memory.py FOLDER train [CRASHES [KEY=VALUE ...]]   fit FOLDER/run on 1,000,000 crashes
    tables_memory.py FOLDER score [CRASHES [RAY_ADDRESS]]     grade 5,000,000 with that run, locally or on a cluster

Each crash has about two vehicles. The tables are kept in FOLDER, as CSV.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from timing import TRIAGE, data_file, timed

KEY, PIECE = "Accident_Index", 250_000
STATED = ("data.preset=none", "scale=stats19", "data.severity_map={1: fatal, 2: serious, 3: slight}")


def write_tables(folder: Path, size: int) -> None:
    """A crash takes its place and time from one real crash, and its vehicles and severity from another."""
    crashes, vehicles = (
        pl.read_csv(data_file(f"agencies/stats19/{name}.csv.gz"), infer_schema=False)
        for name in ("accidents", "vehicles")
    )
    random, chance = np.random.default_rng(0), crashes["Number_of_Vehicles"].cast(pl.Float64).to_numpy() ** 0.7
    donors = random.choice(len(crashes), size, p=chance / chance.sum())
    links = pl.DataFrame({"id": np.arange(size), KEY: crashes[KEY].gather(donors)})
    links = links.join(vehicles.select(KEY).with_row_index("row"), KEY).sample(fraction=1, shuffle=True, seed=0)
    folder.mkdir(parents=True)
    with (folder / "accidents.csv").open("wb") as file:
        for start in range(0, size, PIECE):
            theirs = crashes[donors[start : start + PIECE]].select("Accident_Severity", "Number_of_Vehicles")
            piece = crashes[random.integers(len(crashes), size=len(theirs))].with_columns(theirs)
            ids = pl.format("C{}", pl.int_range(start, start + len(piece))).alias(KEY)
            piece.with_columns(ids).write_csv(file, include_header=not start)
    with (folder / "vehicles.csv").open("wb") as file:
        for index, piece in enumerate(links.iter_slices(PIECE)):
            ids = pl.format("C{}", pl.lit(piece["id"])).alias(KEY)
            vehicles[piece["row"]].with_columns(ids).write_csv(file, include_header=not index)
    print(f"{size:,} crashes and {len(links):,} vehicles.")


def main(folder: str, stage: str, crashes: str = "", *more: str) -> None:
    size = int(crashes or (1_000_000 if stage == "train" else 5_000_000))
    tables, run = Path(folder, str(size)), Path(folder, "run")
    if stage == "write":
        write_tables(tables, size)
        return
    if not tables.exists():  # In a process of its own, as a child's peak starts at its parent's size.
        print(timed(sys.executable, __file__, folder, "write", size).output, end="")
    if stage == "train":
        assignments = [part for stated in (*STATED, "tracking.enabled=false", *more) for part in ("--set", stated)]
        done = timed(*TRIAGE, "run", "--data", tables, "--target", "Accident_Severity", *assignments, "--out", run)
    else:
        out = Path(folder, f"graded-{size}-{'ray' if more else 'local'}.parquet")
        done = timed(*TRIAGE, "score", run, tables, "--out", out, *(["--ray", *more] if more else []))
    print(f"{done.output}\n{stage}: {done.peak_mb:,.0f} MB at most, {done.seconds:,.0f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
