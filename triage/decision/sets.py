"""Conformal sets of adjacent levels: class-conditional thresholds (Sadinle, Lei and Wasserman, 2019), gaps filled."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from triage.decision.forecasts import Forecast
from triage.decision.policies import Graded
from triage.errors import InputError
from triage.severity import Scale
from triage.severity.grading import level_names


@dataclass(frozen=True)
class ConformalSets:
    thresholds: np.ndarray
    """A level is in a record's set from this probability."""
    scale: Scale

    @classmethod
    def of(cls, forecast: Forecast, confidence: float) -> Self:
        return cls.fit(forecast.graded(calibration_part(forecast)), confidence, forecast.scale)

    @classmethod
    def fit(cls, held_out: Graded, confidence: float, scale: Scale) -> Self:
        """A level with too few records to promise anything is in every set."""
        if not 0 < confidence < 1:
            raise InputError(f"--sets is a confidence between 0 and 1, such as 0.9, not {confidence:g}.")
        thresholds = np.zeros(scale.size)
        for level in np.unique(held_out.truth[held_out.answered]):
            rows = np.flatnonzero(held_out.answered & (held_out.truth == level))
            rows = rows[np.argsort(held_out.probabilities[rows, level], kind="stable")]
            weight = held_out.weight[rows] / held_out.weight[rows].mean()
            # The new record is one more, which may fall anywhere among these.
            missed = np.searchsorted(np.cumsum(weight), (1 - confidence) * (len(rows) + 1) + 1e-9, side="right")
            thresholds[level] = held_out.probabilities[rows[missed - 1], level] if missed else 0
        return cls(thresholds, scale)

    def members(self, probabilities: np.ndarray) -> np.ndarray:
        """(records, levels). A record without probabilities could be of any level."""
        passes = ~(probabilities < self.thresholds)
        return np.logical_or.accumulate(passes, axis=1) & np.logical_or.accumulate(passes[:, ::-1], axis=1)[:, ::-1]

    def added_to(self, scored: pl.DataFrame) -> pl.DataFrame:
        """With `set_low` and `set_high`, the mildest and the worst level of each set. Both are blank if it is empty."""
        members = self.members(scored.select(self.scale.probability_columns).to_numpy())
        ends = {"set_low": members.argmax(axis=1), "set_high": self.scale.size - 1 - members[:, ::-1].argmax(axis=1)}
        is_empty = pl.Series(members.sum(axis=1) == 0)
        return scored.with_columns(
            **{name: level_names(end, self.scale).set(is_empty, None) for name, end in ends.items()}
        )


def calibration_part(forecast: Forecast) -> str:
    """Guarantee rows, on which nothing was fitted, if the run kept any."""
    return "guarantee" if len(forecast.graded("guarantee").truth) else "validation"
