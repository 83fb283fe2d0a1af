"""Calibration, costs and deferral around any scikit-learn classifier."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, assert_all_finite, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, column_or_1d, has_fit_parameter

from triage.config import CalibrationMethod, Decision, PolicyName, require_square
from triage.config.loading import validate
from triage.decision.forecasts import decided
from triage.decision.rule import fit_rule
from triage.errors import InputError
from triage.probability import softmax
from triage.severity import Scale
from triage.severity.grading import grade, spelt_scale

if TYPE_CHECKING:
    import pandas

# Trees and neighbours give exact zeros. Far less than this would let a few such records steer calibration.
LEAST_PROBABILITY = 1e-6


class _Options(Decision):
    calibration: CalibrationMethod
    scale: Scale | None


class TriageClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Calibrates a classifier on out-of-fold predictions, decides by cost, and says which records a person should see.

    Parameters
    ----------
    estimator : a classifier or pipeline with `predict_proba` or `decision_function`; by default a logistic regression.
        Wrap one that is already fitted in `FrozenEstimator`, and call `fit` with records that it has not seen.
    cost : rows are the true level and columns the grade, both from the mildest, however the labels sort. By default
        the scale's.
    policy : which records to defer: "cautious" those likeliest to be missed severe crashes, "expected_cost" those of
        highest expected cost, and "confidence" the least confident.
    coverage : the share of records to decide automatically.
    penalty : an extra cost for a missed KA crash, with which the cautious policy flags more records as KA.
    calibration : "temperature" fits one temperature, and "biased" adds a bias for each level.
    cv : a number of folds, or a scikit-learn splitter.
    severity_map : what labels mean, such as {1: "K", 5: "O"}. KABCO spellings need none, nor levels' indices.
    scale : a `Scale` or the name of a known one. By default O, BC and KA, unless the labels spell another.

    Attributes
    ----------
    classes_ : the labels, sorted. They name the columns of `predict_proba`.
    severities_ : each label's index among the levels of `scale_`.
    estimator_, calibrator_, policy_ : what was fitted.

    Examples
    --------
    >>> speed = [[25], [30], [35], [45], [50], [55], [65], [70], [75]] * 5
    >>> model = TriageClassifier().fit(speed, (["O"] * 3 + ["B"] * 3 + ["K"] * 3) * 5)
    >>> model.predict([[20], [80]]).tolist()
    ['O', 'K']
    >>> model.defer([[20], [80]]).tolist()
    [False, False]
    >>> model.decide([[20], [80]])["decision"].to_list()
    ['O', 'KA']
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        cost: Any = None,
        policy: PolicyName = "cautious",
        coverage: float = 0.7,
        penalty: float | None = None,
        calibration: str = "biased",
        cv: Any = 5,
        severity_map: Mapping[Any, str] | None = None,
        scale: Scale | Mapping[str, Any] | str | None = None,
    ) -> None:
        self.estimator = estimator
        self.cost = cost
        self.policy = policy
        self.coverage = coverage
        self.penalty = penalty
        self.calibration = calibration
        self.cv = cv
        self.severity_map = severity_map
        self.scale = scale

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the classifier on all records, and its calibration and threshold on out-of-fold predictions.

        Parameters
        ----------
        X : the records, in any form that the classifier takes.
        y : each record's severity.
        sample_weight : survey weights. They go to the calibration and the threshold, and to the classifier (or a
            pipeline's last step) if it takes them.
        groups : a label for each record. Records that share one stay in one fold.

        Returns
        -------
        This classifier, fitted.
        """
        options = self._options()
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        X, y = indexable(X, y)
        weight = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        training_weight = None if sample_weight is None else weight
        self.estimator_ = self._fitted(X, y, training_weight)
        self.classes_ = np.unique(self.estimator_.classes_)
        if not np.isin(y, self.classes_).all():
            raise InputError(f"y holds labels that the classifier does not know; it knows {self.classes_.tolist()}.")
        self.scale_, self.severities_ = label_severities(self.classes_, options.scale, self.severity_map)
        require_square("cost", options.cost, self.scale_)

        rows, by_label = self._held_out(X, y, training_weight, groups)
        # A decision must be one of the labels, so the rule knows only the levels that they have.
        present = np.unique(self.severities_)
        levels = tuple(self.scale_.levels[index] for index in present)
        severe = np.clip((present < self.scale_.severe).sum(), 1, len(levels) - 1)
        cost = np.array(options.cost or self.scale_.default_cost())[np.ix_(present, present)].tolist()
        self.calibrator_, self.policy_ = fit_rule(
            self._logits(by_label),
            self._places()[np.searchsorted(self.classes_, y[rows])],
            weight[rows],
            Scale(levels=levels, severe_from=levels[severe]),
            options.calibration,
            options.model_copy(update={"cost": cost}),
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each record's calibrated probabilities.

        Parameters
        ----------
        X : records in the form that `fit` was given.

        Returns
        -------
        An array with a column for each of `classes_`. Labels of one level, such as K and A, share its probability.
        """
        by_label = self._label_probabilities(X)
        within = by_label / np.exp(self._logits(by_label))[:, self._places()]
        return within * self._calibrated(by_label)[:, self._places()]

    def predict(self, X: Any) -> np.ndarray:
        """Grade every record by the policy, which need not give the most probable label.

        Parameters
        ----------
        X : records in the form that `fit` was given.

        Returns
        -------
        An array of labels. Each is provisional where `defer` is true.
        """
        by_label = self._label_probabilities(X)
        decision = self.policy_.decide(self._calibrated(by_label))[0]
        return self.classes_[np.where(self._places() == decision[:, None], by_label, -1).argmax(axis=1)]

    def defer(self, X: Any) -> np.ndarray:
        """Say which records a person should see.

        Parameters
        ----------
        X : records in the form that `fit` was given.

        Returns
        -------
        An array that is true for those records.
        """
        probabilities = self._calibrated(self._label_probabilities(X))
        return self.policy_.defers(self.policy_.decide(probabilities)[1])

    def decide(self, X: Any) -> "pl.DataFrame | pandas.DataFrame":
        """Give the probabilities, the grade and whether to defer, all in one table.

        Parameters
        ----------
        X : records in the form that `fit` was given.

        Returns
        -------
        The columns that `triage score` writes: a pandas frame for pandas input, and otherwise a Polars frame.
        """
        probabilities = self._calibrated(self._label_probabilities(X))
        table = decided(probabilities, pl.repeat(None, len(probabilities), dtype=pl.String, eager=True), self.policy_)
        every_level = [
            pl.col(name) if name in table else pl.lit(0.0).alias(name) for name in self.scale_.probability_columns
        ]
        table = table.select(*every_level, pl.exclude(self.scale_.probability_columns))
        return table.to_pandas().set_index(X.index) if hasattr(X, "iloc") else table

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._classifier()).input_tags
        return tags

    def _options(self) -> _Options:
        stated = {name: getattr(self, name) for name in ("policy", "coverage", "penalty", "calibration", "scale")}
        cost = None if self.cost is None else np.asarray(self.cost, dtype=object).tolist()
        return validate(_Options, stated | {"cost": cost}, "TriageClassifier")

    def _classifier(self) -> Any:
        return LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator

    def _fitted(self, X: Any, y: np.ndarray, weight: np.ndarray | None) -> Any:
        model = last = clone(self._classifier())
        route = ""
        while isinstance(last, Pipeline):
            route, last = f"{route}{last.steps[-1][0]}__", last.steps[-1][1]
        weighted = weight is not None and has_fit_parameter(last, "sample_weight")
        return model.fit(X, y, **({f"{route}sample_weight": weight} if weighted else {}))

    def _held_out(self, X: Any, y: np.ndarray, weight: np.ndarray | None, groups: Any) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and their probabilities from a model that was not trained on them."""
        if isinstance(self.estimator_, FrozenEstimator):
            return np.arange(len(y)), self._label_probabilities(X)
        grouped = groups is not None and isinstance(self.cv, Integral)
        splitter = StratifiedGroupKFold(self.cv) if grouped else check_cv(self.cv, y, classifier=True)
        rows, by_label = [], []
        for train, held_out in splitter.split(X, y, groups):
            model = self._fitted(_safe_indexing(X, train), y[train], None if weight is None else weight[train])
            rows.append(held_out)
            by_label.append(self._label_probabilities(_safe_indexing(X, held_out), model))
        return np.concatenate(rows), np.vstack(by_label)

    def _label_probabilities(self, X: Any, model: Any = None) -> np.ndarray:
        if model is None:
            check_is_fitted(self)
            model = self.estimator_
        if hasattr(model, "predict_proba"):
            given = model.predict_proba(X)
        elif hasattr(model, "decision_function"):
            scores = model.decision_function(X)
            given = softmax(np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores)
        else:
            raise InputError(f"{type(model).__name__} has no predict_proba or decision_function to calibrate.")
        by_label = np.zeros((len(given), len(self.classes_)))
        by_label[:, np.searchsorted(self.classes_, model.classes_)] = given
        return np.maximum(by_label, LEAST_PROBABILITY)

    def _places(self) -> np.ndarray:
        """Each label's index among the levels that the labels have."""
        return np.unique(self.severities_, return_inverse=True)[1]

    def _logits(self, by_label: np.ndarray) -> np.ndarray:
        sums = [by_label[:, self.severities_ == level].sum(axis=1) for level in np.unique(self.severities_)]
        return np.log(np.column_stack(sums))

    def _calibrated(self, by_label: np.ndarray) -> np.ndarray:
        return self.calibrator_.probabilities(self._logits(by_label))


def label_severities(
    labels: np.ndarray, scale: Scale | None, stated: Mapping[Any, str] | None
) -> tuple[Scale, np.ndarray]:
    column, meanings = pl.Series(map(str, labels), dtype=pl.String), {str(k): v for k, v in (stated or {}).items()}
    scale = scale or spelt_scale(column, meanings)
    if stated is None and labels.dtype.kind in "iuf" and np.isin(labels, range(scale.size)).all():
        meanings = {str(index): level for index, level in enumerate(scale.levels)}
    try:
        found = grade(column, scale, "y", meanings)
    except InputError:
        found = None
    if found is None or found.has_nulls():
        raise InputError(
            f"y holds the labels {labels[:10].tolist()}, and not all have a known severity. Drop records of unknown "
            f"severity, and give each other label one of {', '.join(scale.levels)} in severity_map, or set scale."
        )
    if found.n_unique() < 2:
        raise InputError(f"y holds one class, {scale.levels[found[0]]}. A classifier needs at least two severities.")
    return scale, found.to_numpy().astype(np.int64)
