"""LightGBM on the fields of a wide table, such as the summaries of units and people make."""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from triage.config import Section
from triage.errors import InputError
from triage.predictors.contributions import Contributions
from triage.predictors.fields import FieldCoding
from triage.predictors.protocol import Evidence, Examples, InputKind, Inputs, Prediction, Predictor, Training
from triage.probability import to_logits
from triage.threads import cores

MAX_LEVELS = 32
USUAL_ROWS = 20_000
PATIENCE = 40


class LeafwiseOptions(Section):
    iterations: int = Field(800, ge=1, le=100_000)
    """The most trees for each step of the scale; training stops sooner when validation loss stops falling."""
    learning_rate: float = Field(0.05, gt=0, le=1)
    """Each tree's weight, up to 20,000 training records. Past that it grows with their cube root, to at most 1."""
    leaves: int = Field(24, ge=2, le=1024)
    """The most leaves in a tree. Under 20,000 training records there are fewer."""


class FieldTrees(Predictor):
    """A continuation-ratio model: each step up the scale has its own trees, fitted on the records that got that far.

    Few records reach the steps to the rare levels, so this is much quicker than a tree for every class.
    """

    Options = LeafwiseOptions
    thread_safe = True
    libraries: ClassVar[tuple[str, ...]] = ("lightgbm",)

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset({"fields"})

    def fit(self, training: Training) -> None:
        self.coding = FieldCoding.fit(training.train.inputs.fields, MAX_LEVELS)
        self.levels = np.unique(training.train.truth)
        matrices = self._training_matrix(training), self._matrix(training.validation.inputs)
        self.steps = [self._fit_step(level, *matrices, training) for level in self.levels[:-1]]

    def predict(self, inputs: Inputs) -> Prediction:
        matrix = self._matrix(inputs)
        odds = [step.predict(matrix, raw_score=True, num_threads=1) for step in self.steps]
        return Prediction(self._link(np.column_stack(odds)))

    def evidence(self, inputs: Inputs) -> list[Evidence]:
        found = self._shap_values(self._matrix(inputs)[:1], self._sources()).through(self._link)
        return [Evidence(name, tuple(effect[0].tolist())) for name, effect in found.by_input.items()]

    def contributions(self, inputs: Inputs, background: Inputs, members: Mapping[str, Contributions]) -> Contributions:
        return self._shap_values(self._matrix(inputs), self._sources()).through(self._link)

    def save(self, folder: Path) -> None:
        self.coding.save(folder)
        np.save(folder / "levels.npy", self.levels)
        for number, step in enumerate(self.steps):
            (folder / f"step-{number}.txt").write_bytes(step.model_to_string().encode())

    def load(self, folder: Path) -> None:
        self.coding, self.levels = FieldCoding.load(folder), np.load(folder / "levels.npy")
        files = [folder / f"step-{number}.txt" for number in range(len(self.levels) - 1)]
        self.steps = [_lightgbm().Booster(model_str=file.read_bytes().decode()) for file in files]

    def _fit_step(self, level: int, matrix: np.ndarray, held_out: np.ndarray, training: Training) -> Any:
        """Trees for the log odds that a record of at least this level is of a worse one."""
        lightgbm = _lightgbm()

        def reaching(features: np.ndarray, examples: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            truth = examples.truth
            rows = slice(None) if truth.min() >= level else truth >= level  # A slice spares a copy.
            weight = training.row_weights(examples)[rows]
            # The penalty on leaves is in records, however light the weights of those that get this far.
            return features[rows], truth[rows] > level, weight / weight.mean()

        features, is_worse, weight = reaching(matrix, training.train)
        size = len(is_worse) / USUAL_ROWS
        parameters = {
            "objective": "binary",
            "learning_rate": min(self.options.learning_rate * max(size, 1) ** (1 / 3), 1),
            "num_leaves": max(round(self.options.leaves * min(size, 1) ** 0.5), 2),
            "min_data_in_leaf": min(40, 1 + len(is_worse) // 20),
            "feature_fraction": 0.25,
            "lambda_l2": 20,
            "max_bin": 31,
            "bin_construct_sample_cnt": 50_000,
            "seed": training.seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": cores(),
            "verbosity": -1,
        }
        rows = lightgbm.Dataset(features, is_worse, weight=weight)
        if training.validation.truth.max() < level:  # No validation record can say when to stop.
            return lightgbm.train(parameters, rows, min(self.options.iterations, PATIENCE))
        stopping = rows.create_valid(*reaching(held_out, training.validation))
        callbacks = [lightgbm.early_stopping(PATIENCE, verbose=False)]
        return lightgbm.train(parameters, rows, self.options.iterations, [stopping], callbacks=callbacks)

    def _link(self, odds: np.ndarray) -> np.ndarray:
        """From each step's log odds to log probabilities. A level that training lacked is ruled out."""
        going_on, stopping = -np.logaddexp(0, -odds), -np.logaddexp(0, odds)
        certain = np.zeros((len(odds), 1))
        logits = np.tile(to_logits(np.zeros(self.scale.size)), (len(odds), 1))
        logits[:, self.levels] = np.c_[certain, going_on.cumsum(axis=1)] + np.c_[stopping, certain]
        return logits

    def _shap_values(self, matrix: np.ndarray, sources: list[str]) -> Contributions:
        """To each step's log odds."""
        by_step = [step.predict(matrix, pred_contrib=True, num_threads=cores()) for step in self.steps]
        return Contributions.of_columns(np.stack(by_step, axis=1), sources)

    def _training_matrix(self, training: Training) -> np.ndarray:
        return self._matrix(training.train.inputs)

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        return self.coding.for_trees(inputs)

    def _sources(self) -> list[str]:
        """What each column of the matrix stands for."""
        return self.coding.sources(splines=False)


def _lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            "LightGBM needs the OpenMP library. Install it with `brew install libomp` on macOS or `apt install "
            "libgomp1` on Debian, or fit without it: --set models.pooled.members=[ordinal,stacked_trees,word_trees]"
        ) from error
    return lightgbm
