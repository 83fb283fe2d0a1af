"""A small convolutional network that scores each word of a sentence in its context.

A word's vector is made from its character n-grams, as in fastText, so a misspelt word lands near the right one. All
weights and activations are whole numbers whose sums fit a float32 exactly. So no batch or BLAS can change a score.
"""

import re
import unicodedata
from base64 import urlsafe_b64decode
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from itertools import filterfalse, groupby, pairwise
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from triage.leakage.run_together import parted

WORD = r"\s*(?:(?:\\[nrNR])+|\w+|[^\w\s])\s*"
"""A word or a mark with its spaces, so that a sentence is its words end to end. Some exports spell a line break out."""
LONGEST_WORD = 60
UNIT, LIMIT = 32, 500
"""An activation of 1 is stored as UNIT, and none is beyond LIMIT."""
CHUNK = 2048
_GAP = "\ufdd6"  # Unicode reserves it for use inside a program, and sentences have been cleared of such marks.
REMEMBERED_WORDS = 50_000


def normal_form(word: str) -> str:
    """Lower case, without accents, and with 0 for every digit."""
    letters = unicodedata.normalize("NFKD", word.strip()[:LONGEST_WORD]).lower()
    if letters.startswith(("\\n", "\\r")):
        return "."
    return re.sub(r"\d", "0", "".join(filterfalse(unicodedata.combining, letters)))


def subwords(form: str) -> list[str]:
    """The whole word, its consonants (which most misspellings keep), and its runs of three to five characters."""
    marked = f"<{form}>"
    consonants = "".join(letter for letter, _ in groupby(form[:1] + re.sub("[aeiou]", "", form[1:])))
    runs = [marked[start : start + size] for size in (3, 4, 5) for start in range(len(marked) - size + 1)]
    return list(dict.fromkeys([marked, f"#{consonants}", *runs]))


def without_caches(model: BaseModel) -> dict[str, Any]:
    """A model's state for pickling. A worker sends its fitted control back, and a cache of words cannot travel."""
    fields = {name: getattr(model, name) for name in type(model).model_fields}
    return BaseModel.__getstate__(model) | {"__dict__": fields}


class Matrix(BaseModel, frozen=True, extra="forbid"):
    """Rows of 8-bit weights, and what one step of them is worth."""

    rows: int
    step: float
    weights: str
    """In URL-safe base64."""

    @cached_property
    def array(self) -> np.ndarray:
        return np.frombuffer(urlsafe_b64decode(self.weights), np.int8).reshape(self.rows, -1).astype(np.float32)


class Layer(BaseModel, frozen=True, extra="forbid"):
    """It reads each word with those `dilation` places before and after it."""

    dilation: int
    matrix: Matrix
    bias: tuple[int, ...]

    def products(self, hidden: np.ndarray) -> np.ndarray:
        """(3, words, outputs): what each word gives to the word after it, to itself, and to the word before it."""
        return hidden @ self.matrix.array.reshape(3, hidden.shape[1], -1)

    def outputs(self, products: np.ndarray) -> np.ndarray:
        before, total, after = products
        total[self.dilation :] += before[: -self.dilation]
        total[: -self.dilation] += after[self.dilation :]
        total *= self.matrix.step
        total += np.array(self.bias, np.float32)
        return np.rint(total, out=total)


class Tagger(BaseModel, frozen=True, extra="forbid"):
    subwords: str
    """The subword of each row of `embedding`, with spaces between them."""
    embedding: Matrix
    layers: tuple[Layer, ...]
    """Residual layers, and then the one that gives the scores."""

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    def words(self, sentences: pl.Series) -> tuple[pl.Series, np.ndarray]:
        """The sentences' words end to end, with those that ran together parted, and the number of each's sentence."""
        split = sentences.str.extract_all(WORD)
        words, sentence = split.explode(empty_as_null=False), np.repeat(np.arange(len(split)), split.list.len())
        several = {word: parts for word in words.unique().to_list() if len(parts := self.parts(word)) > 1}
        if not several:
            return words, sentence
        split = words.replace(list(several), [_GAP.join(parts) for parts in several.values()]).str.split(_GAP)
        return split.explode(empty_as_null=False), np.repeat(sentence, split.list.len())

    def scores(self, words: pl.Series, sentence: np.ndarray) -> np.ndarray:
        """(words, heads) log-odds in UNITs. `sentence` numbers each word's sentence, from 0."""
        distinct = words.unique()
        known = (self.vector(word.strip().lower()) for word in distinct.to_list())
        vectors = np.stack([*known, np.zeros_like(self.embedding.array[0])])
        # Blank places between sentences keep each from seeing the next.
        blank, gap = len(distinct), max(layer.dilation for layer in self.layers)
        places = np.arange(len(words)) + gap * sentence
        codes = np.full(places[-1] + 1, blank)
        codes[places] = words.cast(pl.Enum(distinct)).to_physical().to_numpy()
        reach, chunks = sum(layer.dilation for layer in self.layers), []
        first_products = self.layers[0].products(vectors)  # These depend on the word alone.
        for start in range(0, len(codes), CHUNK):
            first = max(start - reach, 0)
            window = codes[first : start + CHUNK + reach]
            hidden, products = vectors.take(window, axis=0), first_products.take(window, axis=1)
            chunks.append(self._forward(hidden, products, np.flatnonzero(window == blank))[start - first :][:CHUNK])
        return np.concatenate(chunks).take(places, axis=0).astype(np.int64)

    def _forward(self, hidden: np.ndarray, products: np.ndarray, blanks: np.ndarray) -> np.ndarray:
        for layer, following in pairwise(self.layers):
            change = layer.outputs(products)
            # NumPy clips in half the time that it takes for a maximum or a minimum.
            hidden += change.clip(0, np.inf, out=change)
            hidden.clip(-np.inf, LIMIT, out=hidden)
            hidden[blanks] = 0
            products = following.products(hidden)
        return self.layers[-1].outputs(products)

    @cached_property
    def parts(self) -> Callable[[str], list[str]]:
        """From a word to the words that ran together in it."""
        known = frozenset(re.findall("<([a-z]+)>", self.subwords))
        return lru_cache(REMEMBERED_WORDS)(partial(parted, known=known))

    @cached_property
    def vector(self) -> Callable[[str], np.ndarray]:
        """From a word to its vector, in UNITs."""
        rows = {subword: row for row, subword in enumerate(self.subwords.split(" "))}

        @lru_cache(REMEMBERED_WORDS)
        def vector(word: str) -> np.ndarray:
            parts = subwords(normal_form(word))
            total = self.embedding.array[[rows[part] for part in parts if part in rows]].sum(axis=0)
            return np.rint(total * (self.embedding.step * UNIT / len(parts) ** 0.5)).clip(-LIMIT, LIMIT)

        return vector
