"""The last check on free text: whether, once redacted, it still tells the outcome, and by which phrases."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from triage.config import Leakage
from triage.data.names import names_a_cause
from triage.data.records import OutcomeClass
from triage.evaluation.probe import MIN_RECORDS, words_in
from triage.leakage.control import fit_control
from triage.leakage.last_check import FEWEST_RECORDS, MOST_PER_CLASS, too_good
from triage.leakage.mining import MinedPhrase
from triage.leakage.screen import balanced_sample
from triage.leakage.signs import GIVEAWAYS, Sign, giveaway_groups
from triage.predictors.protocol import Inputs
from triage.predictors.vocabulary import Vocabulary
from triage.severity import DEFAULT_SCALE

_MOST_PHRASES = 100
_LEAST_KEPT = 0.6


@dataclass(frozen=True)
class TextCheck:
    sign: Sign | None = None
    """Why the redacted text is too good, if it is."""
    phrases: tuple[MinedPhrase, ...] = ()
    """Redacting these too ends the leak. Without any, the text as a whole is about the outcome."""

    @property
    def is_outcome(self) -> bool:
        return self.sign is not None and not self.phrases


def check_text(texts: pl.Series, truth: np.ndarray, options: Leakage) -> TextCheck:
    """Judge the text of training rows."""
    rows = balanced_sample(truth, MOST_PER_CLASS)
    sampled = texts.gather(rows)
    # A copy of a report would be recognised, and not read. Short texts repeat by chance.
    rows = rows[(sampled.is_first_distinct() | (sampled.str.len_bytes() < 50)).to_numpy()]
    texts, truth = texts.gather(rows), truth[rows]
    if len(truth) < FEWEST_RECORDS:
        return TextCheck()
    control = fit_control("redacted", texts.head(1), truth[:1], options.model_copy(update={"mined_per_class": 0}))
    redacted = control.apply(texts)
    vocabulary, features = _features(redacted)
    if (sign := _too_good(features, truth)) is None:
        return TextCheck()
    phrases = _giveaway_phrases(vocabulary, features, truth)
    cleaned = control.model_copy(update={"mined": phrases}).apply(texts)
    is_cured = words_in(cleaned) >= _LEAST_KEPT * words_in(redacted) and not _too_good(_features(cleaned)[1], truth)
    return TextCheck(sign, phrases if is_cured else ())


def _features(texts: pl.Series) -> tuple[Vocabulary, sparse.csr_array]:
    inputs = Inputs(texts, pl.DataFrame(), texts)
    vocabulary = Vocabulary.fit(inputs, MIN_RECORDS)
    return vocabulary, vocabulary.transform(inputs)


def _too_good(features: sparse.csr_array, truth: np.ndarray) -> Sign | None:
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_predict

    return too_good(cross_val_predict(Ridge(), features, truth, cv=3), truth) if features.shape[1] else None


def _giveaway_phrases(vocabulary: Vocabulary, features: sparse.csr_array, truth: np.ndarray) -> tuple[MinedPhrase, ...]:
    """Words and pairs that the screen would catch as columns. A pair counts only if neither of its words does."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    classes = np.eye(len(OutcomeClass), dtype=np.int64)[truth]
    counts, totals = (features > 0).T.astype(np.int64) @ classes, classes.sum(axis=0)
    tests = [giveaway for giveaway in GIVEAWAYS if not giveaway.needs_constant]
    columns = np.unique(np.concatenate([giveaway_groups(test, counts, totals, len(counts)) for test in tests]))
    named = {vocabulary.name(column): counts[column] for column in columns}
    telling = [name for name in named if not names_a_cause(name) and not ENGLISH_STOP_WORDS.issuperset(name.split())]
    chosen = [name for name in telling if " " not in name or set(name.split()).isdisjoint(telling)]
    chosen.sort(key=lambda name: -named[name].sum())
    return tuple(_mined(name, named[name], totals) for name in chosen[:_MOST_PHRASES])


def _mined(phrase: str, counts: np.ndarray, totals: np.ndarray) -> MinedPhrase:
    rest = (counts.sum() - counts + 0.5) / (totals.sum() - totals - counts.sum() + counts + 0.5)
    log_odds = np.where(counts > 0, np.log((counts + 0.5) / (totals - counts + 0.5) / rest), -np.inf)
    return MinedPhrase(
        phrase=phrase,
        severity=DEFAULT_SCALE.levels[log_odds.argmax()],
        support=counts.sum(),
        log_odds=round(log_odds.max(), 4),
    )
