"""Finds where sentences end.

Every step is one linear pass of the regex engine, which cannot look around. So the steps leave marks for each other,
in code points that Unicode reserves for use inside a program.
"""

import numpy as np
import polars as pl

SENTENCE = "\ufdd4"
SPACES = r" \t\r\n\xa0"
GAP = f"[{SPACES}]+"
_RESERVED = "\ufdd0-\ufdef"

_ABBREVIATIONS = (
    "mr|mrs|ms|dr|jr|sr|ofc|ofcr|sgt|lt|cpl|capt|det|dep|tpr|trp|insp|st|ste|rd|ave|blvd|hwy|fwy|pkwy|ln|ct|rte"
    "|rt|mt|ft|co|inc|corp|dept|univ|gen|mem|reg|med|ctr|hosp|amb|inj|injs|transp|trans|pt|poss|susp|incap|eval|veh"
    "|drv|drvr|pass|psgr|ped|occ|approx|appx|est|min|hr|hrs|etc|vs|jan|feb|apr|aug|sep|sept|oct|nov|dec"
)
_OPENERS = "The|There|No|None|Neither|Nobody|Both|All|He|She|They|It|This|After|As|An"

_STOP = rf"""[.!?]["'”’)\]]*{GAP}|\n[ \t\r]*\n[{SPACES}]*"""
_FALSE_STOP = (
    rf"(['’][A-Za-z]\.{GAP}{SENTENCE})"  # "Luke's." ends in no initial, so it is matched first and kept.
    rf"|((?i-u:\b(?:[a-z]|{_ABBREVIATIONS}))\.{GAP}){SENTENCE}|((?i-u:\bno)\.{GAP}){SENTENCE}([0-9#])"
)
# An abbreviation may end a sentence too. A lone line break may only be wrapping, unless a bullet or a label follows.
_FRESH_START = rf"(\.{GAP})((?:{_OPENERS}) )|(\n[ \t]*)([-*•] |[A-Za-z][A-Za-z0-9 ]{{0,24}}: )"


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


def tidy(texts: pl.Series) -> pl.Series:
    """Single spaces and no marks. Every narrative needs it, or spacing would show which ones were cut."""
    # The search for any kind of blank is several times as slow as the others, and few texts need it.
    beyond_ascii = texts.str.len_bytes().to_numpy() > texts.str.len_chars().to_numpy()
    if len(rows := np.flatnonzero(beyond_ascii | texts.str.contains(r"[\t-\r]").to_numpy())):
        texts = texts.clone().scatter(rows, texts[rows].str.replace_all(rf"[\s{_RESERVED}--[ ]]", " "))
    return texts.str.replace_all("  +", " ").str.strip_chars(" ")
