"""Summaries of a crash's units or people: how many rows hold each category, and each number's range and mean.

A crash's summaries follow from its own rows alone, whatever their order.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import groupby

import numpy as np
import polars as pl

from triage.config.tables import Statistic, Summary
from triage.data.records import FIELD

LEAST_CRASHES = 10
"""A rarer category is counted as `other`. No model could learn from it, and its name might point to a person."""
ALL_CATEGORIES_UP_TO, COMMONEST_CATEGORIES = 64, 16


def choose_summaries(rows: pl.DataFrame, table: str, columns: Mapping[str, str]) -> Iterator[Summary]:
    """What to work out, judging by training crashes' typed rows. `columns` gives each field's column."""
    yield Summary(table=table)
    numbers: tuple[Statistic, ...] = ("least", "greatest", "mean")
    if rows["record_id"].is_unique().all():
        numbers = ("mean",)
    for field, column in columns.items():
        values = rows[FIELD + field]
        chosen = _counts(rows["record_id"], values) if values.dtype == pl.String else [(s, None) for s in numbers]
        for statistic, category in chosen:
            yield Summary(table=table, column=column, field=field, statistic=statistic, category=category)


def _counts(ids: pl.Series, values: pl.Series) -> list[tuple[Statistic, str | None]]:
    crashes = pl.DataFrame({"id": ids, "value": values}).group_by("value").agg(crashes=pl.col("id").n_unique())
    seen = crashes.drop_nulls().sort("crashes", "value", descending=[True, False])
    common = seen.filter(pl.col("crashes") >= LEAST_CRASHES)
    if len(common) > ALL_CATEGORIES_UP_TO:
        common = common.head(COMMONEST_CATEGORIES)
    chosen: list[tuple[Statistic, str | None]] = [("count", category) for category in common["value"]]
    if len(common) < len(seen):
        chosen.append(("other", None))
    if values.null_count() >= LEAST_CRASHES:
        chosen.append(("blank", None))
    return chosen


def summary_name(summary: Summary, qualified_field: str, meaning: str | None) -> str:
    """Such as `units.Type = bus` or `units.Age (least)`. `meaning` is the category's label, if it has one."""
    if summary.statistic == "count":
        return f"{qualified_field} = {meaning or summary.category}"
    return f"{qualified_field} ({summary.statistic})"


def summarise(
    ids: pl.Series, row_ids: pl.Series, read: Callable[[str], pl.Series], summaries: Mapping[str, Summary]
) -> list[pl.Series]:
    """Each summary of one table, as a field of the crashes with these distinct `ids`.

    `row_ids` names each row's crash. `read` gives one field of the rows at a time, so that no copy of them all is held.
    """
    crashes = pl.DataFrame({"id": ids, "crash": pl.int_range(len(ids), eager=True)})
    owners = row_ids.to_frame("id").join(crashes, on="id", how="left", maintain_order="left")["crash"]
    crash = owners.drop_nulls().to_numpy()
    sizes = np.bincount(crash, minlength=len(ids))
    fields = []
    for field, group in groupby(summaries.items(), key=lambda named: named[1].field):
        wanted = dict(group)
        values = None if field is None else read(field).filter(owners.is_not_null())
        if values is None:
            found = [sizes]
        elif values.dtype == pl.String:
            found = _category_counts(values, crash, sizes, list(wanted.values()))
        else:
            statistics = _number_statistics(values.to_numpy(), crash, len(ids))
            found = [statistics[summary.statistic] for summary in wanted.values()]
        # Single precision halves the memory of a wide table.
        fields += [
            pl.Series(FIELD + name, numbers.astype(np.float32), nan_to_null=True)
            for name, numbers in zip(wanted, found, strict=True)
        ]
    return fields


def _category_counts(
    values: pl.Series, crash: np.ndarray, sizes: np.ndarray, wanted: list[Summary]
) -> list[np.ndarray]:
    """If a crash has rows but none is counted, the column is lost or recoded, so its counts are unknown and not 0."""
    categories = [summary.category for summary in wanted if summary.category is not None]
    places = {"other": len(categories), "blank": len(categories) + 1}
    codes = values.cast(pl.Enum(categories), strict=False).to_physical().cast(pl.Int64).fill_null(places["other"])
    codes = codes.set(values.is_null(), places["blank"])
    shape = (len(categories) + len(places), len(sizes))
    cells = np.ravel_multi_index((codes.to_numpy(), crash), shape) if len(crash) else crash
    chosen = [categories.index(s.category) if s.category is not None else places[s.statistic] for s in wanted]
    counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)[chosen].astype(np.float32)
    counts[:, (sizes > 0) & ~counts.any(axis=0)] = np.nan
    return list(counts)


def _number_statistics(values: np.ndarray, crash: np.ndarray, crashes: int) -> dict[str, np.ndarray]:
    # Adding in rising order makes the mean's rounding the same whatever the order of the rows.
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values, crash = np.clip(values[order], -1e38, 1e38), crash[order]
    least, greatest = np.full((2, crashes), np.nan)
    np.fmin.at(least, crash, values)
    np.fmax.at(greatest, crash, values)
    counts = np.bincount(crash, minlength=crashes)
    mean = np.where(counts > 0, np.bincount(crash, values, crashes) / np.maximum(counts, 1), np.nan)
    return {"least": least, "greatest": greatest, "mean": mean}
