"""Do a run's files tell one story about which records there were, their truth and their parts?"""

from collections.abc import Iterator
from itertools import product

import polars as pl

from triage.audit import layout
from triage.checks.differences import Difference, json_differences, table_differences
from triage.data.records import usable
from triage.data.splits import HELD_OUT, PARTS, parts_of, split_records
from triage.decision.forecasts import Key
from triage.evaluation.findings import class_counts
from triage.runs.run import Run

_LABELS = ["truth", "weight"]


def record_differences(run: Run, records: pl.DataFrame | None) -> Iterator[Difference]:
    """`records` is None where an export withholds them; truth is then compared among the predictors alone."""
    stated = run.folder.manifest.synthetic
    yield from json_differences(layout.MANIFEST, stated, run.plan.data.synthetic, "synthetic")
    splits = run.folder.read_table(layout.SPLITS)
    if absent := set(run.plan.absent_levels) & set(run.predictions["truth"].unique()):
        yield Difference(layout.MANIFEST, f"absent_levels names {min(absent)}, which some records have")
    yield from _predictions(run, splits, records)
    if run.folder.manifest.kind != "run":  # An evaluation's parts may be its user's own.
        return
    if records is not None:
        yield from table_differences(layout.SPLITS, splits, split_records(usable(records), run.plan))
    for file in filter(run.folder.has, (layout.FUNNEL, layout.FINDINGS)):
        stored = run.folder.read_json(file)
        for name, expected in _funnel(run, splits, records, stored):
            yield from json_differences(file, stored.get(name), expected, name)


def _predictions(run: Run, splits: pl.DataFrame, records: pl.DataFrame | None) -> Iterator[Difference]:
    """Each predictor answers for exactly the held-out records of its split."""
    plan, columns = run.plan, ["record_id", "part", "unit", *_LABELS]
    labels = run.predictions.unique("record_id", keep="first") if records is None else records
    held_out = splits.filter(pl.col("part").is_in(HELD_OUT)).join(
        labels.select("record_id", *_LABELS), on="record_id", how="left", maintain_order="left"
    )
    stored = run.predictions.partition_by(*Key._fields, as_dict=True)
    configured = product(range(plan.split.repeats), plan.settings, plan.predictors)
    for key in map(Key._make, dict.fromkeys([*configured, *stored])):
        whose = f"{key.predictor} ({key.setting}, split {key.split})"
        found, expected = stored.get(key, run.predictions.clear()), held_out.filter(split=key.split)
        faults = [
            (f"{whose} leaves out this held-out record", expected.join(found, on="record_id", how="anti")),
            (f"{whose} has this record, which is not held out", found.join(expected, on="record_id", how="anti")),
            (f"{whose} has this record twice", found.filter(pl.col("record_id").is_duplicated())),
        ]
        differences = [Difference(layout.PREDICTIONS, what, rows["record_id"][0]) for what, rows in faults if len(rows)]
        ordered = [table.select(columns).sort("record_id") for table in (found, expected)]
        if differences := differences or list(table_differences(layout.PREDICTIONS, ordered[0], ordered[1], 0)):
            yield from differences
            return


def _funnel(run: Run, splits: pl.DataFrame, records: pl.DataFrame | None, stored: dict) -> Iterator[tuple[str, object]]:
    dealt = splits.filter(pl.col("part").is_in(PARTS), split=0)
    if run.plan.tables is None and len(inputs := run.folder.manifest.inputs) == 1:
        yield "rows", inputs[0].rows
    yield "records", len(dealt) + sum(stored["set_aside"].values())
    if not run.plan.data.roll_up:
        yield "records", stored["rows"]
    if records is not None:
        yield "records", len(records)
        yield "parts", class_counts(parts_of(records, splits, 0), run.scale)
        return
    held_out = run.predictions.filter(**run.key._asdict())
    trained = stored["parts"]["train"]
    yield "parts", {"train": trained} | class_counts({part: held_out.filter(part=part) for part in HELD_OUT}, run.scale)
    yield "records", len(held_out) + sum(trained.values()) + sum(stored["set_aside"].values())
