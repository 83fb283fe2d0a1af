"""A run's leakage control, as a step of a scikit-learn pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from triage.config import Setting
from triage.config.loading import load_config
from triage.data.splits import parts_of
from triage.data.text import composed
from triage.errors import InputError
from triage.estimator import label_severities
from triage.runs.fitting import control_for
from triage.runs.planning import plan_run
from triage.severity import Scale

_TARGET, _TEXT = "y (the labels)", "narrative"
# Planning always holds rows out. These shares make it the least that it can: one record for each part.
_ALL_FOR_TRAINING = {"validation": 1e-9, "test": 1e-9, "guarantee": 0}


class LeakageControl(TransformerMixin, BaseEstimator):
    """Drops the columns that a run would keep from its models, and takes outcome language out of the narrative.

    It takes a pandas or Polars frame and gives one back, or takes a list of narratives and gives a list.

    Parameters
    ----------
    text : the narrative's column. By default, every column of free text that tells of the crash is taken.
    setting : "redacted" removes the clauses that tell of an outcome and keeps the causes; "masked" hides outcome terms.
    allow : columns to keep even though the screen takes them for outcomes.
    terms : outcome terms of your own.
    severity_map, scale : as for `TriageClassifier`.

    Attributes
    ----------
    columns_ : the columns that are kept. Ids, personal columns and those that never vary are not among them.
    withheld_ : each outcome column, with the reason.
    texts_ : the columns of free text, from which outcome language is taken.
    control_ : the reader of clauses and the terms, with those mined from the training records.

    Examples
    --------
    >>> import polars as pl
    >>> crashes = pl.read_csv("crashes.csv")
    >>> control = LeakageControl().fit(crashes["narrative"], crashes["severity"])
    >>> control.transform(["Unit 1 struck a pole. The driver died at the scene."])
    ['Unit 1 struck a pole.']
    """

    def __init__(
        self,
        text: str | None = None,
        *,
        setting: Setting = "redacted",
        allow: Sequence[str] = (),
        terms: Sequence[str] = (),
        severity_map: Mapping[Any, str] | None = None,
        scale: Scale | Mapping[str, Any] | str | None = None,
    ) -> None:
        self.text = text
        self.setting = setting
        self.allow = allow
        self.terms = terms
        self.severity_map = severity_map
        self.scale = scale

    def fit(self, X: Any, y: Any) -> Self:
        """Find the outcome columns and terms in training records.

        Parameters
        ----------
        X : a pandas or Polars frame, or a list of narratives.
        y : each record's severity.

        Returns
        -------
        This transformer, fitted.
        """
        check_consistent_length(X, y)
        labels, label = np.unique(column_or_1d(y), return_inverse=True)
        stated = None if self.scale is None else Scale.model_validate(self.scale)
        scale, severities = label_severities(labels, stated, self.severity_map)
        truth = np.array(scale.levels)[severities[label]]
        if isinstance(X, pl.DataFrame):
            table = X.with_columns(pl.Series(_TARGET, truth))
        else:
            table = X.assign(**{_TARGET: truth}) if _is_frame(X) else pl.DataFrame({_TEXT: _texts(X), _TARGET: truth})
        config = {
            "scale": scale,
            "data": {"target": _TARGET, "narrative": self.text if _is_frame(X) else _TEXT},
            "split": _ALL_FOR_TRAINING,
            "leakage": {"allow": self.allow, "terms": self.terms},
            "settings": [self.setting],
            "predictors": ["majority"],
        }
        planned = plan_run(load_config(config), table)
        plan, train = planned.plan, parts_of(planned.records, planned.splits, 0)["train"]
        self.control_, self.texts_ = control_for(self.setting, train, planned.screened, plan), list(plan.data.texts)
        self.withheld_ = {found.column: found.reason for found in planned.screened.caught}
        kept = {*self.texts_, *(plan.data.reading(field).column for field in planned.screened.fields)}
        self.columns_ = [name for name in table.columns if name in kept]
        return self

    def transform(self, X: Any) -> Any:
        """Take the outcomes out of any records.

        Parameters
        ----------
        X : records in the form that `fit` was given.

        Returns
        -------
        A frame of the same kind with only `columns_`, or a list of narratives.
        """
        check_is_fitted(self)
        if not _is_frame(X):
            return self._controlled(X).to_list()
        if missing := [name for name in self.columns_ if name not in X.columns]:
            raise InputError(f"X lacks the columns {', '.join(missing)}, which it had in `fit`. Add them.")
        if isinstance(X, pl.DataFrame):
            return X.select(self.columns_).with_columns(**{name: self._controlled(X[name]) for name in self.texts_})
        return X[self.columns_].assign(**{name: self._controlled(X[name]).to_list() for name in self.texts_})

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.columns_, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _controlled(self, narratives: Any) -> pl.Series:
        return self.control_.apply(pl.select(composed(pl.lit(_texts(narratives)))).to_series())


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def _texts(narratives: Any) -> pl.Series:
    if getattr(narratives, "ndim", 1) != 1:
        raise InputError("The screen needs the columns' names. Give a pandas or Polars frame, or a list of narratives.")
    return pl.Series([text if isinstance(text, str) else None for text in narratives], dtype=pl.String)
