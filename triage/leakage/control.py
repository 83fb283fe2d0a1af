"""What a model may read of a narrative under each leakage setting."""

from functools import lru_cache
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from triage.config import Leakage
from triage.data.text import tokenise
from triage.errors import InputError, suggestion
from triage.leakage.mining import MinedPhrase, count_phrases, strongest_phrases
from triage.terms import TermList

MASK = "[MASK_SEVERITY]"


class Control(BaseModel):
    """A fitted setting. It holds every term that it uses, so a saved run needs no shipped file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    setting: Literal["full", "masked"]
    seeds: tuple[str, ...] = ()
    user_terms: tuple[str, ...] = ()
    mined: tuple[MinedPhrase, ...] = ()

    def apply(self, narratives: pl.Series) -> pl.Series:
        """The narratives as a model may read them. A missing one is empty."""
        text = narratives.cast(pl.String).fill_null("")
        if self.setting == "full":
            return text
        masking = _masking((*self.seeds, *self.user_terms, *(mined.phrase for mined in self.mined)))
        return text.str.to_lowercase().to_frame("text").select(masking).to_series().rename(narratives.name)


def fit_control(setting: str, narratives: pl.Series, truth: np.ndarray, options: Leakage) -> Control:
    """Fit a setting on training rows."""
    if setting == "full":
        return Control(setting="full")
    if setting != "masked":
        raise InputError(f'settings: "{setting}" is not a leakage setting. {suggestion(setting, ["full", "masked"])}')
    user_terms = TermList.parse(options.terms, "leakage.terms")
    counts = count_phrases(tokenise(narratives), truth, options.min_support)
    return Control(
        setting="masked",
        seeds=tuple(TermList.load("seeds").lines),
        user_terms=tuple(user_terms.lines),
        mined=tuple(strongest_phrases(counts, truth, options.mined_per_class)),
    )


@lru_cache(maxsize=16)
def _masking(lines: tuple[str, ...]) -> pl.Expr:
    return TermList.parse(lines, "the seed, user and mined leakage terms").replace(pl.col("text"), MASK)
