"""Out-of-fold probabilities: each record is judged by a model that never saw its code."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import softmax

from triage.config.plan import Plan
from triage.data.records import FIELD, outcome_classes
from triage.leakage.control import fit_control
from triage.predictors.protocol import Examples, Training
from triage.predictors.registry import build_in_order
from triage.scoring.pipeline import Pipeline, available_inputs
from triage.severity.grading import level_indices

FOLDS = 5
PREDICTOR = "ordinal"
MOST_FITTED = 50_000


@dataclass(frozen=True)
class FoldModels:
    pipelines: list[Pipeline]

    @classmethod
    def fit(cls, records: pl.DataFrame, fields: list[str], plan: Plan) -> Self:
        """The narrative is read whole. What it says of injuries is the evidence here, and no leak."""
        records = records.sample(min(len(records), MOST_FITTED), seed=plan.seed)
        fold, pipelines = _folds(records, fields), []
        for held_out in range(FOLDS):
            train = records.filter(fold != held_out)
            control = fit_control("full", train["narrative"], outcome_classes(train, plan.scale), plan.leakage)
            predictors = build_in_order([PREDICTOR], plan, available_inputs(plan, fields))
            pipelines.append(pipeline := Pipeline(plan, 0, fields, control, predictors))
            examples = Examples(pipeline.inputs(train), level_indices(train["truth"], plan.scale), np.ones(len(train)))
            # This predictor makes no use of validation rows.
            predictors[PREDICTOR].fit(Training(examples, examples, seed=plan.seed, balanced=False, scale=plan.scale))
        return cls(pipelines)

    def probabilities(self, records: pl.DataFrame) -> np.ndarray:
        first = self.pipelines[0]
        fold, logits = _folds(records, first.fields), np.empty((len(records), first.plan.scale.size))
        for held_out, pipeline in enumerate(self.pipelines):
            logits[fold == held_out] = pipeline.predict(records.filter(fold == held_out))[PREDICTOR].logits
        return softmax(np.nan_to_num(logits), axis=1)


def _folds(records: pl.DataFrame, fields: list[str]) -> np.ndarray:
    """By content, so that a record has the same fold in the sample and in the stream, and its copies share it."""
    content = records.select("narrative", *(pl.col(FIELD + name).cast(pl.String) for name in fields))
    return (content.hash_rows() % FOLDS).to_numpy()
