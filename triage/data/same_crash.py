"""Finds the records that tell of one crash: its units, its amended reports, and near copies.

Each function gives, for every record, the first row of its group. The hashing is our own arithmetic on sorted
words, so that a split can be drawn again with any version of any library.
"""

import re

import numpy as np
import polars as pl

from triage.data.names import name_words
from triage.data.numbers import MOST_CODES
from triage.data.text import tokenise

MOST_COPIES = 10
"""More records than this that look alike were written from a template."""

_CRASH_ID = (
    r"(?:crash|accident|collision|incident|case|report|event) ?(?:id|identifier|key|index|ref\w*|number|num|nbr|no)"
    r"|st case"
)
_AMENDMENT = r"(?i)^(.*\d)(?:[-_./ ]+\(?(?:[a-z]{1,12}[-_. ]?\d{0,2}|\d{1,2})\)?|[a-z]{1,12}\d{0,2})$"
_FEWEST_PHRASES = 8
_OVERLAP = 0.85
_BANDS, _HASHES_PER_BAND = 10, 2
_FIELDS_COMPARED, _BLOCKS = 12, 3
_AGREEMENT = 0.8
_FEWEST_DIFFERING = 30


def first_row_with(values: pl.Series) -> np.ndarray:
    rows = values.to_frame("value").with_row_index()
    first = pl.when(pl.col("value").is_null()).then("index").otherwise(pl.col("index").min().over("value"))
    return rows.select(first).to_series().to_numpy().astype(np.int64)


def merged(*groupings: np.ndarray) -> np.ndarray:
    """Records are together if any chain of these groupings joins them."""
    rows = np.arange(len(groupings[0]))
    return _linked(np.tile(rows, len(groupings)), np.concatenate(groupings), len(rows))


def crash_column(table: pl.DataFrame, severity: pl.Series) -> str | None:
    """A column that numbers crashes, in a table whose rows are their units or people.

    It has many values, of which some repeat. Rows that share one share their severity or, if its name says that it
    numbers crashes, any other column. Case numbers that start again each year do not.
    """
    for column in table:
        filled = column.drop_nulls()
        distinct = filled.n_unique()
        if distinct == len(filled) or distinct <= max(MOST_CODES, len(table) / (2 * MOST_COPIES)):
            continue
        if re.fullmatch(_CRASH_ID, name_words(column.name)):
            has_few_repeats = len(filled) - distinct < 3 * _FEWEST_DIFFERING
            if has_few_repeats or any(_settles(column, other) for other in [severity, *table.drop(column.name)]):
                return column.name
        elif not filled.head(1000).cast(pl.String).str.contains(r"\s|\.\d*[1-9]").any() and _settles(column, severity):
            return column.name
    return None


def amended_reports(ids: pl.Series) -> np.ndarray:
    """`1234-A` and `1234 rev 2` go with `1234`, if the table has it."""
    stem = ids.str.extract(_AMENDMENT)
    return _few(first_row_with(stem.zip_with(stem.is_in(ids.implode()).fill_null(False), ids)))


def similar_narratives(narratives: pl.Series) -> np.ndarray:
    """Narratives of which one holds nearly all of the other's three-word phrases, found by MinHash (Broder 1997)."""
    phrases, record = _phrases(narratives)
    records, starts, sizes = np.unique(record, return_index=True, return_counts=True)
    if not len(records):
        return np.arange(len(narratives))
    random, pairs = np.random.default_rng(0), []
    for multipliers in random.integers(2**62, size=(_BANDS, _HASHES_PER_BAND), dtype=np.uint64) * 2 + 1:
        band = np.bitwise_xor.reduce([np.minimum.reduceat(phrases * odd, starts) for odd in multipliers])
        first = _few(first_row_with(pl.Series(band)))
        later = np.flatnonzero(first != np.arange(len(first)))
        pairs.append(later * len(records) + first[later])
    one, other = np.divmod(np.unique(np.concatenate(pairs)), len(records))
    shorter, longer = np.minimum(sizes[one], sizes[other]), np.maximum(sizes[one], sizes[other])
    is_candidate = (shorter >= _FEWEST_PHRASES) & (shorter >= longer / 2)
    one, other = one[is_candidate], other[is_candidate]
    is_alike = _overlaps(phrases, record, records[one], records[other]) >= _OVERLAP
    return _few(_linked(records[one[is_alike]], records[other[is_alike]], len(narratives)))


def similar_fields(fields: pl.DataFrame) -> np.ndarray:
    """Rows that agree on nearly everything, where the fields are too varied for two crashes to do so by chance."""
    rows = np.arange(len(fields))
    # How unlikely two rows are to agree on each field, on the log scale.
    surprise = {column.name: -np.log(_chance_of_agreeing(column.head(2000))) for column in fields}
    varied = sorted(surprise, key=lambda name: -surprise[name])[:_FIELDS_COMPARED]
    groupings = [rows]
    for block in range(_BLOCKS + 1):  # An amendment changes a field or two, so each block is left out in turn.
        compared = [name for at, name in enumerate(varied) if at % _BLOCKS != block]
        if sum(surprise[name] for name in compared) < np.log(1000 * len(fields)):
            continue
        first = _few(first_row_with(fields.select(compared).to_struct()))
        later = np.flatnonzero(first != rows)
        agrees = (fields[later] == fields[first[later]]).fill_null(False).to_numpy()
        is_alike = agrees @ list(surprise.values()) >= _AGREEMENT * sum(surprise.values())
        groupings.append(_linked(later[is_alike], first[later[is_alike]], len(fields)))
    return _few(merged(*groupings))


def _settles(column: pl.Series, other: pl.Series) -> bool:
    """Whether rows that share a value agree on the other column, as any two rows would often not."""
    first = first_row_with(column)
    later = np.flatnonzero(first != np.arange(len(first)))
    differing = (~other.gather(later).eq_missing(other.gather(first[later]))).sum()
    expected = len(later) * (1 - _chance_of_agreeing(other))
    return expected >= _FEWEST_DIFFERING and differing <= 0.02 * expected


def _chance_of_agreeing(column: pl.Series) -> float:
    counts = column.unique_counts().to_numpy().astype(float)
    return float((counts**2).sum() / max(1, counts.sum() ** 2))


def _phrases(narratives: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each run of three words, and its record."""
    tokens = tokenise(narratives)
    vocabulary, codes = tokens.alphabetical()
    hashes = np.random.default_rng(0).integers(2**64, size=(3, len(vocabulary)), dtype=np.uint64)
    is_whole = tokens.record[:-2] == tokens.record[2:]
    phrases = hashes[0][codes[:-2]] ^ hashes[1][codes[1:-1]] ^ hashes[2][codes[2:]]
    return phrases[is_whole], tokens.record[2:][is_whole]


def _overlaps(phrases: np.ndarray, record: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each pair of records, the share of the shorter one's phrases that the other has."""
    if not len(one):
        return np.empty(0)
    from scipy import sparse

    is_wanted = np.isin(record, np.r_[one, other], kind="table")
    _, column = np.unique(phrases[is_wanted], return_inverse=True)
    holds = sparse.csr_array((np.ones(len(column), dtype=bool), (record[is_wanted], column)))
    sizes = holds.sum(axis=1)
    return holds[one].multiply(holds[other]).sum(axis=1) / np.minimum(sizes[one], sizes[other])


def _linked(one: np.ndarray, other: np.ndarray, records: int) -> np.ndarray:
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    links = sparse.coo_array((np.ones(len(one), dtype=bool), (one, other)), shape=(records, records))
    return first_row_with(pl.Series(connected_components(links, directed=False)[1]))


def _few(first: np.ndarray) -> np.ndarray:
    """The grouping without its large groups."""
    return np.where(np.bincount(first)[first] <= MOST_COPIES, first, np.arange(len(first)))
