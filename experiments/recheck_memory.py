"""Peak memory of `triage recheck` on large tables: python experiments/recheck_memory.py FOLDER [RECORDS ...]

The records are synthetic, with a narrative and 25 fields each. Their tables are kept in FOLDER, as CSV.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polars as pl
from timing import TRIAGE, timed

from triage.data.demo import demo_cohort

PIECE = 50_000


def write_table(path: Path, records: int) -> None:
    with path.open("wb") as file:
        for start in range(0, records, PIECE):
            piece = demo_cohort(seed=start, records=min(PIECE, records - start))
            ids = pl.format("C{}", pl.int_range(start, start + len(piece)))
            piece.with_columns(crash_id=ids).write_csv(file, include_header=not start)


def main(folder: Path, sizes: list[int]) -> None:
    folder.mkdir(exist_ok=True)
    for records in sizes:
        if not (table := folder / f"{records}.csv").exists():
            with ProcessPoolExecutor(1) as apart:  # A child's peak starts at its parent's size.
                apart.submit(write_table, table, records).result()
        done = timed(*TRIAGE, "recheck", "--data", table, "--out", folder / f"suspects-{records}.csv")
        size = table.stat().st_size / 2**20
        print(f"{records:,} records, {size:,.0f} MB: {done.seconds:.0f} s, {done.peak_mb:,.0f} MB at most", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(size) for size in sys.argv[2:]] or [250_000, 1_000_000])
