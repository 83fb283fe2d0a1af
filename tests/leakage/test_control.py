import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from triage.config import Leakage
from triage.data.demo import demo_cohort
from triage.data.text import tokenise
from triage.errors import InputError
from triage.leakage.control import MASK, Control, fit_control
from triage.leakage.mining import count_phrases


@pytest.fixture(scope="module")
def training():
    cohort = demo_cohort(records=1500)
    return cohort["narrative"], cohort["severity"].replace_strict({"O": 0, "C": 1, "B": 1, "A": 2, "K": 2}).to_numpy()


@pytest.fixture(scope="module")
def masked(training):
    return fit_control("masked", *training, Leakage(terms=["Life Flight"]))


def test_full_keeps_the_narrative(training):
    control = fit_control("full", *training, Leakage())
    assert control.apply(pl.Series(["He DIED.", None])).to_list() == ["He DIED.", ""]


def test_masked_lowers_the_case_and_replaces_seed_and_user_terms(masked):
    narratives = pl.Series("story", ["Rider KILLED; Life-Flight came. Skilled pilot", None])
    assert masked.apply(narratives).to_list() == [f"rider {MASK}; {MASK} came. skilled pilot", ""]
    assert masked.apply(narratives).name == "story"
    assert masked.apply(narratives.clear()).to_list() == []


def test_the_published_recipe_has_22_seeds_and_25_phrases_a_class(masked):
    assert len(masked.seeds) == 22
    assert [mined.severity for mined in masked.mined] == ["mildest"] * 25 + ["injury"] * 25 + ["severe"] * 25
    assert min(mined.support for mined in masked.mined) >= 20


def test_phrase_counts_agree_with_scikit_learn(training):
    narratives, truth = training
    counter = CountVectorizer(ngram_range=(1, 3), min_df=20, binary=True, token_pattern=r"\w+")
    held = counter.fit_transform(narratives).toarray()
    counts = count_phrases(tokenise(narratives), truth, 20).sort("phrase")
    assert counts["phrase"].to_list() == list(counter.get_feature_names_out())
    np.testing.assert_array_equal(counts.select("mildest", "injury", "severe"), held.T @ np.eye(3)[truth])


def test_a_mined_phrase_records_its_evidence_and_matches_across_punctuation():
    narratives = pl.Series(["trauma, center"] * 3 + ["trauma", "center"] * 3)
    control = fit_control("masked", narratives, np.repeat([2, 0], [3, 6]), Leakage(min_support=3, mined_per_class=1))
    (mined,) = control.mined
    assert (mined.phrase, mined.severity, mined.support) == ("trauma center", "severe", 3)
    assert mined.log_odds == pytest.approx(np.log(3.5 / 0.5 * 6.5 / 0.5))
    assert control.apply(narratives[:5]).to_list() == [MASK] * 3 + ["trauma", "center"]


def test_the_order_of_training_rows_changes_no_term(training, masked):
    order = np.random.default_rng(0).permutation(len(training[1]))
    assert fit_control("masked", training[0][order], training[1][order], Leakage()).mined == masked.mined


def test_a_saved_control_needs_no_shipped_file(training, masked, monkeypatch):
    monkeypatch.delattr("triage.data.terms.shipped")
    saved = Control.model_validate_json(masked.model_dump_json())
    assert saved == masked
    assert saved.apply(training[0]).equals(masked.apply(training[0]))


@given(st.lists(st.none() | st.lists(st.text(max_size=4) | st.just(" died "), max_size=4).map("".join), max_size=5))
def test_a_result_never_depends_on_other_rows(masked, narratives):
    together = masked.apply(pl.Series(narratives, dtype=pl.String)).to_list()
    assert together == [masked.apply(pl.Series([narrative])).item() for narrative in narratives]
    assert not any(" died " in narrative for narrative in together)


@pytest.mark.parametrize("narratives", [[], [None, ""], ["one", "two"], ["x" * 500] * 30 + [""] * 30])
def test_narratives_with_nothing_to_mine_leave_the_seeds(narratives):
    truth = np.sort(np.arange(len(narratives)) % 2)
    control = fit_control("masked", pl.Series(narratives, dtype=pl.String), truth, Leakage())
    assert control.mined == ()
    assert control.apply(pl.Series(["died"])).item() == MASK


def test_bad_options_are_named(training):
    with pytest.raises(InputError, match='Did you mean "masked"'):
        fit_control("maskd", *training, Leakage())
    with pytest.raises(InputError, match=r"leakage\.terms, line 1"):
        fit_control("masked", *training, Leakage(terms=["hurt.*"]))
