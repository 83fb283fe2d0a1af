"""What `redacted` takes out of a narrative, given its clauses: every outcome, and all beside one but the causes."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from triage.leakage.reader import OUTCOMES, Kind

LONGEST_SENTENCE = 60
SHORT_NOTE = 12

_JOINING_WORDS = "and|but|when|after|because|as|although|while|where|so|however|y|pero|cuando|porque"
_LEADING_JOIN = re.compile(rf"(?:[\s,;:./)-]|(?:{_JOINING_WORDS})\b)*", re.IGNORECASE)
_CLOSING_STOP = re.compile(r"""[.!?]["'”’)\]]{0,3}$""")
_LOOSE_END = " \t\r\n,;:-–—/("


class Clause(NamedTuple):
    """A row of `Reader.clauses`."""

    record: int
    sentence: int
    start: int
    end: int
    text: str
    kind: str


class Cut(NamedTuple):
    start: int
    end: int


def find_cuts(narrative: str, clauses: Sequence[Clause], terms: Sequence[Cut] = ()) -> list[Cut]:
    """The stretches to remove, in order. A clause that touches one of `terms` is an outcome, whatever its kind."""
    cuts: list[Cut] = []
    for _, group in groupby(clauses, lambda clause: clause.sentence):
        sentence = list(group)
        outcomes = [
            clause.kind in OUTCOMES or any(term.start < clause.end and clause.start < term.end for term in terms)
            for clause in sentence
        ]
        if any(outcomes):
            cuts += _sentence_cuts(narrative, sentence, outcomes)
    return cuts


def without(narrative: str, cuts: Sequence[Cut]) -> str:
    kept, position = [], 0
    for cut in cuts:
        kept.append(narrative[position : cut.start])
        if narrative[cut.end : cut.end + 1].isalnum():
            kept.append(" ")
        position = cut.end
    return "".join([*kept, narrative[position:]])


def _sentence_cuts(narrative: str, sentence: list[Clause], outcomes: list[bool]) -> Iterator[Cut]:
    first = sentence[0].start
    text = narrative[first : sentence[-1].end].rstrip()
    last, stop, words = first + len(text), _CLOSING_STOP.search(text), len(text.split())
    # Text without stops may be many sentences, so only its outcomes go.
    is_one_sentence = words <= (LONGEST_SENTENCE if stop else SHORT_NOTE)
    going = [
        clause
        for clause, outcome in zip(sentence, outcomes, strict=True)
        if outcome or (is_one_sentence and clause.kind != Kind.CAUSE)
    ]
    floor = first
    for start, end in _stretches(going):
        if start == first and end < last:  # What remains must not start with "and" or a comma.
            joining = _LEADING_JOIN.match(narrative, end, last)
            end = joining.end() if joining else end
        elif start > first and end >= last:  # Nor end with a comma, or without its stop.
            start = floor + len(narrative[floor:start].rstrip(_LOOSE_END))
            if stop and not narrative.endswith((".", "!", "?"), first, start) and start > floor:
                end = first + stop.start()
        start = max(start, floor)
        if cut := narrative[start:end].rstrip():
            floor = start + len(cut)
            yield Cut(start, floor)


def _stretches(clauses: list[Clause]) -> list[Cut]:
    """Neighbouring clauses as one."""
    merged: list[Cut] = []
    for clause in clauses:
        start = merged.pop().start if merged and merged[-1].end == clause.start else clause.start
        merged.append(Cut(start, clause.end))
    return merged
