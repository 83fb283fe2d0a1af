"""From logits to every probability, decision and table. A pure function, so anyone can repeat it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from triage.config.plan import Plan
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import Forecast, Key, decided, fit_forecasts
from triage.decision.policies import Policy
from triage.evaluation.behaviour import agreement, reliability
from triage.evaluation.bootstrap import across_splits
from triage.evaluation.frontier import Row, comparison, frontier, penalty_sweep
from triage.evaluation.intervals import defensible
from triage.evaluation.pooled_tables import pooled_tables
from triage.evaluation.results import CALIBRATIONS, COMPARED, KEYS, Evaluator, split_results
from triage.evaluation.subgroups import subgroup_rows


@dataclass(frozen=True)
class Analysis:
    predictions: pl.DataFrame
    """The logits, with calibrated probabilities and the configured policy's decisions."""
    calibrators: dict[Key, Calibrator]
    policies: dict[Key, Policy]
    results: pl.DataFrame
    tables: dict[str, pl.DataFrame]


@threadpool_limits.wrap(1, "blas")  # Many small products: its threads cost more than they give.
def analyse(
    logits: pl.DataFrame, plan: Plan, groups: pl.DataFrame | None = None, variants: pl.DataFrame | None = None
) -> Analysis:
    """`groups` comes from `subgroup_values`; without it there is no table of subgroups.

    `variants` holds the logits of any ablations and learning curves.
    """
    columns = [*Key._fields, "record_id", "part", "unit", "truth", "weight", *plan.scale.logit_columns, "failure"]
    forecasts, policies = fit_forecasts(logits.select(columns), plan)
    scoring = [key for key in forecasts if key[1:] == (plan.scoring_setting, plan.scoring_predictor)]
    results: list[Row] = []
    rows: dict[str, list[Row]] = {"comparison": [], "subgroups": []}
    for key in scoring:
        evaluator = Evaluator.of(forecasts[key].part("test"), plan)
        results += split_results({k: forecast for k, forecast in forecasts.items() if k.split == key.split}, evaluator)
        rows["comparison"] += comparison(forecasts, key, policies[key], evaluator)
        if groups is not None:
            found = subgroup_rows(forecasts[key], policies[key], groups, evaluator)
            rows["subgroups"] += ({"split": key.split} | row for row in found)
    rows["frontier"] = list(frontier(forecasts, scoring[0], plan))
    rows["penalties"] = list(penalty_sweep(forecasts[scoring[0]], policies[scoring[0]], plan))
    rows["agreement"] = list(_agreement(forecasts))
    rows["reliability"] = list(_reliability(forecasts, plan.evaluation.bins))
    rows |= pooled_tables(forecasts, plan, variants)
    if len(scoring) > 1:
        rows["summary"] = list(_over_splits(results, plan))
        rows["comparison_summary"] = list(_over_splits(rows["comparison"], plan))
    return Analysis(
        predictions=pl.concat(_predictions(forecast, policies[key]) for key, forecast in forecasts.items()),
        calibrators={key: forecast.calibrator for key, forecast in forecasts.items()},
        policies=policies,
        results=figure_table(results, plan),
        tables={name: figure_table(table, plan) for name, table in rows.items() if table},
    )


def figure_table(rows: Iterable[Row], plan: Plan) -> pl.DataFrame:
    """Undefined figures become empty cells."""
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None).with_columns(synthetic=plan.data.synthetic)


def _predictions(forecast: Forecast, policy: Policy) -> pl.DataFrame:
    probabilities = forecast.calibrator.probabilities(forecast.rows.select(forecast.scale.logit_columns).to_numpy())
    return forecast.rows.hstack(decided(probabilities, forecast.rows["failure"], policy))


def _agreement(forecasts: Mapping[Key, Forecast]) -> Iterator[Row]:
    for first, second in combinations(forecasts, 2):
        if first[:2] == second[:2]:
            alike = agreement(forecasts[first].graded("test"), forecasts[second].graded("test"))
            yield first._asdict() | {"other": second.predictor} | alike


def _reliability(forecasts: Mapping[Key, Forecast], bins: int) -> Iterator[Row]:
    for key, forecast in forecasts.items():
        for calibration in CALIBRATIONS:
            for row in reliability(forecast.graded("test", calibration), forecast.scale, bins).to_dicts():
                yield key._asdict() | {"calibration": calibration} | row


def _over_splits(rows: list[Row], plan: Plan) -> Iterator[Row]:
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
            mean, low, high = across_splits(splits[name].to_numpy(), plan.split.test / (1 - plan.split.test))
            if not plan.plain_intervals:
                low, high = np.clip([low, high], *_possible_range(name))
            row |= {name: float(mean), f"{name}_low": float(low), f"{name}_high": float(high)}
        yield row if plan.plain_intervals else defensible(row)


def _possible_range(name: str) -> tuple[float, float]:
    most = np.inf if name.startswith(("cost", "aurc", "log_loss", "brier")) else 1.0
    is_difference = "_vs_" in name or name.endswith("_difference")
    return -most if is_difference else 0.0, most
