"""Scores for 865 simulated carriers beside a plain NUTS fit in Stan, and the whole command on the real file.

The argument is the length of Stan's warm-up, and of its sampling, in each of two chains.
"""

import sys
import tempfile
import time

import numpy as np
from stan_peer import timed_sample
from threadpoolctl import threadpool_limits
from timing import TRIAGE, data_file, timed

from triage.studies.carriers.demo import simulate
from triage.studies.carriers.model import Patterns, fit_items
from triage.studies.carriers.scores import score_carriers


def beside_stan(iterations: int) -> None:
    fleets = simulate(0)
    carriers, items = fleets.trials.shape
    start = time.perf_counter()
    with threadpool_limits(1, "blas"):
        patterns = Patterns.merge(fleets.violations, fleets.trials)
        fit = fit_items(patterns, [str(item) for item in range(items)])
        scores = score_carriers(patterns, fit.items, fit.grid)
    seconds = time.perf_counter() - start
    data = {"N": carriers, "K": items, "y": fleets.violations.T, "n": fleets.trials.T}
    stan, stan_seconds = timed_sample("item_response", data, chains=2, iter_warmup=iterations, iter_sampling=iterations)
    theta, score = stan.stan_variable("theta"), scores["score"].to_numpy()
    gap = np.abs(theta.mean(axis=0) - score)
    print(f"ours: {seconds:.2f} s; Stan: {stan_seconds:.1f} s; {stan_seconds / seconds:.0f}x")
    print(f"Scores correlate {np.corrcoef(theta.mean(axis=0), score)[0, 1]:.5f}")
    print(f"They differ by {gap.mean():.3f} on average and {gap.max():.3f} at most")
    print(f"Median ratio of SDs, ours to Stan's: {np.median(scores['sd'].to_numpy() / theta.std(axis=0)):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        data = data_file("studies/fmcsa_sms_2016_carriers.csv.gz")
        whole = timed(*TRIAGE, "study", "carriers", "carriers_fmcsa", "--data", data, cwd=folder)
    print(f"The real file: {whole.seconds:.1f} s, {whole.peak_mb:.0f} MB", flush=True)
    beside_stan(int(sys.argv[1]) if sys.argv[1:] else 150)
