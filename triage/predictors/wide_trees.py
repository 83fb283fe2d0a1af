"""LightGBM for wide tables, such as the summaries of units and people make."""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import numpy as np
import polars as pl
from pydantic import Field
from scipy import sparse

from triage.config import Section
from triage.errors import InputError
from triage.predictors.contributions import NARRATIVE, Contributions
from triage.predictors.fields import FieldCoding
from triage.predictors.protocol import Evidence, Inputs, Prediction, Predictor, Training
from triage.predictors.stacking import cross_fit_ridge
from triage.predictors.vocabulary import Vocabulary
from triage.probability import to_logits

TREE_LEVELS, RIDGE_LEVELS = 32, 1000
MIN_RECORDS = 3
PENALTIES = {"fields": 40.0, "narrative": 4.0}
LARGEST_COUNT = 4
USUAL_ROWS = 20_000


class WideOptions(Section):
    iterations: int = Field(500, ge=1, le=100_000)
    """The most rounds; training stops sooner when validation loss stops falling."""
    learning_rate: float = Field(0.05, gt=0, le=1)
    """Each tree's step, up to 20,000 training records. Past that it grows with their cube root, to at most 1."""
    leaves: int = Field(24, ge=2, le=1024)
    """The most leaves in a tree. Under 20,000 training records there are fewer."""


class WideTrees(Predictor):
    """Leaf-wise trees on the fields, and on cross-fitted ridge scores of the fields and of the narrative.

    The scores bring in what trees are poor at: categories of many levels, and many small effects that add up.
    """

    Options = WideOptions
    thread_safe = True

    def fit(self, training: Training) -> None:
        lightgbm, train, validation = _lightgbm(), training.train, training.validation
        fields = train.inputs.fields
        self.coding, self.vocabulary = FieldCoding.fit(fields, TREE_LEVELS), Vocabulary.fit(train.inputs, MIN_RECORDS)
        counts = [column.name for column in fields if _is_count(column)]
        self.ridge_coding = FieldCoding.fit(fields.drop(counts), RIDGE_LEVELS)
        self.learnt = {"absent": to_logits(np.isin(np.arange(self.scale.size), train.truth))}
        scores = []
        for kind, penalty in PENALTIES.items():
            fitted, self.learnt[f"{kind} weights"], self.learnt[f"{kind} offsets"] = cross_fit_ridge(
                self._ridge_features(train.inputs, kind), training, penalty
            )
            scores.append(fitted)

        size, weights = len(train.truth) / USUAL_ROWS, training.class_weights()
        parameters = {
            "objective": "multiclass",
            "num_class": self.scale.size,
            "learning_rate": min(self.options.learning_rate * max(size, 1) ** (1 / 3), 1),
            "num_leaves": max(round(self.options.leaves * min(size, 1) ** 0.5), 2),
            "min_data_in_leaf": min(40, 1 + len(train.truth) // 20),
            "feature_fraction": 0.25,
            "lambda_l2": 20,
            "max_bin": 31,
            "bin_construct_sample_cnt": 50_000,
            "seed": training.seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        rows = lightgbm.Dataset(self._matrix(train.inputs, scores), train.truth, weight=weights[train.truth])
        stopping = rows.create_valid(self._matrix(validation.inputs), validation.truth, weights[validation.truth])
        self.model = lightgbm.train(
            parameters,
            rows,
            self.options.iterations,
            [stopping],
            callbacks=[lightgbm.early_stopping(40, verbose=False)],
        )

    def predict(self, inputs: Inputs) -> Prediction:
        raw = self.model.predict(self._matrix(inputs), raw_score=True, num_threads=1)
        return Prediction(raw + self.learnt["absent"])

    def evidence(self, inputs: Inputs) -> list[Evidence]:
        shap = self.model.predict(self._matrix(inputs)[:1], pred_contrib=True, num_threads=1)
        effects = shap.reshape(self.scale.size, -1)[:, :-1].T
        scores = ["the fields together"] * self.scale.size + ["the narrative"] * self.scale.size
        sources = np.array([*self.coding.sources(splines=False), *scores])
        return [
            Evidence(name, tuple(effects[sources == name].sum(axis=0).tolist()))
            for name in dict.fromkeys(sources.tolist())
        ]

    def contributions(self, inputs: Inputs, background: Inputs, members: Mapping[str, Contributions]) -> Contributions:
        return self._by_input(self.model.predict(self._matrix(inputs), pred_contrib=True), inputs, background)

    def _by_input(self, by_column: np.ndarray, inputs: Inputs, background: Inputs) -> Contributions:
        """What the trees owe to the fields' ridge scores is handed on to the fields."""
        size = self.scale.size
        scores = [f"(ridge score {column})" for column in range(size)]
        sources = [*self.coding.sources(splines=False), *scores, *[NARRATIVE] * size]
        found = Contributions.of_columns(by_column.reshape(len(inputs), size, -1), sources)
        if inputs.fields.width:
            counts = [name for name in self.coding.knots if name not in self.ridge_coding.knots]
            features = self._ridge_features(inputs, "fields"), self._ridge_features(background, "fields")
            weights = np.column_stack([self.learnt["fields weights"], self.learnt["fields weights"].sum(axis=1)])
            columns = [*self.ridge_coding.sources(splines=True), *counts]
            ridge = Contributions.of_linear(*features, weights, np.zeros(size), columns)
            for column, score in enumerate(scores):
                found = found.share_out(score, ridge, column)
        by_input = {name: values for name, values in found.by_input.items() if name not in scores}
        return Contributions(by_input, found.base + self.learnt["absent"])

    def save(self, folder: Path) -> None:
        self.coding.save(folder)
        self.vocabulary.save(folder)
        (folder / "ridge.json").write_text(self.ridge_coding.model_dump_json(), encoding="utf-8")
        (folder / "trees.txt").write_bytes(self.model.model_to_string().encode())
        np.savez(folder / "ridge.npz", allow_pickle=False, **self.learnt)

    def load(self, folder: Path) -> None:
        self.coding, self.vocabulary = FieldCoding.load(folder), Vocabulary.load(folder)
        self.ridge_coding = FieldCoding.model_validate_json((folder / "ridge.json").read_bytes())
        self.model = _lightgbm().Booster(model_str=(folder / "trees.txt").read_bytes().decode())
        with np.load(folder / "ridge.npz") as arrays:
            self.learnt = dict(arrays)

    def _ridge_features(self, inputs: Inputs, kind: str) -> sparse.csr_array:
        if kind == "narrative":
            return self.vocabulary.transform(inputs)
        # A count is mostly 0, so it stays one sparse column, and is not spread over a spline's knots.
        counts = [name for name in self.coding.knots if name not in self.ridge_coding.knots]
        blocks = []
        for start in range(0, len(inputs), USUAL_ROWS):
            rows = slice(start, start + USUAL_ROWS)
            part = Inputs(inputs.ids[rows], inputs.fields[rows], inputs.narrative[rows])
            numbers = np.array([part.fields[name].to_numpy() for name in counts]).reshape(len(counts), len(part)).T
            damped = sparse.csr_array(np.sqrt(np.nan_to_num(numbers).clip(0, LARGEST_COUNT)))
            blocks.append(sparse.hstack([self.ridge_coding.for_regression(part), damped], format="csr"))
            blocks[-1].eliminate_zeros()
        return sparse.vstack(blocks, format="csr")

    def _matrix(self, inputs: Inputs, scores: list[np.ndarray] | None = None) -> np.ndarray:
        if scores is None:
            scores = [
                self._ridge_features(inputs, kind) @ self.learnt[f"{kind} weights"] + self.learnt[f"{kind} offsets"]
                for kind in PENALTIES
            ]
        return self.coding.for_trees(inputs, [column for each in scores for column in (*each.T, each.sum(axis=1))])


def _is_count(column: pl.Series) -> bool:
    if column.dtype == pl.String or not column.count():
        return False
    numbers = column.drop_nulls().to_numpy()
    return bool(numbers.min() == 0 and (numbers <= LARGEST_COUNT).mean() > 0.95 and not (numbers % 1).any())


def _lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            "wide_trees needs the OpenMP library. Install it with `brew install libomp` on macOS or `apt install "
            "libgomp1` on Debian, or fit without it: --set models.pooled.members=[ordinal,stacked_trees,word_trees]"
        ) from error
    return lightgbm
