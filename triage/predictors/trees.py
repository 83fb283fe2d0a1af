"""CatBoost on the fields."""

from pathlib import Path

import numpy as np
from pydantic import Field

from triage.config import Section
from triage.predictors.fields import FieldCoding
from triage.predictors.protocol import Evidence, InputKind, Inputs, Prediction, Predictor, Training
from triage.probability import SMALLEST_PROBABILITY

# Indicators for the commonest categories fit many times faster than CatBoost's target statistics, and as well.
MAX_LEVELS = 64


class TreeOptions(Section):
    iterations: int = Field(400, ge=1, le=100_000)
    """The most trees; training stops sooner when validation loss stops falling."""
    learning_rate: float = Field(0.1, gt=0, le=1)
    """Each tree's step."""
    depth: int = Field(4, ge=1, le=12)
    """Splits in each tree."""


class Trees(Predictor):
    Options = TreeOptions

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset({"fields"})

    def fit(self, training: Training) -> None:
        from catboost import CatBoostClassifier, Pool

        self.coding = FieldCoding.fit(training.train.inputs.fields, MAX_LEVELS)
        pools = []
        for part in (training.train, training.validation):
            rows = np.isin(part.truth, training.train.truth)  # CatBoost refuses a class that it never trained on.
            truth = part.truth[rows]
            pools.append(Pool(self._matrix(part.inputs)[rows], truth, weight=training.class_weights()[truth]))
        self.model = CatBoostClassifier(
            **self.options.model_dump(),
            loss_function="MultiClass",
            l2_leaf_reg=10,
            border_count=32,
            bootstrap_type="No",
            random_seed=training.seed,
            allow_writing_files=False,
            logging_level="Silent",
        ).fit(pools[0], eval_set=pools[1], early_stopping_rounds=40)

    def predict(self, inputs: Inputs) -> Prediction:
        logits = np.full((len(inputs), 3), np.log(SMALLEST_PROBABILITY))
        logits[:, self.model.classes_] = self.model.predict(self._matrix(inputs), prediction_type="RawFormulaVal")
        return Prediction(logits)

    def evidence(self, inputs: Inputs) -> list[Evidence]:
        from catboost import Pool

        sources = np.array(self.coding.sources(splines=False))
        shap = self.model.get_feature_importance(Pool(self._matrix(inputs)[:1]), type="ShapValues")[0]
        effects = np.zeros((3, len(sources)))
        effects[self.model.classes_] = shap[:, : len(sources)]
        return [
            Evidence(name, tuple(effects[:, sources == name].sum(axis=1).tolist())) for name in inputs.fields.columns
        ]

    def save(self, folder: Path) -> None:
        self.coding.save(folder)
        self.model.save_model(str(folder / "trees.cbm"))

    def load(self, folder: Path) -> None:
        from catboost import CatBoostClassifier

        self.coding = FieldCoding.load(folder)
        self.model = CatBoostClassifier().load_model(str(folder / "trees.cbm"))

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        return self.coding.for_trees(inputs)
