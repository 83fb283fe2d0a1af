"""Fitting one model to one group's rows: by maximum likelihood, or by sampling its posterior."""

import logging
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl
from pydantic import Field

from triage.config import Section
from triage.errors import InputError
from triage.studies.factors.model import Likelihood, Model, Rows
from triage.studies.factors.sampling import diagnose, sample
from triage.studies.mode import Z95, Mode, find_mode

MAX_R_HAT, MIN_ESS = 1.01, 400
EFFECT_DRAWS = 400
log = logging.getLogger(__name__)


class Sampler(Section):
    chains: int = Field(4, ge=2, le=16)
    warmup: int = Field(1000, ge=50, le=20_000)
    draws: int = Field(1000, ge=50, le=20_000)
    """For each chain."""
    acceptance: float = Field(0.9, ge=0.6, le=0.999)


@dataclass(frozen=True)
class Fit:
    model: Model
    mode: Mode
    estimates: pl.DataFrame
    """kind, term, estimate with its 95% interval and sd; after sampling also r_hat, ess_bulk and ess_tail."""
    draws: np.ndarray
    """A few hundred parameter vectors from the posterior, or from the normal approximation."""
    chains: np.ndarray | None = None
    """After sampling, the (chains, draws, estimates) behind `estimates`."""


def posterior_mode(model: Model, rows: Rows) -> Mode:
    return _mode(model, rows, prior=True)


def maximum_likelihood(model: Model, rows: Rows, seed: int = 0) -> Fit:
    """Standard errors come from the observed information."""
    rows = rows.collapse()
    require_identified(model, rows)
    mode = _mode(model, rows, prior=False)
    advice = "A term may all but settle the severity. Merge or drop it, or set method: bayes."
    mode.require_pinned(model.names, advice)
    labels, value = reported(model, mode.point)
    sd = np.linalg.norm(reported(model, mode.point + 1e-6 * mode.root.T)[1] - value, axis=0) / 1e-6
    low = np.maximum(value - Z95 * sd, np.where(labels["kind"].str.ends_with("SD"), 0, -np.inf))
    estimates = labels.with_columns(estimate=value, estimate_low=low, estimate_high=value + Z95 * sd, sd=sd)
    steps = np.random.default_rng(seed).standard_normal((EFFECT_DRAWS // 2, len(mode.point))) @ mode.root.T
    return Fit(model, mode, estimates, mode.point + np.vstack([steps, -steps]))


def bayes(model: Model, rows: Rows, sampler: Sampler, seed: int = 0) -> Fit:
    """A posterior that passed its diagnostics. One that fails is sampled once more, longer and in smaller steps."""
    rows = rows.collapse()
    require_identified(model, rows)
    mode, density = posterior_mode(model, rows), Likelihood(model, rows).posterior
    careful = {"draws": 2 * sampler.draws, "acceptance": max(0.99, sampler.acceptance)}
    for attempt in (sampler, sampler.model_copy(update=careful)):
        chains = sample(density, mode, seed=seed, **attempt.model_dump())
        labels, values = reported(model, chains.points)
        low, high = np.quantile(values, [0.025, 0.975], axis=(0, 1))
        estimates = labels.with_columns(
            estimate=values.mean(axis=(0, 1)), estimate_low=low, estimate_high=high, sd=values.std(axis=(0, 1))
        ).with_columns(**diagnose(values))
        if not (faults := _faults(estimates, chains.divergences)):
            points = chains.points.reshape(-1, len(mode.point))
            chosen = np.random.default_rng(seed).permutation(len(points))[:EFFECT_DRAWS]
            return Fit(model, mode, estimates, points[chosen], values)
        log.info("Sampling at acceptance %s fell short of its diagnostics.", attempt.acceptance)
    raise InputError(f"The sampler did not converge: {'; '.join(faults)}. Raise sampler.draws, or simplify the model.")


def reported(model: Model, points: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
    """The parameters as people read them, along the last axis, with every threshold at s = 0 and u = 0."""
    at = model.unpack(points)
    later = at.mu + np.exp(at.alpha).cumsum(axis=-1)
    spreads = np.abs(np.concatenate([at.sigma, at.lam, at.tau], axis=-1))
    values = np.concatenate([at.beta, at.mu, later, at.alpha, at.delta, spreads, at.tau * at.z], axis=-1)
    blocks = [*model.labels]
    blocks.insert(2, [("threshold", " | ".join(pair)) for pair in pairwise(model.levels[1:])])
    return pl.DataFrame([label for block in blocks for label in block], ["kind", "term"], orient="row"), values


def require_identified(model: Model, rows: Rows) -> None:
    """Refuse an empty level, and parameters that can move together without moving any probability.

    A prior would turn either into a number that the data had no part in.
    """
    crashes = np.bincount(rows.level, rows.count, len(model.levels))
    if not crashes.all():
        level = int(crashes.argmin())
        raise InputError(
            f'No crash has the severity "{model.levels[level]}". Merge it with a neighbour in scale or data.levels.'
        )
    if not (model.random or model.widening or model.random_gaps):
        return
    model = replace(model, clusters=())
    point = model.start(rows) + np.random.default_rng(0).normal(0, 0.2, len(model.names))
    steps = 1e-5 * np.eye(len(point))
    moves = np.array([model.probabilities(point + s, rows) - model.probabilities(point - s, rows) for s in steps])
    moves = moves.reshape(len(point), -1)
    moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), 1e-300)
    size, directions = np.linalg.eigh(moves @ moves.T)
    if size[0] < 1e-13:
        tangled = [name for name, part in zip(model.names, directions[:, 0], strict=True) if abs(part) > 0.02]
        raise InputError(
            f"The model is not identified: {', '.join(tangled[:8])} can offset each other exactly. "
            "Add covariates, or take a term out of the section `random`."
        )


def _mode(model: Model, rows: Rows, *, prior: bool) -> Mode:
    likelihood, start = Likelihood(model, rows), model.start(rows)
    # A coefficient's information is about its column's sum of squares, and a rare dummy's is far the least.
    information = model.unpack(scale := np.full(len(start), rows.count.sum()))
    information.beta[:], information.z[:] = rows.count @ rows.x**2, rows.count.sum() / (10 * len(model.clusters) + 1)
    return find_mode(likelihood.posterior if prior else likelihood, start, np.diag((1 + scale) ** -0.5))


def _faults(estimates: pl.DataFrame, divergences: int) -> list[str]:
    faults = [f"{divergences:,} transitions diverged"] if divergences else []
    checked = estimates.with_columns(ess=pl.min_horizontal("ess_bulk", "ess_tail"))
    for row in checked.filter(pl.col("r_hat") >= MAX_R_HAT).top_k(1, by="r_hat").iter_rows(named=True):
        faults.append(f'R-hat is {row["r_hat"]:.3f} for the {row["kind"]} of "{row["term"]}" (limit {MAX_R_HAT})')
    for row in checked.filter(pl.col("ess") <= MIN_ESS).bottom_k(1, by="ess").iter_rows(named=True):
        faults.append(
            f'the {row["kind"]} of "{row["term"]}" has an effective sample size of {row["ess"]:.0f} (limit {MIN_ESS})'
        )
    return faults
