"""The words and themes of one group's narratives: TF-IDF keywords, and LDA topics chosen by coherence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer

from triage.data.text import tokenise
from triage.errors import InputError

MIN_NARRATIVES, MAX_SHARE = 5, 0.5
TOP_WORDS = 10
# scikit-learn's list holds these, which describe crashes.
_STOP_WORDS = ENGLISH_STOP_WORDS - {"front", "back", "side", "fire", "top", "bottom"}


@dataclass(frozen=True)
class Words:
    counts: sparse.csr_array
    """(narratives, words)"""
    names: np.ndarray


@dataclass(frozen=True)
class Topics:
    words: list[list[str]]
    """The leading words of each topic, the largest topic first."""
    shares: np.ndarray
    """(narratives, topics)"""
    coherence: dict[int, float]
    """The mean NPMI for each number of topics tried."""


def count_words(narratives: pl.Series, training: np.ndarray, stop_words: Sequence[str] = ()) -> Words:
    """Counts of the words in five training narratives or more. A token with a digit or underscore is no word."""
    tokens = tokenise(narratives)
    word = pl.col("word")
    found = pl.DataFrame({"word": tokens.words, "record": tokens.record}).filter(
        word.str.contains(r"^[^\d_]{2,}$"), ~word.is_in([*_STOP_WORDS, *map(str.lower, stop_words)])
    )
    support = found.filter(training[found["record"].to_numpy()]).group_by("word").agg(pl.col("record").n_unique())
    names = support.filter(pl.col("record") >= MIN_NARRATIVES)["word"].sort()
    found = found.join(names.to_frame().with_row_index("column"), on="word")
    cells = found["record"].to_numpy(), found["column"].to_numpy().astype(np.int32)
    return Words(sparse.csr_array((np.ones(len(found)), cells), (len(narratives), len(names))), names.to_numpy())


def keywords(words: Words, count: int) -> pl.DataFrame:
    """The words of highest mean TF-IDF weight, with idf = ln((1 + n) / (1 + df)) + 1 and rows of unit length."""
    weight = np.asarray(TfidfTransformer().fit_transform(words.counts).mean(axis=0)).ravel()
    table = pl.DataFrame({"word": list(words.names), "weight": weight, "narratives": (words.counts > 0).sum(axis=0)})
    return table.sort("weight", "word", descending=[True, False]).head(count)


def fit_topics(words: Words, training: np.ndarray, tried: Sequence[int], sample: int, seed: int) -> Topics:
    """LDA on at most `sample` training narratives, for each number of topics; the most coherent is kept."""
    rows = np.flatnonzero(training & (words.counts.sum(axis=1) > 0))
    useful = np.flatnonzero((words.counts[rows] > 0).sum(axis=0) <= MAX_SHARE * len(rows))
    if len(useful) < TOP_WORDS:
        raise InputError(
            f"Only {len(useful)} words are in at least {MIN_NARRATIVES} narratives and at most half of them, too few "
            "for topics. Set text.topics to [], join small groups, or list more words in text.safe_words."
        )
    return topics_of(Words(words.counts[:, useful], words.names[useful]), rows, tried, sample, seed)


def topics_of(words: Words, rows: np.ndarray, tried: Sequence[int], sample: int, seed: int) -> Topics:
    learnt = words.counts[np.random.default_rng(seed).permutation(rows)[:sample]]
    models = {count: _lda(count, seed).fit(learnt) for count in tried}
    leaders = {count: np.argsort(-model.components_, kind="stable")[:, :TOP_WORDS] for count, model in models.items()}
    present = sparse.csc_array(words.counts[rows] > 0, dtype=float)
    coherence = {count: float(np.mean([npmi(present[:, top]) for top in tops])) for count, tops in leaders.items()}
    best = max(coherence, key=coherence.__getitem__)
    order = np.argsort(-models[best].components_.sum(axis=1))
    shares = models[best].transform(words.counts)[:, order]
    return Topics(words.names[leaders[best][order]].tolist(), shares, coherence)


def npmi(present: Any) -> float:
    """The mean, over pairs of columns, of ln(p_ab / (p_a·p_b)) / −ln p_ab: −1 if never together, 1 if always."""
    joint = (present.T @ present).toarray() / present.shape[0]
    first, second = np.triu_indices(len(joint), 1)
    together = joint[first, second]
    with np.errstate(divide="ignore", invalid="ignore"):
        value = np.log(together / (joint[first, first] * joint[second, second])) / -np.log(together)
    return float(np.select([together == 0, together == 1], [-1, 1], value).mean())


def _lda(topics: int, seed: int) -> LatentDirichletAllocation:
    """Both Dirichlet priors are 1 / topics by default."""
    return LatentDirichletAllocation(
        topics, max_iter=15, max_doc_update_iter=20, mean_change_tol=0.01, random_state=seed
    )
