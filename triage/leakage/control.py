"""What a model may read of a narrative under each leakage setting."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain, groupby
from typing import Literal, get_args

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from triage.config import Leakage, Setting
from triage.data.terms import CLOSE, OPEN, TermList
from triage.data.text import Tokens, tokenise
from triage.errors import InputError, suggestion
from triage.leakage import redaction
from triage.leakage.cuts import Clause, Cut, find_cuts, without
from triage.leakage.mining import (
    MinedPhrase,
    companion_phrases,
    count_phrases,
    strongest_phrases,
    with_distinct_support,
)
from triage.leakage.reader import OUTCOMES, Reader, shipped_reader
from triage.leakage.sentences import SENTENCE, tidy, unmarked

MASK = "[MASK_SEVERITY]"
Origin = Literal["seed", "user", "mined", "reader"]
_TEXT = pl.col("text")


@dataclass(frozen=True)
class Match:
    """Words of a narrative, and the entry of a term list that they matched, or else what the reader took them for."""

    text: str
    term: str
    origin: Origin


@dataclass(frozen=True)
class Span:
    """`narrative[start:end]`, which no model read, and the terms in it."""

    start: int
    end: int
    text: str
    action: Literal["masked", "removed"]
    matches: tuple[Match, ...]


@dataclass(frozen=True)
class Controlled:
    narratives: pl.Series
    """As a model may read them."""
    tokens: Tokens | None
    """Their words, if those are at hand."""
    clauses: pl.DataFrame
    """What the reader found in them as they were written."""


class Control(BaseModel):
    """A fitted setting. It holds its terms and its reader, so a saved run needs no shipped file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    setting: Setting
    seeds: tuple[str, ...] = ()
    user_terms: tuple[str, ...] = ()
    mined: tuple[MinedPhrase, ...] = ()
    reader: Reader | None = Field(None, repr=False)
    """What `redacted` reads with. In format version 1 it had none, and removed the sentences that held a term."""

    def read(self, narratives: pl.Series, tokens: Tokens | None = None) -> pl.DataFrame:
        """`Reader.clauses`, by this setting's reader or else the shipped one."""
        text = narratives.cast(pl.String).fill_null("")
        if self.reader is None:
            return shipped_reader().clauses(text, tokens=tokens)
        terms = self._steps().terms
        has_term = text.to_frame("text").select(self._steps().suspect).to_series() if terms.terms else None
        # A spared phrase gives way to a harmless word of the same length, so that every offset holds.
        if spared := _places(TermList(terms.exclusions), text):
            text = text.clone().scatter(list(spared), [_overwritten(text[row], at) for row, at in spared.items()])
            tokens = None
        return self.reader.clauses(text, in_full=has_term, tokens=tokens)

    def apply(self, narratives: pl.Series, clauses: pl.DataFrame | None = None) -> pl.Series:
        """The narratives as a model may read them. A missing one is empty. `clauses` saves calling `read` again."""
        text = narratives.cast(pl.String).fill_null("")
        if self.setting == "full":
            return text
        steps, table = self._steps(), text.to_frame("text")
        if self.setting == "masked":
            return table.select(steps.masked).to_series().rename(narratives.name)
        if self.reader:
            if cuts := self._cuts(text, self.read(text) if clauses is None else clauses):
                rows = pl.Series(list(cuts))
                table = text.clone().scatter(rows, list(map(without, text[rows], cuts.values()))).to_frame("text")
        elif len(rows := table.select(steps.suspect).to_series().arg_true()):
            table = text.scatter(rows, steps.marked(table[rows]).select(steps.cut).to_series()).to_frame("text")
        return tidy(table.to_series()).rename(narratives.name)

    def read_and_apply(self, narratives: pl.Series) -> Controlled:
        """`read` and `apply`, with the narratives tokenised only once for both the reader and the models."""
        tokens = tokenise(narratives)
        clauses = self.read(narratives, tokens)
        left = self.apply(narratives, clauses)
        if self.setting == "full":
            return Controlled(left, tokens, clauses)
        if self.reader is None:
            return Controlled(left, None, clauses)
        if len(rows := clauses["record"].unique().to_numpy()):
            tokens = tokens.replacing(rows, tokenise(left[rows]))
        return Controlled(left, tokens, clauses)

    def explain(self, narrative: str) -> list[Span]:
        """Each span that this setting masks or removes, in order."""
        if self.setting == "full":
            return []
        if self.reader:
            return self._explain_cuts(narrative)
        terms, masks = self._steps().terms, self.setting == "masked"
        source = unmarked(_TEXT) if masks else redaction.mark_sentences(_TEXT)
        if masks:
            fenced = terms.replace(source, redaction.EDGE + redaction.TERM + redaction.EDGE)
        else:
            fenced = redaction.fence(terms.replace(source, redaction.TERM))
        text, found = pl.DataFrame({"text": [narrative]}).select(fenced, found=terms.find_all(source)).row(0)
        pieces = re.sub(f"[{SENTENCE}{redaction.RUN_ON}]", "", text).split(redaction.EDGE)
        spans, end, matched = [], 0, iter(found)
        for kept, hidden in zip(pieces[::2], pieces[1::2], strict=False):
            matches = tuple(self._match(next(matched)) for _ in range(hidden.count(redaction.TERM)))
            start = end + len(kept)
            end = start + len(hidden) + sum(len(match.text) - 1 for match in matches)
            words = narrative[start:end].rstrip()
            spans.append(Span(start, start + len(words), words, "masked" if masks else "removed", matches))
        return spans

    def _cuts(self, text: pl.Series, clauses: pl.DataFrame) -> dict[int, list[Cut]]:
        """What to remove from each row that loses anything."""
        if clauses.is_empty():
            return {}
        rows = clauses["record"].unique(maintain_order=True)
        terms = _places(self._steps().terms, text[rows])
        by_row = groupby(map(Clause._make, clauses.iter_rows()), lambda clause: clause.record)
        cuts = {
            row: find_cuts(narrative, list(found), terms.get(place, ()))
            for place, (narrative, (row, found)) in enumerate(zip(text[rows], by_row, strict=True))
        }
        return {row: found for row, found in cuts.items() if found}

    def _explain_cuts(self, narrative: str) -> list[Span]:
        text = pl.Series([narrative])
        clauses = self.read(text)
        terms = _places(self._steps().terms, text).get(0, [])
        causes: list[tuple[int, int, Match | None, str]] = [
            (clause.start, clause.end, None, clause.kind)
            for clause in map(Clause._make, clauses.iter_rows())
            if clause.kind in OUTCOMES
        ]
        causes += [(*at, self._match(narrative[at.start : at.end]), "") for at in terms]
        spans = []
        for cut in self._cuts(text, clauses).get(0, []):
            matches = tuple(
                term or Match(narrative[max(start, cut.start) : min(end, cut.end)].strip(), kind, "reader")
                for start, end, term, kind in causes
                if start < cut.end and cut.start < end
            )
            spans.append(Span(*cut, narrative[cut.start : cut.end], "removed", matches))
        return spans

    def _entries(self) -> dict[Origin, tuple[str, ...]]:
        return {"seed": self.seeds, "user": self.user_terms, "mined": tuple(mined.phrase for mined in self.mined)}

    def _steps(self) -> "_Steps":
        return _compile(tuple(chain(*self._entries().values())))

    def _match(self, text: str) -> Match:
        words = _plain(text)
        entries = [(term, origin) for origin, terms in self._entries().items() for term in terms if term[0] != "-"]
        best = max(entries, key=lambda entry: (fnmatchcase(words, _plain(entry[0], "*")), entry[0].count(" ")))
        return Match(text, *best)


def fit_control(
    setting: str, narratives: pl.Series, truth: np.ndarray, options: Leakage, earlier: Control | None = None
) -> Control:
    """Fit a setting on training rows. A refit takes its seeds and reader from `earlier`, and mines again."""
    if setting not in (known := get_args(Setting)):
        raise InputError(f'settings: "{setting}" is not a leakage setting. {suggestion(setting, known)}')
    if setting == "full":
        return Control(setting="full")
    user_terms = tuple(TermList.parse(options.terms, "leakage.terms").lines)
    if setting == "masked":
        control = Control(setting=setting, seeds=tuple(TermList.load("seeds").lines), user_terms=user_terms)
    else:
        control = Control(setting=setting, user_terms=user_terms, reader=shipped_reader())
    if earlier:
        control = control.model_copy(update={"seeds": earlier.seeds, "reader": earlier.reader})
    if setting == "masked":
        counts = count_phrases(tokenise(narratives), truth, options.min_support)
    else:
        counts = companion_phrases(narratives, _cuttings(control, narratives), truth, options.min_support)
    mined = with_distinct_support(strongest_phrases(counts, truth, options.mined_per_class), narratives)
    return control.model_copy(update={"mined": tuple(mined)})


def _cuttings(control: Control, narratives: pl.Series) -> pl.Series:
    """What each narrative loses, less the general words of outcomes: as terms, they would overrule the reader."""
    if control.reader is None:
        steps = control._steps()
        suspects = narratives.cast(pl.String).to_frame("text").select(pl.when(steps.suspect).then(_TEXT))
        return steps.marked(suspects).select(redaction.cuttings(_TEXT)).to_series()
    text = narratives.cast(pl.String).fill_null("")
    cuttings: list[str | None] = [None] * len(text)
    for row, cuts in control._cuts(text, control.read(text)).items():
        cuttings[row] = " ".join(text[row][start:end] for start, end in cuts)
    table = pl.DataFrame({"text": cuttings}, {"text": pl.String})
    for known in (TermList(TermList.load("outcomes").terms), control._steps().terms):
        table = table.select(known.replace(_TEXT, " "))
    return table.to_series()


def _places(terms: TermList, text: pl.Series) -> dict[int, list[Cut]]:
    """Where the terms stand, in each row that has any."""
    if not terms.terms:
        return {}
    places = {}
    for row, marked in enumerate(text.to_frame("text").select(_bracketed(terms)).to_series()):
        if OPEN in marked:
            found = enumerate(re.finditer(f"{OPEN}[^{CLOSE}]*", marked))
            places[row] = [Cut(term.start() - 2 * before, term.end() - 2 * before - 1) for before, term in found]
    return places


def _overwritten(narrative: str, phrases: list[Cut]) -> str:
    for start, end in phrases:
        narrative = narrative[:start] + "main".ljust(end - start)[: end - start] + narrative[end:]
    return narrative


@lru_cache(maxsize=16)
def _bracketed(terms: TermList) -> pl.Expr:
    return terms.bracket(_TEXT)


@dataclass(frozen=True)
class _Steps:
    """Expressions on the column `text`, built once: building them takes longer than running them on one record."""

    terms: TermList
    masked: pl.Expr
    suspect: pl.Expr
    terms_marked: pl.Expr
    sentences_marked: pl.Expr
    cut: pl.Expr

    def marked(self, table: pl.DataFrame) -> pl.DataFrame:
        # Two selects, because the matcher reads its input several times.
        return table.select(self.sentences_marked).select(self.terms_marked)


@lru_cache(maxsize=16)
def _compile(lines: tuple[str, ...]) -> _Steps:
    terms = TermList.parse(lines, "the seed, user and mined leakage terms")
    return _Steps(
        terms,
        masked=terms.replace(_TEXT.str.to_lowercase(), MASK),
        suspect=TermList(terms.terms).contains(_TEXT),
        terms_marked=terms.replace(_TEXT, redaction.TERM),
        sentences_marked=redaction.mark_sentences(_TEXT),
        cut=redaction.cut(_TEXT),
    )


def _plain(text: str, keep: str = "") -> str:
    return " ".join(re.findall(rf"[\w{keep}]+", text.casefold()))
