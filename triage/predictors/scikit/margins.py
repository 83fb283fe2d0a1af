"""Raw scores and their exact SHAP values, for the classifiers whose libraries give them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from triage.predictors.contributions import Contributions
from triage.threads import cores


def library(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def margins(model: Any, matrix: Any) -> np.ndarray | None:
    """(records, classes), or (records, 1) for the second of two classes against the first."""
    if library(model) == "lightgbm":
        raw = model.predict(matrix, raw_score=True, num_threads=1)
    elif library(model) == "xgboost":
        raw = model.predict(matrix, output_margin=True)
    elif library(model) == "sklearn" and hasattr(model, "coef_") and hasattr(model, "decision_function"):
        raw = model.decision_function(matrix)
    else:
        return None
    return np.asarray(raw, dtype=np.float64).reshape(matrix.shape[0], -1)


def contributions(model: Any, matrix: Any, background: Any, sources: Sequence[str]) -> Contributions:
    """What `margins` gives, by input."""
    if library(model) == "lightgbm":
        values = model.predict(matrix, pred_contrib=True, num_threads=cores())
        values = sparse.hstack(values) if isinstance(values, list) else values
        values = values.toarray() if sparse.issparse(values) else values
    elif library(model) == "xgboost":
        from xgboost import DMatrix

        values = model.get_booster().predict(DMatrix(matrix), pred_contribs=True)
    else:
        weights = sparse.csr_array(model.coef_).toarray().T
        features = sparse.csr_array(matrix), sparse.csr_array(background)
        return Contributions.of_linear(*features, weights, model.intercept_, sources)
    return Contributions.of_columns(values.reshape(matrix.shape[0], -1, len(sources) + 1), sources)
