"""The baseline that reads nothing."""

from pathlib import Path

import numpy as np

from triage.predictors.protocol import InputKind, Inputs, Prediction, Predictor, Training
from triage.probability import to_logits


class Majority(Predictor):
    """Gives every record the training class shares, so its most probable class is the commonest one."""

    thread_safe = True

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset()

    def fit(self, training: Training) -> None:
        self.shares = np.bincount(training.train.truth, minlength=self.scale.size) / len(training.train.truth)

    def predict(self, inputs: Inputs) -> Prediction:
        return Prediction(np.tile(to_logits(self.shares), (len(inputs), 1)))

    def save(self, folder: Path) -> None:
        np.save(folder / "shares.npy", self.shares)

    def load(self, folder: Path) -> None:
        self.shares = np.load(folder / "shares.npy")
