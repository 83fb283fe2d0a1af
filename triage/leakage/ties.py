"""How groups of records hang together among crashes of one grade, which tells care from circumstance.

Among injury crashes, a pulse is recorded where a blood pressure is, and little else on the form says where. A
pedestrian is written all over the form: one vehicle, in town, on the roadway.
"""

import numpy as np
from scipy import linalg

from triage.data.records import OutcomeClass

_MOST_RECORDS = 4000
_MOST_CIRCUMSTANCES = 400
_RIDGE = 0.05


class InjuryCrashes:
    """Groups as unit vectors over injury crashes, centred within each grade, so that a dot product is a correlation."""

    def __init__(self, truth: np.ndarray) -> None:
        self._rows = np.flatnonzero(truth != OutcomeClass.MILDEST)[:_MOST_RECORDS]
        self._truth = truth[self._rows]

    def __len__(self) -> int:
        return len(self._rows)

    def vectors(self, records: list[np.ndarray]) -> np.ndarray:
        """A row for each of these masks or numbers."""
        matrix = np.array([values[self._rows] for values in records], dtype=np.float32).reshape(len(records), len(self))
        for grade in np.unique(self._truth):
            is_grade = (self._truth == grade).astype(np.float32)
            matrix -= np.outer(matrix @ is_grade / is_grade.sum(), is_grade)
        return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-3)


def explained_shares(targets: np.ndarray, circumstances: np.ndarray) -> np.ndarray:
    """The share of each target's variance that a ridge regression on the circumstances explains, leaving one out."""
    if not len(targets) or not len(circumstances):
        return np.zeros(len(targets))
    nearest = np.argsort(-np.abs(circumstances @ targets.T).max(axis=1), kind="stable")
    design = circumstances[nearest[: min(_MOST_CIRCUMSTANCES, 1 + targets.shape[1] // 10)]].astype(np.float64)
    solved = linalg.solve(design @ design.T + _RIDGE * np.eye(len(design)), design, assume_a="pos")
    residuals = (targets - targets @ design.T @ solved) / (1 - (design * solved).sum(axis=0))
    return np.where(targets.any(axis=1), 1 - (residuals**2).sum(axis=1), 0)
