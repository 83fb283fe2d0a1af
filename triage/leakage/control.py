"""What a model may read of a narrative under each leakage setting."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, get_args

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from triage.config import Leakage, Setting
from triage.data.terms import TermList
from triage.data.text import tokenise
from triage.errors import InputError, suggestion
from triage.leakage import redaction
from triage.leakage.mining import (
    MinedPhrase,
    companion_phrases,
    count_phrases,
    strongest_phrases,
    with_distinct_support,
)

MASK = "[MASK_SEVERITY]"
Origin = Literal["seed", "user", "mined"]
_TEXT = pl.col("text")


@dataclass(frozen=True)
class Match:
    """Words of a narrative, and the entry of a term list that they matched."""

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


class Control(BaseModel):
    """A fitted setting. It holds every term that it uses, so a saved run needs no shipped file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    setting: Setting
    seeds: tuple[str, ...] = ()
    user_terms: tuple[str, ...] = ()
    mined: tuple[MinedPhrase, ...] = ()

    def apply(self, narratives: pl.Series) -> pl.Series:
        """The narratives as a model may read them. A missing one is empty."""
        text = narratives.cast(pl.String).fill_null("")
        if self.setting == "full":
            return text
        steps, table = self._steps(), text.to_frame("text")
        if self.setting == "masked":
            return table.select(steps.masked).to_series().rename(narratives.name)
        if len(rows := table.select(steps.suspect).to_series().arg_true()):
            table = text.scatter(rows, steps.marked(table[rows]).select(steps.cut).to_series()).to_frame("text")
        return table.select(steps.tidied).to_series().rename(narratives.name)

    def explain(self, narrative: str) -> list[Span]:
        """Each span that this setting masks or removes, in order."""
        if self.setting == "full":
            return []
        terms, masks = self._steps().terms, self.setting == "masked"
        source = redaction.unmarked(_TEXT) if masks else redaction.mark_sentences(_TEXT)
        if masks:
            fenced = terms.replace(source, redaction.EDGE + redaction.TERM + redaction.EDGE)
        else:
            fenced = redaction.fence(terms.replace(source, redaction.TERM))
        text, found = pl.DataFrame({"text": [narrative]}).select(fenced, found=terms.find_all(source)).row(0)
        pieces = re.sub(f"[{redaction.SENTENCE}{redaction.RUN_ON}]", "", text).split(redaction.EDGE)
        spans, end, matched = [], 0, iter(found)
        for kept, hidden in zip(pieces[::2], pieces[1::2], strict=False):
            matches = tuple(self._match(next(matched)) for _ in range(hidden.count(redaction.TERM)))
            start = end + len(kept)
            end = start + len(hidden) + sum(len(match.text) - 1 for match in matches)
            words = narrative[start:end].rstrip()
            spans.append(Span(start, start + len(words), words, "masked" if masks else "removed", matches))
        return spans

    def _entries(self) -> dict[Origin, tuple[str, ...]]:
        return {"seed": self.seeds, "user": self.user_terms, "mined": tuple(mined.phrase for mined in self.mined)}

    def _steps(self) -> "_Steps":
        return _compile(sum(self._entries().values(), ()))

    def _match(self, text: str) -> Match:
        words = _plain(text)
        entries = [(term, origin) for origin, terms in self._entries().items() for term in terms if term[0] != "-"]
        best = max(entries, key=lambda entry: (fnmatchcase(words, _plain(entry[0], "*")), entry[0].count(" ")))
        return Match(text, *best)


def fit_control(setting: str, narratives: pl.Series, truth: np.ndarray, options: Leakage) -> Control:
    """Fit a setting on training rows."""
    if setting not in (known := get_args(Setting)):
        raise InputError(f'settings: "{setting}" is not a leakage setting. {suggestion(setting, known)}')
    if setting == "full":
        return Control(setting="full")
    control = Control(
        setting=setting,
        seeds=tuple(TermList.load("seeds" if setting == "masked" else "outcomes").lines),
        user_terms=tuple(TermList.parse(options.terms, "leakage.terms").lines),
    )
    if setting == "masked":
        counts = count_phrases(tokenise(narratives), truth, options.min_support)
    else:
        steps = control._steps()
        suspects = narratives.cast(pl.String).to_frame("text").select(pl.when(steps.suspect).then(_TEXT))
        cuttings = steps.marked(suspects).select(redaction.cuttings(_TEXT)).to_series()
        counts = companion_phrases(narratives, cuttings, truth, options.min_support)
    mined = with_distinct_support(strongest_phrases(counts, truth, options.mined_per_class), narratives)
    return control.model_copy(update={"mined": tuple(mined)})


@dataclass(frozen=True)
class _Steps:
    """Expressions on the column `text`, built once: building them takes longer than running them on one record."""

    terms: TermList
    masked: pl.Expr
    suspect: pl.Expr
    terms_marked: pl.Expr
    sentences_marked: pl.Expr
    cut: pl.Expr
    tidied: pl.Expr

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
        tidied=redaction.tidy(_TEXT),
    )


def _plain(text: str, keep: str = "") -> str:
    return " ".join(re.findall(rf"[\w{keep}]+", text.casefold()))
