"""Out-of-fold estimates of each record's level: a record is judged by a model that never saw its code."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from triage.config.plan import Plan
from triage.data.records import FIELD, model_fields
from triage.predictors.fields import FieldCoding
from triage.predictors.linear import MAX_LEVELS
from triage.predictors.protocol import Inputs
from triage.predictors.vocabulary import Vocabulary
from triage.severity.grading import level_indices

# A small table can afford many folds, and needs them, so that each fit sees nearly all of its records.
FEWEST_FOLDS, MOST_FOLDS, RECORDS_TIMES_FOLDS = 5, 50, 100_000
MOST_FITTED = 50_000
RIDGE_PENALTY = 2.0
# A word or a pair of words must occur in so many narratives.
FEWEST_RECORDS = 2
# The size of a field's indicator, beside the narrative's unit vector.
FIELD_SCALE = 0.15
# Each estimate is mixed with so much of the overall share, since a linear model can give 0 or 1.
SMOOTHING = 0.4


@dataclass(frozen=True)
class CrossFitted:
    """For each fold and each cut between two levels, a ridge regression of whether the code lies above the cut.

    A record's fold is its hash, modulo the number of folds.
    """

    vocabulary: Vocabulary
    coding: FieldCoding
    weights: np.ndarray
    """By fold, feature and cut."""
    intercepts: np.ndarray
    share_above: np.ndarray

    @classmethod
    def fit(cls, inputs: Inputs, above: np.ndarray, hashes: np.ndarray) -> Self:
        from sklearn.linear_model import Ridge

        vocabulary, coding = Vocabulary.fit(inputs, FEWEST_RECORDS), FieldCoding.fit(inputs.fields, MAX_LEVELS)
        features = _features(inputs, vocabulary, coding)
        folds = min(max(RECORDS_TIMES_FOLDS // len(inputs), FEWEST_FOLDS), MOST_FOLDS)
        weights, intercepts = np.zeros((folds, features.shape[1], above.shape[1])), np.zeros((folds, above.shape[1]))
        for held_out in range(folds):
            train = hashes % folds != held_out
            if features.shape[1] and train.any():
                model = Ridge(RIDGE_PENALTY, solver="lsqr").fit(features[train], above[train])
                weights[held_out], intercepts[held_out] = np.atleast_2d(model.coef_).T, model.intercept_
        return cls(vocabulary, coding, weights, intercepts, (above.sum(axis=0) + 1) / (len(above) + 2))

    def log_odds(self, inputs: Inputs, hashes: np.ndarray) -> np.ndarray:
        """By record and cut, the log odds of a code above the cut."""
        features, fold = _features(inputs, self.vocabulary, self.coding), hashes % len(self.weights)
        above = self.intercepts[fold]
        for held_out, weights in enumerate(self.weights):
            above[fold == held_out] += features[fold == held_out] @ weights
        above = above.clip(0, 1) + SMOOTHING * self.share_above
        return np.log(above / (1 + SMOOTHING - above))


@dataclass(frozen=True)
class FoldModels:
    """One model of the whole record, and one of its narrative's plain outcome clauses alone.

    A few words about injury are lost in a long narrative. The second model sees nothing else, and learns an agency's
    own phrases for them. Nothing is redacted: what a narrative says of injuries is the evidence here, and no leak.
    """

    plan: Plan
    fields: list[str]
    models: list[CrossFitted]

    @classmethod
    def fit(cls, records: pl.DataFrame, clauses: pl.DataFrame, fields: list[str], plan: Plan) -> Self:
        above = level_indices(records["truth"], plan.scale)[:, None] > np.arange(plan.scale.size - 1)
        hashes, views = _hashes(records, fields), _views(records, clauses, fields, plan)
        return cls(plan, fields, [CrossFitted.fit(view, above.astype(float), hashes) for view in views])

    def log_odds(self, records: pl.DataFrame, clauses: pl.DataFrame) -> np.ndarray:
        """Each model's, side by side."""
        hashes, views = _hashes(records, self.fields), _views(records, clauses, self.fields, self.plan)
        return np.hstack([model.log_odds(view, hashes) for model, view in zip(self.models, views, strict=True)])


def _views(records: pl.DataFrame, clauses: pl.DataFrame, fields: list[str], plan: Plan) -> list[Inputs]:
    """What each of the two models reads."""
    ids, outcomes = records["record_id"], pl.repeat("", len(records), eager=True)
    joined = clauses.filter("plain").group_by("record").agg(pl.col("text").str.join(" ")).sort("record")
    return [
        Inputs(ids, model_fields(records, plan.data, fields), records["narrative"].fill_null("")),
        Inputs(ids, pl.DataFrame(), outcomes.scatter(joined["record"], joined["text"])),
    ]


def _features(inputs: Inputs, vocabulary: Vocabulary, coding: FieldCoding) -> sparse.csr_array:
    """Which words are present, and the fields. Weighting by rarity would favour names of streets over "injured"."""
    present = vocabulary.transform(inputs).sign()
    words = sparse.diags_array(1 / np.sqrt(np.maximum(present.sum(axis=1), 1))) @ present
    return sparse.hstack([words, FIELD_SCALE * coding.for_regression(inputs)], format="csr")


def _hashes(records: pl.DataFrame, fields: list[str]) -> np.ndarray:
    """Folds go by content, so a record has the same one in the sample and in the stream, and its copies share it."""
    content = records.select("narrative", *(pl.col(FIELD + name).cast(pl.String) for name in fields))
    return content.hash_rows().to_numpy()
