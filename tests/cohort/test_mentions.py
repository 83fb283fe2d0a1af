import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.cohort.mentions import describe, mentions
from triage.data.terms import TermList

DEMENTIA = TermList.load("dementia")
MARKS = {
    "plain": [
        "The driver has dementia.",
        "NO INJURIES DRIVER HAS DEMENTIA",
        "Driver was not injured. Dementia is suspected.",
        "Driver could not recall the crash due to dementia.",
        "He was not supposed to drive with his Alzheimer's.",
        "Driver did not stop or yield dementia suspected",
        "Her daughter said the driver has dimentia.",
        "The daughter stated that her father has dementia.",
        "WIFE STATED HE HAS ALZHIEMERS",
        "Driver denied dementia, but a doctor confirmed dementia.",
        "DRIVER HAS DEMENTIA NO INJURIES",
        "Driver has dementia, no license.",
        "Driver who has dementia denied any injuries.",
        "The driver, according to his son, suffers from dementia.",
        "Driver, per his wife, has dementia.",
    ],
    "negated": [
        "No history of dementia.",
        "DRIVER DENIES ANY HX OF DEMENTIA OR ALZHEIMERS",
        "She doesn’t have dementia.",
        "He has not been diagnosed with Alzheimer's disease.",
        "No signs of intoxication or dementia.",
        "No history of stroke, seizures, or dementia.",
        "Dementia was ruled out.",
        "Dementia: no",
        "Dementia was denied.",
        "Dementia was denied by the family.",
    ],
    "other": [
        "The driver was visiting his wife, who has dementia.",
        "PASSENGER SUFFERS FROM ALZHEIMERS",
        "Driver said her mother's dementia distracted her.",
        "Driver has no dementia. His wife has dementia.",
    ],
}


@pytest.mark.parametrize(("text", "mark"), [(text, mark) for mark, texts in MARKS.items() for text in texts])
def test_marks(text, mark):
    row = describe(mentions(pl.Series(["He has no", text, "ruled out"]), DEMENTIA)).row(0, named=True)
    assert (row["cohort_negated"], row["cohort_other_person"]) == (mark == "negated", mark == "other")


def test_the_context_is_of_the_plainest_mention_and_every_term_is_named():
    text = "No dementia. " + "Unit 1 went on. " * 20 + "He takes\nAricept daily."
    row = describe(mentions(pl.Series([text]), DEMENTIA)).row(0, named=True)
    assert row["cohort_term"] == "aricept; dementia*"
    assert row["cohort_context"].endswith("went on. He takes Aricept daily.")


def test_the_shipped_list_passes_over_words_that_only_look_alike():
    texts = pl.Series(["The dimensions of the load", "A Nissan Altima", "an old timer's car", "Memory Lane", "Walz Rd"])
    assert DEMENTIA.positions(texts).is_empty()


@given(
    st.lists(
        st.lists(st.sampled_from(["dead", "end", "DEER", "deers", "HIſ", "é", " ", " ", ".", "*", "\n"])).map("".join)
    )
)
def test_every_hit_has_a_mention_of_a_listed_term(texts):
    terms, texts = TermList.parse("his\ndead\ndeer*\nend dead\n-dead end"), pl.Series("text", texts, pl.String)
    expected = texts.to_frame().select(terms.contains(pl.col("text"))).to_series().arg_true().to_list()
    found = mentions(texts, terms)
    assert terms.positions(texts).to_list() == found["record"].unique(maintain_order=True).to_list() == expected
    assert set(found["term"]) <= set(terms.terms)
