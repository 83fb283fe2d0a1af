"""CatBoost on the fields."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from triage.config import Section
from triage.errors import InputError
from triage.predictors.contributions import NARRATIVE, Contributions
from triage.predictors.fields import FieldCoding
from triage.predictors.protocol import Evidence, InputKind, Inputs, Prediction, Predictor, Training
from triage.probability import to_logits
from triage.threads import cores

# Indicators for the commonest categories fit many times faster than CatBoost's target statistics, and as well.
MAX_LEVELS = 64


class TreeOptions(Section):
    iterations: int = Field(400, ge=1, le=100_000)
    """The most trees; training stops sooner when validation loss stops falling."""
    learning_rate: float = Field(0.1, gt=0, le=1)
    """Each tree's step."""
    depth: int = Field(4, ge=1, le=12)
    """Splits in each tree."""
    random_strength: float = Field(1.0, ge=0)
    """Noise added to the scores of candidate splits. With less, fewer trees are needed."""
    rows_per_tree: int | None = Field(None, ge=100)
    """Choose each tree's splits on a random sample of about this many records, which is quicker on a large table."""


class Trees(Predictor):
    Options = TreeOptions
    thread_safe = True
    libraries: ClassVar[tuple[str, ...]] = ("catboost",)
    _loss = "MultiClass"

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset({"fields"})

    def fit(self, training: Training) -> None:
        from catboost import CatBoost, Pool

        train, validation = training.train, training.validation
        self.coding = FieldCoding.fit(train.inputs.fields, MAX_LEVELS)
        matrix = self._training_matrix(training)
        if (matrix == matrix[0]).all():
            raise InputError("Nothing varies among the training records, so there is nothing to learn from.")
        known = np.isin(validation.truth, train.truth)  # CatBoost refuses a class that it never trained on.
        truth, weight = validation.truth[known], training.row_weights(validation)[known]
        stopping = Pool(self._matrix(validation.inputs)[known], truth, weight=weight) if known.any() else None
        rows = Pool(matrix, train.truth, weight=training.row_weights(train))
        share = (self.options.rows_per_tree or len(matrix)) / len(matrix)
        self.model = CatBoost(
            self.options.model_dump(include={"iterations", "learning_rate", "depth", "random_strength"})
            | ({"bootstrap_type": "Bernoulli", "subsample": share} if share < 1 else {"bootstrap_type": "No"})
            | {
                "loss_function": self._loss,
                "l2_leaf_reg": 10,
                "border_count": 32,
                "random_seed": training.seed,
                "thread_count": cores(),
                "allow_writing_files": False,
                "logging_level": "Silent",
            }
        ).fit(rows, eval_set=stopping, early_stopping_rounds=40)

    def predict(self, inputs: Inputs) -> Prediction:
        return Prediction(self._by_class(self._raw(inputs)) + self._offset())

    def evidence(self, inputs: Inputs) -> list[Evidence]:
        from catboost import Pool

        shap = self.model.get_feature_importance(Pool(self._matrix(inputs)[:1]), type="ShapValues")[0]
        effects, sources = self._by_class(shap.T[:-1]), np.array(self._sources())
        return [
            Evidence(name, tuple(effects[sources == name].sum(axis=0).tolist()))
            for name in dict.fromkeys(sources.tolist())
        ]

    def contributions(self, inputs: Inputs, background: Inputs, members: Mapping[str, Contributions]) -> Contributions:
        from catboost import Pool

        shap = self.model.get_feature_importance(Pool(self._matrix(inputs)), type="ShapValues")
        sources = [name if name in inputs.fields else NARRATIVE for name in self._sources()]
        found = Contributions.of_columns(shap.reshape(len(inputs), -1, len(sources) + 1), sources)
        # A regression gives one score for each record, and not a row of them.
        return found.through(lambda raw: self._by_class(raw.reshape(shap.shape[:-1])) + self._offset())

    def save(self, folder: Path) -> None:
        self.coding.save(folder)
        self.model.save_model(str(folder / "trees.cbm"))

    def load(self, folder: Path) -> None:
        from catboost import CatBoost

        self.coding = FieldCoding.load(folder)
        self.model = CatBoost().load_model(str(folder / "trees.cbm"))

    def _raw(self, inputs: Inputs) -> np.ndarray:
        return self.model.predict(self._matrix(inputs), prediction_type="RawFormulaVal", thread_count=1)

    def _training_matrix(self, training: Training) -> np.ndarray:
        return self._matrix(training.train.inputs)

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        return self.coding.for_trees(inputs)

    def _sources(self) -> list[str]:
        """What each column of the matrix stands for."""
        return self.coding.sources(splines=False)

    def _by_class(self, raw: np.ndarray) -> np.ndarray:
        """CatBoost has no column for a class that was absent from training."""
        logits = np.zeros((len(raw), self.scale.size))
        logits[:, self.model.classes_] = raw
        return logits

    def _offset(self) -> np.ndarray:
        return to_logits(np.isin(np.arange(self.scale.size), self.model.classes_))
