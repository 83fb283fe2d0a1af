"""Chooses an operating point by coverage, by review capacity, or by a guaranteed cap on missed KA."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from triage.config import Review
from triage.config_loading import validate
from triage.decision.capacity import MOST_SAMPLED, QueueShares, overflow_chance, usual_sampled_share, within_capacity
from triage.decision.forecasts import Forecast
from triage.decision.guarantee import candidates, certify
from triage.decision.policies import DEFERRED, Graded, Policy
from triage.decision.workload import assumed_figures
from triage.errors import InputError
from triage.evaluation.findings import guarantee_obstacle, population
from triage.evaluation.metrics import confusion
from triage.evaluation.results import Bench
from triage.scoring.guards import guarded_records
from triage.scoring.point import OperatingPoint
from triage.scoring.saved import SavedRun


def choose(
    run: SavedRun,
    *,
    coverage: float | None = None,
    capacity: int | None = None,
    of: int | None = None,
    people: int | None = None,
    hours: float | None = None,
    minutes: float | None = None,
    max_missed_ka: float | None = None,
    confidence: float = 0.95,
    penalty: float | None = None,
    twice: float | None = None,
    sample: int | None = None,
    review: Review | None = None,
) -> OperatingPoint:
    """Test rows play no part in the choice; their figures are only shown beside it.

    With `max_missed_ka`, a `coverage` fixes the share to keep. `confidence` is that of the guarantee, or of
    staying within the capacity.
    """
    if not 0 < confidence < 1:
        raise InputError(f"--confidence is a share between 0 and 1, such as 0.95, not {confidence:g}.")
    review = review or run.config.review
    if minutes is not None:
        review = validate(Review, review.model_dump() | {"minutes": minutes}, "Reviewers")
    if people is not None or hours is not None:
        capacity = _staffed_capacity(capacity, people, hours, review.minutes)
    by_capacity = capacity is not None or of is not None
    if not by_capacity and max_missed_ka is None and coverage is None and penalty is not None:
        coverage = run.default_point.coverage
    if by_capacity == (coverage is not None or max_missed_ka is not None):
        raise InputError("Choose by one of --coverage C, --capacity N --of M, or --max-missed-ka A.")
    if not by_capacity and (twice is not None or sample is not None):
        raise InputError("--twice and --sample share out a capacity. Add --capacity N --of M, or give them to review.")

    forecast, point = run.forecast(run.key), run.point(coverage)
    if penalty is not None:
        if not 0 <= penalty < math.inf:
            raise InputError(f"--penalty is an extra cost of 0 or more for a missed KA crash, not {penalty:g}.")
        policy = point.policy.penalised(penalty).covering(forecast.graded("validation"), point.coverage)
        point = point.model_copy(update={"policy": policy})
    if by_capacity:
        point = _by_capacity(point, _as_guarded(run, forecast), capacity, of, confidence, twice, sample)
    elif max_missed_ka is not None:
        point = _by_cap(point, run, forecast, max_missed_ka, confidence, coverage)
    else:
        objective = f"Decide {point.coverage:.0%} of records automatically, deferring those of highest risk."
        point = point.model_copy(update={"objective": objective, "figures": {}})

    figures = {part: _figures(run, forecast, part, point.policy, review) for part in ("validation", "test")}
    about = {"population": population(run.config), "synthetic": run.config.data.synthetic}
    chosen = {
        "format_version": OperatingPoint.model_fields["format_version"].default,
        "coverage": figures["validation"]["achieved_coverage"] if coverage is None else coverage,
        "figures": figures | point.figures | about,
    }
    return point.model_copy(update=chosen)


def _staffed_capacity(capacity: int | None, people: int | None, hours: float | None, minutes: float | None) -> int:
    if capacity is not None:
        raise InputError("Give the capacity either as --capacity, or as --people, --hours and --minutes.")
    people = 1 if people is None else people
    if hours is None or minutes is None or people < 0 or not 0 <= hours < math.inf:
        raise InputError("Give --people, the --hours that each has for a batch, and the --minutes that a record takes.")
    return math.floor(round(people * hours * 60 / minutes, 6))


def _as_guarded(run: SavedRun, forecast: Forecast) -> Graded:
    """The validation records, with no answer for any that a guard could hold back, so that all those are counted."""
    validation, guarded = forecast.graded("validation"), guarded_records(run, "validation")
    return replace(validation, probabilities=np.where(guarded[:, None], np.nan, validation.probabilities))


def _by_capacity(
    point: OperatingPoint,
    validation: Graded,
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
    policy = within_capacity(point.policy, validation, room, of, 1 - confidence)
    if (chance := overflow_chance(policy, validation, room, of)) > 1 - confidence:
        raise InputError(
            f"The model cannot grade {1 - np.average(validation.answered, weights=validation.weight):.1%} of records, "
            f"or may lack their inputs, and those alone have a {chance:.0%} chance of passing {capacity:,} in {of:,}. "
            "Give a larger --capacity."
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


def _by_cap(
    point: OperatingPoint, run: SavedRun, forecast: Forecast, cap: float, confidence: float, coverage: float | None
) -> OperatingPoint:
    if not 1e-9 <= cap < 1:
        raise InputError(f"--max-missed-ka is a share of KA crashes between 0 and 1, such as 0.1, not {cap:g}.")
    if obstacle := guarantee_obstacle(run.config, len(forecast.part("guarantee"))):
        raise InputError(f"No guarantee applies to this run: {obstacle} Or choose by --coverage or --capacity.")
    validation, sample, rule = forecast.graded("validation"), forecast.graded("guarantee"), point.policy
    if rule.name != "cautious":  # The others spend their reviews on crashes that are not severe.
        rule = Policy.named("cautious", rule.cost, proportional=rule.proportional)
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


def _figures(run: SavedRun, forecast: Forecast, part: str, policy: Policy, review: Review) -> dict[str, Any]:
    sample = forecast.graded(part)
    action = policy.actions(sample.probabilities)
    assumed = assumed_figures(confusion(sample.truth, action, sample.weight), np.array(policy.cost), review)
    cells = Bench.of(forecast.part(part), run.config).measure(sample, action).cells()
    cells |= {name: float(value) for name, value in assumed.items()}
    return {name: None if np.isnan(value) else value for name, value in cells.items()}
