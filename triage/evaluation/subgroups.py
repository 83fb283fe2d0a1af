"""Figures at the operating point for each value of a column."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from triage.config.plan import Plan
from triage.data.records import FIELD, cut
from triage.decision.forecasts import Forecast
from triage.decision.policies import Policy
from triage.evaluation.results import Evaluator

MOST_VALUES = 100
MOST_NUMBERS = 12


def subgroup_values(records: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """`record_id`, and each subgroup column as text. Numbers go into their bins, or quartiles if there are many."""

    def labels(name: str) -> pl.Series:
        column = records[FIELD + name]
        if name in plan.data.bins:
            column = cut(column, plan.data.bins[name])
        elif column.dtype != pl.String and column.n_unique() > MOST_NUMBERS:
            column = cut(column, np.unique(np.quantile(column.drop_nulls().to_numpy(), [0.25, 0.5, 0.75])).tolist())
        elif column.dtype != pl.String:
            column = column.cast(pl.String).str.strip_suffix(".0")
        return column.fill_null("missing").alias(FIELD + name)

    return records.select("record_id", *map(labels, plan.evaluation.subgroups))


def subgroup_rows(
    forecast: Forecast, policy: Policy, groups: pl.DataFrame, evaluator: Evaluator
) -> Iterator[dict[str, Any]]:
    test = forecast.graded("test")
    action = policy.actions(test.probabilities)
    values = forecast.part("test").select("record_id").join(groups, on="record_id", how="left", maintain_order="left")
    for column in values.drop("record_id"):
        commonest = column.alias("value").value_counts().sort("count", "value", descending=[True, False])
        for value in commonest["value"].head(MOST_VALUES).sort():
            members = replace(test, weight=test.weight * (column == value).to_numpy())
            yield {"column": column.name.removeprefix(FIELD), "value": value} | evaluator.measure(
                members, action
            ).cells()
