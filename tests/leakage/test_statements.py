import numpy as np
import polars as pl
import pytest

from triage.data.demo import demo_cohort
from triage.data.terms import TermList
from triage.leakage import tagger
from triage.leakage.reader import shipped_reader
from triage.leakage.statements import worst_stated

STATEMENTS = [
    (None, "nothing", None),
    (" ", "nothing", None),
    ("Unit 1 hit a pole.", "nothing", None),
    ("There were no fatalities.", "nothing", None),
    ("The deer was killed.", "nothing", None),
    ("It rained. Nobody was hurt.", "no injury", "Nobody was hurt."),
    ("Driver 1 was not injured. Driver 2 complained of neck pain.", "injury", "Driver 2 complained of neck pain."),
    ("He had non-life-threatening injuries.", "injury", "He had non-life-threatening injuries."),
    ("The car rolled; she suffered serious injuries.", "severe injury", "she suffered serious injuries."),
    ("Señor Díaz was pronounced dead. His wife was hurt.", "death", "Señor Díaz was pronounced dead."),
]


@pytest.mark.parametrize(("narrative", "stated", "clause"), STATEMENTS)
def test_the_worst_statement_comes_with_its_clause(narrative, stated, clause):
    assert worst_stated(pl.Series([narrative])).row(0) == (stated, clause)


def test_no_narratives_give_no_rows():
    assert worst_stated(pl.Series([], dtype=pl.String)).shape == (0, 2)


def test_a_words_scores_are_exactly_the_same_in_any_batch(monkeypatch):
    random = np.random.default_rng(0)
    known = " ".join(narrative or "" for narrative, _, _ in STATEMENTS).split()
    sentences = [random.choice(known, size).tolist() for size in random.integers(1, 60, 40)]
    scores = shipped_reader().tagger.scores
    alone = np.concatenate([scores(pl.Series(words), np.zeros(len(words), dtype=int)) for words in sentences])
    monkeypatch.setattr(tagger, "CHUNK", 37)
    numbers = np.repeat(np.arange(len(sentences)), [len(words) for words in sentences])
    assert np.array_equal(scores(pl.Series(np.concatenate(sentences)), numbers), alone)


@pytest.mark.parametrize("sentence", ["The driver waskilled.", "Thepassengerdied.", "SHE DIEDATTHESCENE"])
def test_a_death_is_read_in_words_that_ran_together(sentence):
    assert worst_stated(pl.Series([sentence])).row(0) == ("death", sentence)


def test_the_sieve_passes_over_no_statement_in_the_usual_words():
    narratives = demo_cohort(seed=3, records=300)["narrative"].fill_null("")
    reader = shipped_reader()
    is_stated = (pl.col("kind") > "care") & TermList.load("outcomes").contains(pl.col("text"))
    unsieved = reader.clauses(narratives, in_full=pl.Series([True] * len(narratives))).filter(is_stated)
    assert len(unsieved) > 50
    assert reader.clauses(narratives).filter(is_stated).drop("sentence").equals(unsieved.drop("sentence"))
