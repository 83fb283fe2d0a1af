"""Trees that see the narrative beside the fields, and so can learn how the two interact."""

from pathlib import Path

import numpy as np
from pydantic import Field

from triage.predictors.protocol import InputKind, Inputs, Training
from triage.predictors.stacking import cross_fit_ridge
from triage.predictors.trees import TreeOptions, Trees
from triage.predictors.vocabulary import Vocabulary
from triage.probability import fit_log_pool, to_logits

MIN_RECORDS = 3
RIDGE = 4.0


class _TextTrees(Trees):
    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset({"fields", "narrative"})

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.vocabulary.save(folder)
        np.savez(folder / "text.npz", allow_pickle=False, **self.learnt)

    def load(self, folder: Path) -> None:
        super().load(folder)
        self.vocabulary = Vocabulary.load(folder)
        with np.load(folder / "text.npz") as arrays:
            self.learnt: dict[str, np.ndarray] = dict(arrays)

    def _beside_fields(self, inputs: Inputs, text: np.ndarray) -> np.ndarray:
        length = inputs.narrative.str.len_chars().to_numpy()
        return self.coding.for_trees(inputs, [*text.T, length])


class StackedOptions(TreeOptions):
    learning_rate: float = Field(0.08, gt=0, le=1)
    """Each tree's step."""


class StackedTrees(_TextTrees):
    """The narrative enters as ridge-regression scores for each cut between two levels."""

    Options = StackedOptions
    libraries = ("catboost", "sklearn.linear_model")

    def _training_matrix(self, training: Training) -> np.ndarray:
        inputs = training.train.inputs
        self.vocabulary = Vocabulary.fit(inputs, MIN_RECORDS)
        scores, weights, offset = cross_fit_ridge(self.vocabulary.transform(inputs), training, RIDGE)
        self.learnt = {"weights": weights, "offset": offset}
        return self._with_scores(inputs, scores)

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        return self._with_scores(
            inputs, self.vocabulary.transform(inputs) @ self.learnt["weights"] + self.learnt["offset"]
        )

    def _with_scores(self, inputs: Inputs, scores: np.ndarray) -> np.ndarray:
        return self._beside_fields(inputs, np.column_stack([scores, scores.sum(axis=1)]))

    def _sources(self) -> list[str]:
        return [*super()._sources(), *["the narrative"] * self.scale.size, "the narrative's length"]


class WordOptions(TreeOptions):
    iterations: int = Field(300, ge=1, le=100_000)
    """The most trees; training stops sooner when validation loss stops falling."""
    depth: int = Field(5, ge=1, le=12)
    """Splits in each tree."""
    words: int = Field(250, ge=1, le=2000)
    """How many of the commonest words the trees can ask about."""


class WordTrees(_TextTrees):
    """Regresses the rank of the class on the fields and common words: one score in place of one for each class."""

    Options = WordOptions
    _loss = "RMSE"

    def fit(self, training: Training) -> None:
        self.vocabulary = Vocabulary.fit(training.train.inputs, MIN_RECORDS)
        rarity = self.vocabulary.idf[: len(self.vocabulary.words)]
        self.learnt = {"columns": np.argsort(rarity, kind="stable")[: self.options.words]}
        super().fit(training)
        truth, ranks = training.validation.truth, np.arange(self.scale.size)
        ranked = self._raw(training.validation.inputs)[:, None] * ranks
        slope, bias = fit_log_pool(ranked[None], truth, training.row_weights(training.validation), biased=True)
        self.learnt |= {"slopes": slope * ranks, "bias": bias + to_logits(np.isin(ranks, training.train.truth))}

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        present = self.vocabulary.transform(inputs)[:, self.learnt["columns"]]
        present.data = present.data > 0  # `astype` would first sort every row.
        return self._beside_fields(inputs, present.toarray(order="F"))

    def _sources(self) -> list[str]:
        words = [f'"{self.vocabulary.name(column)}"' for column in self.learnt["columns"]]
        return [*super()._sources(), *words, "the narrative's length"]

    def _by_class(self, raw: np.ndarray) -> np.ndarray:
        return raw[:, None] * self.learnt["slopes"]

    def _offset(self) -> np.ndarray:
        return self.learnt["bias"]
