"""The one reader of narratives. It parts sentences into clauses, and says what each clause tells of."""

from enum import StrEnum
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from triage.config.shipped import shipped
from triage.data.terms import TermList
from triage.data.text import Tokens, tokenise
from triage.leakage.sentences import SENTENCE, mark_breaks
from triage.leakage.sieve import Alarm, Sieve
from triage.leakage.tagger import UNIT, Tagger, without_caches

READER_FILE = "reader.json"
LONGEST_CLAUSE = 40
PEAK_DISCOUNT, TERM_EVIDENCE = 3.0, 2.0
"""In log-odds. Stored readers use them too, so a change is a change of format."""


class Kind(StrEnum):
    OTHER = "other"
    CAUSE = "cause"
    """How the crash came about, or what it did to things."""
    CARE = "care"
    """An outcome that neither states nor denies injury, such as "declined an ambulance" or "no fatalities"."""
    NO_INJURY = "no injury"
    INJURY = "injury"
    SEVERE_INJURY = "severe injury"
    DEATH = "death"


KIND = pl.Enum([kind.value for kind in Kind])
_KINDS = pl.Series("kind", KIND.categories, dtype=KIND)
OUTCOMES = list(Kind)[2:]
# The tagger's heads: a clause starts here; it is an outcome; if not, it is a cause; if so, it is each of OUTCOMES.
STARTS, IS_OUTCOME, IS_CAUSE, WHICH_OUTCOME = 0, 1, 2, slice(3, None)
CLAUSES = pl.Schema(
    {
        "record": pl.UInt32(),
        "sentence": pl.UInt32(),
        "start": pl.Int64(),
        "end": pl.Int64(),
        "text": pl.String(),
        "kind": KIND,
    }
)
_NO_CLAUSES = CLAUSES.to_frame()
_TEXT = pl.col("text")
_SENTENCES = mark_breaks(_TEXT).str.split(SENTENCE)


class Reader(BaseModel, frozen=True, extra="forbid"):
    plain_words: str
    """Words of roads, vehicles and movement. A sentence that has no others tells of no outcome, and is not read."""
    terms: tuple[str, ...] = ()
    """The general language of outcomes. A clause that holds some of it is likelier to be one."""
    threshold: float
    """The log-odds above which a clause is an outcome."""
    sure: float
    """Below these, it is too doubtful to count as a statement, and is `care`."""
    alarm: Alarm | None = None
    """Which other sentences are worth reading. Without it, all are."""
    tagger: Tagger

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    def clauses(
        self, narratives: pl.Series, in_full: pl.Series | None = None, tokens: Tokens | None = None
    ) -> pl.DataFrame:
        """The clauses, in order, of each sentence that holds an outcome, and of every sentence in the rows `in_full`.

        A clause's `text` is `narratives[record][start:end]`. `tokens` saves tokenising the narratives again.
        """
        table = narratives.to_frame("text").with_columns(in_full=False if in_full is None else in_full)
        table = self._worth_reading(table.with_row_index("record"), tokens or tokenise(narratives))
        if table.is_empty():
            return _NO_CLAUSES
        sentences = _sentences(table).filter(_TEXT.str.strip_chars() != "")
        if (sentences := self._worth_reading(sentences, tokenise(sentences["text"]))).is_empty():
            return _NO_CLAUSES
        # Sentences that differ only in their digits are read once.
        sentences = sentences.with_columns(form=_TEXT.str.replace_all("[1-9]", "0")).with_row_index("sentence")
        found = self._read(sentences["form"].unique())
        if not found["holds_outcome"].any() and not sentences["in_full"].any():
            return _NO_CLAUSES
        return (
            sentences.join(found, on="form", maintain_order="left_right")
            .filter(pl.col("in_full") | pl.col("holds_outcome"))
            .with_columns(start=pl.col("offset") + pl.col("at"), text=_TEXT.str.slice("at", "length"))
            .with_columns(end=pl.col("start") + pl.col("length"))
            .select(CLAUSES.names())
        )

    def _worth_reading(self, texts: pl.DataFrame, tokens: Tokens) -> pl.DataFrame:
        return texts.filter(texts["in_full"].to_numpy() | self._sieve.worth_reading(tokens))

    def _read(self, sentences: pl.Series) -> pl.DataFrame:
        """Each clause's sentence (`form`), its place there (`at`, `length`), and its `kind`."""
        words, sentence = self.tagger.words(sentences)
        scores = self.tagger.scores(words, sentence)
        opening = np.searchsorted(sentence, sentence)
        firsts = _clause_starts(scores, opening == np.arange(len(words)))
        lengths = words.str.len_chars().to_numpy().astype(np.int64)
        offsets = np.cumsum(lengths) - lengths
        clauses = pl.DataFrame(
            {
                "form": sentences[sentence[firsts]],
                "at": offsets[firsts] - offsets[opening[firsts]],
                "length": np.add.reduceat(lengths, firsts),
            }
        )
        kinds, with_term = self._kinds(scores, firsts)
        # Terms are slow to find, so they are sought only where one would change the kind.
        if len(close := np.flatnonzero(kinds != with_term)):
            has_term = clauses[close].select(text=pl.col("form").str.slice("at", "length")).select(self._has_term)
            kinds[close] = np.where(has_term.to_series().to_numpy(), with_term[close], kinds[close])
        holds_outcome = np.isin(sentence[firsts], sentence[firsts][kinds >= list(Kind).index(Kind.CARE)])
        return clauses.hstack([_KINDS[kinds], pl.Series("holds_outcome", holds_outcome)])

    def _kinds(self, scores: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        """Each clause's place in `Kind`, from its words' scores: a row for it without a term, and a row with one."""
        totals, words = np.add.reduceat(scores, firsts), np.diff(firsts, append=len(scores))
        mean = totals[:, IS_OUTCOME] / (UNIT * words)
        # A few telling words count even in a long clause, as where the tagger missed the start of one.
        peak = np.maximum.reduceat(scores[:, IS_OUTCOME], firsts) / UNIT
        log_odds = np.maximum(mean, peak - PEAK_DISCOUNT) + np.array([[0], [TERM_EVIDENCE]])
        telling = np.add.reduceat(scores[:, WHICH_OUTCOME] * np.maximum(scores[:, [IS_OUTCOME]], 1), firsts)
        which = np.where(log_odds > self.sure, telling.argmax(axis=1), 0)
        return np.where(log_odds > self.threshold, list(Kind).index(Kind.CARE) + which, totals[:, IS_CAUSE] > 0)

    @cached_property
    def _has_term(self) -> pl.Expr:
        # A spared phrase, such as "dead end", does not reach across a comma.
        return TermList.parse(self.terms).contains(_TEXT.str.replace_all("[,;]", " and "))

    @cached_property
    def _sieve(self) -> Sieve:
        return Sieve(self.plain_words.split(), self.alarm, self.tagger)


@cache
def shipped_reader() -> Reader:
    return Reader.model_validate_json((shipped("leakage_terms") / READER_FILE).read_bytes())


def _sentences(table: pl.DataFrame) -> pl.DataFrame:
    """A row for each sentence, with its `offset` in the narrative."""
    sentences = table.with_columns(_SENTENCES).explode("text", empty_as_null=False)
    lengths, record = sentences["text"].str.len_chars().to_numpy().astype(np.int64), sentences["record"].to_numpy()
    offsets = np.cumsum(lengths) - lengths
    return sentences.with_columns(offset=offsets - offsets[np.searchsorted(record, record)])


def _clause_starts(scores: np.ndarray, opens_sentence: np.ndarray) -> np.ndarray:
    """Where the tagger starts a clause. One that goes on and on is parted too, or it could drown an outcome."""
    place = np.arange(len(scores))
    starts = opens_sentence | (scores[:, STARTS] > 0)
    since_start = place - np.maximum.accumulate(np.where(starts, place, 0))
    return np.flatnonzero(since_start % LONGEST_CLAUSE == 0)
