"""From logits to every probability, decision and table. A pure function, so anyone can repeat it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from triage.config import Config
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import LOGITS, Forecast, Key, calibrate, decided, fit_policy
from triage.decision.policies import Policy
from triage.evaluation.behaviour import agreement, reliability
from triage.evaluation.results import CALIBRATIONS, Bench, split_results

LOGIT_COLUMNS = [*Key._fields, "record_id", "part", "unit", "truth", "weight", *LOGITS, "failure"]


@dataclass(frozen=True)
class Analysis:
    predictions: pl.DataFrame
    """The logits, with calibrated probabilities and the configured policy's decisions."""
    calibrators: dict[Key, Calibrator]
    policies: dict[Key, Policy]
    results: pl.DataFrame
    tables: dict[str, pl.DataFrame]


@threadpool_limits.wrap(1, "blas")  # Thousands of small products: threads cost more than they give.
def analyse(logits: pl.DataFrame, config: Config) -> Analysis:
    forecasts = calibrate(logits.select(LOGIT_COLUMNS), config)
    policies = {key: fit_policy(config.decision.policy, forecasts, key, config) for key in forecasts}
    results = []
    for split in sorted({key.split for key in forecasts}):
        own = {key: forecast for key, forecast in forecasts.items() if key.split == split}
        results += split_results(own, Bench.of(next(iter(own.values())).part("test"), config))
    tables = {"agreement": _agreement(forecasts), "reliability": _reliability(forecasts, config.evaluation.bins)}
    return Analysis(
        predictions=pl.concat(_predictions(forecast, policies[key]) for key, forecast in forecasts.items()),
        calibrators={key: forecast.calibrator for key, forecast in forecasts.items()},
        policies=policies,
        results=_table(results, config),
        tables={name: _table(rows, config) for name, rows in tables.items() if rows},
    )


def _table(rows: list[dict[str, Any]], config: Config) -> pl.DataFrame:
    """Undefined figures become empty cells."""
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None).with_columns(synthetic=config.data.synthetic)


def _predictions(forecast: Forecast, policy: Policy) -> pl.DataFrame:
    probabilities = forecast.calibrator.probabilities(forecast.rows.select(LOGITS).to_numpy())
    return forecast.rows.hstack(decided(probabilities, forecast.rows["failure"], policy))


def _agreement(forecasts: Mapping[Key, Forecast]) -> list[dict[str, Any]]:
    tests = {key: forecast.graded("test") for key, forecast in forecasts.items()}
    return [
        first._asdict() | {"other": second.predictor} | agreement(tests[first], tests[second])
        for first, second in combinations(tests, 2)
        if first[:2] == second[:2]
    ]


def _reliability(forecasts: Mapping[Key, Forecast], bins: int) -> list[dict[str, Any]]:
    return [
        key._asdict() | {"calibration": calibration} | row
        for key, forecast in forecasts.items()
        for calibration in CALIBRATIONS
        for row in reliability(forecast.graded("test", calibration), bins).to_dicts()
    ]
