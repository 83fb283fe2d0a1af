import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from triage.predictors.protocol import Inputs
from triage.predictors.vocabulary import Vocabulary


@pytest.mark.parametrize("common_words", [20, 1000])
def test_tfidf_agrees_with_scikit_learn(crashes, monkeypatch, common_words):
    monkeypatch.setattr("triage.predictors.vocabulary.COMMON_WORDS", common_words)
    old, new = crashes["narrative"][:300], pl.Series([*crashes["narrative"][300:350], "", "Señor's\u00a0car…"])
    ours = Vocabulary.fit(Inputs(old, pl.DataFrame(), old), 3)
    theirs = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True, token_pattern=r"\w+").fit(old)
    columns = [theirs.vocabulary_[ours.name(column)] for column in range(len(ours.idf))]
    assert len(columns) == len(theirs.vocabulary_)
    found = ours.transform(Inputs(new, pl.DataFrame(), new)).toarray()
    np.testing.assert_allclose(found, theirs.transform(new).toarray()[:, columns])


def test_a_narrative_gets_the_same_row_among_its_copies_as_alone():
    texts = pl.Series(["V1 hit a tree.", "V1 hit V2, and V2 hit a tree.", "", None, "Nothing known"])
    vocabulary = Vocabulary.fit(Inputs(texts, pl.DataFrame(), texts), 1)
    alone = vocabulary.transform(Inputs(texts, pl.DataFrame(), texts))
    rows = np.random.default_rng(0).integers(len(texts), size=40)
    copies = vocabulary.transform(Inputs(texts[rows], pl.DataFrame(), texts[rows]))
    assert np.array_equal(copies.toarray(), alone.toarray()[rows])
