"""Whether a narrative was cut off. A missing full stop alone shows nothing, as many officers leave it out."""

from itertools import accumulate

import polars as pl

SAMPLED_NARRATIVES = 2_000
FEWEST_USES, MOST_ENDINGS = 10, 0.005
"""A word is known after so many uses, and ends no sentence if at most this share of them did."""
FIELD_WIDTHS = [250, 254, 255, 256, 500, 512, 1000, 1024, 2000, 2048, 4000]
"""Where databases and exports often cut a text."""
_LONGEST_WORD = 30


def is_unfinished(text: pl.Expr) -> pl.Expr:
    return ~text.str.contains(r"""[.!?。]["'”’)\]\s]*$""")


def breaks_off(text: pl.Expr, shortest: float, endings: list[str]) -> pl.Expr:
    """It has no final stop, and besides is very short, just fills a field, or has one of the open `endings`."""
    length = text.str.len_chars()
    ending = text.str.tail(_LONGEST_WORD).str.extract(r"(\w+|\W)$").str.to_lowercase()
    return is_unfinished(text) & ((length < shortest) | length.is_in(FIELD_WIDTHS) | ending.is_in(endings))


def open_endings(narratives: pl.Series) -> list[str]:
    """Marks that lead on, and the words and beginnings of words that end no sentence, such as "the" and "roadw"."""
    sample = narratives.gather_every(1 + len(narratives) // SAMPLED_NARRATIVES).str.to_lowercase() + "."
    uses = sample.str.extract_all(r"\w+[.!?]?").explode(empty_as_null=False).alias("use").value_counts()
    word, count = pl.col("use").str.strip_chars_end(".!?"), pl.col("count")
    words = uses.group_by(word=word).agg(uses=count.sum(), endings=count.filter(word != pl.col("use")).sum())
    known = words.filter(pl.col("uses") >= FEWEST_USES, pl.col("word").str.contains(r"^\pL+$"))["word"]
    closing = words.filter(pl.col("endings") > MOST_ENDINGS * pl.col("uses"))["word"]
    beginnings = {beginning for whole in known for beginning in accumulate(whole)}
    return [*",;:(", *sorted(beginnings.difference(closing))]
