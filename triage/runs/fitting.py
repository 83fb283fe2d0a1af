"""Fits one split: controls the narrative and fits each predictor. No test label comes here."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.config.plan import Plan
from triage.data.records import outcome_classes
from triage.data.splits import HELD_OUT
from triage.evaluation.probe import Probe
from triage.leakage.control import Control, fit_control
from triage.predictors.protocol import Examples, Inputs, Prediction, Predictor, Training
from triage.predictors.registry import build_in_order
from triage.runs.screening import Screened
from triage.scoring.pipeline import Pipeline, available_inputs
from triage.severity import Scale
from triage.severity.grading import level_indices

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    pipeline: Pipeline
    predictions: dict[tuple[str, str], Prediction]
    """By predictor and held-out part."""


def fit_split(
    parts: dict[str, pl.DataFrame],
    screened: Screened,
    plan: Plan,
    split: int,
    probe: Probe | None = None,
    earlier: Mapping[str, Control] | None = None,
) -> Iterator[Fitted]:
    """One pipeline for each setting. A predictor that never reads the narrative is fitted once for them all."""
    fields = screened.fields
    shared: dict[str, Predictor] = {}
    for setting in plan.settings:
        control = control_for(setting, parts["train"], screened, plan, earlier[setting] if earlier else None)
        predictors = build_in_order(plan.predictors, plan, available_inputs(plan, fields)) | shared
        pipeline = Pipeline(plan, split, fields, control, predictors)
        inputs = {part: pipeline.inputs(records) for part, records in parts.items()}
        training = _training(parts, inputs, plan, split)
        predictions: dict[tuple[str, str], Prediction] = {}
        for name, predictor in predictors.items():
            if name not in shared:
                log.info("Split %d, %s: fitting %s.", split, setting, name)
                predictor.fit(training)
            if "narrative" not in pipeline.sources(name):
                shared[name] = predictor
            predictions |= {(name, part): pipeline.step(name, inputs[part]) for part in HELD_OUT}
        if probe:
            probe.read(setting, inputs)
        yield Fitted(pipeline, predictions)


def control_for(
    setting: str, train: pl.DataFrame, screened: Screened, plan: Plan, earlier: Control | None = None
) -> Control:
    control = fit_control(setting, train["narrative"], outcome_classes(train, plan.scale), plan.leakage, earlier)
    if setting == "redacted":
        control = control.model_copy(update={"mined": (*control.mined, *screened.phrases)})
    return control


def training_for(parts: dict[str, pl.DataFrame], screened: Screened, plan: Plan, split: int) -> Training:
    """What a predictor learns from in the setting that scores."""
    control = control_for(plan.scoring_setting, parts["train"], screened, plan)
    pipeline = Pipeline(plan, split, screened.fields, control, {})
    return _training(parts, {part: pipeline.inputs(parts[part]) for part in ("train", "validation")}, plan, split)


def logit_rows(fitted: Fitted, parts: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """What `analyse` takes."""
    return pl.concat(
        parts[part]
        .select("split", "record_id", "part", "unit", "truth", "weight")
        .with_columns(
            *(
                pl.Series(column, values)
                for column, values in zip(fitted.pipeline.plan.scale.logit_columns, prediction.logits.T, strict=True)
            ),
            setting=pl.lit(fitted.pipeline.control.setting),
            predictor=pl.lit(name),
            failure=pl.Series(prediction.failures),
        )
        for (name, part), prediction in fitted.predictions.items()
    )


def _training(parts: dict[str, pl.DataFrame], inputs: dict[str, Inputs], plan: Plan, split: int) -> Training:
    examples = [Examples(inputs[part], *_labels(parts[part], plan.scale)) for part in ("train", "validation")]
    return Training(examples[0], examples[1], seed=plan.seed + split, balanced=plan.balanced, scale=plan.scale)


def _labels(records: pl.DataFrame, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    weight = records["weight"].to_numpy()
    return level_indices(records["truth"], scale), weight / weight.mean()
