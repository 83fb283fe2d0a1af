"""The two-parameter item-response model, with each carrier's score θ integrated out on an even grid.

Binomial: violations ~ Binomial(trials, expit(αθ + β)). Poisson: violations ~ Poisson(trials · exp(αθ + β)).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl
from scipy.special import expit, logsumexp

from triage.errors import InputError
from triage.studies.mode import Mode, find_mode

Family = Literal["binomial", "poisson"]
Prior = Literal["centred", "edstan", "none"]

MAX_NODES = 20_001
_LOG_ALPHA_MEAN = {"centred": 0.0, "edstan": 1.0}
_BETA_SD = 3.0
_FEWEST_CARRIERS = 5
_CELLS = 100_000  # Of a block of posteriors, which then stays in the processor's cache.
_EDGE_MASS = 1e-3


@dataclass(frozen=True)
class Patterns:
    """The distinct (patterns, items) rows of violations and trials, and which of them each carrier has."""

    violations: np.ndarray
    trials: np.ndarray
    of_carrier: np.ndarray
    family: Family

    @classmethod
    def merge(cls, violations: np.ndarray, trials: np.ndarray, family: Family = "binomial") -> Self:
        rows = np.hstack([violations, trials], dtype=np.float64)
        pattern = pl.DataFrame(rows, orient="row").select(pl.struct(pl.all()).rank("dense") - 1).to_series().to_numpy()
        first = np.unique(pattern, return_index=True)[1]
        distinct_violations, distinct_trials = np.hsplit(rows[first], 2)
        return cls(distinct_violations, distinct_trials, pattern.astype(np.intp), family)

    @cached_property
    def frequency(self) -> np.ndarray:
        return np.bincount(self.of_carrier).astype(np.float64)


@dataclass(frozen=True)
class Items:
    alpha: np.ndarray
    """Discrimination: how closely a violation is tied to θ."""
    beta: np.ndarray
    """The base rate, on the scale of the link: larger is commoner."""
    root: np.ndarray
    """root @ root.T is the covariance of (log α, β). It has no columns for items that are taken as known."""

    @classmethod
    def known(cls, alpha: Sequence[float] | np.ndarray, beta: Sequence[float] | np.ndarray) -> Self:
        return cls(np.asarray(alpha, float), np.asarray(beta, float), np.zeros((2 * len(alpha), 0)))

    def curves(self, nodes: np.ndarray, family: Family) -> tuple[np.ndarray, np.ndarray]:
        """For each item and node, the expected violations in one trial, and that trial's log normaliser."""
        eta = np.outer(self.alpha, nodes) + self.beta[:, None]
        if family == "binomial":
            return expit(eta), np.logaddexp(0, eta)
        rate = np.exp(np.minimum(eta, 200))
        return rate, rate


@dataclass(frozen=True)
class Grid:
    reach: float = 6.0
    spacing: float = 0.05

    @property
    def nodes(self) -> np.ndarray:
        count = 2 * round(self.reach / self.spacing) + 1
        if count > MAX_NODES:
            raise InputError(
                f"The scores need a grid of over {MAX_NODES:,} points, so some carrier's counts are far beyond any "
                "real fleet's. Check the largest counts, and look for a row of totals."
            )
        return np.linspace(-self.reach, self.reach, count)


@dataclass(frozen=True)
class ItemFit:
    items: Items
    grid: Grid
    log_likelihood: float
    """Without the binomial coefficients or factorials."""


def posteriors(patterns: Patterns, items: Items, nodes: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each block of patterns: its rows, their posterior mass at each node, and their log-likelihoods."""
    log_prior = -(nodes**2) / 2 - logsumexp(-(nodes**2) / 2)
    # Σ y·(αθ + β) is linear in θ, so the whole log posterior is one matrix product.
    by_node = np.vstack([-items.curves(nodes, patterns.family)[1], nodes, log_prior])
    size = max(1, _CELLS // len(nodes))
    for start in range(0, len(patterns.trials), size):
        rows = slice(start, start + size)
        violations = patterns.violations[rows]
        mass = np.column_stack([patterns.trials[rows], violations @ items.alpha, np.ones(len(violations))]) @ by_node
        peak = mass.max(axis=1)
        mass -= peak[:, None]
        np.exp(np.maximum(mass, -60, out=mass), out=mass)  # Numbers near underflow are many times slower.
        total = mass.sum(axis=1)
        mass /= total[:, None]
        yield rows, mass, peak + np.log(total) + violations @ items.beta


def log_likelihood(patterns: Patterns, items: Items, nodes: np.ndarray) -> tuple[float, np.ndarray]:
    """The marginal log-likelihood, and its gradient in (log α, β)."""
    value, weighted, exposed = 0.0, np.zeros(len(items.alpha)), np.zeros((len(items.alpha), len(nodes)))
    for rows, mass, each in posteriors(patterns, items, nodes):
        frequency = patterns.frequency[rows]
        value += frequency @ each
        weighted += (frequency * (mass @ nodes)) @ patterns.violations[rows]
        exposed += (frequency[:, None] * patterns.trials[rows]).T @ mass
    expected = exposed * items.curves(nodes, patterns.family)[0]
    by_beta = patterns.frequency @ patterns.violations - expected.sum(axis=1)
    return value, np.r_[items.alpha * (weighted - expected @ nodes), by_beta]


def adequate_grid(patterns: Patterns, items: Items, grid: Grid) -> Grid:
    """The grid, refined until no posterior is narrower than its spacing, and widened until none reaches its edge."""
    while True:
        nodes, narrowest, edge = grid.nodes, np.inf, 0.0
        for _, mass, _ in posteriors(patterns, items, nodes):
            narrowest = min(narrowest, (mass @ nodes**2 - (mass @ nodes) ** 2).min())
            edge = max(edge, mass[:, np.abs(nodes) > grid.reach - 0.25].sum(axis=1).max())
        if edge > _EDGE_MASS:
            grid = Grid(grid.reach + 2, grid.spacing)
        elif narrowest < grid.spacing**2:
            grid = Grid(grid.reach, grid.spacing / 2)
        else:
            return grid


def fit_items(patterns: Patterns, names: Sequence[str], prior: Prior = "centred") -> ItemFit:
    """The most likely items, or with a prior the most probable, on a grid that is adequate for them."""
    _require_identified(patterns, names)
    rate = (patterns.frequency @ patterns.violations) / (patterns.frequency @ patterns.trials)
    point = np.r_[np.zeros(len(names)), np.log(rate / (1 - rate) if patterns.family == "binomial" else rate)]
    grid, root = Grid(), None
    while True:
        mode = _item_mode(patterns, grid.nodes, prior, point, root)
        point, root, items = mode.point, mode.root, _items_at(mode.point, mode.root)
        if (better := adequate_grid(patterns, items, grid)) == grid:
            break
        grid = better
    labels = [f'the {what} of "{name}"' for what in ("discrimination", "base rate") for name in names]
    mode.require_pinned(labels, "Leave that item out" + (", or set prior: centred." if prior == "none" else "."))
    return ItemFit(items, grid, log_likelihood(patterns, items, grid.nodes)[0])


def _items_at(point: np.ndarray, root: np.ndarray) -> Items:
    log_alpha, beta = np.split(point, 2)
    return Items(np.exp(np.minimum(log_alpha, 10)), beta, root)


def _item_mode(patterns: Patterns, nodes: np.ndarray, prior: Prior, start: np.ndarray, root: np.ndarray | None) -> Mode:
    count = len(start) // 2
    centre = np.repeat([_LOG_ALPHA_MEAN.get(prior, 0.0), 0.0], count)
    precision = np.zeros(2 * count) if prior == "none" else np.repeat([1.0, _BETA_SD**-2], count)
    if root is None:  # An item's information is about its count of violations.
        root = np.diag(np.tile(patterns.frequency @ patterns.violations, 2) ** -0.5)

    def density(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = log_likelihood(patterns, _items_at(point, root), nodes)
        return value - precision @ (point - centre) ** 2 / 2, gradient - precision * (point - centre)

    return find_mode(density, start, root)


def _require_identified(patterns: Patterns, names: Sequence[str]) -> None:
    """A prior would hide these faults behind a number."""
    violations, trials = patterns.violations, patterns.trials
    binomial = patterns.family == "binomial"
    if len(patterns.of_carrier) < _FEWEST_CARRIERS:
        raise InputError(
            f"The model is not identified: scores are relative, and need {_FEWEST_CARRIERS} carriers or more. "
            "To score a few, name an earlier study as frozen.path."
        )
    for name, found, tried in zip(names, violations.sum(axis=0), trials.sum(axis=0), strict=True):
        if found == 0 or (binomial and found == tried):
            raise InputError(f'Item "{name}" is found in {"every" if found else "no"} inspection. Leave it out.')
    if binomial and trials.sum(axis=1).max() < 3 and trials.max() < 2:
        raise InputError(
            "The model is not identified: no carrier has a repeated inspection or three items, so differences between "
            "carriers cannot be told from chance. Add items, or use a longer period."
        )
