"""Phrases that give a class away, found by one-against-rest log-odds."""

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from triage.data.records import OutcomeClass
from triage.data.terms import refusal
from triage.data.text import Tokens, tokenise

LONGEST_PHRASE = 3
LEAST_COMPANY = 0.8
CLASSES = [outcome.name.lower() for outcome in OutcomeClass]
MAX_CODES = 2**21  # Three word codes fit in one 64-bit integer.


class MinedPhrase(BaseModel):
    """`support` counts the training records, of any class, that hold the phrase; `narratives` counts copies once."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    phrase: str
    severity: str
    support: int
    log_odds: float
    narratives: int = 0


def coded_words(tokens: Tokens, vocabulary: pl.Series) -> pl.DataFrame:
    """Each word's `code`, its place in a vocabulary of at most MAX_CODES words or null, and its `record`."""
    codes = tokens.dictionary.cast(pl.Enum(vocabulary), strict=False).to_physical().cast(pl.Int64)
    return pl.DataFrame({"code": codes.gather(tokens.codes), "record": tokens.record})


def packed_phrases(words: pl.DataFrame, length: int) -> pl.LazyFrame:
    """A row for each occurrence of a phrase of known words: `gram` packs its codes, beside the columns of `words`."""
    code, record = pl.col("code"), pl.col("record")
    packed = pl.sum_horizontal((code.shift(-at) * MAX_CODES**at for at in range(length)), ignore_nulls=False)
    return (
        words.lazy().with_columns(gram=packed).filter(pl.col("gram").is_not_null(), record == record.shift(1 - length))
    )


def spelt_phrase(vocabulary: pl.Series, length: int) -> pl.Expr:
    """The text of the column `gram`."""
    words = (pl.lit(vocabulary).gather(pl.col("gram") // MAX_CODES**at % MAX_CODES) for at in range(length))
    return pl.concat_str(words, separator=" ")


def count_phrases(tokens: Tokens, truth: np.ndarray, min_support: int, among: pl.Series | None = None) -> pl.DataFrame:
    """Each 1-3-gram held by `min_support` records or more: `phrase`, `support`, and its records in each class.

    `among` limits the words that a phrase may use.
    """
    frequent = tokens.words.rename("word").value_counts().filter(pl.col("count") >= min_support)
    if among is not None:
        frequent = frequent.filter(pl.col("word").is_in(among.implode()))
    vocabulary = frequent.top_k(MAX_CODES, by=["count", "word"])["word"]
    words = coded_words(tokens, vocabulary).with_columns(truth=truth[tokens.record])

    def counted(length: int) -> pl.LazyFrame:
        return (
            packed_phrases(words, length)
            .unique(["gram", "record"])
            .group_by("gram")
            .agg(support=pl.len(), **{name: (pl.col("truth") == level).sum() for level, name in enumerate(CLASSES)})
            .filter(pl.col("support") >= min_support)
            .select(spelt_phrase(vocabulary, length).alias("phrase"), "support", *CLASSES)
        )

    return pl.concat([counted(length).collect() for length in range(1, LONGEST_PHRASE + 1)])


def companion_phrases(narratives: pl.Series, cuttings: pl.Series, truth: np.ndarray, min_support: int) -> pl.DataFrame:
    """The counts of phrases that stand beside an outcome term in most of the narratives that hold them.

    `cuttings` is what each narrative loses, less the known outcome terms. A phrase of grammatical words alone,
    such as "there were", is left out: where it stands without a term, the sentence is about something else.
    """
    beside = count_phrases(tokenise(cuttings), truth, min_support)
    if beside.is_empty():
        return beside
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    grammar = pl.col("phrase").str.split(" ").list.eval(pl.element().is_in(ENGLISH_STOP_WORDS)).list.all()
    counts = count_phrases(tokenise(narratives), truth, min_support, among=beside["phrase"])
    company = counts.join(beside.select("phrase", beside="support"), on="phrase")
    return company.filter(~grammar, pl.col("beside") >= LEAST_COMPANY * pl.col("support")).drop("beside")


def log_odds(inside: np.ndarray, outside: np.ndarray, class_size: int, rest_size: int) -> np.ndarray:
    """The log odds ratio of holding a phrase, with half a record added to each cell (Haldane and Anscombe)."""
    return np.log((inside + 0.5) * (rest_size - outside + 0.5) / ((class_size - inside + 0.5) * (outside + 0.5)))


def strongest_phrases(counts: pl.DataFrame, truth: np.ndarray, per_class: int) -> list[MinedPhrase]:
    """Each class's most telling phrases. Ties go to the commoner phrase, then by the alphabet."""
    mined: list[MinedPhrase] = []
    for level, name in enumerate(CLASSES):
        size, inside = int((truth == level).sum()), counts[name].to_numpy()
        if size in (0, len(truth)):
            continue
        odds = log_odds(inside, counts["support"].to_numpy() - inside, size, len(truth) - size)
        strongest = (
            counts.select("phrase", "support", log_odds=odds.round(9))
            # Smoothing alone can give a tiny class positive odds for a phrase that it never uses.
            .filter(pl.col("log_odds") > 0, pl.Series(inside > 0))
            .sort("log_odds", "support", "phrase", descending=[True, True, False])
            .head(per_class)
        )
        mined += [MinedPhrase(severity=name, **row) for row in strongest.to_dicts() if not refusal(row["phrase"])]
    return mined


def with_distinct_support(mined: list[MinedPhrase], narratives: pl.Series) -> list[MinedPhrase]:
    """Fifty passengers' copies of one narrative must not make a name in it look common."""
    copies = narratives.filter(~narratives.is_first_distinct())
    words = pl.Series([word for found in mined for word in found.phrase.split()], dtype=pl.String)
    counts = count_phrases(tokenise(copies), np.zeros(len(copies), dtype=np.int64), 1, among=words)
    repeats = dict(counts.select("phrase", "support").rows())
    return [found.model_copy(update={"narratives": found.support - repeats.get(found.phrase, 0)}) for found in mined]
