"""A survey's clusters and strata, as the units that intervals resample."""

import numpy as np
import polars as pl

from triage.config import Data
from triage.data.values import as_categories
from triage.errors import InputError

UNITS_IN_A_STRATUM = 1 << 32
"""A survey's unit is its stratum's number, from 1, times this, plus its cluster's. Other units lie below it."""
MAX_STRATA = 2000


def design_columns(table: pl.DataFrame, data: Data) -> list[pl.Series]:
    """The records' `cluster` and `stratum`, for those that the config names."""
    named = {"cluster": data.cluster, "stratum": data.stratum}
    columns = as_categories([table[column].alias(role) for role, column in named.items() if column])
    if data.stratum and columns["stratum"].n_unique() > MAX_STRATA:
        raise InputError(f'data.stratum: "{data.stratum}" has over the limit of {MAX_STRATA:,} strata. Merge some.')
    return [column.alias(role) for role, column in columns.items()]


def survey_units(records: pl.DataFrame, units: np.ndarray) -> np.ndarray:
    """`units` where there is no design. Clusters are numbered within strata, and a blank is one more of either."""
    if not {"cluster", "stratum"} & set(records.columns):
        return units

    def numbers(role: str) -> np.ndarray:
        return records[role].fill_null("").rank("dense").to_numpy().astype(np.int64)

    stratum = numbers("stratum") if "stratum" in records.columns else 1
    return stratum * UNITS_IN_A_STRATUM + (numbers("cluster") if "cluster" in records.columns else units)
