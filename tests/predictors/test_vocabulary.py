import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

from triage.predictors.protocol import Inputs
from triage.predictors.vocabulary import Vocabulary


def test_tfidf_agrees_with_scikit_learn(crashes):
    old, new = crashes["narrative"][:300], pl.Series([*crashes["narrative"][300:350], "", "Señor's\u00a0car…"])
    ours = Vocabulary.fit(Inputs(old, pl.DataFrame(), old), 3)
    theirs = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True, token_pattern=r"\w+").fit(old)
    columns = [theirs.vocabulary_[ours.name(column)] for column in range(len(ours.idf))]
    assert len(columns) == len(theirs.vocabulary_)
    found = ours.transform(Inputs(new, pl.DataFrame(), new)).toarray()
    np.testing.assert_allclose(found, theirs.transform(new).toarray()[:, columns])
