"""People's names, kept out of keywords and topics. A word is taken for a name until something shows that it is not.

crash_words.txt lists the words of roads and vehicles, and name_words.txt the common words that are also names.
"""

from collections.abc import Collection, Iterable
from importlib.resources import files

import polars as pl

from triage.data.text import composed
from triage.data.written_names import TITLES
from triage.studies.factors.text import MIN_NARRATIVES

_AFTER_A_NAME = ["said", "stated", "states", "advised", "told", "responded", "investigated"]
_BEFORE_A_THING = ["a", "an", "the", "its", "same", "left", "right", "center", "centre", "middle", "turn", "heavy"]
_AT_ONCE = 50_000


def ordinary_words(narratives: pl.Series) -> set[str]:
    """The words that these narratives mostly write as they would not write a name. Only mixed-case ones can tell."""
    usage = (
        _occurrences(narratives)
        .filter("is_mixed_case")
        .group_by("word")
        .agg(share=pl.mean("is_ordinary"), narratives=pl.col("row").filter("is_ordinary").n_unique())
    )
    mostly_ordinary = usage.filter(pl.col("share") > 0.5, pl.col("narratives") >= MIN_NARRATIVES)
    return set(mostly_ordinary["word"]) - _listed("name_words.txt")


def without_names(narratives: pl.Series, ordinary: Collection[str], stated: Iterable[str]) -> pl.Series:
    """Each narrative as just those of its words that are no name.

    The user's `stated` words stay, and so do crash words. An `ordinary` word, or a crash word that is also a name,
    stays only where it is written as an ordinary one: "the left lane" counts, and "Officer Lane" does not.
    """
    crash_words, word = _crash_words(), pl.col("word")
    always = (crash_words - _listed("name_words.txt")) | set(map(str.lower, stated))
    is_kept = word.is_in(always) | (word.is_in({*ordinary, *crash_words}) & pl.col("is_ordinary"))
    kept = []
    for start in range(0, len(narratives), _AT_ONCE):
        by_row = _occurrences(narratives.slice(start, _AT_ONCE)).group_by("row", maintain_order=True)
        kept.append(by_row.agg(word.filter(is_kept).str.join(" "))["word"])
    return pl.concat(kept).rename(narratives.name)


def _occurrences(narratives: pl.Series) -> pl.DataFrame:
    """A row for each word of each narrative, and one with no word for a narrative that has none."""
    text, word = pl.col("text"), pl.col("word")
    words = (
        narratives.to_frame("text")
        .select(composed(text))
        .select(
            is_mixed_case=text.str.contains(r"\p{Lu}") & text.str.contains(r"\p{Ll}"),
            written=text.str.extract_all(r"\w+"),
        )
        .with_row_index("row")
        .explode("written", empty_as_null=True)
        .with_columns(word=pl.col("written").str.to_lowercase())
    )

    def stands(places_back: int, among: list[str]) -> pl.Expr:
        return (word.shift(places_back).is_in(among) & (pl.col("row").diff(places_back) == 0)).fill_null(False)

    is_near_cue = stands(1, TITLES) | stands(2, TITLES)
    is_near_cue |= stands(-1, _AFTER_A_NAME) | stands(-2, _AFTER_A_NAME)
    looks_ordinary = pl.when("is_mixed_case").then(pl.col("written") == word).otherwise(stands(1, _BEFORE_A_THING))
    return words.with_columns(is_ordinary=looks_ordinary & ~is_near_cue)


def _crash_words() -> set[str]:
    """Each listed word, with its regular endings."""
    found = set()
    for word in _listed("crash_words.txt"):
        stems = (word, word.removesuffix("e"), word + word[-1])
        found |= {word, f"{word}s", *(stem + ending for stem in stems for ending in ("ed", "ing"))}
    return found


def _listed(name: str) -> set[str]:
    return set((files(__package__) / name).read_text(encoding="utf-8").split())
