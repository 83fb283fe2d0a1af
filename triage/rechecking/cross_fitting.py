"""Out-of-fold probabilities: each record is judged by a model that never saw its code."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import softmax

from triage.config.plan import Plan
from triage.data.records import FIELD, outcome_classes
from triage.leakage.control import fit_control
from triage.leakage.reader import shipped_reader
from triage.predictors.protocol import Examples, Training
from triage.predictors.registry import build_in_order
from triage.scoring.pipeline import Pipeline, available_inputs
from triage.severity.grading import level_indices

FOLDS = 5
PREDICTOR = "ordinal"
MOST_FITTED = 50_000
_NO_CLAUSE = "unstated"


@dataclass(frozen=True)
class FoldModels:
    """Each fold has a model of the whole record and, if there are narratives, one of their outcome clauses alone.

    A few words about injury are lost in a long narrative. The second model sees nothing else, and learns an agency's
    own phrases for them.
    """

    whole: list[Pipeline]
    outcomes: list[Pipeline]

    @classmethod
    def fit(cls, records: pl.DataFrame, fields: list[str], plan: Plan) -> Self:
        """Nothing is redacted. What a narrative says of injuries is the evidence here, and no leak."""
        records = records.sample(min(len(records), MOST_FITTED), seed=plan.seed)
        fold = _folds(records, fields)

        def fitted(table: pl.DataFrame, read: list[str]) -> list[Pipeline]:
            return [_fit(table.filter(fold != held_out), read, plan) for held_out in range(FOLDS)]

        return cls(fitted(records, fields), fitted(_outcome_clauses(records), []) if plan.data.narrative else [])

    def probabilities(self, records: pl.DataFrame) -> np.ndarray:
        """Each model's, side by side."""
        fold = _folds(records, self.whole[0].fields)
        found = [_predict(self.whole, records, fold)]
        if self.outcomes:
            found.append(_predict(self.outcomes, _outcome_clauses(records), fold))
        return np.hstack(found)


def _fit(train: pl.DataFrame, fields: list[str], plan: Plan) -> Pipeline:
    control = fit_control("full", train["narrative"], outcome_classes(train, plan.scale), plan.leakage)
    pipeline = Pipeline(plan, 0, fields, control, build_in_order([PREDICTOR], plan, available_inputs(plan, fields)))
    examples = Examples(pipeline.inputs(train), level_indices(train["truth"], plan.scale), np.ones(len(train)))
    # This predictor makes no use of validation rows.
    pipeline.predictors[PREDICTOR].fit(Training(examples, examples, seed=plan.seed, balanced=False, scale=plan.scale))
    return pipeline


def _predict(pipelines: list[Pipeline], records: pl.DataFrame, fold: np.ndarray) -> np.ndarray:
    logits = np.empty((len(records), pipelines[0].plan.scale.size))
    for held_out, pipeline in enumerate(pipelines):
        logits[fold == held_out] = pipeline.predict(records.filter(fold == held_out))[PREDICTOR].logits
    return softmax(np.nan_to_num(logits), axis=1)


def _outcome_clauses(records: pl.DataFrame) -> pl.DataFrame:
    texts = pl.repeat(_NO_CLAUSE, len(records), eager=True)
    if len(clauses := shipped_reader().clauses(records["narrative"])):
        joined = clauses.group_by("record").agg(pl.col("text").str.join(" ")).sort("record")
        texts.scatter(joined["record"], joined["text"])
    return records.with_columns(narrative=texts)


def _folds(records: pl.DataFrame, fields: list[str]) -> np.ndarray:
    """By content, so that a record has the same fold in the sample and in the stream, and its copies share it."""
    content = records.select("narrative", *(pl.col(FIELD + name).cast(pl.String) for name in fields))
    return (content.hash_rows() % FOLDS).to_numpy()
