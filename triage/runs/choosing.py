"""Chooses an operating point by coverage, by review capacity, or by a guaranteed cap on missed KA."""

import math
from typing import Any

import numpy as np

from triage.audit.manifest import FORMAT_VERSION
from triage.config import Review
from triage.config.loading import validate
from triage.decision.capacity import MOST_SAMPLED, QueueShares, overflow_chance, usual_sampled_share, within_capacity
from triage.decision.guarantee import candidates, certify
from triage.decision.policies import DEFERRED, Graded, Policy
from triage.decision.workload import assumed_figures
from triage.errors import InputError
from triage.evaluation.findings import guarantee_obstacle, population
from triage.evaluation.metrics import confusion
from triage.evaluation.results import Evaluator
from triage.runs.run import Run
from triage.scoring.held_out import with_guards
from triage.scoring.point import OperatingPoint


def by_coverage(run: Run, coverage: float | None, penalty: float | None) -> OperatingPoint:
    """The point that the other objectives start from."""
    point = run.point(coverage)
    policy = point.policy
    if penalty is not None:
        if not 0 <= penalty < math.inf:
            raise InputError(f"--penalty is an extra cost of 0 or more for a missed KA crash, not {penalty:g}.")
        policy = policy.cautious(penalty).covering(run.forecast(run.key).graded("validation"), point.coverage)
    objective = f"Decide {point.coverage:.0%} of records automatically, deferring those of highest risk."
    chosen = {"format_version": FORMAT_VERSION, "policy": policy, "objective": objective, "figures": {}}
    return point.model_copy(update=chosen)


def with_figures(run: Run, point: OperatingPoint, coverage: float | None, review: Review) -> OperatingPoint:
    """Test figures are only shown beside the choice."""
    figures = {part: _figures(run, part, point.policy, review) for part in ("validation", "test")}
    about = {"population": population(run.plan), "synthetic": run.plan.data.synthetic}
    achieved = figures["validation"]["achieved_coverage"] if coverage is None else coverage
    return point.model_copy(update={"coverage": achieved, "figures": figures | point.figures | about})


def staffed_capacity(capacity: int | None, people: int | None, hours: float | None, minutes: float | None) -> int:
    if capacity is not None:
        raise InputError("Give the capacity either as --capacity, or as --people, --hours and --minutes.")
    people = 1 if people is None else people
    if hours is None or minutes is None or people < 0 or not 0 <= hours < math.inf:
        raise InputError("Give --people, the --hours that each has for a batch, and the --minutes that a record takes.")
    return math.floor(round(people * hours * 60 / minutes, 6))


def by_capacity(
    run: Run,
    point: OperatingPoint,
    capacity: int | None,
    of: int | None,
    confidence: float,
    twice: float | None,
    sample: int | None,
) -> OperatingPoint:
    if capacity is None or of is None or capacity < 0 or of < 1:
        raise InputError("Give both --capacity N and --of M: reviewers can make N reviews for every M records.")
    if sample is not None and not 0 <= sample <= min(of, MOST_SAMPLED):
        raise InputError(f"--sample is a number of records from 0 to {min(of, MOST_SAMPLED):,}, not {sample:,}.")
    stated = {"sampled": usual_sampled_share(capacity, of) if sample is None else sample / of}
    if twice is not None:
        stated["twice"] = twice
    queue = validate(QueueShares, stated, "Review options")
    if (room := queue.room(capacity, of)) < 0:
        raise InputError(f"The sample alone takes {queue.reviews(0, of):,} reviews. Give a smaller --sample.")
    validation = with_guards(run, point, "validation")
    policy = within_capacity(point.policy, validation, room, of, 1 - confidence)
    if (chance := overflow_chance(policy, validation, room, of)) > 1 - confidence:
        raise InputError(
            f"The model cannot grade, or a guard holds back, {_workload(policy, validation):.1%} of records, and those "
            f"alone have a {chance:.0%} chance of passing {capacity:,} in {of:,}. Give a larger --capacity."
        )
    deferred = round(of * _workload(policy, validation))
    sampled = queue.sample_size(of - deferred)
    promise = {"capacity": capacity, "of": of, "overflow_chance": chance, "deferred": deferred, "sampled": sampled}
    promise["second_readings"] = queue.reviews(deferred, of) - deferred - sampled
    objective = (
        f"Send people as many of the riskiest of {of:,} records as fit in {capacity:,} reviews, "
        f"with at most a {100 * (1 - confidence):.3g}% chance of needing more."
    )
    chosen = {"policy": policy, "queue": queue, "objective": objective, "figures": {"capacity": promise}}
    return point.model_copy(update=chosen)


def by_cap(run: Run, point: OperatingPoint, cap: float, confidence: float, coverage: float | None) -> OperatingPoint:
    if not 1e-9 <= cap < 1:
        raise InputError(f"--max-missed-ka is a share of KA crashes between 0 and 1, such as 0.1, not {cap:g}.")
    forecast = run.forecast(run.key)
    if obstacle := guarantee_obstacle(run.plan, len(forecast.part("guarantee"))):
        raise InputError(
            f"No guarantee applies to this run: {obstacle} You can still choose by --coverage or --capacity."
        )
    validation, sample, rule = forecast.graded("validation"), forecast.graded("guarantee"), point.policy
    if rule.name != "cautious":  # The others spend their reviews on crashes that are not severe.
        rule = rule.cautious()
    certified = certify(candidates(rule, validation), sample, cap, 1 - confidence)
    objective = f"Miss at most {100 * cap:.3g}% of KA crashes, with {100 * confidence:.4g}% confidence, "
    if coverage is None:
        objective += "sending as few records to people as will do."
    else:
        stated = rule.covering(validation, coverage)
        if stated.threshold > certified.policy.threshold:
            needed = math.ceil(100 * _workload(certified.policy, validation))
            raise InputError(
                f"Reviewing {1 - coverage:.0%} of records cannot keep missed KA under {100 * cap:.3g}%. "
                f"That takes a workload of about {needed}%: leave --coverage out to choose it, or raise the cap."
            )
        certified = certify([stated], sample, cap, 1 - confidence)
        objective += f"sending about {1 - coverage:.0%} of records to people."
    promise = {"cap": cap, "confidence": confidence, "ka_records": certified.severe, "missed": certified.missed}
    chosen = {"policy": certified.policy, "objective": objective, "figures": {"guarantee": promise}}
    return point.model_copy(update=chosen)


def _workload(policy: Policy, sample: Graded) -> float:
    return float(np.average(policy.actions(sample.probabilities) == DEFERRED, weights=sample.weight))


def _figures(run: Run, part: str, policy: Policy, review: Review) -> dict[str, Any]:
    forecast = run.forecast(run.key)
    sample = forecast.graded(part)
    action = policy.actions(sample.probabilities)
    assumed = assumed_figures(confusion(sample.truth, action, run.scale, sample.weight), policy, review)
    cells = Evaluator.of(forecast.part(part), run.plan).measure(sample, action).cells()
    cells |= {name: float(value) for name, value in assumed.items()}
    return {name: None if np.isnan(value) else value for name, value in cells.items()}
