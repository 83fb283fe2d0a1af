"""Logistic regression on the narrative, alone or beside the fields."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field
from scipy import sparse

from triage.config import Section
from triage.predictors.contributions import NARRATIVE, Contributions
from triage.predictors.fields import FieldCoding
from triage.predictors.protocol import Evidence, InputKind, Inputs, Prediction, Predictor, Training
from triage.predictors.vocabulary import Vocabulary
from triage.probability import log_softmax, to_logits
from triage.threads import one_blas_thread

MAX_LEVELS = 1000
LEAST_MIDDLE_SHARE = 0.01


class RegressionOptions(Section):
    c: float = Field(1.0, gt=0)
    """The inverse of the ridge penalty."""
    min_records: int = Field(3, ge=1)
    """The fewest training narratives that a word or pair must occur in."""
    field_scale: float = Field(0.4, gt=0)
    """The size of field indicators beside the narrative's unit vector. Smaller shrinks the fields more."""


class OrdinalOptions(RegressionOptions):
    c: float = Field(0.8, gt=0)
    """The inverse of the ridge penalty."""


class EarlyFusion(Predictor):
    """One multinomial regression on TF-IDF and the fields."""

    Options = RegressionOptions
    thread_safe = True
    libraries = ("sklearn.linear_model",)

    def fit(self, training: Training) -> None:
        features, truth = self._fit_features(training.train.inputs), training.train.truth
        weight = training.row_weights(training.train)
        self.weights, self.intercept = _regress(features, truth, weight, self.options.c, self.scale.size)

    def predict(self, inputs: Inputs) -> Prediction:
        return Prediction(self._link(self._scores(inputs)))

    def contributions(self, inputs: Inputs, background: Inputs, members: Mapping[str, Contributions]) -> Contributions:
        sources = [*[NARRATIVE] * len(self.vocabulary.idf), *self.coding.sources(splines=True)]
        features = self._features(inputs), self._features(background)
        return Contributions.of_linear(*features, self.weights, self.intercept, sources).through(self._link)

    def evidence(self, inputs: Inputs) -> list[Evidence]:
        effects: dict[str, np.ndarray] = {}
        row, words = self._features(inputs)[[0]], len(self.vocabulary.idf)
        sources = self.coding.sources(splines=True)
        for column, value in zip(row.indices, row.data, strict=True):
            feature = f'"{self.vocabulary.name(column)}"' if column < words else sources[column - words]
            effects[feature] = effects.get(feature, 0) + value * self._effect(column)
        return [Evidence(feature, tuple(effect.tolist())) for feature, effect in effects.items()]

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        self.coding.save(folder)
        np.savez(folder / "regression.npz", weights=self.weights, intercept=self.intercept)

    def load(self, folder: Path) -> None:
        self.vocabulary, self.coding = Vocabulary.load(folder), FieldCoding.load(folder)
        with np.load(folder / "regression.npz") as arrays:
            self.weights, self.intercept = arrays["weights"], arrays["intercept"]

    def _fit_features(self, inputs: Inputs) -> sparse.csr_array:
        self.vocabulary = Vocabulary.fit(inputs, self.options.min_records)
        self.coding = FieldCoding.fit(inputs.fields if "fields" in self.reads else pl.DataFrame(), MAX_LEVELS)
        return self._features(inputs)

    def _blocks(self, inputs: Inputs) -> tuple[sparse.csr_array, sparse.csr_array]:
        return self.vocabulary.transform(inputs), self.coding.for_regression(inputs) * self.options.field_scale

    def _features(self, inputs: Inputs) -> sparse.csr_array:
        return sparse.hstack(self._blocks(inputs), format="csr")

    def _scores(self, inputs: Inputs) -> np.ndarray:
        text, fields = self._blocks(inputs)
        return text @ self.weights[: text.shape[1]] + fields @ self.weights[text.shape[1] :] + self.intercept

    def _link(self, scores: np.ndarray) -> np.ndarray:
        """From the regression's scores to logits."""
        return scores

    def _effect(self, column: int) -> np.ndarray:
        return self.weights[column]


class NarrativeRegression(EarlyFusion):
    """The same regression on TF-IDF alone."""

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset({"narrative"})


class OrdinalRegression(EarlyFusion):
    """A binary regression at each cut between two levels, all on the same features."""

    Options = OrdinalOptions

    def fit(self, training: Training) -> None:
        features, truth = self._fit_features(training.train.inputs), training.train.truth
        weight = training.row_weights(training.train)
        labels = [(truth > cut).astype(int) for cut in range(self.scale.size - 1)]
        cuts = [_regress(features, above, weight, self.options.c, classes=2) for above in labels]
        self.weights = np.column_stack([weights[:, 1] - weights[:, 0] for weights, _ in cuts])
        self.intercept = np.array([intercept[1] - intercept[0] for _, intercept in cuts])

    def _link(self, scores: np.ndarray) -> np.ndarray:
        above = 1 / (1 + np.exp(-np.clip(scores, -50, 50)))
        # Neighbouring fits can cross, which would leave the level between them a negative share.
        middle = np.maximum(above[:, :-1] - above[:, 1:], np.minimum(LEAST_MIDDLE_SHARE, above[:, :-1] / 2))
        return log_softmax(to_logits(np.column_stack([1 - above[:, 0], middle, above[:, -1]])))

    def _effect(self, column: int) -> np.ndarray:
        """A summary: each cut's weight is the step between its two levels, and the middle of the scale is 0."""
        steps = np.cumsum([0, *self.weights[column]])
        return steps - steps[(len(steps) - 1) // 2]


def _regress(
    features: sparse.csr_array, label: np.ndarray, weight: np.ndarray, c: float, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """(features, classes) weights and the intercepts. A class that is absent keeps its column, and is ruled out."""
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((features.shape[1], classes))
    intercept = to_logits(np.bincount(label, minlength=classes) / len(label))
    if features.shape[1] and len(np.unique(label)) > 1:
        with one_blas_thread():
            model = LogisticRegression(C=c, solver="newton-cg", max_iter=200).fit(features, label, sample_weight=weight)
        # With two classes scikit-learn gives one row: the second class against the first.
        intercept[model.classes_] = 0
        fitted = model.classes_[-len(model.coef_) :]
        weights[:, fitted], intercept[fitted] = model.coef_.T, model.intercept_
    return weights, intercept
