"""The peak of a smooth log density, and the normal approximation around it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from triage.errors import InputError

LogDensity = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Gives a value and its gradient."""

Z95 = 1.959963984540054
_ROUNDS = 8
_FLATTEST = 1e-6
_LARGEST_ERROR = 20.0  # On a probit, logit or log scale, this is no information at all.


@dataclass(frozen=True)
class Mode:
    point: np.ndarray
    value: float
    root: np.ndarray
    """Turns standard normal vectors into deviations from the point: root @ root.T is the inverse Hessian."""
    converged: bool

    @property
    def errors(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=1)

    def require_pinned(self, names: Sequence[str], advice: str) -> None:
        """Refuse a peak that is flat in some direction, or was not reached."""
        if loose := [name for name, error in zip(names, self.errors, strict=True) if error > _LARGEST_ERROR]:
            raise InputError(f"The model is not identified: the data do not settle {', '.join(loose[:8])}. {advice}")
        if not self.converged:
            loosest = names[int(self.errors.argmax())]
            raise InputError(f"The fit did not converge, least of all in {loosest}. {advice}")


def maximise(density: LogDensity, start: np.ndarray, steps: int, root: np.ndarray | None = None) -> np.ndarray:
    """L-BFGS, in the coordinates that `root` whitens if it is given."""

    def moved(step: np.ndarray) -> np.ndarray:
        return start + (step if root is None else root @ step)

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(moved(step))
        return -value, -(gradient if root is None else gradient @ root)

    options = {"maxiter": steps, "ftol": 1e-14, "gtol": 1e-5, "maxcor": 30}
    return moved(minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options).x)


def find_mode(density: LogDensity, start: np.ndarray, root: np.ndarray | None = None) -> Mode:
    """Climb, measure the curvature, and climb again with it undone, which straightens out long ridges."""
    point = start
    for _ in range(_ROUNDS):
        point = maximise(density, point, 40, root)
        value, gradient = density(point)
        hessian = np.array([density(point + step)[1] - gradient for step in 1e-6 * np.eye(len(point))]) / 1e-6
        curvature, directions = np.linalg.eigh(-(hessian + hessian.T) / 2)
        root = directions / np.sqrt(np.maximum(np.abs(curvature), _FLATTEST))
        # The Newton step that is left, in standard errors.
        if converged := bool(np.linalg.norm(gradient @ root) < 1e-3 and curvature[0] > -1e-3):
            break
    assert root is not None
    return Mode(point, value, root, converged)
