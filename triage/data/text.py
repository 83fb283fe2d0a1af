"""The one tokeniser. Mining, training and scoring all read narratives through it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

_SPACE = ord(" ")
_FOLD_ASCII = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else _SPACE for byte in bytes(range(256)).lower()
)


def composed(text: pl.Expr) -> pl.Expr:
    """Accents that are stored apart joined to their letters, which they would otherwise part from their word."""
    beyond_ascii = pl.when(text.str.len_bytes() > text.str.len_chars()).then(text)
    apart = pl.when(beyond_ascii.str.contains(r"[\u0300-\u036f]")).then(text)
    return pl.coalesce(apart.str.normalize("NFC"), text)


@dataclass(frozen=True)
class Tokens:
    """The words of many narratives, end to end and dictionary-encoded, with the record that each came from."""

    dictionary: pl.Series
    codes: np.ndarray
    """Each word's place in `dictionary`. Work on a word is done once there, and then taken by these."""
    record: np.ndarray
    records: int

    @cached_property
    def words(self) -> pl.Series:
        return self.dictionary.gather(self.codes)

    def alphabetical(self) -> tuple[pl.Series, np.ndarray]:
        """The distinct words in order, and each word's place among them. Neither depends on the records' order."""
        is_used = np.bincount(self.codes, minlength=len(self.dictionary)) > 0
        distinct = self.dictionary.filter(is_used).unique().sort()
        places = self.dictionary.cast(pl.Enum(distinct), strict=False).to_physical().fill_null(0).cast(pl.Int64)
        return distinct, places.to_numpy().take(self.codes)

    def replacing(self, rows: np.ndarray, others: Self) -> "Tokens":
        """These tokens with `others` for the records in `rows`, whose words then come last."""
        stays = np.ones(self.records, dtype=bool)
        stays[rows] = False
        kept = stays.take(self.record)
        return Tokens(
            pl.concat([self.dictionary, others.dictionary]),
            np.concatenate([self.codes[kept], others.codes + len(self.dictionary)]),
            np.concatenate([self.record[kept], rows.take(others.record)], dtype=np.int32),
            self.records,
        )


def tokenise(narratives: pl.Series) -> Tokens:
    """Lower-case runs of letters, digits and underscores."""
    import pyarrow as pa
    import pyarrow.compute as pc

    folded, text_ends = _folded(narratives)
    # Each piece is a word, or nothing, and one space. Arrow reads them where they lie, given their offsets.
    is_offset = np.ones(len(folded) + 1, dtype=bool)
    np.equal(np.frombuffer(folded, np.uint8), _SPACE, out=is_offset[1:])
    offsets = np.flatnonzero(is_offset)
    pieces = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(folded))
    encoded = pieces.dictionary_encode()
    dictionary = pl.Series(narratives.name, pc.ascii_rtrim(encoded.dictionary, " "))
    codes = encoded.indices.to_numpy()
    pieces_in_each = np.diff(np.searchsorted(offsets, text_ends), prepend=0)
    record = np.repeat(np.arange(len(narratives), dtype=np.int32), pieces_in_each)
    if (nothing := pc.index(encoded.dictionary, " ").as_py()) >= 0:
        is_word = codes != nothing
        codes, record = codes[is_word], record[is_word]
    return Tokens(dictionary, codes, record, len(narratives))


def _folded(narratives: pl.Series) -> tuple[bytes, np.ndarray]:
    """All the text in lower case, with a space for each mark and after each narrative, and where each one ends."""
    texts = pl.concat([narratives.cast(pl.String).fill_null(""), pl.Series([""])])
    lengths = texts.str.len_bytes().to_numpy()
    # Unicode's rules are slow, so they are kept for the texts that need them. The rest are folded byte by byte.
    if len(rows := np.flatnonzero(lengths > texts.str.len_chars().to_numpy())):
        texts.scatter(rows, texts[rows].str.to_lowercase().str.replace_all(r"[^\w ]", " "))
        lengths = texts.str.len_bytes().to_numpy()
    ends = np.cumsum(lengths[:-1] + 1, dtype=np.int64)
    return texts.str.join(" ").cast(pl.Binary).item().translate(_FOLD_ASCII), ends
