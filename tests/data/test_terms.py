import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.data.terms import MAX_LIST_WORDS, TermList
from triage.errors import InputError


def matched(lines, *texts):
    terms, text = TermList.parse(lines), pl.col("text")
    frame = pl.DataFrame({"text": texts}, schema={"text": pl.String})
    return frame.select(has=terms.contains(text), found=terms.find_all(text), replaced=terms.replace(text, "$1"))


@pytest.mark.parametrize(
    ("lines", "text", "replaced"),
    [
        (["pain"], "PAIN, paint, Spain, pain_free, pain2", "$1, paint, Spain, pain_free, pain2"),
        (["injur*"], "Injury injured uninjured injur", "$1 $1 uninjured $1"),
        (["were transported"], "Were,\n transported.", "$1."),
        (["life", "life flight", "flight"], "life flight life", "$1 $1"),
        (["injur* to the head", "injury to"], "injury to the head", "$1"),
        (["dead", "-dead end"], "dead at a Dead-End", "$1 at a Dead-End"),
        (["dead", "-dead end", "dead end crash"], "dead end crash", "$1"),
        (["injur*", "-no injur*"], "no injuries, one injury", "no injuries, one $1"),
        (["Alzheimer's"], "“ALZHEIMER’S”", "“$1”"),
        (["caf", "murió", "lesi*"], "café MURIÓ lesión caf", "café $1 $1 $1"),
        (["a b"], "a é b", "a é b"),
        (["(x+)+y", "u.s"], "xxy uas x+y U.S.", "xxy uas $1 $1."),
        (["# remark", "", "unit #1", "ems # remark"], "remark ems unit #1", "remark $1 $1"),
        ([], "anything", "anything"),
    ],
)
def test_terms_match_whole_words_longest_first(lines, text, replaced):
    result = matched(lines, text).row(0, named=True)
    assert result["replaced"] == replaced
    assert len(result["found"]) == replaced.count("$1")
    assert result["has"] == ("$1" in replaced)


@pytest.mark.parametrize("lines", [["dead"], ["dead", "-dead end"]])
def test_a_missing_text_holds_no_term(lines):
    assert matched(lines, None, "", "Dead").rows() == [(False, None, None), (False, [], ""), (True, ["Dead"], "$1")]


WORDS = st.sampled_from(["a", "ab", "abc", "b", "é", "aé", "b2"])
ENTRY = st.lists(st.builds(str.__add__, WORDS, st.sampled_from(["", "*"])), min_size=1, max_size=3).map(" ".join)
TEXT = st.lists(st.builds(str.__add__, WORDS, st.sampled_from([" ", ". ", "’", "\n"])), max_size=12).map("".join)


@given(st.lists(ENTRY, max_size=6), st.lists(ENTRY, max_size=2), TEXT)
def test_matching_agrees_with_a_word_by_word_reading(terms, exclusions, text):
    words, at, expected = list(re.finditer(r"\w+", text)), 0, []

    def length_here(entry):
        parts = entry.replace("*", ".*").split()
        fits = [re.fullmatch(part, word[0]) for part, word in zip(parts, words[at:], strict=False)]
        return len(parts) if len(fits) == len(parts) and all(fits) else 0

    while at < len(words):
        term, excluded = (max(map(length_here, entries), default=0) for entries in (terms, exclusions))
        if term > excluded:
            expected.append(text[words[at].start() : words[at + term - 1].end()])
        at += max(term, excluded, 1)
    result = matched([*terms, *(f"-{entry}" for entry in exclusions)], text).row(0, named=True)
    assert result["found"] == expected
    assert result["replaced"].count("$1") == len(expected)


@pytest.mark.parametrize("entry", ["*", "a.*b", "in*jury", "*jury", "injur**", "!!", "a " * 13, "a" * 121])
def test_a_bad_entry_is_refused_by_its_line(entry):
    with pytest.raises(InputError, match="mine, line 2"):
        TermList.parse(["fine", entry], "mine")


def test_the_largest_list_works_and_a_larger_one_is_refused():
    lines = [f"{number:07}*" for number in range(MAX_LIST_WORDS // 2)]
    assert matched(lines, "0000012x", "é 0000012x", "9")["has"].to_list() == [True, True, False]
    with pytest.raises(InputError, match="3,000 words"):
        TermList.parse([*lines, "more"])


@pytest.mark.parametrize("entry", ["pe\xf1a av*", "pen\u0303a av*"])
def test_an_accent_matches_whether_joined_to_its_letter_or_not(entry):
    texts, terms = ["On PE\xd1A Avenue", "on Pen\u0303a Ave.", "on Pena Ave."], TermList.parse([entry])
    assert matched([entry], *texts)["has"].to_list() == [True, True, False]
    assert terms.positions(pl.Series(texts)).to_list() == [0, 1]
    assert terms.entry_of("Pen\u0303a Ave") == "pe\xf1a av*"


def test_the_largest_list_of_accented_letters_works():
    lines = [
        "".join("\xe0\xe9\xee\xf5\xfc\xf1\xe7\xe5\xfd\u1ec7"[int(d)] for d in f"{n:04}" * 3) + "*" for n in range(1500)
    ]
    assert matched(lines, lines[7].upper().strip("*"), "\xe9")["has"].to_list() == [True, False]


def test_lists_load_by_shipped_name_or_path(tmp_path):
    assert len(TermList.load("seeds").terms) == 22
    (path := tmp_path / "own.txt").write_bytes("\ufeffLewy  Body\r\n-auto body\r\n".encode())
    assert TermList.load(path) == TermList(("lewy body",), ("auto body",))
    assert TermList.parse(TermList.load(path).lines) == TermList.load(path)


def test_an_unusable_list_says_why(tmp_path):
    with pytest.raises(InputError, match='Did you mean "seeds"'):
        TermList.load("seed")
    for content, cause in [(b"# nothing\n", "holds no terms"), ("lesión".encode("cp1252"), "UTF-8")]:
        (path := tmp_path / "own.txt").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            TermList.load(path)
