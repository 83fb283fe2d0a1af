"""What a fit means in probabilities, averaged over the crashes that it was fitted to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from triage.studies.design import Covariate
from triage.studies.factors.estimation import Fit
from triage.studies.factors.model import Likelihood, Rows

AS_OBSERVED = "as observed"


def marginal_effects(fit: Fit, rows: Rows, covariates: Sequence[Covariate]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each term's change in the class probabilities, and those probabilities in each scenario.

    A level is given to every crash and compared with the reference; a number is raised by one unit.
    """
    points = np.vstack([fit.mode.point, fit.draws])

    def averaged(x: np.ndarray) -> np.ndarray:
        alike = replace(rows, x=x, level=np.zeros_like(rows.level)).collapse()
        return np.array([alike.count @ fit.model.probabilities(point, alike) for point in points]) / alike.count.sum()

    scenarios = {AS_OBSERVED: averaged(rows.x)}
    changes: dict[str, np.ndarray] = {}
    for covariate in covariates:
        shares = {name: averaged(x) for name, x in _scenarios(rows.x, covariate)}
        scenarios |= shares
        # A category is compared with its reference level, and a number with its observed values.
        base, *changed = shares.values() if covariate.levels else (scenarios[AS_OBSERVED], *shares.values())
        changes |= {term: share - base for term, share in zip(covariate.terms, changed, strict=True)}
    return _summary(fit, changes, "term", "effect"), _summary(fit, scenarios, "scenario", "probability")


def waic(fit: Fit, rows: Rows) -> float:
    """On the marginal likelihood. Scoring a crash given its own random effects would flatter any model."""
    rows = rows.collapse()
    likelihood, (pooled, total, squares) = Likelihood(fit.model, rows), np.zeros((3, len(rows.level)))
    pooled -= np.inf
    for point in fit.draws:
        each = likelihood.each(point)
        pooled, total, squares = np.logaddexp(pooled, each), total + each, squares + each**2
    draws = len(fit.draws)
    return float(-2 * rows.count @ (pooled - np.log(draws) - (squares - total**2 / draws) / (draws - 1)))


def _scenarios(x: np.ndarray, covariate: Covariate) -> Iterator[tuple[str, np.ndarray]]:
    for position, level in enumerate(covariate.levels):
        changed = x.copy()
        changed[:, covariate.columns] = np.arange(1, len(covariate.levels)) == position
        yield f"{covariate.name}: {level}", changed
    if not covariate.levels:
        yield f"{covariate.name} + {covariate.unit:.3g}", x + np.eye(x.shape[1])[covariate.columns]


def _summary(fit: Fit, values: dict[str, np.ndarray], key: str, name: str) -> pl.DataFrame:
    """Each value is (points, levels): first at the mode, and then at each draw."""
    rows = []
    for label, at in values.items():
        centre = at[0] if fit.chains is None else at[1:].mean(axis=0)
        ends = np.quantile(at[1:], [0.025, 0.975], axis=0, method="median_unbiased")
        rows += [(label, *cells) for cells in zip(fit.model.levels, centre, *ends, strict=True)]
    figures = dict.fromkeys([name, f"{name}_low", f"{name}_high"], pl.Float64)
    return pl.DataFrame(rows, {key: pl.String, "severity": pl.String} | figures, orient="row")
