"""From logits to every probability, decision and table. A pure function, so anyone can repeat it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import polars as pl
from threadpoolctl import threadpool_limits

from triage.config import Config
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import LOGITS, Forecast, Key, calibrate, decided, fit_policy
from triage.decision.policies import Policy
from triage.evaluation.behaviour import agreement, reliability
from triage.evaluation.bootstrap import across_splits
from triage.evaluation.frontier import Row, comparison, frontier, penalty_sweep
from triage.evaluation.results import CALIBRATIONS, COMPARED, KEYS, Bench, split_results
from triage.evaluation.subgroups import subgroup_rows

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
def analyse(logits: pl.DataFrame, config: Config, groups: pl.DataFrame | None = None) -> Analysis:
    """`groups` comes from `subgroup_values`; without it there is no table of subgroups."""
    forecasts = calibrate(logits.select(LOGIT_COLUMNS), config)
    policies = {key: fit_policy(config.decision.policy, forecasts, key, config) for key in forecasts}
    scoring = [key for key in forecasts if key[1:] == (config.scoring_setting, config.scoring_predictor)]
    results: list[Row] = []
    rows: dict[str, list[Row]] = {"comparison": [], "subgroups": []}
    for key in scoring:
        bench = Bench.of(forecasts[key].part("test"), config)
        results += split_results({k: forecast for k, forecast in forecasts.items() if k.split == key.split}, bench)
        rows["comparison"] += comparison(forecasts, key, policies[key], bench)
        if groups is not None:
            found = subgroup_rows(forecasts[key], policies[key], groups, bench)
            rows["subgroups"] += ({"split": key.split} | row for row in found)
    rows["frontier"] = list(frontier(forecasts, scoring[0], config))
    rows["penalties"] = list(penalty_sweep(forecasts[scoring[0]], policies[scoring[0]], config))
    rows["agreement"] = list(_agreement(forecasts))
    rows["reliability"] = list(_reliability(forecasts, config.evaluation.bins))
    if len(scoring) > 1:
        rows["summary"] = list(_over_splits(results, config))
        rows["comparison_summary"] = list(_over_splits(rows["comparison"], config))
    return Analysis(
        predictions=pl.concat(_predictions(forecast, policies[key]) for key, forecast in forecasts.items()),
        calibrators={key: forecast.calibrator for key, forecast in forecasts.items()},
        policies=policies,
        results=_table(results, config),
        tables={name: _table(table, config) for name, table in rows.items() if table},
    )


def _table(rows: Iterable[Row], config: Config) -> pl.DataFrame:
    """Undefined figures become empty cells."""
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None).with_columns(synthetic=config.data.synthetic)


def _predictions(forecast: Forecast, policy: Policy) -> pl.DataFrame:
    probabilities = forecast.calibrator.probabilities(forecast.rows.select(LOGITS).to_numpy())
    return forecast.rows.hstack(decided(probabilities, forecast.rows["failure"], policy))


def _agreement(forecasts: Mapping[Key, Forecast]) -> Iterator[Row]:
    for first, second in combinations(forecasts, 2):
        if first[:2] == second[:2]:
            alike = agreement(forecasts[first].graded("test"), forecasts[second].graded("test"))
            yield first._asdict() | {"other": second.predictor} | alike


def _reliability(forecasts: Mapping[Key, Forecast], bins: int) -> Iterator[Row]:
    for key, forecast in forecasts.items():
        for calibration in CALIBRATIONS:
            for row in reliability(forecast.graded("test", calibration), bins).to_dicts():
                yield key._asdict() | {"calibration": calibration} | row


def _over_splits(rows: list[Row], config: Config) -> Iterator[Row]:
    """Means over repeated splits, with intervals that allow for the records that they share."""
    table = pl.DataFrame(rows, infer_schema_length=None)
    keys = [key for key in KEYS[1:] if key in table.columns]
    figures = [
        c
        for c in table.columns
        if c.startswith((*COMPARED, "achieved_coverage", "aurc")) and not c.endswith(("_low", "_high"))
    ]
    for key, splits in table.partition_by(keys, as_dict=True).items():
        row: Row = dict(zip(keys, key, strict=True)) | {"splits": len(splits)}
        for name in figures:
            found = across_splits(splits[name].to_numpy(), config.split.test / (1 - config.split.test))
            row |= {name + end: float(value) for end, value in zip(("", "_low", "_high"), found, strict=True)}
        yield row
