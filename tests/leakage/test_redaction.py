import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.config import Leakage
from triage.data.terms import TermList
from triage.leakage.control import MASK, Control, Match, fit_control

HONEST = [
    "Unit 1 was northbound on Hospital Drive.",
    "A transport truck stopped at the dead end.",
    "The engine died and the car came to a dead stop!",
    "The road was treated with salt.",
    "The driver has dementia and had a medical episode.",
    "Sr. Peña’s car left the road at 45.5 mph.",
    'The witness said "it just swerved."',
]
OUTCOMES = [
    "No injuries were reported.",
    "The driver refused treatment.",
    "Neither party was hurt.",
    "DRVR. TRANSP. TO ST. MARY'S BY MEDIC NO. 4 AT APPROX. 5 P.M. FOR EVALUATION.",
    "PASS C/O NECK PAIN, POSS INJ, NEG LOC.",
    "Dr. J. Smith pronounced him at 02:10.",
    "RIDER WAS D.O.A. ON ARRIVAL OF UNITS.",
    "She was hospitalised in Málaga; her son was life-flighted.",
    "The passenger was taken to\nMemorial Hermann by EMS.",
]
WORDS = st.sampled_from([*" ".join(HONEST + OUTCOMES).split(), "\n", "\n\n", "\t", "\ufdd2", "\ufdd3", "\ufdd4", "$1"])
TEXTS = st.lists(WORDS | st.text(max_size=3), max_size=70).map(" ".join)


def fitted(setting, terms=()):
    return fit_control(setting, pl.Series([""]), np.zeros(1, dtype=int), Leakage(terms=list(terms)))


@pytest.fixture(scope="module")
def redacted():
    return fitted("redacted")


@pytest.fixture(scope="module")
def by_terms():
    """As format version 1 stored it."""
    return Control(setting="redacted", seeds=TermList.load("outcomes").lines)


def read(control, narrative):
    return control.apply(pl.Series([narrative])).item()


def numbered(start, stop):
    return " ".join(f"W{number}" for number in range(start, stop))


@pytest.mark.slow
@given(st.lists(st.sampled_from(HONEST + OUTCOMES), min_size=2, max_size=6), st.sampled_from([" ", "  ", "\n", "\r\n"]))
def test_a_narrative_reads_as_if_its_outcome_sentences_were_never_written(redacted, sentences, gap):
    for case in (str, str.upper, str.lower):
        honest = " ".join(sentence for sentence in sentences if sentence in HONEST)
        assert read(redacted, case(gap.join(sentences))) == read(redacted, case(honest)) == case(honest)


@pytest.mark.parametrize(
    ("narrative", "expected"),
    [
        ("It stopped on Main St. No one was hurt.", "It stopped on Main St."),
        ("IT RAINED. HE WAS DEAD. END OF REPORT.", "IT RAINED. END OF REPORT."),
        ("Weather: clear\nInjuries: none\nLight: dark", "Weather: clear Light: dark"),
        ("- hit a tree\n- driver killed\n- car towed", "- hit a tree - car towed"),
        ("hit a tree\n\ndriver killed", "hit a tree"),
        ("No injuries.", ""),
        (None, ""),
    ],
)
def test_sentences_end_where_a_reader_would_end_them(redacted, narrative, expected):
    assert read(redacted, narrative) == expected


@pytest.mark.parametrize(
    ("before", "after", "words"), [("", "", 15), ("", ". ", 15), ("It rained. ", ". It cleared.", 30)]
)
def test_a_stored_run_without_a_reader_still_cuts_a_window_from_unbroken_text(by_terms, before, after, words):
    narrative = f"{before}{numbered(0, words)} INJ {numbered(50, 65)}{after}"
    assert read(by_terms, narrative) == f"{before}{numbered(0, words - 6)} {numbered(58, 65)}{after}".strip()


@pytest.mark.parametrize(
    ("narrative", "expected"),
    [
        ("The van ran a red light and hit a bus, killing its driver.", "The van ran a red light and hit a bus."),
        ("She broke her arm when the car struck a wall.", "the car struck a wall."),
        ("The truck overturned; passenger hurt; road closed.", "The truck overturned."),
        ("V1 HIT A TREE D1 WAS TAKEN TO THE HOSPITAL V1 WAS TOWED", "V1 HIT A TREE V1 WAS TOWED"),
        ("Unit 2 hit a cow, which died.", "Unit 2 hit a cow, which died."),
        ("He had a seizure and left Dead Ox Road.", "He had a seizure and left Dead Ox Road."),
        ("It rained. The man in the truck died.", "It rained."),
        ("It rained. La pasajera fue llevada al hospital.", "It rained."),
        ("It rained. The ridder sufferedserious injurys.", "It rained."),
    ],
)
def test_the_outcome_goes_and_the_cause_stays(redacted, narrative, expected):
    assert read(redacted, narrative) == expected


def test_a_stored_control_needs_no_shipped_reader(redacted, monkeypatch):
    stored = Control.model_validate_json(redacted.model_dump_json())
    monkeypatch.delattr("triage.leakage.control.shipped_reader")
    assert read(stored, "It rained. The cyclist was killed.") == "It rained."


@given(TEXTS)
def test_no_mark_or_odd_spacing_is_left(redacted, narrative):
    left = read(redacted, narrative)
    assert not any("\ufdd0" <= letter <= "\ufdef" for letter in left)
    assert not any(odd in left for odd in ("  ", "\n", "\t"))
    assert left == left.strip(" ")


@given(st.lists(st.none() | TEXTS, max_size=4))
def test_a_result_never_depends_on_other_rows_and_the_input_is_untouched(redacted, narratives):
    column = pl.Series("story", narratives, dtype=pl.String)
    assert redacted.apply(column).to_list() == [read(redacted, narrative) for narrative in narratives]
    assert column.to_list() == narratives


@given(TEXTS)
def test_explain_accounts_for_all_that_is_removed(redacted, narrative):
    left = narrative
    for span in reversed(redacted.explain(narrative)):
        assert narrative[span.start : span.end] == span.text
        assert span.matches
        assert all(match.text in span.text for match in span.matches)
        left = left[: span.start] + left[span.end :]
    unmarked = left.translate(dict.fromkeys(range(0xFDD0, 0xFDF0)))
    assert "".join(read(redacted, narrative).split()) == "".join(unmarked.split())


@given(st.lists(st.sampled_from(" ".join(HONEST + OUTCOMES).split()), max_size=30).map(" ".join))
def test_explain_accounts_for_all_that_is_masked(narrative):
    masked, left = fitted("masked"), narrative.lower()
    for span in reversed(masked.explain(narrative)):
        left = left[: span.start] + MASK + left[span.end :]
    assert read(masked, narrative) == left


def test_explain_names_each_term_and_its_origin():
    narrative = "It rained. Injured rider went to St. Luke's. Cars were towed."
    (span,) = fitted("redacted", ["St Luke"]).explain(narrative)
    assert (span.text, span.action) == ("Injured rider went to St. Luke's.", "removed")
    assert span.matches == (Match(span.text, "injury", "reader"), Match("St. Luke", "st luke", "user"))
    assert fitted("full").explain(narrative) == []


def test_a_users_exclusion_spares_a_place_name():
    narrative = "He stopped by Nobody Was Hurt. It hit a tree."
    assert read(fitted("redacted"), narrative) != narrative
    assert read(fitted("redacted", ["-nobody was hurt"]), narrative) == narrative


def test_only_phrases_that_keep_company_with_outcome_terms_are_mined():
    severe = ["The bus rolled. Medics drove him to Parkland."] * 27 + ["The bus rolled. He is at Parkland."] * 3
    narratives = pl.Series(severe + ["The car stopped. He drove home."] * 30)
    control = fit_control("redacted", narratives, np.repeat([2, 0], 30), Leakage())
    assert read(control, "The bus rolled. Her son is in Parkland. She drove off.") == "The bus rolled. She drove off."
    assert control.explain("In Parkland.")[0].matches == (Match("Parkland", "parkland", "mined"),)
    assert not {"the bus", "drove", "him to"} & {mined.phrase for mined in control.mined}
    parkland = next(mined for mined in control.mined if mined.phrase == "parkland")
    assert (parkland.support, parkland.narratives) == (30, 2)
    assert Control.model_validate_json(control.model_dump_json()) == control
