"""Predictors that combine the logits of others, which are fitted once and shared."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import Field

from triage.config import Names, Section
from triage.predictors.contributions import Contributions
from triage.predictors.protocol import InputKind, Inputs, Prediction, Predictor, Training
from triage.probability import SMALLEST_PROBABILITY, fit_log_pool, log_softmax, softmax, to_logits

# Members resemble each other, so a few hundred rows cannot tell their weights apart without a pull towards equal.
POOL_SPREAD = 0.15


class FusionOptions(Section):
    members: Names = Field(["catboost", "narrative"], min_length=1)
    """The predictors to combine."""


class LateFusion(Predictor):
    """A weighted average of probabilities, with the weights that fit validation rows best."""

    Options = FusionOptions
    thread_safe = True

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset()

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(self.options.members)

    def fit(self, training: Training) -> None:
        logits = self._member_logits(training.validation.inputs)
        answered = np.isfinite(logits).all(axis=(0, 2))
        self.weights, self.bias = np.full(len(logits), 1 / len(logits)), np.zeros(self.scale.size)
        if answered.any():
            self._fit_weights(logits[:, answered], training, answered)

    def predict(self, inputs: Inputs) -> Prediction:
        return Prediction(self._combine(self._member_logits(inputs)))

    def contributions(self, inputs: Inputs, background: Inputs, members: Mapping[str, Contributions]) -> Contributions:
        fed = [members[name] for name in self.members if name in members]
        joined = Contributions.side_by_side(fed)
        return joined.through(lambda logits: self._combine(np.stack(np.split(logits, len(fed), axis=1))))

    def save(self, folder: Path) -> None:
        np.savez(folder / "fusion.npz", weights=self.weights, bias=self.bias)

    def load(self, folder: Path) -> None:
        with np.load(folder / "fusion.npz") as arrays:
            self.weights, self.bias = arrays["weights"], arrays["bias"]

    def _member_logits(self, inputs: Inputs) -> np.ndarray:
        return np.stack([inputs.upstream[member] for member in self.members if member in inputs.upstream])

    def _fit_weights(self, logits: np.ndarray, training: Training, rows: np.ndarray) -> None:
        truth = training.validation.truth[rows]
        likelihood = np.maximum(softmax(logits)[:, np.arange(len(truth)), truth], SMALLEST_PROBABILITY)
        weight = training.row_weights(training.validation)[rows]
        for _ in range(200):  # Expectation-maximisation for the weights of a mixture.
            responsibility = self.weights[:, None] * likelihood
            self.weights = np.average(responsibility / responsibility.sum(axis=0), axis=1, weights=weight)

    def _combine(self, logits: np.ndarray) -> np.ndarray:
        return to_logits((self.weights[:, None, None] * softmax(logits)).sum(axis=0))


class PoolOptions(FusionOptions):
    members: Names = Field(["ordinal", "stacked_trees", "word_trees"], min_length=1)
    """The predictors to combine."""


class Pooled(LateFusion):
    """A weighted sum of log-probabilities, with the weights and class biases that fit validation rows best."""

    Options = PoolOptions

    def _fit_weights(self, logits: np.ndarray, training: Training, rows: np.ndarray) -> None:
        truth, weight = training.validation.truth[rows], training.row_weights(training.validation)[rows]
        self.weights, self.bias = fit_log_pool(logits, truth, weight, biased=True, spread=POOL_SPREAD)

    def _combine(self, logits: np.ndarray) -> np.ndarray:
        return (self.weights[:, None, None] * log_softmax(logits)).sum(axis=0) + self.bias
