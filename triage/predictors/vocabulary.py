"""TF-IDF over words and adjacent pairs of words, with no Python per record."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from triage.data.text import Tokens, tokenise
from triage.predictors.protocol import Inputs

MAX_PAIRS = 200_000
COMMON_WORDS = 1000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Columns are the words in order, then the pairs."""

    words: pl.Series
    pairs: np.ndarray
    """(pairs, 2) word indices."""
    idf: np.ndarray

    @classmethod
    def fit(cls, inputs: Inputs, min_records: int) -> Self:
        return inputs.once(("vocabulary", min_records), lambda: cls._count(_tokens(inputs), min_records))

    @classmethod
    def _count(cls, tokens: Tokens, min_records: int) -> Self:
        every_word, word = tokens.alphabetical()
        common, word_records = _held_by(word, tokens.record, tokens.records, min_records)
        # Only two common words can make a common pair.
        place = np.full(len(every_word), -1)
        place[common] = np.arange(len(common))
        first, second = place.take(word[:-1]), place.take(word[1:])
        is_pair = (first >= 0) & (second >= 0) & (tokens.record[:-1] == tokens.record[1:])
        pair = (first * len(common) + second)[is_pair]
        pairs, pair_records = _held_by(pair, tokens.record[1:][is_pair], tokens.records, min_records)
        kept = np.argsort(-pair_records, kind="stable")[:MAX_PAIRS]
        return cls(
            every_word.gather(common),
            np.column_stack(np.divmod(pairs[kept], max(len(common), 1))).astype(np.int32),
            np.log((1 + tokens.records) / (1 + np.r_[word_records, pair_records[kept]])) + 1,
        )

    def transform(self, inputs: Inputs) -> sparse.csr_array:
        """Sublinear term frequency times idf, each row of unit length."""
        return inputs.once(("tfidf", self._fingerprint), lambda: self._features(inputs))

    def _features(self, inputs: Inputs) -> sparse.csr_array:
        narratives = inputs.narrative.fill_null("")
        distinct = narratives.unique()
        if 2 * len(distinct) >= len(inputs):
            return self._weigh(self._counts(_tokens(inputs)))
        # Most are copies, as when one narrative stands in for many lost ones.
        rows = narratives.cast(pl.Enum(distinct)).to_physical().to_numpy()
        return self._weigh(self._counts(tokenise(distinct)))[rows]

    def _counts(self, tokens: Tokens) -> sparse.csr_array:
        size, length = len(self.idf), len(tokens.codes)
        word = tokens.dictionary.to_frame("word").select(self._index).to_series().to_numpy()
        # One whole number for each record and column. Sorted, equal ones lie together and rows lie in order.
        kind = np.int32 if (tokens.records + 1) * size < 2**31 else np.int64
        firsts, absent = np.arange(tokens.records + 1, dtype=kind) * size, np.iinfo(kind).min
        both = np.full((2, length), absent, dtype=kind)
        both[0] = np.where(word < len(self.words), word, kind(absent)).take(tokens.codes)
        if length > 1:
            pair = self._pairs_in(word, tokens.codes)
            np.copyto(both[1, 1:], pair, where=(pair > 0) & (tokens.record[1:] == tokens.record[:-1]))
        both += tokens.record * kind(size)
        keys = both.ravel()
        keys.sort()
        keys = keys[np.searchsorted(keys, kind(0)) :]
        edges = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True]) if len(keys) else np.zeros(1, dtype=int)
        keys = keys.take(edges[:-1])
        starts = np.searchsorted(keys, firsts).astype(np.int32)
        columns = (keys - np.repeat(firsts[:-1], np.diff(starts))).astype(np.int32, copy=False)
        counts = sparse.csr_array((np.diff(edges), columns, starts), shape=(tokens.records, size))
        counts.has_canonical_format = True
        return counts

    def _pairs_in(self, word: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The column of each two neighbours in `word[codes]`, or 0. Most are common words, which have a dense table."""
        ranks, common_pairs = self._common_pairs
        rank = ranks.take(word).take(codes)
        columns = common_pairs.take(rank[:-1] * len(common_pairs) + rank[1:])
        if len(rare := np.flatnonzero(columns < 0)):
            columns[rare] = self._pair_columns[word.take(codes[rare]), word.take(codes[rare + 1])]
        return columns

    def _weigh(self, counts: sparse.csr_array) -> sparse.csr_array:
        sublinear = 1 + np.log(np.maximum(np.arange(counts.data.max(initial=0) + 1), 1))
        weights = sublinear.take(counts.data)
        weights *= self.idf.take(counts.indices)
        counts.data = weights * weights
        weights /= np.repeat(np.sqrt(counts @ np.ones(counts.shape[1])), np.diff(counts.indptr))
        counts.data = weights
        return counts

    def name(self, column: int) -> str:
        parts = [column] if column < len(self.words) else self.pairs[column - len(self.words)]
        return " ".join(self.words[int(part)] for part in parts)

    def save(self, folder: Path) -> None:
        self.words.to_frame("word").write_parquet(folder / "words.parquet")
        np.savez(folder / "vocabulary.npz", pairs=self.pairs, idf=self.idf)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "vocabulary.npz") as arrays:
            return cls(pl.read_parquet(folder / "words.parquet", glob=False)["word"], arrays["pairs"], arrays["idf"])

    @cached_property
    def _index(self) -> pl.Expr:
        word = pl.col("word").cast(pl.Enum(self.words), strict=False)
        return word.to_physical().cast(pl.Int32).fill_null(len(self.words))

    @cached_property
    def _pair_columns(self) -> sparse.csr_array:
        """Each pair's column, by its two words. The last row and column stand for unknown words."""
        size = len(self.words) + 1
        columns = np.arange(len(self.words), len(self.idf), dtype=np.int32)
        return sparse.csr_array((columns, (self.pairs[:, 0], self.pairs[:, 1])), shape=(size, size))

    @cached_property
    def _common_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word's rank, and `_pair_columns` by two ranks. The rarer words share the last rank, which gives -1."""
        common = np.argsort(self.idf[: len(self.words)], kind="stable")[:COMMON_WORDS]
        ranks = np.full(len(self.words) + 1, len(common), dtype=np.int32)
        ranks[common] = np.arange(len(common))
        return ranks, np.pad(self._pair_columns[common][:, common].toarray(), (0, 1), constant_values=-1)

    @cached_property
    def _fingerprint(self) -> bytes:
        """Equal for equal vocabularies, so that predictors loaded apart still share their features."""
        return hashlib.sha256(" ".join(self.words).encode() + self.pairs.tobytes() + self.idf.tobytes()).digest()


def _held_by(term: np.ndarray, record: np.ndarray, records: int, fewest: int) -> tuple[np.ndarray, np.ndarray]:
    """The terms that at least `fewest` records hold, in order, and how many hold each."""
    held = np.sort(term * records + record)
    once_each = held[np.diff(held, prepend=-1) > 0] // max(records, 1)
    starts = np.flatnonzero(np.diff(once_each, prepend=-1))
    counts = np.diff(starts, append=len(once_each))
    return once_each[starts[counts >= fewest]], counts[counts >= fewest]


def _tokens(inputs: Inputs) -> Tokens:
    return inputs.once("tokens", lambda: tokenise(inputs.narrative))
