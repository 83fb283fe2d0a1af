"""The trees of `field_trees`, given ridge scores of the fields and of the narrative as well."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from triage.predictors.contributions import NARRATIVE, Contributions
from triage.predictors.field_trees import FieldTrees
from triage.predictors.fields import FieldCoding
from triage.predictors.protocol import InputKind, Inputs, Training
from triage.predictors.stacking import cross_fit_ridge
from triage.predictors.vocabulary import Vocabulary

MAX_LEVELS = 1000
MIN_RECORDS = 3
PENALTIES = {"fields": 40.0, "narrative": 4.0}
LARGEST_COUNT = 4
ROWS_AT_ONCE = 20_000


class WideTrees(FieldTrees):
    """The scores bring in what trees are poor at: text, categories of many levels, and many small effects."""

    libraries = ("lightgbm", "sklearn.linear_model")

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset({"fields", "narrative"})

    def contributions(self, inputs: Inputs, background: Inputs, members: Mapping[str, Contributions]) -> Contributions:
        """What the trees owe to the fields' ridge scores is handed on to the fields."""
        size = self.scale.size
        scores = [f"(ridge score {column})" for column in range(size)]
        found = self._shap_values(self._matrix(inputs), [*super()._sources(), *scores, *[NARRATIVE] * size])
        if inputs.fields.width:
            features = self._ridge_features(inputs, "fields"), self._ridge_features(background, "fields")
            weights = np.column_stack([self.learnt["fields weights"], self.learnt["fields weights"].sum(axis=1)])
            columns = [*self.ridge_coding.sources(splines=True), *self._counts()]
            ridge = Contributions.of_linear(*features, weights, np.zeros(size), columns)
            for column, score in enumerate(scores):
                found = found.share_out(score, ridge, column)
        by_input = {name: values for name, values in found.by_input.items() if name not in scores}
        return Contributions(by_input, found.base).through(self._link)

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.vocabulary.save(folder)
        (folder / "ridge.json").write_text(self.ridge_coding.model_dump_json(), encoding="utf-8")
        np.savez(folder / "ridge.npz", allow_pickle=False, **self.learnt)

    def load(self, folder: Path) -> None:
        super().load(folder)
        self.vocabulary = Vocabulary.load(folder)
        self.ridge_coding = FieldCoding.model_validate_json((folder / "ridge.json").read_bytes())
        with np.load(folder / "ridge.npz") as arrays:
            self.learnt: dict[str, np.ndarray] = dict(arrays)

    def _training_matrix(self, training: Training) -> np.ndarray:
        inputs = training.train.inputs
        counts = [column.name for column in inputs.fields if _is_count(column)]
        self.ridge_coding = FieldCoding.fit(inputs.fields.drop(counts), MAX_LEVELS)
        self.vocabulary = Vocabulary.fit(inputs, MIN_RECORDS)
        self.learnt, scores = {}, []
        for kind, penalty in PENALTIES.items():
            fitted, weights, offsets = cross_fit_ridge(self._ridge_features(inputs, kind), training, penalty)
            self.learnt |= {f"{kind} weights": weights, f"{kind} offsets": offsets}
            scores.append(fitted)
        return self._with_scores(inputs, scores)

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        scores = [
            self._ridge_features(inputs, kind) @ self.learnt[f"{kind} weights"] + self.learnt[f"{kind} offsets"]
            for kind in PENALTIES
        ]
        return self._with_scores(inputs, scores)

    def _with_scores(self, inputs: Inputs, scores: Sequence[np.ndarray]) -> np.ndarray:
        return self.coding.for_trees(inputs, [column for each in scores for column in (*each.T, each.sum(axis=1))])

    def _sources(self) -> list[str]:
        size = self.scale.size
        return [*super()._sources(), *["the fields together"] * size, *["the narrative"] * size]

    def _counts(self) -> list[str]:
        """A count is mostly 0, so it stays one sparse column, and is not spread over a spline's knots."""
        return [name for name in self.coding.knots if name not in self.ridge_coding.knots]

    def _ridge_features(self, inputs: Inputs, kind: str) -> sparse.csr_array:
        if kind == "narrative":
            return self.vocabulary.transform(inputs)
        counts, blocks = self._counts(), []
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            part = Inputs(inputs.ids[rows], inputs.fields[rows], inputs.narrative[rows])
            numbers = np.array([part.fields[name].to_numpy() for name in counts]).reshape(len(counts), len(part)).T
            damped = sparse.csr_array(np.sqrt(np.nan_to_num(numbers).clip(0, LARGEST_COUNT)))
            blocks.append(sparse.hstack([self.ridge_coding.for_regression(part), damped], format="csr"))
            blocks[-1].eliminate_zeros()
        return sparse.vstack(blocks, format="csr")


def _is_count(column: pl.Series) -> bool:
    if column.dtype == pl.String or not column.count():
        return False
    numbers = column.drop_nulls().to_numpy()
    return bool(numbers.min() == 0 and (numbers <= LARGEST_COUNT).mean() > 0.95 and not (numbers % 1).any())
