"""Logistic regression on the narrative, alone or beside the fields."""

from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field
from scipy import sparse
from threadpoolctl import threadpool_limits

from triage.config import Section
from triage.predictors.fields import FieldCoding
from triage.predictors.protocol import Evidence, InputKind, Inputs, Prediction, Predictor, Training
from triage.predictors.vocabulary import Vocabulary
from triage.probability import SMALLEST_PROBABILITY

MAX_LEVELS = 1000


class RegressionOptions(Section):
    c: float = Field(1.0, gt=0)
    """The inverse of the ridge penalty."""
    min_records: int = Field(3, ge=1)
    """The fewest training narratives that a word or pair must occur in."""
    field_scale: float = Field(0.4, gt=0)
    """The size of field indicators beside the narrative's unit vector. Smaller shrinks the fields more."""


class EarlyFusion(Predictor):
    """One multinomial regression on TF-IDF and the fields."""

    Options = RegressionOptions

    def fit(self, training: Training) -> None:
        from sklearn.linear_model import LogisticRegression

        features, truth = self._fit_features(training.train.inputs), training.train.truth
        self.weights = np.zeros((features.shape[1], 3))
        self.intercept = np.log(np.maximum(np.bincount(truth, minlength=3) / len(truth), SMALLEST_PROBABILITY))
        if features.shape[1]:
            model = LogisticRegression(C=self.options.c, solver="newton-cg", max_iter=200)
            with threadpool_limits(1, "blas"):  # The products are sparse; BLAS threads would only spin.
                model.fit(features, truth, sample_weight=training.class_weights()[truth])
            # With two classes scikit-learn gives one row: the second class against the first.
            self.intercept[model.classes_] = 0
            fitted = model.classes_[-len(model.coef_) :]
            self.weights[:, fitted], self.intercept[fitted] = model.coef_.T, model.intercept_

    def predict(self, inputs: Inputs) -> Prediction:
        return Prediction(self._scores(inputs))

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

    def _effect(self, column: int) -> np.ndarray:
        return self.weights[column]


class NarrativeRegression(EarlyFusion):
    """The same regression on TF-IDF alone."""

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset({"narrative"})
