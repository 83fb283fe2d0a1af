"""One topic's search: learn the flag from earlier years, and rank the target year's unflagged crashes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from triage.errors import InputError
from triage.studies.misreporting.config import Model, Review
from triage.studies.misreporting.noisy_or import NoisyOr, evidence, performance, reaches, score, tuning_grid
from triage.studies.presence import learn_presence

CANDIDATE, BELOW = "candidate", "below the cut-off"
HELD_OUT_SHARE = 0.25


@dataclass(frozen=True)
class Search:
    scored: pl.DataFrame
    """The unflagged crashes, likeliest first, with `score`, `evidence`, `stratum` and a candidate's `triggers`."""
    tuning: pl.DataFrame
    """Each setting's figures on held-out crashes. The first row is the one used."""
    terms: pl.DataFrame | None


def search(earlier: pl.DataFrame, unflagged: pl.DataFrame, options: Model, seed: int, topic: str) -> Search:
    """Both tables have `record_id` and `narrative`; `earlier` also has `year` and `flag`."""
    if earlier["year"].n_unique() > 1:
        held = (earlier["year"] == earlier["year"].max()).to_numpy()
    else:
        held = np.random.default_rng(seed).random(len(earlier)) < HELD_OUT_SHARE
    texts, flag = earlier["narrative"], earlier["flag"].to_numpy()
    for part, rows in {"training": ~held, "held-out": held}.items():
        if flag[rows].all() or not flag[rows].any():
            raise InputError(
                f'Empty stratum: the {rows.sum():,} {part} crashes for "{topic}" need both ticked and unticked boxes. '
                "The model learns from the years before the one searched, and is tuned on the last of them."
            )
    first, second = (texts.filter(~held), flag[~held]), (texts.filter(held), flag[held])
    if options.kind == "noisy_or":
        tuning = tuning_grid(NoisyOr.fit(*first, options), *second, options)
        chosen = {name: [tuning[name][0]] for name in ("min_probability", "min_narratives")}
        model = NoisyOr.fit(texts, flag, options.model_copy(update=chosen))
        occurrences = model.occurrences(unflagged["narrative"])
        total, terms, triggers = occurrences @ model.weights, model.terms, model.triggers(occurrences)
    else:
        learn = partial(learn_presence, predictor=options.kind, options=options.options, seed=seed)
        p = learn(*first)(second[0])
        tuning = pl.DataFrame([performance(p, second[1], cutoff) for cutoff in options.cutoff])
        tuning = tuning.sort("f_score", descending=True, maintain_order=True)
        total = evidence(learn(texts, flag)(unflagged["narrative"]).clip(max=1 - 1e-15))
        terms, triggers = None, pl.Series([None] * len(total), dtype=pl.String)
    stratum = pl.Series(np.where(reaches(score(total), tuning["cutoff"][0]), CANDIDATE, BELOW), dtype=pl.String)
    scored = unflagged.with_columns(score=score(total), evidence=total, stratum=stratum, triggers=triggers)
    return Search(scored.sort("evidence", "record_id", descending=[True, False]), tuning, terms)


def review_sample(scored: pl.DataFrame, options: Review, seed: int) -> pl.DataFrame:
    """A simple random sample of the candidates, and another of the rest."""
    random = np.random.default_rng(seed)
    candidates, rest = scored.filter(stratum=CANDIDATE), scored.filter(stratum=BELOW)
    sizes = max(round(options.share * len(candidates)), options.fewest), options.below_cutoff
    return pl.concat(
        part[random.permutation(len(part))[:size]] for part, size in zip((candidates, rest), sizes, strict=True)
    )
