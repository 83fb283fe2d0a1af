import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from triage.data.text import tokenise

TEXTS = st.lists(st.none() | st.text() | st.text("aB1_ .'\n\0é"), max_size=5)


def words_by_record(tokens):
    return [tokens.words.filter(tokens.record == record).to_list() for record in range(tokens.records)]


@given(TEXTS)
def test_words_are_the_lower_case_runs_of_letters_digits_and_underscores(texts):
    column = pl.Series(texts, dtype=pl.String)
    assert (
        words_by_record(tokenise(column)) == column.fill_null("").str.to_lowercase().str.extract_all(r"\w+").to_list()
    )
    assert column.to_list() == texts


def test_some_records_can_be_given_other_words():
    tokens = tokenise(pl.Series(["a b", "b c", "", "d"])).replacing(np.array([2, 1]), tokenise(pl.Series(["e a", ""])))
    assert words_by_record(tokens) == [["a", "b"], [], ["e", "a"], ["d"]]
