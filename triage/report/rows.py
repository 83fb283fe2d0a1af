"""The rows of a run's figures that its report and its summary both show."""

from typing import Any

import polars as pl

from triage.evaluation.headline import Headline
from triage.runs.run import Run


def undeferred(run: Run) -> pl.DataFrame:
    """Each setting, predictor and calibration, with the most probable level and nothing deferred."""
    return run.figures("results", policy="confidence", coverage=1)


def by_predictor(run: Run) -> pl.DataFrame:
    return undeferred(run).filter(setting=run.key.setting, calibration="scaled")


def by_policy(run: Run) -> pl.DataFrame:
    """The predictor that scores, under each policy and coverage."""
    return run.figures("results", **run.key._asdict(), calibration="scaled")


def at_point(run: Run) -> dict[str, Any]:
    point = run.default_point
    return by_policy(run).filter(policy=point.policy.name, coverage=point.coverage).row(0, named=True)


def on_validation(run: Run) -> pl.DataFrame:
    """The one row of validation figures whose coverage is nearest the run's own."""
    point = run.default_point
    frontier = run.figures("frontier", part="validation", policy=point.policy.name)
    return frontier.sort((pl.col("coverage") - point.coverage).abs()).head(1)


def beside_no_model(run: Run) -> Headline:
    validation = run.figures("frontier", part="validation").row(0, named=True)
    return Headline.of(at_point(run), validation, run.default_point.policy)
