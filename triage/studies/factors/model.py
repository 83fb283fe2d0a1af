"""The ordered probit with random thresholds and parameters (Lee, Park, Park and Lee), per-crash effects integrated out.

    P(y ≤ j) = E_u Φ((μ_j − x·β − c) / v),   v² = 1 + Σ σ²x²,   μ_j = μ_(j−1) + exp(α_j + δ_j·s + λ_j·u_j)

c is a cluster's intercept, τ·z. The likelihood is even in σ, λ and τ, so they range over the whole line and their
sizes are reported: a normal prior is then half-normal, and zero is no boundary.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from scipy import special

Link = Literal["probit", "logit"]

NODES = {1: 20, 2: 10, 3: 6}
"""Gauss-Hermite nodes for each random gap, by the number of gaps."""
_FAR = 1e4  # Stands for an infinite threshold, and keeps density × distance at 0.
_TAIL = 1e-200
_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Rows:
    x: Any
    """(rows, terms), with no intercept. It may be sparse if no parameter is random."""
    level: np.ndarray
    count: np.ndarray
    cluster: np.ndarray | None = None

    def collapse(self) -> "Rows":
        """Identical rows as one, with their counts added and empty ones dropped."""
        keys = np.column_stack([self.x, self.level, *([] if self.cluster is None else [self.cluster])])
        same = pl.DataFrame(keys, orient="row").select(pl.struct(pl.all()).rank("dense") - 1).to_series().to_numpy()
        count = np.bincount(same, self.count)
        first = np.unique(same, return_index=True)[1][count > 0]
        cluster = None if self.cluster is None else self.cluster[first]
        return Rows(np.asfortranarray(self.x[first], float), self.level[first], count[count > 0], cluster)


class Parameters(NamedTuple):
    beta: np.ndarray
    mu: np.ndarray
    alpha: np.ndarray
    delta: np.ndarray
    sigma: np.ndarray
    lam: np.ndarray
    tau: np.ndarray
    z: np.ndarray


_PRIOR_SD = (1.0, 2.0, 1.0, 0.5, 1.0, 0.5, 1.0, 1.0)


@dataclass(frozen=True)
class Model:
    terms: tuple[str, ...]
    levels: tuple[str, ...]
    link: Link = "probit"
    random: tuple[int, ...] = ()
    """The terms whose coefficients vary from crash to crash."""
    widening: tuple[int, ...] = ()
    """The terms that widen or narrow the gaps between thresholds."""
    random_gaps: bool = False
    clusters: tuple[str, ...] = ()

    @property
    def gaps(self) -> int:
        return len(self.levels) - 2

    @cached_property
    def labels(self) -> list[list[tuple[str, str]]]:
        """The kind and term of each parameter, in the blocks of `Parameters`."""
        middle = self.levels[1:-1]
        return [
            [("coefficient", term) for term in self.terms],
            [("threshold", " | ".join(self.levels[:2]))],
            [("log gap", level) for level in middle],
            [("gap shift", f"{level}: {self.terms[k]}") for level in middle for k in self.widening],
            [("coefficient SD", self.terms[k]) for k in self.random],
            [("gap SD", level) for level in middle if self.random_gaps],
            [("cluster SD", "clusters")] if self.clusters else [],
            [("cluster", name) for name in self.clusters],
        ]

    @property
    def names(self) -> list[str]:
        return [f'the {kind} of "{term}"' for block in self.labels for kind, term in block]

    @cached_property
    def prior_precision(self) -> np.ndarray:
        return np.repeat(_PRIOR_SD, list(map(len, self.labels))) ** -2

    @cached_property
    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The (nodes, gaps) values of u, and their weights."""
        if not self.random_gaps:
            return np.zeros((1, self.gaps)), np.ones(1)
        points, weights = special.roots_hermitenorm(NODES[self.gaps])
        grid = np.array(list(product(range(len(points)), repeat=self.gaps)))
        return points[grid], (weights / weights.sum())[grid].prod(axis=1)

    @cached_property
    def _blocks(self) -> list[slice]:
        ends = np.cumsum(list(map(len, self.labels))).tolist()
        return [slice(end - len(block), end) for end, block in zip(ends, self.labels, strict=True)]

    def unpack(self, point: np.ndarray) -> Parameters:
        """Views of the last axis."""
        return Parameters(*(point[..., block] for block in self._blocks))

    def start(self, rows: Rows) -> np.ndarray:
        """The thresholds that the class shares imply, and spreads away from 0, where their gradient vanishes."""
        counts = np.bincount(rows.level, rows.count, len(self.levels)) + 0.5
        cuts = (special.ndtri if self.link == "probit" else special.logit)(counts.cumsum()[:-1] / counts.sum())
        at = self.unpack(point := np.zeros(len(self.prior_precision)))
        at.mu[:], at.alpha[:], at.sigma[:], at.lam[:], at.tau[:] = cuts[0], np.log(np.diff(cuts)), 0.5, 0.25, 0.3
        return point

    def probabilities(self, point: np.ndarray, rows: Rows) -> np.ndarray:
        """(rows, levels), marginal over the per-crash effects."""
        first, spread, gaps, stretch = self.pieces(self.unpack(point), rows)
        cdf = special.ndtr if self.link == "probit" else special.expit
        below = np.zeros((len(self.levels) + 1, len(first)))
        below[1], below[-1] = cdf(first / spread)[:, 0], 1
        for gap in range(self.gaps):
            first = first + gaps[:, [gap]] * stretch[:, gap]
            below[gap + 2] = (cdf(first / spread) * self.nodes[1]).sum(axis=1)
        return np.diff(below, axis=0).T

    def pieces(self, at: Parameters, rows: Rows) -> tuple[np.ndarray, Any, np.ndarray, np.ndarray]:
        """Columns of μ₀ − x·β − c and of v; the gaps at u = 0; and what each node multiplies them by."""
        first = at.mu - rows.x @ at.beta
        if self.clusters:
            first -= (at.tau * at.z)[rows.cluster]
        spread = np.sqrt(1 + rows.x[:, self.random] ** 2 @ at.sigma**2)[:, None] if self.random else 1.0
        log_gaps = at.alpha[None]
        if self.widening:
            log_gaps = log_gaps + rows.x[:, self.widening] @ at.delta.reshape(self.gaps, -1).T
        log_stretch = self.nodes[0] * at.lam if self.random_gaps else self.nodes[0]
        # No gap that matters is beyond these limits; a wild step of the optimiser or sampler may be.
        return first[:, None], spread, np.exp(log_gaps.clip(-15, 6)), np.exp(log_stretch.clip(-10, 10))


class Likelihood:
    """A model's log-likelihood on fixed rows, with its analytic gradient."""

    def __init__(self, model: Model, rows: Rows) -> None:
        self.model, self.rows = model, rows
        level, gap = rows.level[:, None], np.arange(model.gaps)
        # Which gaps lie under each row's lower and upper threshold, and which of the two is infinite.
        self._under = np.array([gap < level - 1, gap < level], float)
        self._far = np.array([-_FAR * (level == 0), _FAR * (level == model.gaps + 1)])

    def each(self, point: np.ndarray) -> np.ndarray:
        """The log-likelihood of one crash of each row."""
        return self._evaluate(self.model.unpack(point))[0]

    def posterior(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self(point)
        pull = self.model.prior_precision * point
        return value - pull @ point / 2, gradient - pull

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        model, rows = self.model, self.rows
        at, by = model.unpack(point), model.unpack(gradient := np.empty(len(point)))
        each, bounds, spread, gaps, stretch = self._evaluate(at)
        # The derivative in each row's lower and upper threshold, at each node.
        slope = np.exp(_log_density(bounds, model.link) - each[:, None])
        slope *= rows.count[:, None] / spread * model.nodes[1]
        slope[0] *= -1
        by_first = (slope[0] + slope[1]).sum(axis=1)
        by_gap = gaps * (self._under * _times(slope, stretch)).sum(axis=0)
        by.beta[:], by.mu[:], by.alpha[:] = -(rows.x.T @ by_first), by_first.sum(), by_gap.sum(axis=0)
        if model.widening:
            by.delta[:] = (by_gap.T @ rows.x[:, model.widening]).ravel()
        if model.random:
            by_variance = (slope * bounds).sum(axis=0).sum(axis=1) / spread[:, 0]
            by.sigma[:] = -at.sigma * (by_variance @ rows.x[:, model.random] ** 2)
        if model.random_gaps:
            by.lam[:] = (gaps * self._under * (slope @ (stretch * model.nodes[0]))).sum(axis=(0, 1))
        if rows.cluster is not None and model.clusters:
            by_cluster = -np.bincount(rows.cluster, by_first, len(model.clusters))
            by.tau[:], by.z[:] = by_cluster @ at.z, by_cluster * at.tau
        return rows.count @ each, gradient

    def _evaluate(self, at: Parameters) -> tuple[np.ndarray, np.ndarray, Any, np.ndarray, np.ndarray]:
        first, spread, gaps, stretch = self.model.pieces(at, self.rows)
        bounds = (_times(self._under * gaps, stretch.T) + first) / spread + self._far
        log_mass = _log_mass(bounds, self.model.link)
        each = special.logsumexp(log_mass, 1, self.model.nodes[1]) if self.model.random_gaps else log_mass[:, 0]
        return each, bounds, spread, gaps, stretch


def _times(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`stack @ matrix`, which NumPy does slowly in the commonest case: one gap and one node."""
    return stack * matrix if matrix.shape == (1, 1) else stack @ matrix


def _log_density(z: np.ndarray, link: Link) -> np.ndarray:
    return -0.5 * z * z - _LOG_ROOT_2PI if link == "probit" else special.log_expit(z) + special.log_expit(-z)


def _log_mass(bounds: np.ndarray, link: Link) -> np.ndarray:
    """log(F(upper) − F(lower)), mirrored into the left tail, where the difference loses no digits."""
    cdf, log_cdf = (special.ndtr, special.log_ndtr) if link == "probit" else (special.expit, special.log_expit)
    mirrored = bounds * np.copysign(1, -bounds[0] - bounds[1])
    ends = cdf(mirrored)
    mass = np.abs(ends[1] - ends[0])
    log_mass = np.log(np.maximum(mass, _TAIL))
    if (lost := mass < _TAIL).any():  # Log-CDFs cost more, so they serve only where the plain ones underflow.
        low, high = np.sort(log_cdf(mirrored[:, lost]), axis=0)
        log_mass[lost] = high + np.log(np.maximum(-np.expm1(low - high), _TAIL))
    return log_mass
