"""How often the intervals of `count` hold the truth, and how wide they are: python experiments/count_coverage.py RUN

Each simulated batch is drawn from the run's test rows, at a stated share of severe crashes. Counties differ in size and
in that share, which the model does not know. Reviewers are never wrong.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl
from scipy.special import softmax

import triage
from triage.counting.design import Design
from triage.counting.estimator import Evidence, Totals, limits
from triage.decision.capacity import SAMPLED_WITHOUT_CAPACITY, QueueShares
from triage.decision.policies import FLAG_FROM, Graded
from triage.review.selection import draw_queue, sample_size_for_counts

COUNTIES, DEFERRED_SHARE = 20, 0.3
MODELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "calibrated": lambda logs: logs,
    "overconfident, a third of the KA odds": lambda logs: 1.5 * logs - np.log([1, 1, 3]),
    "four times the KA odds": lambda logs: logs + np.log([1, 1, 4]),
}


@dataclass(frozen=True)
class Simulated:
    truth: np.ndarray
    county: np.ndarray
    probabilities: np.ndarray
    design: Design


def simulate(pool: Graded, ka: float, model: str, records: int, sampled: float | None, seed: int) -> Simulated:
    random = np.random.default_rng(seed)
    mix = np.array([0.75 - 1.5 * ka, 0.25 + 0.5 * ka, ka])
    shift = mix / np.bincount(pool.truth)
    rows = random.choice(len(pool.truth), records, p=shift[pool.truth])
    truth, logs = pool.truth[rows], np.log(pool.probabilities[rows] * shift)
    probabilities = softmax(MODELS[model](logs), axis=1)

    sizes, county = 1 / np.arange(1, COUNTIES + 1), np.empty(records, dtype=np.int64)
    for members, odds in [(truth < 2, sizes), (truth == 2, sizes * random.lognormal(0, 0.4, COUNTIES))]:
        county[members] = random.choice(COUNTIES, members.sum(), p=odds / odds.sum())
    chance = probabilities[:, 2]
    in_turn = np.argsort(np.where(chance >= FLAG_FROM, chance, -chance))[: round(DEFERRED_SHARE * records)]
    size = QueueShares(sampled=sampled or SAMPLED_WITHOUT_CAPACITY).sample_size(records - len(in_turn))
    if sampled is None:  # As a queue does by default.
        size = max(size, sample_size_for_counts(in_turn, chance))
    queue = draw_queue(in_turn, chance, size, random)
    return Simulated(truth, county, probabilities, Design.drawn(in_turn, queue))


def measure(batch: Simulated, finished: float, with_ppi: bool = False) -> dict[str, float]:
    design, labels = batch.design, np.eye(3, dtype=bool)[batch.truth]
    read = design.position < finished * np.isfinite(design.position).sum()
    evidence = Evidence(batch.probabilities, labels & read[:, None], design.review_probabilities(read), 1)
    totals = Totals.of(evidence.recalibrated(), np.eye(3), batch.county, COUNTIES)
    truth = np.column_stack([np.bincount(batch.county, level, COUNTIES) for level in labels.T])
    (low, high), ((least,), (most,)) = limits(totals), limits(totals.overall())
    by_county, overall = (low <= truth) & (truth <= high), (least <= truth.sum(0)) & (truth.sum(0) <= most)
    share = labels[:, 2].mean()
    found = {
        "KA": overall[2],
        "O and BC": overall[:2].mean(),
        "KA by county": by_county[:, 2].mean(),
        "O and BC by county": by_county[:, :2].mean(),
        "reviewed": read.mean(),
        "width": most[2] - least[2],
        # The normal interval, with the finite-population correction.
        "random sample's": 2 * 1.96 * len(read) * np.sqrt(share * (1 - share) * (1 - read.mean()) / read.sum()),
    }
    return {name: float(value) for name, value in (found | (ppi(batch, read) if with_ppi else {})).items()}


def ppi(batch: Simulated, read: np.ndarray) -> dict[str, float]:
    """PPI++ for the automatic decisions, given the sample's weights. The deferred records are known exactly."""
    from ppi_py import ppi_mean_ci

    others, severe, chance = batch.design.others, (batch.truth == 2).astype(float), batch.probabilities[:, 2]
    sample = others[read[others]]
    weight = 1 / batch.design.inclusion[sample]
    low, high = np.ravel(ppi_mean_ci(severe[sample], chance[sample], chance[others], alpha=0.05, w=weight))
    return {"ppi's": (high - low) * len(others), "ppi holds": low <= severe[others].mean() <= high}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--records", type=int, default=5000)
    parser.add_argument("--sampled", type=float, help="A fixed share of the automatic decisions.")
    options = parser.parse_args()
    run = triage.load(options.run)
    pool, rows = run.forecast(run.key).graded("test"), []
    for number, (ka, model) in enumerate(product([0.02, 0.07, 0.3], MODELS)):
        for trial in range(options.trials):
            batch = simulate(pool, ka, model, options.records, options.sampled, number * options.trials + trial)
            for finished in (1.0, 0.5):
                rows.append({"share": ka, "model": model, "read": finished} | measure(batch, finished, finished == 1))
    table = pl.DataFrame(rows).group_by("read", "share", "model").mean().sort("read", "share", "model")
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=220, float_precision=3):
        print(
            table.with_columns(
                to_random=pl.col("width") / pl.col("random sample's"), to_ppi=pl.col("width") / pl.col("ppi's")
            )
        )


if __name__ == "__main__":
    main()
