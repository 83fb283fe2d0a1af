"""A quick test that spares the reader most sentences, because none of their words could tell of an outcome."""

import math
import re
from collections.abc import Collection
from functools import lru_cache

import numpy as np
import polars as pl
from pydantic import BaseModel

from triage.data.text import Tokens
from triage.leakage.tagger import REMEMBERED_WORDS, UNIT, Tagger

ENOUGH = 1000
"""A text is read once its words' weights add up to this. They are whole numbers, so that every batch gives one sum."""
_LETTERS = re.compile(r"[^\W\d_]+")


class Alarm(BaseModel, frozen=True, extra="forbid"):
    """A noisy-OR model of a sentence: each word, by its vector alone, has some hazard of making it an outcome."""

    weights: tuple[float, ...]
    bias: float
    threshold: float
    """The sum of hazards from which a sentence is read."""

    def weight(self, vector: np.ndarray) -> int:
        log_odds = math.fsum(vector * self.weights) / UNIT + self.bias
        return round(min(np.logaddexp(0, log_odds) / self.threshold, 1) * ENOUGH)


class Sieve:
    """No word weighs less than nothing, so a narrative that is passed over holds no sentence that would be read."""

    def __init__(self, plain_words: Collection[str], alarm: Alarm | None, tagger: Tagger) -> None:
        self._plain_words, self._alarm, self._tagger = frozenset(plain_words), alarm, tagger
        self._weight = lru_cache(REMEMBERED_WORDS)(self._weigh)

    def worth_reading(self, tokens: Tokens) -> np.ndarray:
        """A mask of the records."""
        # Numbers and references are many, and the tagger takes all digits alike.
        forms = tokens.dictionary.str.replace_many(dict.fromkeys("123456789", "0"))
        distinct = forms.unique()
        weights = np.fromiter(map(self._weight, distinct.to_list()), np.int16, len(distinct))
        by_word = weights.take(forms.cast(pl.Enum(distinct)).to_physical().to_numpy()).take(tokens.codes)
        weighty = np.flatnonzero(by_word != 0)
        return np.bincount(tokens.record[weighty], by_word[weighty], minlength=tokens.records) >= ENOUGH

    def _weigh(self, word: str) -> int:
        if is_plain(word, self._plain_words):
            return 0
        if self._alarm is None:
            return ENOUGH
        parts = [part for part in self._tagger.parts(word) if not is_plain(part, self._plain_words)]
        return min(sum(self._alarm.weight(self._tagger.vector(part)) for part in parts), ENOUGH)


def is_plain(word: str, plain_words: frozenset[str]) -> bool:
    """Digits do not count, so "v1" is as plain as "v"."""
    return plain_words.issuperset(_LETTERS.findall(word))
