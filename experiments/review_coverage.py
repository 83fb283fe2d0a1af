"""How often the in-service 95% intervals hold the truth, with simulated reviewers of known accuracy."""

import argparse
import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.config import Decision
from triage.decision.policies import Policy
from triage.review.figures import service_figures
from triage.review.question import CANNOT_TELL
from triage.review.results import final_grades
from triage.review.selection import QueueOptions, with_positions
from triage.scoring.point import OperatingPoint
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import level_names

FALLIBLE = np.array([[0.90, 0.09, 0.01], [0.10, 0.87, 0.03], [0.02, 0.13, 0.85]])


@dataclass(frozen=True)
class Scenario:
    confusion: np.ndarray
    finished: float = 1.0
    unsure_of_ka: float = 0.0
    """The share of KA crashes, and of no others, that get "cannot tell"."""


SCENARIOS = {
    "never wrong": Scenario(np.eye(3)),
    "never wrong, stop at 40%": Scenario(np.eye(3), finished=0.4),
    "never wrong, cannot tell 30% of KA": Scenario(np.eye(3), unsure_of_ka=0.3),
    "85 to 90% right": Scenario(FALLIBLE),
}


def draw(random: np.random.Generator, probabilities: np.ndarray) -> np.ndarray:
    return (random.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :KA]).sum(axis=1)


KA = DEFAULT_SCALE.severe
POINT = OperatingPoint(setting="full", predictor="given", policy=Policy.of(Decision(), DEFAULT_SCALE), coverage=0.7)


def trial(scenario: Scenario, seed: int, records: int = 10_000, sample: int = 500) -> dict[str, bool]:
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet([1.5, 1.0, 0.4], records)
    truth, decision = draw(random, probabilities), probabilities.argmax(axis=1)
    judged, deferred = draw(random, scenario.confusion[truth]), probabilities.max(axis=1) < 0.55
    batch = pl.DataFrame(probabilities, DEFAULT_SCALE.probability_columns).with_columns(
        decision=level_names(decision, DEFAULT_SCALE), deferred=deferred
    )
    batch = with_positions(
        batch.with_columns(record_id=pl.lit(""), reason=pl.lit("")), QueueOptions(sample=sample), POINT, f"{seed:x}"
    )

    unsure = (truth == KA) & (random.random(records) < scenario.unsure_of_ka)
    answered = pl.col("position") < scenario.finished * pl.col("position").count()
    settled = batch.select(
        "record_id",
        "position",
        item=pl.int_range(records),
        grade=pl.when(answered).then(level_names(judged, DEFAULT_SCALE).set(pl.Series(unsure), CANNOT_TELL)),
        status=pl.when(answered).then(pl.lit("done")).otherwise(pl.lit("open")),
        source=pl.lit("reviewer"),
    )
    figures = service_figures(
        final_grades(batch.drop("position"), settled.drop_nulls("position")), DEFAULT_SCALE, scenario.confusion
    )
    assert figures is not None

    def holds(name: str, value: float) -> bool:
        return bool(figures[f"{name}_low"] <= value <= figures[f"{name}_high"])

    missed, judged_missed = ((~deferred & (decision != KA) & (grades == KA)).sum() for grades in (truth, judged))
    return {
        "judged count holds what reviewers would find": holds("reviewer_judged_missed", judged_missed),
        "judged share holds what reviewers would find": holds(
            "reviewer_judged_missed_ka", judged_missed / (judged == KA).sum()
        ),
        "judged count holds the truth": holds("reviewer_judged_missed", missed),
        "corrected count holds the truth": holds("corrected_missed", missed),
    }


def coverage(scenario: Scenario, trials: int) -> dict[str, float]:
    return pl.DataFrame([trial(scenario, seed) for seed in range(trials)]).mean().row(0, named=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    print(json.dumps({name: coverage(scenario, trials) for name, scenario in SCENARIOS.items()}, indent=2))
