"""Statewide files for the benchmarks: CISS rows drawn at random, each with a narrative of its own.

python experiments/statewide.py RECORDS FILE.csv
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from timing import data_file

CHUNK = 250_000
DEMENTIA_SHARE = 0.001  # About what the published search found.
MENTIONS = [
    " The driver has dementia.",
    " Family said the driver has Alzheimer's disease.",
    " DRIVER HAS NO HISTORY OF DIMENTIA",
    " The driver was visiting his wife, who has memory loss.",
    " A Silver Alert had been issued.",
]


def write_statewide(records: int, path: Path) -> None:
    """Each narrative gains the last sentence of another crash and a reference that no other has."""
    ciss, rng = pl.read_csv(data_file("ciss_2017_2021.csv"), infer_schema=False), np.random.default_rng(0)
    endings = ciss["narrative"].str.extract(r"([^.]{1,60}\.)\s*$").fill_null("")
    with path.open("wb") as file:
        for start in range(0, records, CHUNK):
            size = min(CHUNK, records - start)
            mention = np.where(rng.random(size) < DEMENTIA_SHARE, rng.integers(1, len(MENTIONS) + 1, size), 0)
            number = pl.int_range(start, start + size).cast(pl.String)
            added = (
                pl.lit(endings.gather(rng.integers(len(ciss), size=size))),
                pl.lit(pl.Series(["", *MENTIONS])[mention]),
            )
            rows = ciss[rng.integers(len(ciss), size=size)].with_columns(
                crash_id=number,
                narrative=pl.concat_str("narrative", *added, pl.lit(" Ref "), number, ignore_nulls=True),
            )
            rows.write_csv(file, include_header=not start)


def statewide(records: int, folder: Path) -> Path:
    """The file of this size in the folder, generated if it is not there."""
    if not (path := folder / f"{records}.csv").exists():
        write_statewide(records, partial := path.with_suffix(".partial"))
        partial.replace(path)
    return path


if __name__ == "__main__":
    write_statewide(int(sys.argv[1]), Path(sys.argv[2]))
