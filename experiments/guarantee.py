"""How often the cap on missed KA is broken when the truth is known, and the workload beside MAPIE's abstention.

guarantee.py              simulated probabilities, for 30, 73 and 600 KA calibration records
guarantee.py capacity     how often a whole queue overflows the capacity that it was chosen for
guarantee.py end-to-end   whole runs on fresh demo cohorts, through `run` and `choose`
"""

import sys
import tempfile
import warnings

import numpy as np
import polars as pl
from mapie.risk_control import BinaryRisk, MultiClassificationLTTController

import triage
from triage.data.demo import demo_cohort
from triage.decision.capacity import QueueShares, usual_sampled_share, within_capacity
from triage.decision.guarantee import candidates, certify
from triage.decision.policies import DEFERRED, Graded, Policy
from triage.evaluation.metrics import confusion, decision_figures
from triage.probability import softmax
from triage.severity import DEFAULT_SCALE

DELTA, TRIALS, RUNS = 0.05, 1000, 60
POLICY = Policy(name="expected_cost", cost=[[0, 1, 2], [1, 0, 2], [5, 3, 0]]).cautious()
MISSED_KA = BinaryRisk(lambda truth, decided: decided < 2, lambda truth, decided: truth == 2, higher_is_better=False)


def draw(records: int, random: np.random.Generator) -> Graded:
    """About 15% KA, seen by a noisy and overconfident model."""
    logits = random.normal(size=(records, 1)) * [-1.1, 0, 1.1] + [0, 0.4, -1.2]
    truth = (logits + random.gumbel(size=(records, 3))).argmax(axis=1)
    return Graded(softmax(1.2 * logits + random.normal(0, 0.2, (records, 3))), truth, np.ones(records))


def with_severe(count: int, random: np.random.Generator) -> Graded:
    sample = draw(20 * count, random)
    end = np.flatnonzero(sample.truth == 2)[count - 1] + 1
    return Graded(sample.probabilities[:end], sample.truth[:end], sample.weight[:end])


def mapie_workload(sample: Graded, population: Graded, cap: float) -> float:
    """The least abstention that MAPIE certifies, with its most powerful procedure for a single risk."""
    controller = MultiClassificationLTTController(
        lambda p: p, [MISSED_KA], [cap], 1 - DELTA, classes=[0, 1, 2], fwer_method="fixed_sequence"
    )
    with warnings.catch_warnings(action="ignore"):
        valid = controller.calibrate(sample.probabilities, sample.truth).valid_predict_params
    return float(np.mean(population.probabilities.max(axis=1) < valid.min())) if len(valid) else 1.0


def simulated() -> None:
    random = np.random.default_rng(0)
    population, policies = draw(200_000, random), candidates(POLICY, draw(1000, random))
    cost = np.array(POLICY.cost)
    truth = {
        id(p): decision_figures(
            confusion(population.truth, p.actions(population.probabilities), DEFAULT_SCALE), cost, DEFAULT_SCALE
        )
        for p in policies
    }
    print("KA records  cap  broken  workload  MAPIE's  false KA")
    for severe, cap in [(30, 0.1), (30, 0.3), (73, 0.1), (73, 0.3), (600, 0.1), (600, 0.3), (600, 0.6)]:
        samples = [with_severe(severe, random) for _ in range(TRIALS)]
        found = [truth[id(certify(policies, sample, cap, DELTA).policy)] for sample in samples]
        broken = np.mean([figures["missed_ka"] > cap for figures in found])
        kept, false_ka = (np.mean([figures[name] for figures in found]) for name in ("achieved_coverage", "false_ka"))
        theirs = np.mean([mapie_workload(sample, population, cap) for sample in samples[:50]])
        print(f"{severe:10} {cap:4} {broken:7.3f} {1 - kept:9.3f} {theirs:8.3f} {false_ka:9.3f}")


def capacity() -> None:
    random = np.random.default_rng(0)
    print("capacity      of  overflowed  mean reviews")
    for reviews, records in [(60, 300), (250, 1000), (1300, 10_000)]:
        queue, needed = QueueShares(sampled=usual_sampled_share(reviews, records)), []
        for _ in range(TRIALS):
            policy = within_capacity(POLICY, draw(1000, random), queue.room(reviews, records), records, DELTA)
            deferred = int((policy.actions(draw(records, random).probabilities) == DEFERRED).sum())
            needed.append(queue.reviews(deferred, records))
        print(f"{reviews:8} {records:7} {np.mean(np.array(needed) > reviews):11.3f} {np.mean(needed):13.0f}")


def end_to_end(cap: float = 0.2) -> None:
    severe = demo_cohort(seed=10_000, records=60_000).filter(pl.col("severity").is_in(["K", "A"]))
    quick = {"predictors": ["ordinal"], "settings": ["redacted"], "tracking.enabled": False, "split.guarantee": 0.25}
    missed = []
    for seed in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            run = triage.run("demo", data=demo_cohort(seed, 2920), out=f"{folder}/run", overrides=quick)
            scored = run.score(severe, point=run.choose(max_missed_ka=cap))
        missed.append((~scored["deferred"] & (scored["decision"] != "KA")).mean())
    print(f"Cap {cap} broken in {sum(rate > cap for rate in missed)} of {RUNS} runs; mean missed {np.mean(missed):.3f}")


if __name__ == "__main__":
    {"": simulated, "capacity": capacity, "end-to-end": end_to_end}[" ".join(sys.argv[1:])]()
