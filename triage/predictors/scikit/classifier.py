"""A scikit-learn classifier, named by its import path, as a predictor."""

import json
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from pydantic import Field

from triage.config import Section
from triage.config.estimators import construct, import_paths
from triage.errors import InputError
from triage.predictors.contributions import Contributions
from triage.predictors.protocol import InputKind, Inputs, Prediction, Predictor, Training
from triage.predictors.scikit import margins, storing
from triage.predictors.scikit.features import Features
from triage.probability import softmax, to_logits

SPARSE_TERMS, DENSE_TERMS = 5000, 300
RECORDS_COMPARED = 200
# Trees and neighbours give exact zeros. Far less than this would let a few such records steer calibration.
LEAST_PROBABILITY = 1e-6
# Left alone, these libraries print as they fit, write into the working folder, or round differently on other machines.
DEFAULTS: dict[str, dict[str, Any]] = {
    "lightgbm": {"verbose": -1, "n_jobs": 1, "force_row_wise": True},
    "xgboost": {"n_jobs": 1},
    "catboost": {"verbose": 0, "allow_writing_files": False},
}


class ClassifierOptions(Section):
    estimator: Annotated[str, Field(pattern=r"^\w+(\.\w+)+$")] = "sklearn.linear_model.LogisticRegression"
    """The classifier's import path, such as lightgbm.LGBMClassifier."""
    params: dict[str, Any] = {}
    """Its constructor's arguments. A name such as `step__C` reaches into a pipeline."""
    reads: Annotated[list[InputKind], Field(min_length=1)] = ["fields", "narrative"]
    """The inputs that it is given."""
    form: Literal["auto", "sparse", "dense", "frame", "text"] = "auto"
    """How it is given them: as a matrix of numbers, a pandas frame, or a list of narratives. By default, as its
    first step and its tags ask."""
    max_terms: int | None = Field(None, ge=1, le=20_000)
    """How many of the commonest words and pairs a matrix holds. By default 5,000 if sparse, and 300 if dense."""
    text_column: str = "narrative"
    """The narrative's name in a frame."""


class ScikitLearnClassifier(Predictor):
    """It fulfils `registry.ExternalModel`, since the types in its saved file are known only as it loads."""

    Options = ClassifierOptions
    thread_safe = True
    trusted: Collection[str] | None = None

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset(self.options.reads)

    @property
    def reaches(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.options.estimator, *import_paths(list(self.options.params.values()))]))

    def admit(self, trusted: Collection[str]) -> None:
        self.trusted = trusted

    def pinned(self, provenance: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def unfitted(self) -> Any:
        params = self.options.params
        own = {name: value for name, value in params.items() if "__" not in name}
        model = construct({"estimator": self.options.estimator, "params": own})
        if not (hasattr(model, "get_params") and hasattr(model, "predict")):
            raise InputError(f"{self.options.estimator} is not a scikit-learn classifier.")
        for part in (model, *model.get_params().values()):
            if hasattr(part, "get_params") and (defaults := DEFAULTS.get(margins.library(part))):
                stated = part.get_params()
                if stated.get("force_col_wise"):  # LightGBM refuses both.
                    stated["force_row_wise"] = False
                part.set_params(**{name: value for name, value in defaults.items() if stated.get(name) is None})
        nested = {name: construct(value) for name, value in params.items() if "__" in name}
        return model.set_params(**nested) if nested else model

    def fit(self, training: Training) -> None:
        train, model = training.train, self.unfitted()
        self.form = _form(model) if self.options.form == "auto" else self.options.form
        self.levels, label = np.unique(train.truth, return_inverse=True)  # XGBoost needs labels without gaps.
        fields = train.inputs.fields if "fields" in self.reads else pl.DataFrame()
        max_terms = self.options.max_terms or (SPARSE_TERMS if self.form == "sparse" else DENSE_TERMS)
        max_terms = max_terms if "narrative" in self.reads else 0
        # Tuning's trials share their features.
        key = ("scikit-learn features", fields.width, max_terms)
        self.features = train.inputs.once(key, lambda: Features.fit(train.inputs, fields, max_terms))
        given = self._given(train.inputs)
        unseeded = [n for n, value in model.get_params().items() if n.endswith("random_state") and value is None]
        weights = {_weight_argument(model): training.class_weights()[train.truth]} if training.balanced else {}
        try:
            self.model = model.set_params(**dict.fromkeys(unseeded, training.seed)).fit(given, label, **weights)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self.options.estimator} could not be fitted on the records, given in the form `{self.form}`: "
                f"{error}\nCheck its params, or choose another `form` under models."
            ) from error
        self.has_margins = self._margins_are_logits(training.validation.inputs)

    def predict(self, inputs: Inputs) -> Prediction:
        given = self._given(inputs)
        raw = margins.margins(self.model, given) if self.has_margins else None
        return Prediction(self._by_level(self._logits(given) if raw is None else raw))

    def contributions(
        self, inputs: Inputs, background: Inputs, members: Mapping[str, Contributions]
    ) -> Contributions | None:
        if not self.has_margins:
            return None
        found = margins.contributions(self.model, self._given(inputs), self._given(background), self.features.sources())
        return found.through(self._by_level)

    def save(self, folder: Path) -> None:
        self.features.save(folder)
        is_booster_enough = self.has_margins and margins.library(self.model) == "lightgbm"
        storing.save(getattr(self.model, "booster_", self.model) if is_booster_enough else self.model, folder)
        facts = {"form": self.form, "levels": self.levels.tolist(), "has_margins": self.has_margins}
        (folder / "classifier.json").write_text(json.dumps(facts), encoding="utf-8")

    def load(self, folder: Path) -> None:
        facts = json.loads((folder / "classifier.json").read_bytes())
        self.form, self.levels, self.has_margins = facts["form"], np.array(facts["levels"]), facts["has_margins"]
        self.features = Features.load(folder)
        self.model = storing.load(self.unfitted(), folder, self.reaches, self.trusted)

    def provenance(self) -> dict[str, Any]:
        package = sys.modules[self.options.estimator.partition(".")[0]]
        return {"estimator": self.options.estimator, "version": getattr(package, "__version__", None)}

    def _given(self, inputs: Inputs) -> Any:
        if self.form == "text":
            return inputs.narrative.to_list()
        if self.form == "frame":
            columns = inputs.fields.get_columns() if "fields" in self.reads else []
            if "narrative" in self.reads:
                columns.append(inputs.narrative.alias(self.options.text_column))
            return pl.DataFrame(columns).to_pandas()
        matrix = inputs.once(self.features, lambda: self.features.matrix(inputs))
        return matrix.copy() if self.form == "sparse" else matrix.toarray()

    def _logits(self, given: Any) -> np.ndarray:
        if hasattr(self.model, "predict_proba"):
            return np.log(np.maximum(np.asarray(self.model.predict_proba(given), np.float64), LEAST_PROBABILITY))
        if hasattr(self.model, "decision_function"):
            scores = np.asarray(self.model.decision_function(given), np.float64)
            return scores.reshape(len(scores), -1)
        raise InputError(
            f"{self.options.estimator} has no predict_proba or decision_function, so it gives nothing to calibrate. "
            "Use a classifier that has one."
        )

    def _by_level(self, scores: np.ndarray) -> np.ndarray:
        """A level that training lacked keeps its column, and is ruled out."""
        logits = np.tile(to_logits(np.isin(np.arange(self.scale.size), self.levels)), (len(scores), 1))
        logits[:, self.levels[-scores.shape[1] :]] = scores
        return logits

    def _margins_are_logits(self, inputs: Inputs) -> bool:
        """They are not where a model fits each class against the rest."""
        given = self._given(inputs)[:RECORDS_COMPARED]
        logits = self._by_level(self._logits(given))
        if self.form not in ("sparse", "dense") or (raw := margins.margins(self.model, given)) is None:
            return False
        return bool(np.allclose(softmax(self._by_level(raw)), softmax(logits), atol=1e-4))


def _form(model: Any) -> str:
    from sklearn.compose import ColumnTransformer
    from sklearn.pipeline import Pipeline
    from sklearn.utils import get_tags

    first = model
    while isinstance(first, Pipeline) or hasattr(first, "param_grid") or hasattr(first, "param_distributions"):
        first = first.steps[0][1] if isinstance(first, Pipeline) else first.estimator
    if isinstance(first, ColumnTransformer):
        return "frame"
    if not (hasattr(model, "__sklearn_tags__") and hasattr(first, "__sklearn_tags__")):
        return "dense"
    if get_tags(first).input_tags.string and not get_tags(first).input_tags.two_d_array:
        return "text"
    return "sparse" if get_tags(model).input_tags.sparse else "dense"


def _weight_argument(model: Any) -> str:
    from sklearn.pipeline import Pipeline

    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    return "sample_weight"
