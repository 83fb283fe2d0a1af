"""Synthetic fleets whose true scores are known, shaped like the 865 carriers and 35 items of the published study."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

from triage.studies.carriers.model import Family, Items


@dataclass(frozen=True)
class Simulated:
    theta: np.ndarray
    items: Items
    violations: np.ndarray
    trials: np.ndarray


def simulate(seed: int, carriers: int = 865, items: int = 35, family: Family = "binomial") -> Simulated:
    random = np.random.default_rng(seed)
    theta = random.normal(size=carriers)
    truth = Items.known(random.lognormal(-0.3, 0.4, items), random.normal(-6, 1.5, items))
    trials = np.ceil(random.lognormal(6, 1, (carriers, 1))).astype(np.int64).repeat(items, axis=1)
    eta = np.outer(theta, truth.alpha) + truth.beta
    found = random.binomial(trials, expit(eta)) if family == "binomial" else random.poisson(trials * np.exp(eta))
    return Simulated(theta, truth, found, trials)


def demo_table(seed: int) -> pl.DataFrame:
    """One row for each carrier and item."""
    fleets, random = simulate(seed), np.random.default_rng(seed + 1)
    carriers, items = fleets.trials.shape
    miles = np.round(fleets.trials[:, 0] / 1.8 * 100_000 * random.lognormal(0, 0.3, carriers))
    each = pl.DataFrame(
        {
            "carrier_id": [f"C{number:04}" for number in range(1, carriers + 1)],
            "inspections": fleets.trials[:, 0],
            "miles": miles,
            "power_units": np.ceil(miles / random.uniform(70_000, 210_000, carriers)),
            "crashes": random.poisson(miles / 1e7 * np.exp(0.15 * fleets.theta + random.normal(0, 0.3, carriers))),
        }
    )
    kinds = pl.DataFrame({"item": [f"violation {number:02}" for number in range(1, items + 1)]})
    return each.join(kinds, how="cross", maintain_order="left_right").with_columns(violations=fleets.violations.ravel())
