"""A sample of whole crashes that is small enough to plan and fit on, from tables of any size."""

from collections.abc import Sequence

import polars as pl

from triage.config import Data
from triage.data import keys
from triage.data.folders import Sources, TableFile
from triage.data.joining import stated_key
from triage.data.reader import read_batches, read_header

MOST_ROWS = 150_000
_HEAD_ROWS = 20_000
_BUCKETS = 2**20


def sample_of(sources: Sources, files: Sequence[TableFile], data: Data) -> Sources:
    """The sources themselves if they are small. Otherwise about `MOST_ROWS` of their rows, chosen by the crash's id."""
    rows = 0
    for file in files:
        first_column = read_header(file.source, data.read)[:1]
        rows += sum(map(len, read_batches(file.source, data.read, columns=first_column, lenient=True)))
    if rows <= MOST_ROWS:
        return sources
    heads = {file.label: next(read_batches(file.source, data.read, batch_rows=_HEAD_ROWS)) for file in files}
    key, sample = keys.find_key(heads, stated_key(data, heads)), {}
    for file in files:
        own_key, kept = keys.key_in(heads[file.label], key), []
        for batch in read_batches(file.source, data.read):
            if key and not own_key:  # It names its crashes in some other way, so none of its rows can be spared.
                kept.append(batch)
                continue
            hashes = keys.crash_ids(batch, own_key).hash() if key else batch.hash_rows()
            kept.append(batch.filter(hashes % _BUCKETS < _BUCKETS * MOST_ROWS / rows))
        sample[file.label] = pl.concat(kept)
    return sample
