"""One of the project's narrative predictors, taught a yes-or-no question in place of severity."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import polars as pl
from scipy import special

from triage.config.loading import load_config
from triage.errors import InputError
from triage.predictors.protocol import Examples, Inputs, Training
from triage.predictors.registry import build
from triage.severity import Scale

_YES_OR_NO = Scale(levels=("absent", "present"), severe_from="present")
Learner = Literal["narrative", "embedding", "encoder"]
# One phrase often settles a yes-or-no question, so the regression is shrunk less than for severity.
_OPTIONS = {"narrative": {"c": 100.0, "min_records": 2}}


def learn_presence(
    narratives: pl.Series, present: np.ndarray, predictor: Learner, options: Mapping[str, Any], seed: int
) -> Callable[[pl.Series], np.ndarray]:
    """A function from narratives to the probability of yes."""
    if present.all() or not present.any():
        return lambda texts: np.full(len(texts), (present.sum() + 0.5) / (len(present) + 1))
    model = build(predictor, load_config({"models": {predictor: {**_OPTIONS.get(predictor, {}), **options}}}))
    model.scale = _YES_OR_NO
    examples = Examples(_inputs(narratives), present.astype(np.int64), np.ones(len(present)))
    model.fit(Training(examples, examples, seed, scale=_YES_OR_NO))

    def probability(texts: pl.Series) -> np.ndarray:
        batches = (model.predict(_inputs(texts.slice(at, 50_000))).logits for at in range(0, len(texts), 50_000))
        logits = np.concatenate([np.empty((0, _YES_OR_NO.size)), *batches])
        if unanswered := np.isnan(logits).any(axis=1).sum():
            raise InputError(f'The predictor "{predictor}" gave no answer for {unanswered:,} narratives.')
        return special.expit(logits[:, 1] - logits[:, 0])

    return probability


def _inputs(narratives: pl.Series) -> Inputs:
    return Inputs(pl.int_range(len(narratives), eager=True).cast(pl.String), pl.DataFrame(), narratives)
