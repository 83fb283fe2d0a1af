"""Which model to keep, by the marginal log-likelihood of held-out crashes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from triage.studies.factors.estimation import posterior_mode
from triage.studies.factors.model import Likelihood, Model, Rows

MARGIN = 2
"""The standard errors by which a richer model must win."""
_ROUNDING = 1e-5  # A spread that shrinks to 0 leaves the same model, but for the optimiser's last digits.

Features = tuple[str, ...]


def held_out(model: Model, rows: Rows, held: np.ndarray) -> np.ndarray:
    """Each row's log-likelihood at the posterior mode of the crashes that are not `held`, a count for each row."""
    mode = posterior_mode(model, replace(rows, count=rows.count - held).collapse())
    return Likelihood(model, rows).each(mode.point)


def compare(
    build: Callable[[Features], tuple[Model, Rows]], extras: Sequence[str], forced: Sequence[str], held: np.ndarray
) -> tuple[Features, pl.DataFrame]:
    """Start from the fixed model and try each extra in turn. Gives the extras kept, and a row for each model tried."""
    model, rows = build(())
    shares = held_out(Model((), model.levels, model.link), Rows(rows.x[:, :0], rows.level, rows.count), held)
    best = held_out(model, rows, held)
    kept: Features = ()
    table = [_row("class shares", shares, None, "", held), _row(_name(kept), best, shares, "class shares", held)]
    for extra in extras:
        tried = held_out(*build((*kept, extra)), held)
        table.append(row := _row(_name((*kept, extra)), tried, best, _name(kept), held))
        if extra in forced or row["gain"] > MARGIN * row["gain_se"] + _ROUNDING:
            kept, best = (*kept, extra), tried
    return kept, pl.DataFrame(table).with_columns(kept=pl.col("model") == _name(kept))


def _name(features: Features) -> str:
    return " + ".join(["fixed", *features])


def _row(name: str, each: np.ndarray, rival: np.ndarray | None, against: str, held: np.ndarray) -> dict:
    total = held.sum()
    row = {"model": name, "held_out": int(total), "log_loss": -(held @ each) / total, "against": against or None}
    if rival is None:
        return row | {"gain": None, "gain_se": None}
    gain = held @ (each - rival) / total
    return row | {"gain": gain, "gain_se": np.sqrt(held @ (each - rival - gain) ** 2 / (total - 1) / total)}
