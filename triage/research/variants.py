"""Ablations and learning curves: the run's predictors fitted again on the same splits, with less to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial

import numpy as np
import polars as pl

from triage.config.plan import Plan
from triage.errors import InputError, suggestion
from triage.predictors.registry import build_in_order
from triage.research.jobs import SplitRecords, SplitSetup
from triage.runs.fitting import fit_split, logit_rows
from triage.scoring.pipeline import available_inputs
from triage.scoring.workers import Mapper


@dataclass(frozen=True)
class Variant:
    without: str | None = None
    """The name of one of the plan's ablations."""
    share: float = 1.0
    """Of the training records."""


def fit_variants(setups: Sequence[SplitSetup], work: Mapper) -> pl.DataFrame | None:
    """The logits of every variant on every split's validation and test rows, if the plan asks for any."""
    plan = setups[0].plan
    variants = [Variant(without=name) for name in plan.ablations]
    variants += [Variant(share=share) for share in sorted(set(plan.learning_curve) - {1}, reverse=True)]
    jobs = (partial(_variant_job, setup=setup, variant=variant) for variant in variants for setup in setups)
    found = [logits for logits in work(jobs) if logits is not None]
    return pl.concat(found) if found else None


def check_ablations(plan: Plan, fields: list[str]) -> None:
    """Refuse, before anything is fitted, an ablation that would take away nothing or everything."""
    known = [*dict.fromkeys(map(plan.source_of, fields)), *available_inputs(plan, fields)]
    for name, patterns in plan.ablations.items():
        for pattern in patterns:
            if _left(plan, fields, [pattern]) == _left(plan, fields, []):
                raise InputError(f'Config, ablations: the models read no "{pattern}". {suggestion(pattern, known)}')
        if not any(_left(plan, fields, patterns)):
            raise InputError(f'Config, ablations: "{name}" leaves the models nothing to read. Name fewer inputs.')


def _variant_job(data: SplitRecords, setup: SplitSetup, variant: Variant) -> pl.DataFrame | None:
    """None if no predictor can read what is left."""
    split, screened, plan = setup.split, setup.screened, setup.plan
    parts = data.parts(split)
    parts |= {"train": _nested_share(parts["train"], variant.share, plan.seed + split)}
    parts |= {"guarantee": parts["guarantee"].clear()}
    fields, has_narrative = _left(plan, screened.fields, plan.ablations[variant.without] if variant.without else [])
    if not has_narrative:
        parts = {part: records.with_columns(narrative=pl.lit("")) for part, records in parts.items()}
        plan = plan.model_copy(update={"data": plan.data.model_copy(update={"narrative": None})})
    fed = build_in_order(plan.predictors, plan, available_inputs(plan, fields))
    listed = dict.fromkeys([*plan.predictors, plan.scoring_predictor])
    names = [name for name in listed if name in fed and (fed[name].reads or fed[name].members)]
    if not names:
        return None
    plan = plan.model_copy(update={"settings": [plan.scoring_setting], "predictors": names})
    (fitted,) = fit_split(parts, replace(screened, fields=fields), plan, split)
    rows = logit_rows(fitted, parts).filter(pl.col("predictor").is_in(names))
    return rows.drop("truth", "weight", "unit").with_columns(
        without=pl.lit(variant.without, pl.String), share=pl.lit(variant.share), trained_on=pl.lit(len(parts["train"]))
    )


def _left(plan: Plan, fields: list[str], patterns: list[str]) -> tuple[list[str], bool]:
    """The fields that these patterns leave, and whether they leave a narrative."""

    def is_named(*names: str) -> bool:
        return any(name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns)

    kept = [name for name in fields if "fields" not in patterns and not is_named(name, plan.source_of(name))]
    return kept, bool(plan.data.narrative) and not is_named("narrative", str(plan.data.narrative))


def _nested_share(train: pl.DataFrame, share: float, seed: int) -> pl.DataFrame:
    """That share of each class, rounded up. A smaller share's records are among a larger one's."""
    luck = pl.DataFrame({"truth": train["truth"], "luck": np.random.default_rng(seed).permutation(len(train))})
    is_kept = (pl.col("luck").rank("ordinal") <= (pl.len() * share).ceil()).over("truth")
    return train.filter(luck.select(is_kept).to_series())
