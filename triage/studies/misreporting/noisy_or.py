"""NoisyOR: each term is an independent chance that a narrative deserves the flag (BTSCRP Research Report 19)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse

from triage.data.text import Tokens, tokenise
from triage.leakage.mining import MAX_CODES, coded_words, packed_phrases, spelt_phrase
from triage.studies.misreporting.config import Model

BATCH = 25_000
NEGATIONS = ("no", "not", "never", "without", "denied", "denies", "negative", "nor", "neither")
NEGATED_WORDS = 4


def term_probability(flagged: ArrayLike, unflagged: ArrayLike) -> np.ndarray:
    """From a term's occurrences in flagged and in unflagged narratives."""
    return np.add(flagged, 1) / (np.add(flagged, unflagged) + 2)


def evidence(probability: ArrayLike) -> np.ndarray:
    """-ln(1 - p). It adds up over terms, and still ranks narratives whose scores round to 1."""
    return -np.log1p(np.negative(probability))


def score(total_evidence: ArrayLike) -> np.ndarray:
    return -np.expm1(np.negative(total_evidence))


def reaches(scores: np.ndarray, cutoff: float) -> np.ndarray:
    return scores >= cutoff - 1e-12  # A lone term at the cut-off counts, whatever the logarithms round to.


@dataclass(frozen=True)
class NoisyOr:
    terms: pl.DataFrame
    """`term`, its occurrences in `flagged` and `unflagged` narratives, the `narratives` that hold it, and `p`."""
    negation: bool = False

    @classmethod
    def fit(cls, narratives: pl.Series, flag: np.ndarray, options: Model) -> "NoisyOr":
        """Keeps the terms that pass the loosest of the options' filters."""
        # A term that no flagged narrative holds has p under a half, so only their words need counting.
        known = [tokens.words.unique() for _, tokens in _batches(narratives.filter(flag), options.negation)]
        vocabulary = pl.concat([pl.Series(dtype=pl.String), *known]).unique().sort().head(MAX_CODES)
        sums = pl.col("flagged", "unflagged", "narratives").sum()
        counts: dict[int, list[pl.DataFrame]] = {length: [] for length in range(1, options.longest + 1)}
        for start, tokens in _batches(narratives, options.negation):
            words = coded_words(tokens, vocabulary).with_columns(flag=flag[start:][tokens.record])
            for length, parts in counts.items():
                counted = packed_phrases(words, length).group_by("gram")
                flagged, unflagged = pl.col("flag").sum(), (~pl.col("flag")).sum()
                part = counted.agg(flagged=flagged, unflagged=unflagged, narratives=pl.col("record").n_unique())
                parts.append(part.collect())
        terms = pl.concat(
            pl.concat(parts)
            .group_by("gram")
            .agg(sums)
            .filter(pl.col("flagged") > 0, pl.col("narratives") >= min(options.min_narratives))
            .select(spelt_phrase(vocabulary, length).alias("term"), "flagged", "unflagged", "narratives")
            for length, parts in counts.items()
        )
        balance = flag.sum() / (~flag).sum() if options.balanced else 1
        terms = terms.with_columns(p=term_probability(terms["flagged"], terms["unflagged"].to_numpy() * balance))
        kept = terms.filter(pl.col("p") >= min(options.min_probability))
        return cls(kept.sort("p", "term", descending=[True, False]), options.negation)

    def occurrences(self, narratives: pl.Series) -> sparse.csr_array:
        """(narratives, terms)."""
        if self.terms.is_empty() or narratives.is_empty():
            return sparse.csr_array((len(narratives), len(self.terms)))
        own = tokenise(self.terms["term"])
        vocabulary, lengths = own.words.unique().sort(), np.bincount(own.record)
        spelt = coded_words(own, vocabulary).with_columns(length=lengths[own.record])
        grams = {
            length: packed_phrases(spelt.filter(length=length), length).select("gram", term="record").collect()
            for length in np.unique(lengths).tolist()
        }
        blocks = []
        for _, tokens in _batches(narratives, self.negation):
            words = coded_words(tokens, vocabulary)
            found = pl.concat(
                packed_phrases(words, length).join(terms.lazy(), "gram").select("record", "term").collect()
                for length, terms in grams.items()
            )
            cells = np.ones(len(found)), tuple(found.to_numpy().T)
            blocks.append(sparse.csr_array(cells, shape=(tokens.records, len(self.terms))))
        return sparse.vstack(blocks, format="csr")

    @property
    def weights(self) -> np.ndarray:
        """Times `occurrences`, each narrative's evidence."""
        return evidence(self.terms["p"].to_numpy())

    def passing(self, min_probability: float, min_narratives: int) -> np.ndarray:
        return ((self.terms["p"] >= min_probability) & (self.terms["narratives"] >= min_narratives)).to_numpy()

    def triggers(self, occurrences: sparse.csr_array, most: int = 5) -> pl.Series:
        """Each narrative's strongest terms."""
        names, rows = self.terms["term"].to_list(), np.split(occurrences.indices, occurrences.indptr[1:])[:-1]
        return pl.Series(["; ".join(names[term] for term in sorted(row)[:most]) for row in rows], dtype=pl.String)


def tuning_grid(model: NoisyOr, narratives: pl.Series, flag: np.ndarray, options: Model) -> pl.DataFrame:
    """How each filter and cut-off does on narratives that the model has not seen, the best first."""
    occurrences, rows = model.occurrences(narratives), []
    for probability, support in product(options.min_probability, options.min_narratives):
        total = occurrences @ (model.weights * model.passing(probability, support))
        setting = {"min_probability": probability, "min_narratives": support}
        rows += [setting | performance(score(total), flag, cutoff) for cutoff in options.cutoff]
    return pl.DataFrame(rows, infer_schema_length=None).sort("f_score", descending=True, maintain_order=True)


def performance(scores: np.ndarray, flag: np.ndarray, cutoff: float) -> dict[str, float | None]:
    called = reaches(scores, cutoff)
    right, chosen, flagged = int((called & flag).sum()), int(called.sum()), int(flag.sum())
    figures = {"precision": right / chosen if chosen else None, "recall": right / flagged}
    return {"cutoff": cutoff, **figures, "f_score": 2 * right / (chosen + flagged), "accuracy": (called == flag).mean()}


def _batches(narratives: pl.Series, negation: bool) -> Iterator[tuple[int, Tokens]]:
    for start in range(0, len(narratives), BATCH):
        tokens = tokenise(narratives.slice(start, BATCH))
        yield start, _negated(tokens) if negation else tokens


def _negated(tokens: Tokens) -> Tokens:
    """The words after a negation become terms of their own, so "no alcohol" is learnt apart from "alcohol"."""
    word, record = pl.col("word"), pl.col("record")
    behind = (word.is_in(NEGATIONS).shift(at) & (record.shift(at) == record) for at in range(1, NEGATED_WORDS + 1))
    marked = pl.when(pl.any_horizontal(behind)).then("not_" + word).otherwise(word)
    words = pl.DataFrame({"word": tokens.words, "record": tokens.record}).select(marked).to_series()
    return replace(tokens, dictionary=words, codes=np.arange(len(words)))
