import numpy as np
import polars as pl
import pytest
from scipy import sparse

from triage import InputError
from triage.studies.factors.text import Words, count_words, fit_topics, keywords, npmi, topics_of


def test_lda_returns_three_disjoint_topics_and_coherence_picks_three():
    random = np.random.default_rng(0)
    counts = [random.multinomial(40, mixture.repeat(10) / 10) for mixture in random.dirichlet([0.2] * 3, 300)]
    topics = topics_of(Words(sparse.csr_array(np.array(counts)), np.arange(30)), np.arange(300), [2, 3, 5], 300, 0)
    assert sorted(map(sorted, topics.words)) == np.arange(30).reshape(3, 10).tolist()
    assert topics.shares.sum(axis=1) == pytest.approx(1)


def test_keywords_rank_by_mean_normalised_tf_idf():
    narratives = pl.Series(["The deer, DEER! ice v1"] * 5 + ["ice"] * 5 + ["Smith"])
    deer, ice = 2 * (np.log(12 / 6) + 1), np.log(12 / 11) + 1
    table = keywords(count_words(narratives, np.ones(11, bool)), 5)
    assert table["word"].to_list() == ["ice", "deer"]
    assert table["weight"].to_list() == pytest.approx(5 / 11 * (np.array([ice, deer]) / np.hypot(deer, ice) + [1, 0]))


def test_npmi_runs_from_never_through_independent_to_always():
    for second, expected in [([0, 0, 1, 1], -1), ([1, 0, 1, 0], 0), ([1, 1, 0, 0], 1)]:
        assert npmi(sparse.csc_array(np.array([[1.0, 1, 0, 0], second]).T)) == pytest.approx(expected)


def test_held_out_narratives_add_no_word_and_too_few_words_are_refused():
    training = np.arange(20) < 10
    words = count_words(pl.Series(["deer ice"] * 10 + ["moose"] * 10), training)
    assert words.names.tolist() == ["deer", "ice"]
    with pytest.raises(InputError, match="too few for topics"):
        fit_topics(words, training, [2], 100, 0)
