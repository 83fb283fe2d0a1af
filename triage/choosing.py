"""Chooses an operating point by coverage, by review capacity, or by a guaranteed cap on missed KA."""

from typing import Any

import numpy as np

from triage.config import Review
from triage.decision.capacity import overflow_chance, within_capacity
from triage.decision.forecasts import Forecast
from triage.decision.guarantee import candidates, certify
from triage.decision.policies import Policy
from triage.decision.workload import assumed_figures
from triage.errors import InputError
from triage.evaluation.findings import guarantee_obstacle, population
from triage.evaluation.metrics import confusion
from triage.evaluation.results import Bench
from triage.scoring.point import OperatingPoint
from triage.scoring.saved import SavedRun

Choice = tuple[Policy, str, dict[str, Any]]
"""The policy, the objective in words, and what is promised."""


def choose(
    run: SavedRun,
    *,
    coverage: float | None = None,
    capacity: int | None = None,
    of: int | None = None,
    max_missed_ka: float | None = None,
    confidence: float = 0.95,
    review: Review | None = None,
) -> OperatingPoint:
    """Test rows play no part in the choice; their figures are only shown beside it.

    With `max_missed_ka`, a `coverage` fixes the share to keep. `confidence` is that of the guarantee, or of
    staying within the capacity.
    """
    if not 0 < confidence < 1:
        raise InputError(f"--confidence is a share between 0 and 1, such as 0.95, not {confidence:g}.")
    forecast, by_capacity = run.forecast(run.key), capacity is not None or of is not None
    if by_capacity == (coverage is not None or max_missed_ka is not None):
        raise InputError("Choose by one of --coverage C, --capacity N --of M, or --max-missed-ka A.")
    start = run.point(coverage)
    if by_capacity:
        policy, objective, promise = _by_capacity(forecast, start.policy, capacity, of, confidence)
    elif max_missed_ka is not None:
        policy, objective, promise = _by_cap(run, forecast, start, max_missed_ka, confidence, coverage is None)
    else:
        objective = f"Decide {start.coverage:.0%} of records automatically, deferring those of highest risk."
        policy, promise = start.policy, {}
    figures = {
        part: _figures(run, forecast, part, policy, review or run.config.review) for part in ("validation", "test")
    }
    about = {"population": population(run.config), "synthetic": run.config.data.synthetic}
    chosen = {"policy": policy, "objective": objective, "figures": figures | promise | about}
    if coverage is None:
        chosen["coverage"] = figures["validation"]["achieved_coverage"]
    return start.model_copy(update=chosen)


def _by_capacity(forecast: Forecast, policy: Policy, capacity: int | None, of: int | None, confidence: float) -> Choice:
    if capacity is None or of is None or capacity < 0 or of < 1:
        raise InputError("Give both --capacity N and --of M: reviewers can take N of every M records.")
    validation = forecast.graded("validation")
    policy = within_capacity(policy, validation, capacity, of, 1 - confidence)
    objective = (
        f"Send people as many of the riskiest records as fit in {capacity:,} of {of:,}, "
        f"with at most a {100 * (1 - confidence):.3g}% chance of sending more."
    )
    if (chance := overflow_chance(policy, validation, capacity, of)) > 1 - confidence:
        raise InputError(
            f"The model cannot grade {1 - np.average(validation.answered, weights=validation.weight):.1%} of records, "
            f"and those alone have a {chance:.0%} chance of passing {capacity:,} in {of:,}. Give a larger --capacity."
        )
    return policy, objective, {"capacity": {"capacity": capacity, "of": of, "overflow_chance": chance}}


def _by_cap(
    run: SavedRun, forecast: Forecast, start: OperatingPoint, cap: float, confidence: float, least_review: bool
) -> Choice:
    if not 1e-9 <= cap < 1:
        raise InputError(f"--max-missed-ka is a share of KA crashes between 0 and 1, such as 0.1, not {cap:g}.")
    if obstacle := guarantee_obstacle(run.config, len(forecast.part("guarantee"))):
        raise InputError(f"No guarantee applies to this run: {obstacle} Or choose by --coverage or --capacity.")
    policies = candidates(start.policy, forecast.graded("validation"), start.coverage, least_review)
    certified = certify(policies, forecast.graded("guarantee"), cap, 1 - confidence)
    objective = (
        f"Miss at most {100 * cap:.3g}% of KA crashes, with {100 * confidence:.4g}% confidence, at the least cost "
        f"that sends {'up to' if least_review else 'about'} {1 - start.coverage:.0%} of records to people."
    )
    promise = {"cap": cap, "confidence": confidence, "ka_records": certified.severe, "missed": certified.missed}
    return certified.policy, objective, {"guarantee": promise}


def _figures(run: SavedRun, forecast: Forecast, part: str, policy: Policy, review: Review) -> dict[str, Any]:
    sample = forecast.graded(part)
    action = policy.actions(sample.probabilities)
    assumed = assumed_figures(confusion(sample.truth, action, sample.weight), np.array(policy.cost), review)
    cells = Bench.of(forecast.part(part), run.config).measure(sample, action).cells()
    cells |= {name: float(value) for name, value in assumed.items()}
    return {name: None if np.isnan(value) else value for name, value in cells.items()}
