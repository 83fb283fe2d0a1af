"""Probabilities adjusted to labelled records, so that they add up to the right numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_SMALLEST = 1e-6
# Standard deviations of a normal prior about no adjustment, which matters only when labels are few.
_SLOPE_SD, _BIAS_SD = 0.5, 1.0


@dataclass(frozen=True)
class Recalibration:
    """Bias-corrected temperature scaling (Alexandari et al., 2020): one slope, and a bias for each level."""

    slope: float
    biases: np.ndarray

    @classmethod
    def fit(cls, probabilities: np.ndarray, labels: np.ndarray, weight: np.ndarray | None = None) -> Self:
        """`labels` has a row for each record, with a 1 at its level."""
        logs, levels = _logs(probabilities), probabilities.shape[1]
        weights = np.ones((len(logs), 1)) if weight is None else weight[:, None] / weight.mean()
        unchanged, spread = np.array([1.0] + [0.0] * levels), np.array([_SLOPE_SD] + [_BIAS_SD] * levels)

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            fitted = log_softmax(parameters[0] * logs + parameters[1:], axis=1)
            errors, distance = weights * (np.exp(fitted) - labels), (parameters - unchanged) / spread
            gradient = np.concatenate([[(errors * logs).sum()], errors.sum(axis=0)]) + distance / spread
            return -(weights * labels * fitted).sum() + (distance**2).sum() / 2, gradient

        found = minimize(loss, unchanged, jac=True, method="L-BFGS-B").x
        return cls(found[0], found[1:])

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return softmax(self.slope * _logs(probabilities) + self.biases, axis=1)


def _logs(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _SMALLEST))
