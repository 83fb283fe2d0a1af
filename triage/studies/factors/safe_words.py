"""Which words of the narratives may be printed. A word is taken for a name until something shows that it is not."""

from collections.abc import Iterable
from importlib.resources import files

import polars as pl

from triage.data.text import composed
from triage.studies.factors.text import MIN_NARRATIVES

_BEFORE_A_NAME = ["mr", "mrs", "ms", "dr", "ofc", "sgt", "officer", "trooper", "deputy", "named", "witness", "owner"]
_AFTER_A_NAME = ["said", "stated", "states", "advised", "told", "responded", "investigated"]


def safe_words(narratives: pl.Series, stated: Iterable[str]) -> set[str]:
    """Listed crash words, the `stated` ones, and those that the narratives write as they would not write a name.

    Such a word is mostly in lower case, in narratives that use both cases, and mostly not where a name would stand.
    """
    text, word = pl.col("text"), pl.col("word")
    cased = narratives.to_frame("text").select(composed(text))
    cased = cased.filter(text.str.contains(r"\p{Lu}"), text.str.contains(r"\p{Ll}")).with_row_index("row")
    written = cased.select("row", written=text.str.extract_all(r"\w+")).explode("written", empty_as_null=False)
    written = written.with_columns(word=pl.col("written").str.to_lowercase())
    cues = [(step, _BEFORE_A_NAME) for step in (1, 2)] + [(step, _AFTER_A_NAME) for step in (-1, -2)]
    near_cue = pl.any_horizontal(word.shift(step).is_in(cue) & (pl.col("row").diff(step) == 0) for step, cue in cues)
    written = written.with_columns(is_plain=(pl.col("written") == word) & ~near_cue.fill_null(False))
    usage = written.group_by("word").agg(
        share=pl.mean("is_plain"), narratives=pl.col("row").filter("is_plain").n_unique()
    )
    plain = usage.filter(pl.col("share") > 0.5, pl.col("narratives") >= MIN_NARRATIVES)["word"]
    return {*plain, *_crash_words(), *map(str.lower, stated)}


def _crash_words() -> set[str]:
    """Each listed word, with its regular endings."""
    found = set()
    for word in (files(__package__) / "crash_words.txt").read_text(encoding="utf-8").split():
        stems = (word, word.removesuffix("e"), word + word[-1])
        found |= {word, f"{word}s", *(stem + ending for stem in stems for ending in ("ed", "ing"))}
    return found
