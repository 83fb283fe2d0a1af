"""Tunes predictors with Optuna. Each split is tuned by itself, since one split's training rows are another's test."""

import json
import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from triage.config import Range
from triage.config.plan import Plan
from triage.decision.calibration import Calibrator
from triage.errors import InputError, import_extra, suggestion
from triage.evaluation.analysis import figure_table
from triage.predictors.protocol import Predictor
from triage.predictors.registry import build, build_in_order
from triage.probability import to_logits
from triage.research.jobs import Job, SplitRecords
from triage.research.spaces import Space, as_options, search_space
from triage.runs.fitting import training_for
from triage.runs.screening import Screened
from triage.scoring.pipeline import available_inputs
from triage.scoring.workers import Mapper

TRIALS_AT_ONCE = 4
"""Asked of each study before it hears their results. It is fixed, so the number of workers changes no trial."""
RANDOM_TRIALS = 4
log = logging.getLogger(__name__)


class Tuned(NamedTuple):
    trials: pl.DataFrame
    """Every trial, with `chosen` true for the best of each split and predictor."""
    best: dict[int, dict[str, Predictor]]
    """By split, the predictors that those trials fitted, which need not be fitted again."""


def tunable(plan: Plan, fields: list[str]) -> dict[str, tuple[Predictor, Space]]:
    """The predictors to tune, with a fusion's members in its place."""
    available = available_inputs(plan, fields)
    fitted = build_in_order(plan.predictors, plan, available)
    found: dict[str, tuple[Predictor, Space]] = {}
    for name in plan.tuning.predictors:
        if name not in fitted:
            raise InputError(f'Config, tuning: "{name}" is not among the predictors. {suggestion(name, fitted)}')
        parts = {part: model for part, model in build_in_order([name], plan, available).items() if not model.members}
        spaces = {part: (model, space) for part, model in parts.items() if (space := search_space(part, model, plan))}
        if not spaces:
            raise InputError(f'Config, tuning: nothing is known to vary in "{name}". Give it a tuning.space.')
        found |= spaces
    if strays := plan.tuning.space.keys() - found.keys():
        raise InputError(f'Config, tuning.space: "{min(strays)}" is not being tuned. {suggestion(min(strays), found)}')
    if found:
        import_extra("optuna", "research")
    return found


def tune(plan: Plan, screened: Sequence[Screened], work: Mapper) -> Tuned:
    """Trial 0 is the predictor as stated."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    spaces, deadline = tunable(plan, screened[0].fields), time.monotonic() + plan.tuning.seconds
    studies = {
        (split, name): optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=plan.seed + split, n_startup_trials=RANDOM_TRIALS)
        )
        for split in range(len(screened))
        for name in spaces
    }
    asked: deque[tuple[int, str, Any]] = deque()

    def jobs(numbers: range) -> Iterator[Job]:
        for number in numbers:
            if number and time.monotonic() > deadline:  # Between rounds, so every study has as many trials.
                return
            for (split, name), study in studies.items():
                predictor, space = spaces[name]
                trial = study.ask()
                values = {option: _suggest(trial, option, among) for option, among in space.items()} if number else {}
                asked.append((split, name, trial))
                tried = plan.with_tuned({name: as_options(predictor, values)})
                yield partial(_trial_job, split=split, screened=screened[split], plan=tried, name=name)

    rows: list[dict[str, Any]] = []
    least_loss = dict.fromkeys(studies, np.inf)
    best: dict[int, dict[str, Predictor]] = {split: {} for split in range(len(screened))}
    for first in range(0, plan.tuning.trials, TRIALS_AT_ONCE):
        results = []
        for loss, seconds, fitted in work(jobs(range(first, min(first + TRIALS_AT_ONCE, plan.tuning.trials)))):
            split, name, trial = asked.popleft()
            results.append((studies[split, name], trial, loss))
            if fitted is not None and loss < least_loss[split, name]:
                least_loss[split, name], best[split][name] = loss, fitted
            options = json.dumps(as_options(spaces[name][0], trial.params))
            about = {"split": split, "predictor": name, "trial": trial.number, "options": options}
            rows.append(about | {"validation_log_loss": loss, "seconds": round(seconds, 3)})
        for study, trial, loss in results:
            study.tell(trial, loss)
    log.info("Tuned %s in %d trials.", ", ".join(spaces), len(rows))
    trials = figure_table(rows, plan).sort("split", "predictor", "trial")
    return Tuned(trials.with_columns(chosen=best_trials(trials)), best)


def best_trials(trials: pl.DataFrame) -> pl.Series:
    best = pl.col("trial").sort_by("validation_log_loss", "trial", nulls_last=True).first()
    return trials.select(pl.col("trial") == best.over("split", "predictor")).to_series()


def tuned_plan(plan: Plan, trials: pl.DataFrame, split: int) -> Plan:
    """The plan with the options of a split's best trials."""
    if trials.is_empty():
        return plan
    chosen = trials.filter(best_trials(trials), split=split).select("predictor", "options")
    return plan.with_tuned({name: json.loads(options) for name, options in chosen.rows()})


def _suggest(trial: Any, option: str, among: Range | list[Any]) -> Any:
    if isinstance(among, list):
        return trial.suggest_categorical(option, among)
    is_whole = isinstance(among.low, int) and isinstance(among.high, int)
    return (trial.suggest_int if is_whole else trial.suggest_float)(option, among.low, among.high, log=among.log)


def _trial_job(
    data: SplitRecords, split: int, screened: Screened, plan: Plan, name: str
) -> tuple[float, float, Predictor | None]:
    """The calibrated log loss on validation rows, the seconds taken, and the predictor unless it is a heavy one."""
    if split not in data.trainings:
        data.trainings[split] = training_for(data.parts(split), screened, plan, split)
    training, started = data.trainings[split], time.monotonic()
    predictor, validation = build(name, plan), training.validation
    predictor.fit(training)
    logits = predictor.predict(validation.inputs).logits
    answered = np.isfinite(logits).all(axis=1)
    if not answered.any():
        return np.nan, time.monotonic() - started, None
    logits, truth, weight = logits[answered], validation.truth[answered], validation.weight[answered]
    probabilities = Calibrator.fit(plan.calibration, logits, truth, weight).probabilities(logits)
    loss = np.average(-to_logits(probabilities[np.arange(len(truth)), truth]), weights=weight)
    return float(loss), time.monotonic() - started, predictor if predictor.thread_safe else None
