"""Fits one split: controls the narrative and fits each predictor. No test label comes here."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from triage.config import Setting
from triage.config.plan import Plan
from triage.data.records import outcome_classes
from triage.data.splits import HELD_OUT
from triage.evaluation.probe import Probe
from triage.leakage.control import Control, fit_control
from triage.predictors.protocol import Examples, Inputs, Prediction, Predictor, Training
from triage.predictors.registry import build_in_order, can_fit_at_once, inputs_read
from triage.runs.screening import Screened
from triage.scoring.pipeline import Pipeline, available_inputs
from triage.severity import Scale
from triage.severity.grading import level_indices
from triage.threads import at_once

MOST_THREADS = 8  # Each holds a predictor's matrices.
MOST_ROWS_AT_ONCE = 200_000
"""With more training records, fits take turns: one fills the cores by itself, and two would double the memory."""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    pipeline: Pipeline
    predictions: dict[tuple[str, str], Prediction]
    """By predictor and held-out part."""


@dataclass(frozen=True)
class _Setting:
    """One leakage setting of a split, while it is being fitted."""

    pipeline: Pipeline
    inputs: dict[str, Inputs]
    training: Training
    fitted_elsewhere: Collection[str]
    """The predictors that tuning fitted, or that it shares with the first setting."""
    predictions: dict[tuple[str, str], Prediction] = field(default_factory=dict)

    def fit(self, name: str) -> None:
        log.info("Split %d, %s: fitting %s.", self.pipeline.split, self.pipeline.control.setting, name)
        self.pipeline.predictors[name].fit(self.training)
        self.predict(name)

    def predict(self, name: str) -> None:
        for part in HELD_OUT:
            self.predictions[name, part] = self.pipeline.step(name, self.inputs[part])

    def fitted(self) -> Fitted:
        in_order = product(self.pipeline.predictors, HELD_OUT)
        return Fitted(self.pipeline, {key: self.predictions[key] for key in in_order})


def fit_split(
    parts: dict[str, pl.DataFrame],
    screened: Screened,
    plan: Plan,
    split: int,
    probe: Probe | None = None,
    earlier: Mapping[str, Control] | None = None,
    tuned: Mapping[str, Predictor] | None = None,
) -> Iterator[Fitted]:
    """One pipeline for each setting. A predictor that never reads the narrative is fitted once for them all.

    `tuned` holds predictors that are already fitted to this split, in the setting that scores.
    """
    available = available_inputs(plan, screened.fields)
    unfitted = build_in_order(plan.predictors, plan, available)
    common = {name: predictor for name, predictor in unfitted.items() if "narrative" not in inputs_read(name, unfitted)}

    def prepare(setting: Setting) -> _Setting:
        control = control_for(setting, parts["train"], screened, plan, earlier[setting] if earlier else None)
        ready = {
            name: model for name, model in (tuned or {}).items() if setting == plan.scoring_setting or name in common
        }
        predictors = build_in_order(plan.predictors, plan, available) | common | ready
        pipeline = Pipeline(plan, split, screened.fields, control, predictors)
        inputs = {part: pipeline.inputs(records) for part, records in parts.items()}
        if probe:
            probe.read(setting, inputs)
        fitted_elsewhere = ready if setting == plan.settings[0] else ready | common
        return _Setting(pipeline, inputs, _training(parts, inputs, plan, split), fitted_elsewhere.keys())

    if len(parts["train"]) <= MOST_ROWS_AT_ONCE and can_fit_at_once(unfitted.values()):
        rounds, threads = [plan.settings], MOST_THREADS
    else:
        rounds, threads = [[setting] for setting in plan.settings], 1
    for names in rounds:
        settings = at_once([partial(prepare, name) for name in names], threads)
        _fit_settings(settings, threads)
        yield from (setting.fitted() for setting in settings)


def _fit_settings(settings: Sequence[_Setting], threads: int) -> None:
    """First the predictors that have no members, side by side, and then the fusions."""
    predictors = settings[0].pipeline.predictors
    alone = [name for name, predictor in predictors.items() if not predictor.members]
    # Heavier models tend to be listed later. Starting with them leaves short fits to fill the cores at the end.
    in_turn = alone if threads == 1 else alone[::-1]
    fits = [partial(each.fit, name) for name, each in product(in_turn, settings) if name not in each.fitted_elsewhere]
    at_once(fits, threads)
    for setting, name in product(settings, predictors):
        if name in setting.fitted_elsewhere:
            setting.predict(name)
        elif name not in alone:
            setting.fit(name)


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
    train, validation = (Examples(inputs[part], *_labels(parts[part], plan.scale)) for part in ("train", "validation"))
    return Training(train, validation, plan.seed + split, plan.balanced, scale=plan.scale, weighted=plan.weighted)


def _labels(records: pl.DataFrame, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    weight = records["weight"].to_numpy()
    return level_indices(records["truth"], scale), weight / weight.mean()
