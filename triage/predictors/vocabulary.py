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
        every_word = tokens.words.unique().sort()
        word = pl.col("word").cast(pl.Enum(every_word)).to_physical().cast(pl.Int32)
        table = pl.DataFrame({"word": tokens.words, "record": tokens.record}).with_columns(word)
        following = pl.when(pl.col("record").shift(-1) == pl.col("record")).then(pl.col("word").shift(-1))

        def common(table: pl.DataFrame, *key: str) -> pl.DataFrame:
            return table.unique().group_by(*key).len().filter(pl.col("len") >= min_records).sort(*key)

        words = common(table, "word")
        pairs = common(table.with_columns(following=following).drop_nulls(), "word", "following")
        pairs = pairs.sort("len", descending=True, maintain_order=True).head(MAX_PAIRS)
        records = np.r_[words["len"].to_numpy(), pairs["len"].to_numpy()]
        return cls(
            every_word.gather(words["word"]),
            np.searchsorted(words["word"].to_numpy(), pairs.select("word", "following").to_numpy()).astype(np.int32),
            np.log((1 + tokens.records) / (1 + records)) + 1,
        )

    def transform(self, inputs: Inputs) -> sparse.csr_array:
        """Sublinear term frequency times idf, each row of unit length."""
        return inputs.once(("tfidf", self._fingerprint), lambda: self._weigh(self._counts(_tokens(inputs))))

    def _counts(self, tokens: Tokens) -> sparse.csr_array:
        unknown = len(self.words)
        word = tokens.words.cast(self._enum, strict=False).to_physical().cast(pl.Int32).fill_null(unknown).to_numpy()
        columns = np.full((len(word), 2), -1, dtype=np.int32)
        columns[:, 0] = np.where(word == unknown, -1, word)
        if len(word) > 1:
            following = np.where(tokens.record[1:] == tokens.record[:-1], word[1:], unknown)
            columns[:-1, 1] = self._pair_columns[word[:-1], following] - 1
        known = columns >= 0
        per_record = np.bincount(tokens.record, known.sum(axis=1), minlength=tokens.records)
        starts = np.r_[0, np.cumsum(per_record)].astype(np.int32)
        counts = sparse.csr_array((np.ones(starts[-1]), columns[known], starts), shape=(tokens.records, len(self.idf)))
        counts.sum_duplicates()
        return counts

    def _weigh(self, counts: sparse.csr_array) -> sparse.csr_array:
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        lengths = np.sqrt(counts.power(2) @ np.ones(counts.shape[1]))
        counts.data /= np.repeat(lengths, np.diff(counts.indptr))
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
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.words)

    @cached_property
    def _pair_columns(self) -> sparse.csr_array:
        """Each pair's column plus one, by its two words. The last row and column stand for unknown words."""
        size = len(self.words) + 1
        columns = np.arange(size, size + len(self.pairs), dtype=np.int32)
        return sparse.csr_array((columns, (self.pairs[:, 0], self.pairs[:, 1])), shape=(size, size))

    @cached_property
    def _fingerprint(self) -> bytes:
        """Equal for equal vocabularies, so that predictors loaded apart still share their features."""
        return hashlib.sha256(" ".join(self.words).encode() + self.pairs.tobytes() + self.idf.tobytes()).digest()


def _tokens(inputs: Inputs) -> Tokens:
    return inputs.once("tokens", lambda: tokenise(inputs.narrative))
