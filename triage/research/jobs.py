"""Runs the fits of one run side by side, on this machine's cores or on a Ray cluster."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import polars as pl

from triage.config.plan import Plan
from triage.data.splits import parts_of
from triage.predictors.protocol import Predictor, Training
from triage.predictors.registry import build_in_order, can_fit_at_once
from triage.runs.fitting import MOST_THREADS, Fitted, fit_split
from triage.runs.screening import Screened, screen
from triage.scoring.workers import Mapper, Work, on_threads
from triage.threads import cores


@dataclass(frozen=True)
class SplitRecords:
    """What every job needs. A job is a function of this alone, so a worker is sent the records once."""

    plan: Plan
    records: pl.DataFrame
    splits: pl.DataFrame
    trainings: dict[int, Training] = field(default_factory=dict)
    """By split, what its tuning trials share."""

    def parts(self, split: int) -> dict[str, pl.DataFrame]:
        return parts_of(self.records, self.splits, split)


@dataclass(frozen=True)
class SplitSetup:
    split: int
    screened: Screened
    plan: Plan
    """With the options that tuning chose for this split."""
    tuned: Mapping[str, Predictor] = field(default_factory=dict)
    """The predictors that tuning has already fitted, in the setting that scores."""


Job = Callable[[SplitRecords], Any]


def side_by_side(data: SplitRecords, ray: str | None = None) -> AbstractContextManager[Mapper]:
    """Gives a function from jobs to their results, in order. No result depends on the number of workers."""
    if ray is not None:
        from triage.scoring.cluster import on_ray

        return on_ray(partial(_worker, data), ray)
    predictors = build_in_order(data.plan.predictors, data.plan, {"fields", "narrative"}).values()
    return on_threads(_worker(data), min(cores(), MOST_THREADS) if can_fit_at_once(predictors) else 1)


def screen_job(data: SplitRecords, split: int) -> Screened:
    return screen(data.parts(split)["train"], data.plan)


def fit_job(data: SplitRecords, setup: SplitSetup) -> list[Fitted]:
    return list(fit_split(data.parts(setup.split), setup.screened, setup.plan, setup.split, tuned=setup.tuned))


def _worker(data: SplitRecords) -> Work:
    return lambda job: job(data)
