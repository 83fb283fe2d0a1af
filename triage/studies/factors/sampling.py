"""NUTS through nutpie, in coordinates that the Laplace approximation has made nearly standard normal."""

import warnings
from dataclasses import dataclass

import numpy as np

from triage.errors import import_extra
from triage.studies.mode import LogDensity, Mode


@dataclass(frozen=True)
class Chains:
    points: np.ndarray
    """(chains, draws, parameters)"""
    divergences: int


def sample(
    density: LogDensity, mode: Mode, *, chains: int, warmup: int, draws: int, acceptance: float, seed: int
) -> Chains:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ announces its next version as it loads.
        nutpie = import_extra("nutpie", "studies")
    from nutpie.compiled_pyfunc import from_pyfunc

    size = len(mode.point)

    def whitened(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(mode.point + mode.root @ step)
        return value, gradient @ mode.root

    model = from_pyfunc(
        size,
        lambda: whitened,
        lambda *_: lambda step: {"step": step.copy()},
        [np.dtype("float64")],
        [(size,)],
        ["step"],
        # Starts wider than the posterior are what lets R-hat see chains that disagree.
        make_initial_point_fn=lambda chain_seed: np.random.default_rng(chain_seed).uniform(-2, 2, size),
    )
    # A blocking call would hand back half a trace after Ctrl-C. Threads would only queue for the interpreter.
    sampler = nutpie.sample(
        model,
        chains=chains,
        tune=warmup,
        draws=draws,
        target_accept=acceptance,
        seed=seed,
        cores=1,
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    trace = sampler.wait()
    points = mode.point + trace.posterior["step"].to_numpy() @ mode.root.T
    return Chains(points, int(trace.sample_stats["diverging"].sum()))


def diagnose(values: np.ndarray) -> dict[str, np.ndarray]:
    """Rank-normalised split R-hat and bulk and tail effective sample sizes of (chains, draws, quantities)."""
    stats = import_extra("arviz_stats.base", "studies").array_stats
    axes = {"chain_axis": 0, "draw_axis": 1}
    return {
        "r_hat": stats.rhat(values, **axes),
        "ess_bulk": stats.ess(values, method="bulk", **axes),
        "ess_tail": stats.ess(values, method="tail", prob=(0.05, 0.95), **axes),
    }
