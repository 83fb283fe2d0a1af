"""Rolls up more rows than fit in memory, wherever in the file the rows of one record lie."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl

from triage.data.reader import in_batches
from triage.data.records import roll_up

BUCKETS = 64
WINDOW_ROWS = 200_000


def roll_up_batches(batches: Iterable[pl.DataFrame], scratch: Path | None) -> Iterator[pl.DataFrame]:
    """What `roll_up` gives for all the rows, in the same order. Without a scratch folder they wait in memory."""
    if scratch is None:
        whole = roll_up(pl.concat(batches))
        yield from whole.iter_slices(50_000) if len(whole) else [whole]
        return
    with tempfile.TemporaryDirectory(prefix="rows-", dir=scratch) as folder:
        # A record's rows meet in the bucket of its id. The record then goes to the window of its first row.
        numbered = (
            rows.with_row_index("first_row", index * WINDOW_ROWS)
            for index, rows in enumerate(in_batches(batches, WINDOW_ROWS))
        )
        buckets = _regroup(numbered, pl.col("record_id").hash() % BUCKETS, Path(folder, "bucket"))
        records = (roll_up(rows.with_columns(pl.col("first_row").min().over("record_id"))) for rows in buckets)
        for window in _regroup(records, pl.col("first_row") // WINDOW_ROWS, Path(folder, "window")):
            yield from window.sort("first_row").drop("first_row").iter_slices(50_000)


def _regroup(frames: Iterable[pl.DataFrame], key: pl.Expr, prefix: Path) -> Iterator[pl.DataFrame]:
    """The rows of each key in turn, by way of the disk. Rows that fit in one frame skip the trip."""
    frames, files = iter(frames), defaultdict(list)
    head = list(islice(frames, 2))
    if len(head) < 2:
        yield from head
        return
    for index, frame in enumerate(chain(head, frames)):
        groups = frame.with_columns(group=key).partition_by("group", as_dict=True, include_key=False)
        for (group,), rows in groups.items():
            files[group].append(path := Path(f"{prefix}-{group}-{index}"))
            rows.write_parquet(path, compression="lz4", statistics=False)
    for group in sorted(files):
        yield pl.read_parquet(files[group], glob=False, hive_partitioning=False)
        for path in files[group]:
            path.unlink()
