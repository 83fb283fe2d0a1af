"""The difference estimator and its interval. Arrays in, arrays out.

A count is the reviewed records at that level, plus the probabilities of the unreviewed ones, plus each reviewed
record's residual times (1/π − 1), where π was its chance of review. It is unbiased whatever the model
(Särndal, Swensson and Wretman, 1992; as prediction-powered inference, Angelopoulos et al., 2023).
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy import sparse, stats

from triage.counting.recalibration import Recalibration
from triage.evaluation.bootstrap import LEVEL

_TAIL = (1 - LEVEL) / 2
_TINY = 1e-9
_RAKING_ROUNDS = 200


@dataclass(frozen=True)
class Evidence:
    """What is known of each record of a batch."""

    probabilities: np.ndarray
    answers: np.ndarray
    """By record and level, whether reviewers left that level open: one level if they agree, and all if they could
    not tell. A record that nobody has reviewed has none."""
    review_probability: np.ndarray
    """0 where no sample speaks for the record, which then rests on the model."""
    calibrated_on: float
    """The effective number of held-out records that `probabilities` were calibrated on."""

    @property
    def reviewed(self) -> np.ndarray:
        return self.answers.sum(axis=1) > 0

    def recalibrated(self) -> Self:
        """With probabilities fitted to the reviews. Better ones narrow the interval, and wrong ones bias nothing.

        Records that rest on the model keep theirs, since no sample would correct what a few reviews did to them.
        """
        graded = self.answers.sum(axis=1) == 1
        fitted = Recalibration.fit(self.probabilities[graded], self.answers[graded])(self.probabilities)
        return replace(self, probabilities=np.where(self.review_probability[:, None] > 0, fitted, self.probabilities))


@dataclass(frozen=True)
class Totals:
    """Sums over records, with a row for each group and a column for each thing counted. Batches add."""

    records: np.ndarray
    unreviewed: np.ndarray
    modelled: np.ndarray
    """The unreviewed records that no sample speaks for."""
    found: np.ndarray
    """The count among reviewed records."""
    surely_found: np.ndarray
    possibly_found: np.ndarray
    predicted: np.ndarray
    """The model's count among unreviewed records."""
    correction: np.ndarray
    unsure_below: np.ndarray
    """How far the estimate would fall if no record that reviewers left open were at this level."""
    unsure_above: np.ndarray
    expected_variance: np.ndarray
    """The sampling variance if the probabilities are right. It is known even for a group with no sampled record."""
    observed_variance: np.ndarray
    unread_weight: np.ndarray
    """Over unreviewed records, how many others each would have stood for if it had been sampled."""
    calibration_error: np.ndarray
    """The standard error that modelled records share, through the held-out records that calibrated the model."""

    @classmethod
    def of(cls, evidence: Evidence, counted: np.ndarray, group: np.ndarray, groups: int) -> Self:
        """`counted` has a row for each level, and a column for each count that marks the levels in it."""
        reviewed, chance = evidence.reviewed[:, None], evidence.review_probability[:, None]
        modelled = ~reviewed & (chance == 0)
        stands_for = np.divide(1, chance, out=np.ones_like(chance), where=chance > 0) - 1
        predicted = evidence.probabilities @ counted
        spread = np.maximum(predicted * (1 - predicted), 0)

        left_open = evidence.answers * (evidence.probabilities + _TINY)
        found = (left_open / np.where(reviewed, left_open.sum(axis=1, keepdims=True), 1)) @ counted
        possibly = evidence.answers @ counted > 0
        surely = possibly & (evidence.answers @ (1 - counted) == 0)
        residual = reviewed * (found - predicted)

        members = sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (groups, len(group)))
        sums = {
            "records": np.ones_like(chance),
            "unreviewed": ~reviewed,
            "modelled": modelled,
            "found": found,
            "surely_found": surely,
            "possibly_found": possibly,
            "predicted": ~reviewed * predicted,
            "correction": stands_for * residual,
            "unsure_below": (1 + stands_for) * (found - surely),
            "unsure_above": (1 + stands_for) * (possibly - found),
            "expected_variance": (stands_for + modelled) * spread,
            "observed_variance": stands_for * (1 + stands_for) * residual**2 + modelled * spread,
            "unread_weight": ~reviewed * stands_for,
            "calibration_error": modelled * spread / np.sqrt(evidence.calibrated_on * spread.mean(axis=0) + _TINY),
        }
        return cls(**{name: members @ values.astype(float) for name, values in sums.items()})

    @classmethod
    def added(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.sum([getattr(part, field.name) for part in parts], axis=0) for field in fields(cls)))

    def overall(self) -> Self:
        return type(self)(*(getattr(self, field.name).sum(axis=0, keepdims=True) for field in fields(self)))


def limits(totals: Totals) -> tuple[np.ndarray, np.ndarray]:
    """The 95% interval of each count.

    A normal interval fails where few sampled records are severe. So the unreviewed records' share gets a beta
    distribution with the estimate's mean and variance (Korn and Graubard, 1998). As in Jeffreys' interval, half a
    record is imagined on either side. It weighs as much as one that the sample may well have missed (Tiwari, Clegg
    and Zou, 2006), so that a model which is sure and wrong cannot narrow the interval.
    """
    unreviewed, shared = np.maximum(totals.unreviewed, 1), totals.calibration_error**2
    predicted = np.clip(totals.predicted / unreviewed, _TINY, 1 - _TINY)
    expected_weight = (totals.expected_variance + shared + _TINY) / (unreviewed * predicted * (1 - predicted))
    weight = np.maximum(expected_weight, totals.unread_weight / unreviewed)

    found = np.clip(totals.predicted + totals.correction, 0, unreviewed)
    share = (found + weight / 2) / (unreviewed + weight)
    variance = (totals.observed_variance + shared + weight**2 / 2) / unreviewed**2
    size = share * (1 - share) / variance
    least, most = (stats.beta.ppf(tail, share * size, (1 - share) * size) for tail in (_TAIL, 1 - _TAIL))

    low = np.rint(totals.found + totals.unreviewed * least - totals.unsure_below)
    high = np.rint(totals.found + totals.unreviewed * most + totals.unsure_above)
    return np.maximum(low, totals.surely_found), np.minimum(high, totals.possibly_found + totals.unreviewed)


def estimates(totals: Totals, levels: int) -> np.ndarray:
    """The first `levels` columns' counts, raked so that none is negative and they add up across levels and groups."""
    raw = (totals.predicted + totals.correction)[:, :levels]
    # A correction can take a small group below nothing. A sliver of the model's count gives raking something to scale.
    table = np.maximum(raw, 0.01 * totals.predicted[:, :levels])
    overall = np.maximum(raw.sum(axis=0), 0.01 * totals.predicted[:, :levels].sum(axis=0))
    overall *= totals.unreviewed.sum() / max(overall.sum(), _TINY)
    for _ in range(_RAKING_ROUNDS):
        table *= overall / np.maximum(table.sum(axis=0), _TINY)
        table *= totals.unreviewed / np.maximum(table.sum(axis=1, keepdims=True), _TINY)
    return totals.found[:, :levels] + table
