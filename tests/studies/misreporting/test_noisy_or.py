import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from triage.studies.misreporting import noisy_or
from triage.studies.misreporting.config import Model
from triage.studies.misreporting.noisy_or import NoisyOr, evidence, score, term_probability


def test_the_published_term_probabilities():
    counts = [(289, 42), (4343, 802), (26, 1), (45, 1), (52, 1), (345, 8), (110_933, 1_000_904), (2743, 1808)]
    expected = [0.8709, 0.8440, 0.9310, 0.9583, 0.9636, 0.9746, 0.0998, 0.6027]
    assert term_probability(*np.transpose(counts)) == pytest.approx(expected, abs=5e-5)


def test_the_worked_score_and_saturation():
    model = NoisyOr(pl.DataFrame({"term": ["distracted looking", "swatting"], "p": term_probability([45, 26], [1, 1])}))
    found = model.occurrences(pl.Series(["Distracted, looking down and SWATTING a bee", "looking distracted"]))
    assert score(found @ model.weights) == pytest.approx([0.997126, 0], abs=5e-7)
    assert model.triggers(found).to_list() == ["distracted looking; swatting", ""]
    assert score(30 * evidence(0.1)) == pytest.approx(0.958, abs=5e-4)


@settings(max_examples=20)
@given(st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=8).map(" ".join), min_size=2, max_size=12))
def test_terms_and_scores_are_those_of_count_vectorizer(texts):
    flag, counter = np.arange(len(texts)) % 2 == 0, CountVectorizer(ngram_range=(1, 3), token_pattern=r"\w+")
    counts = counter.fit_transform(texts).toarray()
    p = (counts[flag].sum(axis=0) + 1) / (counts.sum(axis=0) + 2)
    kept = (p >= 0.5) & ((counts > 0).sum(axis=0) >= 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noisy_or, "BATCH", 5)
        model = NoisyOr.fit(pl.Series(texts), flag, Model(longest=3, min_narratives=2))
        scores = score(model.occurrences(pl.Series(texts)) @ model.weights)
    assert set(model.terms["term"]) == set(counter.get_feature_names_out()[kept])
    assert scores == pytest.approx(1 - np.prod((1 - p[kept]) ** counts[:, kept], axis=1))


def test_negation_and_balance():
    texts = pl.Series(["smelled alcohol"] * 20 + ["no sign of alcohol"] * 10 + ["clear road"] * 70)
    flag, denial = np.arange(100) < 20, pl.Series(["no alcohol"])
    plain, careful, balanced = (
        NoisyOr.fit(texts, flag, Model(**extra)) for extra in ({}, {"negation": True}, {"balanced": True})
    )
    assert (plain.occurrences(denial).sum(), careful.occurrences(denial).sum()) == (1, 0)
    assert balanced.terms.filter(term="alcohol")["p"][0] == pytest.approx(21 / (22 + 10 * 20 / 80))
