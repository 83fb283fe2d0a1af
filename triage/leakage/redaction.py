"""Finds where sentences end. For runs of format version 1, it also removes those that hold a term.

Every step is one linear pass of the regex engine, which cannot look around. So the steps leave marks for each other,
in code points that Unicode reserves for use inside a program.
"""

import numpy as np
import polars as pl

LONGEST_SENTENCE = 40
WORDS_BEFORE, WORDS_AFTER = 6, 8

TERM, EDGE, SENTENCE, RUN_ON = "\ufdd2", "\ufdd3", "\ufdd4", "\ufdd5"
_STARTS, _RESERVED = SENTENCE + RUN_ON, "\ufdd0-\ufdef"

_ABBREVIATIONS = (
    "mr|mrs|ms|dr|jr|sr|ofc|ofcr|sgt|lt|cpl|capt|det|dep|tpr|trp|insp|st|ste|rd|ave|blvd|hwy|fwy|pkwy|ln|ct|rte"
    "|rt|mt|ft|co|inc|corp|dept|univ|gen|mem|reg|med|ctr|hosp|amb|inj|injs|transp|trans|pt|poss|susp|incap|eval|veh"
    "|drv|drvr|pass|psgr|ped|occ|approx|appx|est|min|hr|hrs|etc|vs|jan|feb|apr|aug|sep|sept|oct|nov|dec"
)
_OPENERS = "The|There|No|None|Neither|Nobody|Both|All|He|She|They|It|This|After|As|An"
_SPACES = r" \t\r\n\xa0"
_GAP, _LETTER = f"[{_SPACES}]+", f"[^{_SPACES}{_STARTS}]"

_STOP = rf"""[.!?]["'”’)\]]*{_GAP}|\n[ \t\r]*\n[{_SPACES}]*"""
_FALSE_STOP = (
    rf"(['’][A-Za-z]\.{_GAP}{SENTENCE})"  # "Luke's." ends in no initial, so it is matched first and kept.
    rf"|((?i-u:\b(?:[a-z]|{_ABBREVIATIONS}))\.{_GAP}){SENTENCE}|((?i-u:\bno)\.{_GAP}){SENTENCE}([0-9#])"
)
# An abbreviation may end a sentence too. A lone line break may only be wrapping, unless a bullet or a label follows.
_FRESH_START = rf"(\.{_GAP})((?:{_OPENERS}) )|(\n[ \t]*)([-*•] |[A-Za-z][A-Za-z0-9 ]{{0,24}}: )"

_TERM_WORD = f"{_LETTER}*{TERM}{_LETTER}*"
_OUTCOME = (
    f"{SENTENCE}[^{_STARTS}]*{TERM}[^{_STARTS}]*"
    f"|(?:{_LETTER}+{_GAP}){{0,{WORDS_BEFORE}}}{_TERM_WORD}"
    f"(?:(?:{_GAP}{_LETTER}+){{0,{WORDS_BEFORE + WORDS_AFTER}}}?{_GAP}{_TERM_WORD})*"
    f"(?:{_GAP}{_LETTER}+){{0,{WORDS_AFTER}}}"
)


def unmarked(text: pl.Expr) -> pl.Expr:
    """The text with a space for anything that would pass for a mark."""
    return text.str.replace_many(dict.fromkeys(map(chr, range(0xFDD0, 0xFDF0)), " "))


def mark_breaks(text: pl.Expr) -> pl.Expr:
    """SENTENCE between each sentence and the next."""
    return (
        unmarked(text)
        .str.replace_all(_STOP, f"${{0}}{SENTENCE}")
        .str.strip_suffix(SENTENCE)
        .str.replace_all(_FALSE_STOP, "${1}${2}${3}${4}")
        .str.replace_all(_FRESH_START, f"${{1}}${{3}}{SENTENCE}${{2}}${{4}}")
    )


def mark_sentences(text: pl.Expr) -> pl.Expr:
    """SENTENCE before each sentence, and RUN_ON before a stretch too long to be one. Unbroken text gets neither."""
    return (
        mark_breaks(text)
        .str.replace(f"^[^{SENTENCE}]*{SENTENCE}", f"{SENTENCE}${{0}}")
        .str.replace_all(f"{SENTENCE}(?:{_LETTER}+{_GAP}){{{LONGEST_SENTENCE}}}{_LETTER}", f"{EDGE}${{0}}")
        .str.replace_all(EDGE + SENTENCE, RUN_ON, literal=True)
    )


def cut(marked: pl.Expr) -> pl.Expr:
    """Marked text less each sentence that holds a TERM or, outside sentences, the words around one."""
    return marked.str.replace_all(_OUTCOME, " ")


def fence(marked: pl.Expr) -> pl.Expr:
    """Marked text with an EDGE on both sides of what `cut` removes."""
    return marked.str.replace_all(_OUTCOME, f"{EDGE}${{0}}{EDGE}")


def cuttings(marked: pl.Expr) -> pl.Expr:
    """What `cut` removes."""
    return marked.str.extract_all(_OUTCOME).list.join(" ")


def tidy(texts: pl.Series) -> pl.Series:
    """Single spaces and no marks. Every narrative needs it, or spacing would show which ones were cut."""
    # The search for any kind of blank is several times as slow as the others, and few texts need it.
    if len(rows := np.flatnonzero(texts.str.contains(r"[^ -~]").to_numpy())):
        texts = texts.clone().scatter(rows, texts[rows].str.replace_all(rf"[\s{_RESERVED}--[ ]]", " "))
    return texts.str.replace_all("  +", " ").str.strip_chars(" ")
