"""Calibration: a scale and a bias on the logits, fitted by likelihood on rows that training never saw."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from triage.errors import InputError, import_extra
from triage.probability import LARGEST_SCALE, fit_log_pool, log_softmax, softmax

LEAST_SCALE = 1 / LARGEST_SCALE


class Calibrator(BaseModel, frozen=True):
    """softmax(log p / temperature + bias), with a temperature and a bias for each class."""

    method: str = "none"
    temperature: tuple[float, ...] = (1.0,)
    bias: tuple[float, ...] = (0.0,)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(log_softmax(logits) / np.array(self.temperature) + np.array(self.bias))

    @classmethod
    def fit(cls, method: str, logits: np.ndarray, truth: np.ndarray, weight: np.ndarray | None = None) -> Self:
        weight = np.ones(len(truth)) if weight is None else weight
        answered = np.isfinite(logits).all(axis=1) & (weight > 0)
        logits, truth, weight = logits[answered].astype(np.float64), truth[answered], weight[answered]
        levels = logits.shape[1]
        if len(np.unique(truth)) < 2:
            return cls(temperature=(1.0,) * levels, bias=(0.0,) * levels)
        if method.startswith("netcal"):
            scale, bias = _fit_with_netcal(method, logits, truth)
        else:
            scale, bias = fit_log_pool(logits[None], truth, weight, biased=method == "biased", least=LEAST_SCALE)
        return cls(method=method, temperature=tuple(1 / np.broadcast_to(scale, levels)), bias=tuple(bias))


def _fit_with_netcal(method: str, logits: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only the parameters are kept, so a saved run needs neither netcal nor a pickle."""
    scaling = import_extra("netcal.scaling", "neural")
    if len(np.unique(truth)) < logits.shape[1]:
        raise InputError("netcal needs every class among the validation rows. Use calibration=temperature.")
    fitted = scaling.TemperatureScaling() if method == "netcal_temperature" else scaling.LogisticCalibration()
    fitted.fit(softmax(logits), truth.astype(np.int64))
    bias = np.zeros(logits.shape[1])
    if method == "netcal_logistic":  # For two levels, netcal gives only the second one's bias.
        bias[-np.size(fitted.intercept) :] = np.ravel(fitted.intercept)
    # netcal's weights are 1/T and can turn negative, which would reorder the classes.
    return np.clip(np.ravel(fitted.weights), LEAST_SCALE, LARGEST_SCALE), bias
