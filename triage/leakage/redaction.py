"""Removes the sentences that hold a term, as `redacted` did in format version 1."""

import polars as pl

from triage.leakage.sentences import GAP, SENTENCE, SPACES, mark_breaks

LONGEST_SENTENCE = 40
WORDS_BEFORE, WORDS_AFTER = 6, 8

TERM, EDGE, RUN_ON = "\ufdd2", "\ufdd3", "\ufdd5"
_STARTS = SENTENCE + RUN_ON
_LETTER = f"[^{SPACES}{_STARTS}]"

_TERM_WORD = f"{_LETTER}*{TERM}{_LETTER}*"
_OUTCOME = (
    f"{SENTENCE}[^{_STARTS}]*{TERM}[^{_STARTS}]*"
    f"|(?:{_LETTER}+{GAP}){{0,{WORDS_BEFORE}}}{_TERM_WORD}"
    f"(?:(?:{GAP}{_LETTER}+){{0,{WORDS_BEFORE + WORDS_AFTER}}}?{GAP}{_TERM_WORD})*"
    f"(?:{GAP}{_LETTER}+){{0,{WORDS_AFTER}}}"
)


def mark_sentences(text: pl.Expr) -> pl.Expr:
    """SENTENCE before each sentence, and RUN_ON before a stretch too long to be one. Unbroken text gets neither."""
    return (
        mark_breaks(text)
        .str.replace(f"^[^{SENTENCE}]*{SENTENCE}", f"{SENTENCE}${{0}}")
        .str.replace_all(f"{SENTENCE}(?:{_LETTER}+{GAP}){{{LONGEST_SENTENCE}}}{_LETTER}", f"{EDGE}${{0}}")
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
