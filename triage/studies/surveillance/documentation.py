"""Who gets documented, and how far that alone could explain an association with severity."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from scipy import optimize, special

from triage.errors import InputError
from triage.studies.logistic import Logit, fit_logit, require_identified, sandwich

DOCUMENTED_SHARES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1.0)


def fit_case_control(
    names: Sequence[str], x: np.ndarray, case: np.ndarray, control_share: float, clusters: np.ndarray | None = None
) -> Logit:
    """A fit on all cases and a share of the controls, with its intercept moved back to the population's."""
    fit = fit_logit(names, x, case, clusters=clusters)
    coefficients = fit.coefficients.copy()
    coefficients[0] += np.log(control_share)
    return replace(fit, coefficients=coefficients)


def fit_ordinal(
    names: Sequence[str], x: np.ndarray, level: np.ndarray, weights: np.ndarray, clusters: np.ndarray
) -> Logit:
    """The slopes of a proportional-odds logit, with sandwich errors. The first column of `x` is the intercept."""
    require_identified(names, x)
    level = np.unique(level, return_inverse=True)[1]
    if not (cuts := level.max()):
        raise InputError("The ordinal model is not identified: every crash has the same severity.")
    scale = x[:, 1:].std(axis=0)
    x, weights = (x[:, 1:] - x[:, 1:].mean(axis=0)) / scale, weights / weights.sum()
    upper, lower = (np.c_[-x, np.eye(cuts + 1, cuts, shift)[level]] for shift in (0, -1))

    def derivatives(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        high = np.where(level == cuts, 1, special.expit(upper @ values))
        low = np.where(level == 0, 0, special.expit(lower @ values))
        at_high, at_low = (end * (1 - end) / np.maximum(high - low, 1e-300) for end in (high, low))
        scores = upper * at_high[:, None] - lower * at_low[:, None]
        bend = upper.T * (weights * at_high * (1 - 2 * high)) @ upper
        bend -= lower.T * (weights * at_low * (1 - 2 * low)) @ lower
        return scores * weights[:, None], scores.T * weights @ scores - bend

    def equations(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, information = derivatives(values)
        return -scores.sum(axis=0), information

    start = np.r_[np.zeros(x.shape[1]), special.logit(np.bincount(level, weights).cumsum()[:-1])]
    found = optimize.root(equations, start, jac=True, method="lm")
    scores, information = derivatives(found.x)
    if np.abs(found.fun).max() > 1e-8 or np.linalg.cond(information) > 1e10:
        raise InputError("The ordinal model did not converge: a factor separates the severities. Leave it out.")
    covariance, freedom = sandwich(np.linalg.inv(information), scores, clusters)
    size = len(scale)
    return Logit(names[1:], found.x[:size] / scale, covariance[:size, :size] / np.outer(scale, scale), False, freedom)


def bias_grid(
    names: Sequence[str],
    x: np.ndarray,
    serious: np.ndarray,
    weights: np.ndarray,
    shares: Sequence[float] = DOCUMENTED_SHARES,
) -> pl.DataFrame:
    """The odds ratio if only these shares of real cases were documented, in serious crashes and in others.

    The columns of `x` are the intercept, whether a person is a documented case, and any covariates.
    """
    rows, index = np.unique(np.c_[x, serious], axis=0, return_inverse=True)
    x, stratum, weights = rows[:, :-1], rows[:, -1].astype(int), np.bincount(index, weights)
    control = x[:, 1] == 0
    documented, people = np.bincount(stratum, weights * ~control, 2), np.bincount(stratum, weights, 2)
    if not documented.all():
        raise InputError("Empty stratum: the bias grid needs documented cases in both serious and other crashes.")
    as_cases = x[control]
    as_cases[:, 1] = 1
    x, outcome = np.r_[x, as_cases], np.r_[stratum, stratum[control]]

    def odds_ratio(in_serious: float, in_others: float) -> float | None:
        real = documented / [in_others, in_serious]
        if np.any(real >= people):
            return None
        moved = weights * control * ((real - documented) / (people - documented))[stratum]
        return float(np.exp(fit_logit(names, x, outcome, np.r_[weights - moved, moved[control]]).coefficients[1]))

    cells = [(*pair, odds_ratio(*pair)) for pair in product(shares, repeat=2)]
    schema = dict.fromkeys(["documented_serious", "documented_other", "odds_ratio"], pl.Float64)
    return pl.DataFrame(cells, schema, orient="row").with_columns(impossible=pl.col("odds_ratio").is_null())
