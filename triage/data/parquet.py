"""Parquet files, in blocks of rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow
import pyarrow.compute
import pyarrow.parquet

from triage.data.cells import MAX_ROW_BYTES, as_text, from_objects
from triage.errors import InputError


def parquet_header(path: Path, place: str) -> list[str]:
    with _opened(path, place) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if any(group.total_byte_size > MAX_ROW_BYTES * max(group.num_rows, 1) for group in groups):
            raise InputError(f"{place}: its rows are over the limit of {MAX_ROW_BYTES >> 20} MB. Shorten them.")
        return file.schema_arrow.names


def parquet_blocks(path: Path, place: str, decimal: str | None, chosen: Sequence[int]) -> Iterator[list[pl.Series]]:
    """The columns at these positions."""
    with _opened(path, place) as file:
        names = file.schema_arrow.names
        # Columns that share a name can only be told apart in the whole row.
        wanted = list(dict.fromkeys(names[at] for at in chosen)) if len(set(names)) == len(names) else None
        for batch in file.iter_batches(25_000, columns=wanted):
            yield [_column(batch.column(names[at] if wanted else at), decimal).alias(names[at]) for at in chosen]


@contextmanager
def _opened(path: Path, place: str) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        # In nanoseconds, the default for the old INT96 times, a date after 2262 wraps round.
        with pyarrow.parquet.ParquetFile(
            path, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        ) as file:
            yield file
    except pyarrow.ArrowException as error:
        raise InputError(f"{place}: the Parquet file is cut short or damaged. Copy or export it again.") from error


def _column(values: pyarrow.Array, decimal: str | None) -> pl.Series:
    """Polars has no wide decimals and no zones that are only an offset, alone or within a list."""
    kind = values.type
    if pyarrow.types.is_timestamp(kind) and kind.tz and kind.tz[0] in "+-":
        clock = as_text(pl.Series(pyarrow.compute.local_timestamp(values)), None)
        return clock.str.replace(r"^(\S+)$", "${1} 00:00:00") + kind.tz
    if pyarrow.types.is_decimal256(kind) or pyarrow.types.is_nested(kind):
        return from_objects(values.to_pylist(), decimal)
    return pl.Series(values)
