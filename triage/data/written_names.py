"""Finds the words that a set of narratives mostly writes as names, such as an officer's or a street's."""

from collections.abc import Iterable

import polars as pl

TITLES = ["mr", "mrs", "ms", "dr", "ofc", "sgt", "officer", "trooper", "deputy", "named", "witness", "owner"]
"""Words that a person's name follows."""
_AFTER_A_TITLE = rf"(?i)\b(?:{'|'.join(TITLES)})\W+\w+(?:\W+\w+)?"
# The start of a sentence has a capital anyway, so there must be a word or a comma before it.
_CAPITALISED = r"[\p{Ll},](?: \p{Lu}\.?)*(?: \p{Lu}\p{Ll}+)+"


def written_as_names(words: Iterable[str], narratives: pl.Series) -> set[str]:
    """Those of these lower-case words that, in half the narratives that hold them, follow a title or have a capital."""
    table, text = narratives.to_frame("text").with_row_index("row"), pl.col("text")
    spans = pl.concat_list(text.str.extract_all(_AFTER_A_TITLE), text.str.extract_all(_CAPITALISED))
    # Each span starts with its cue, which is no part of the name.
    named = table.select("row", word=spans).explode("word", empty_as_null=False)
    named = named.with_columns(pl.col("word").str.to_lowercase().str.replace(r"^(\w+|,)", "").str.extract_all(r"\w+"))
    named = named.explode("word", empty_as_null=False).filter(pl.col("word").is_in(set(words))).unique()
    lower = narratives.str.to_lowercase()
    return {
        word
        for word, as_a_name in named.group_by("word").len().rows()
        if 2 * as_a_name >= lower.str.contains(rf"\b{word}\b").sum()
    }
