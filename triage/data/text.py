"""The one tokeniser. Mining, training and scoring all read narratives through it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

# Punctuation is rare and words are many, so blanking it and splitting beats matching each word.
_PIECES = pl.col("text").fill_null("").str.to_lowercase().str.replace_all(r"[^\w ]", " ").str.split(" ")


def composed(text: pl.Expr) -> pl.Expr:
    """Accents that are stored apart joined to their letters, which they would otherwise part from their word."""
    beyond_ascii = pl.when(text.str.len_bytes() > text.str.len_chars()).then(text)
    apart = pl.when(beyond_ascii.str.contains(r"[\u0300-\u036f]")).then(text)
    return pl.coalesce(apart.str.normalize("NFC"), text)


@dataclass(frozen=True)
class Tokens:
    """The words of many narratives, end to end, with the record that each came from."""

    words: pl.Series
    record: np.ndarray
    records: int


def tokenise(narratives: pl.Series) -> Tokens:
    """Lower-case runs of letters, digits and underscores."""
    pieces = narratives.to_frame("text").select(_PIECES).to_series().alias(narratives.name)
    words = pieces.explode(empty_as_null=False)
    record = np.repeat(np.arange(len(narratives), dtype=np.int32), pieces.list.len().to_numpy())
    present = words.str.len_bytes() > 0
    return Tokens(words.filter(present), record[present.to_numpy()], len(narratives))
