"""Logistic regression for the counting studies: weights, clustered errors, and Firth's penalty under separation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special, stats

from triage.errors import InputError
from triage.studies.design import Design, code, variance_inflation

MAX_LEVELS = 60
MAX_STEPS = 200


@dataclass(frozen=True)
class Logit:
    names: Sequence[str]
    coefficients: np.ndarray
    covariance: np.ndarray
    firth: bool = False
    freedom: float = np.inf
    """Degrees of freedom for tests: one less than the clusters, if there are any."""

    def table(self) -> pl.DataFrame:
        error = np.sqrt(np.diag(self.covariance))
        z, margin = self.coefficients / error, stats.t.ppf(0.975, self.freedom) * error
        ends = self.coefficients + np.outer([0, -1, 1], margin)
        ratios = dict(
            zip(("odds_ratio", "odds_ratio_low", "odds_ratio_high"), np.exp(np.minimum(ends, 700)), strict=True)
        )
        p = 2 * stats.t.sf(np.abs(z), self.freedom)
        return pl.DataFrame(
            {"term": self.names, "coefficient": self.coefficients, "se": error, "z": z, "p": p} | ratios
        )


def design(factors: pl.DataFrame, references: Mapping[str, str] | None = None) -> Design:
    """Numbers as they are, and an indicator for each level of a text column but its reference.

    The reference is the commonest level unless one that occurs is given. Missing text is the level "unknown".
    """
    factors = factors.with_columns(pl.col(pl.String).fill_null("unknown"))
    for column in factors:
        if column.dtype == pl.String and (levels := column.n_unique()) > MAX_LEVELS:
            raise InputError(f'"{column.name}" has {levels:,} levels; a factor may have {MAX_LEVELS}. Group them.')
        if column.dtype != pl.String and column.n_unique() < 2:
            raise InputError(f'The regression is not identified: "{column.name}" never varies. Leave that factor out.')
    occurring = {
        name: level for name, level in (references or {}).items() if level in factors.get_column(name, default=[])
    }
    return code(factors, np.ones(len(factors)), occurring, dict.fromkeys(factors.columns, (0.0, 1.0)))


def with_intercept(coded: Design) -> tuple[list[str], np.ndarray]:
    return ["intercept", *coded.terms], np.c_[np.ones(len(coded.x)), coded.x]


def odds_table(fit: Logit, coded: Design) -> pl.DataFrame:
    """The fit of `with_intercept(coded)`, with what each term is set against and its variance inflation."""
    against = [
        each.levels[0] if each.levels else "a value lower by 1" for each in coded.covariates for _ in each.columns
    ]
    inflation = variance_inflation(coded, np.ones(len(coded.x)))
    return fit.table().with_columns(against=pl.Series([None, *against], dtype=pl.String), vif=np.r_[np.nan, inflation])


def fit_logit(
    names: Sequence[str],
    x: np.ndarray,
    outcome: np.ndarray,
    weights: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
) -> Logit:
    """Maximum likelihood, or Firth's estimate where that is infinite. `clusters` gives sandwich errors."""
    weights = np.ones(len(x)) if weights is None else weights
    if not (weights @ outcome > 0 and weights @ (1 - outcome) > 0):
        raise InputError("The regression is not identified: it needs both cases and controls, and one group is empty.")
    require_identified(names, x[weights > 0])
    scale = np.abs(x).max(axis=0)
    x = x / scale
    for firth in (False, True):
        if (coefficients := _newton(x, outcome, weights, firth)) is not None:
            break
    else:
        raise InputError("The logistic regression did not converge, even with Firth's penalty. Use fewer factors.")
    p = special.expit(x @ coefficients)
    covariance, freedom = np.linalg.inv(x.T * (weights * p * (1 - p)) @ x), np.inf
    if clusters is not None:
        covariance, freedom = sandwich(covariance, x * (weights * (outcome - p))[:, None], clusters)
    return Logit(names, coefficients / scale, covariance / np.outer(scale, scale), firth, freedom)


def sandwich(bread: np.ndarray, scores: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, float]:
    """The cluster-robust covariance, with the usual small-sample factor, and its degrees of freedom."""
    levels, index = np.unique(clusters, return_inverse=True)
    groups, (rows, size) = len(levels), scores.shape
    if groups < 2 or rows <= size:
        raise InputError(f"Clustered errors are not identified by {rows:,} rows in {groups} cluster(s).")
    sums = np.column_stack([np.bincount(index, score) for score in scores.T])
    return bread @ (sums.T @ sums) @ bread * groups / (groups - 1) * (rows - 1) / (rows - size), groups - 1


def require_identified(names: Sequence[str], x: np.ndarray) -> None:
    left = np.abs(np.diag(np.linalg.qr(x, mode="r")))
    for at, name in enumerate(names):
        if at >= len(left) or left[at] <= 1e-9 * np.linalg.norm(x[:, at]):
            raise InputError(
                f'The regression is not identified: "{name}" is constant or follows from the terms before it. '
                "Leave that factor out."
            )


def _newton(x: np.ndarray, outcome: np.ndarray, weights: np.ndarray, firth: bool) -> np.ndarray | None:
    coefficients = np.zeros(x.shape[1])
    for _ in range(MAX_STEPS):
        linear = x @ coefficients
        p, spread = special.expit(linear), weights * special.expit(linear) * special.expit(-linear)
        information = x.T * spread @ x
        if np.linalg.cond(information) > 1e13:  # Under separation some direction loses all its information.
            return None
        inverse, residual = np.linalg.inv(information), weights * (outcome - p)
        if firth:
            leverage = spread * np.einsum("ij,ij->i", x @ inverse, x)
            residual = residual + leverage * (0.5 - p)
            inverse = np.linalg.inv(x.T * (spread + leverage * p * (1 - p)) @ x)  # Plain steps can cycle.
        step = inverse @ (x.T @ residual)
        moved = np.abs(x @ step).max()
        coefficients = coefficients + step * min(1, 5 / max(moved, 1e-12))
        if moved < 1e-8:
            return coefficients
    return None
