"""The ordered probit on nassCDS: maximum likelihood beside statsmodels, and sampling beside plain Stan.

The argument is how many rows to sample on. Maximum likelihood always takes them all.
"""

import sys
import time
from statistics import median

import numpy as np
from stan_peer import timed_sample
from statsmodels.miscmodels.ordinal_model import OrderedModel
from threadpoolctl import threadpool_limits
from timing import data_file

from triage.config.loading import read_config
from triage.data.reader import read_table
from triage.studies.design import code
from triage.studies.factors.config import Config
from triage.studies.factors.crashes import prepare
from triage.studies.factors.estimation import Sampler, bayes, maximum_likelihood
from triage.studies.factors.model import Model, Rows
from triage.studies.factors.sampling import diagnose


def nass() -> tuple[Model, Rows]:
    config = Config.model_validate(read_config("factors_nass", "configs/studies"))
    prepared = prepare(read_table(data_file("studies/nassCDS.csv.gz")), config, "nassCDS")
    (group,) = prepared.groups
    count = group.crashes["count"].to_numpy()
    design = code(group.fields, count, units=config.data.units)
    return Model(design.terms, config.levels), Rows(design.x, group.crashes["level"].to_numpy(), count)


def beside_statsmodels(model: Model, rows: Rows) -> None:
    fits = {
        "ours": lambda: maximum_likelihood(model, rows).mode.value,
        "statsmodels, BFGS": lambda: OrderedModel(rows.level, rows.x).fit(method="bfgs", disp=False).llf,
        "statsmodels, L-BFGS": lambda: OrderedModel(rows.level, rows.x).fit(method="lbfgs", disp=False).llf,
    }
    for name, fit in fits.items():
        seconds = []
        for _ in range(3):
            start, value = time.perf_counter(), fit()
            seconds.append(time.perf_counter() - start)
        print(f"{name}: {len(rows.level):,} rows in {median(seconds):.3f} s, log-likelihood {value:.3f}")


def beside_stan(model: Model, rows: Rows, size: int) -> None:
    chosen = np.random.default_rng(0).permutation(len(rows.level))[:size]
    rows = Rows(rows.x[chosen], rows.level[chosen], rows.count[chosen])
    bayes(Model((), model.levels), Rows(rows.x[:, :0], rows.level, rows.count), Sampler())  # Loads the libraries.
    start = time.perf_counter()
    with threadpool_limits(1, "blas"):
        fit = bayes(model, rows, Sampler())
    seconds = time.perf_counter() - start
    stan, stan_seconds = timed_sample(
        "ordered_probit", {"N": size, "K": len(model.terms), "x": rows.x, "y": rows.level + 1}
    )
    ours = np.delete(fit.chains, -2, axis=2)  # The second threshold follows from the rest.
    theirs = stan.draws()[:, :, -ours.shape[2] :].swapaxes(0, 1)
    for name, draws, taken in [("ours", ours, seconds), ("Stan", theirs, stan_seconds)]:
        least = diagnose(draws)["ess_bulk"].min()
        print(f"{name}: {size:,} rows in {taken:.1f} s, least bulk ESS {least:,.0f}, {least / taken:,.0f} a second")
    print(
        f"Largest difference of posterior means: {np.abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))).max():.4f}"
    )


if __name__ == "__main__":
    beside_statsmodels(*(table := nass()))
    beside_stan(*table, int(sys.argv[1]) if sys.argv[1:] else 3000)
