"""Fits one split: screens the columns, controls the narrative and fits each predictor. No test label comes here."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.config import Config
from triage.data.records import FIELD, class_indices, model_fields
from triage.decision.forecasts import LOGITS
from triage.evaluation.probe import Probe
from triage.leakage.control import fit_control
from triage.leakage.screen import Caught, screen_columns
from triage.predictors.protocol import Examples, Prediction, Predictor, Training
from triage.predictors.registry import line_up
from triage.scoring.pipeline import Pipeline, available_inputs

HELD_OUT = ("validation", "guarantee", "test")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Screened:
    fields: list[str]
    caught: list[Caught]


@dataclass(frozen=True)
class Fitted:
    pipeline: Pipeline
    predictions: dict[tuple[str, str], Prediction]
    """By predictor and held-out part."""


def parts_of(records: pl.DataFrame, splits: pl.DataFrame, split: int) -> dict[str, pl.DataFrame]:
    joined = records.join(splits.filter(split=split), on="record_id", maintain_order="left")
    return {part: joined.filter(part=part) for part in ("train", *HELD_OUT)}


def screen(train: pl.DataFrame, config: Config) -> Screened:
    """The fields that a model may use: those that are no outcome, and that vary among training rows."""
    names = config.data.fields
    values = pl.DataFrame([train[FIELD + name].alias(name) for name in names])
    caught = screen_columns(values, class_indices(train["truth"]), config.leakage.allow)
    outcomes = {column.column for column in caught}
    varying = [column.name for column in model_fields(train, config.data, names) if column.n_unique() > 1]
    return Screened([name for name in varying if name not in outcomes], caught)


def fit_split(
    parts: dict[str, pl.DataFrame], fields: list[str], config: Config, split: int, probe: Probe | None = None
) -> Iterator[Fitted]:
    """One pipeline for each setting. A predictor that never reads the narrative is fitted once for them all."""
    shared: dict[str, Predictor] = {}
    for setting in config.settings:
        train = parts["train"]
        control = fit_control(setting, train["narrative"], class_indices(train["truth"]), config.leakage)
        predictors = line_up(config.predictors, config, available_inputs(config, fields)) | shared
        pipeline = Pipeline(config, split, fields, control, predictors)
        inputs = {part: pipeline.inputs(records) for part, records in parts.items()}
        examples = [Examples(inputs[part], *_labels(parts[part])) for part in ("train", "validation")]
        training = Training(examples[0], examples[1], seed=config.seed + split, balanced=config.balanced)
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


def logit_rows(fitted: Fitted, parts: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """What `analyse` takes."""
    return pl.concat(
        parts[part]
        .select("split", "record_id", "part", "unit", "truth", "weight")
        .with_columns(
            *(pl.Series(column, values) for column, values in zip(LOGITS, prediction.logits.T, strict=True)),
            setting=pl.lit(fitted.pipeline.control.setting),
            predictor=pl.lit(name),
            failure=pl.Series(prediction.failures),
        )
        for (name, part), prediction in fitted.predictions.items()
    )


def _labels(records: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    weight = records["weight"].to_numpy()
    return class_indices(records["truth"]), weight / weight.mean()
