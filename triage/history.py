"""Batch after batch on one page: workload, coverage, missed severe crashes, counts and drift."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from triage.counting.batches import open_batches
from triage.counting.counts import count
from triage.report.labels import scale_key
from triage.report.page import Block, Bullets, Chart, Column, Fraction, Note, Page, PageSection, Table
from triage.review import is_queue, queue_beside
from triage.review.opening import open_queue
from triage.review.results import summarise
from triage.scoring.batch import Batch

MOST_FIELDS = 25
LEAST_RISE = 0.01
_NOT_YET = "not yet known"


def history_page(paths: Sequence[str | Path], names: Sequence[str] = (), runs: Sequence[str | Path] = ()) -> Page:
    """The batches in the order given, under `names` or else their files' names. `runs` are any that have moved.

    The page holds figures and the names of columns, and no value from any record.
    """
    batches = open_batches(paths)
    labels = list(names) or [batch.path.name for batch in batches]
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({number})" for number, label in enumerate(labels, 1)]
    rows = pl.DataFrame(
        [{"batch": label} | _figures(batch, runs) for label, batch in zip(labels, batches, strict=True)],
        infer_schema_length=None,
    ).fill_nan(None)
    scale, first = batches[0].point.policy.scale, Column("batch", "Batch")
    severe = scale.severe_name
    workload = [
        Column("records", "Crashes"),
        Column("deferred", "Deferred"),
        Column("decided", "Decided automatically"),
        Column("achieved", "As a share", ".1%", fraction=Fraction("decided", "records")),
        Column("promised", "Promised", ".1%"),
        Column("queued", "Queued", missing="no queue"),
        Column("answered", "Answered", missing="0"),
        Column("hours", "Hours timed", ".1f", "none"),
        Column("run", "Run"),
    ]
    missed = [
        Column("judged", "Sampled and judged", missing="0"),
        Column("judged_severe", f"Of those, {severe}", missing="0"),
        Column("missed", f"{severe} missed", ",.0f", _NOT_YET),
        Column("missed_share", f"As a share of all {severe}", ".1%", _NOT_YET),
    ]
    counts = [Column(f"count of {level}", level, ",.0f") for level in scale.levels] + [Column("basis", "Rests on")]
    sections: dict[str, list[Block]] = {
        "Counts": [
            Table("counts", "Crashes at each level", rows, [first, *counts], "Brackets hold 95% intervals."),
            _trend(rows, "severe", f"{severe} crashes", ",.0f"),
            _trend(rows, "achieved", "Decided automatically", ".0%"),
        ],
        "Workload and coverage": [Table("workload", "Workload and coverage", rows, [first, *workload])],
        "Missed in service": [
            f"Reviewers read a random sample of the crashes that were automatically graded below {severe}. "
            "Each sampled crash stands for as many as its chance of being drawn implies.",
            Table("missed", f"{severe} crashes graded lower with nobody looking", rows, [first, *missed]),
        ],
        "Drift by field": _drift(batches, labels),
    }
    last = rows.row(-1, named=True)
    warned = [label for label, batch in zip(labels, batches, strict=True) if batch.facts.drift.warnings]
    opening: list[Block] = [scale_key(scale)]
    if warned:
        opening.append(Note(f"These differ from the training records: {', '.join(warned)}. See the drift."))
    return Page(
        title=f"History of {len(batches):,} {'batch' if len(batches) == 1 else 'batches'}",
        answer=f"The latest, {last['batch']}, has about {last['severe']:,.0f} {severe} crashes "
        f"({last['severe_low']:,} to {last['severe_high']:,}) among {last['records']:,}, "
        f"and {last['deferred']:,} were deferred to people.",
        opening=opening,
        sections=[PageSection(title, blocks) for title, blocks in sections.items()],
        synthetic=any(batch.synthetic for batch in batches),
    )


def _figures(batch: Batch, runs: Sequence[str | Path]) -> dict[str, Any]:
    facts, counts = batch.facts, count(batch.path, run=runs)
    row = {
        "run": batch.run_digest[:12],
        "records": facts.records,
        "deferred": facts.deferred,
        "decided": facts.records - facts.deferred,
        "achieved": facts.drift.achieved_coverage,
        "promised": facts.drift.promised_coverage,
        "basis": counts.severe["basis"],
    }
    named = {f"count of {found['level']}": found for found in counts.overall.to_dicts()} | {"severe": counts.severe}
    for name, found in named.items():
        row |= {name: found["estimate"], f"{name}_low": found["low"], f"{name}_high": found["high"]}
    if not is_queue(queue_beside(batch.path)):
        return row
    with closing(open_queue(batch.path)) as queue:
        figures = summarise(queue).figures
    queued, service = figures["queue"], figures["in_service"]
    row |= {"queued": queued["records"], "answered": queued["records"] - queued["open"]}
    row["hours"] = figures["all_reviewers"]["hours"]
    if service:
        row |= {"judged": service["judged_o_or_bc"], "judged_severe": service["judged_ka"]}
        for end in ("", "_low", "_high"):
            row[f"missed{end}"] = service[f"reviewer_judged_missed{end}"]
            row[f"missed_share{end}"] = service[f"reviewer_judged_missed_ka{end}"]
    return row


def _trend(rows: pl.DataFrame, key: str, title: str, form: str) -> Chart:
    x = {"field": "batch", "type": "ordinal", "sort": None, "title": None}
    y = {"field": key, "type": "quantitative", "title": title, "axis": {"format": form}}
    layers: list[dict[str, Any]] = [{"mark": {"type": "line", "point": True}, "encoding": {"x": x, "y": y}}]
    if ends := [name for name in (f"{key}_low", f"{key}_high") if name in rows.columns]:
        layers.append({"mark": "rule", "encoding": {"x": x, "y": y | {"field": ends[0]}, "y2": {"field": ends[1]}}})
    spec = {"data": {"values": rows.select("batch", key, *ends).to_dicts()}, "layer": layers}
    return Chart(key, f"{title} in each batch" + (", with 95% intervals" if ends else ""), spec)


def _drift(batches: Sequence[Batch], labels: Sequence[str]) -> list[Block]:
    """Each field's share of unusual values, beside its share in the training rows of the run that scored it."""
    rises: dict[str, dict[str, float]] = {}
    for number, batch in enumerate(batches):
        for found in batch.facts.drift.inputs:
            rise = sum(found.file.faults.values()) - sum(found.training.faults.values())
            rises.setdefault(found.field, {})[str(number)] = 100 * rise
    moved = [field for field in rises if max(rises[field].values()) >= 100 * LEAST_RISE]
    moved = sorted(moved, key=lambda field: -max(rises[field].values()))[:MOST_FIELDS]
    pairs = list(zip(labels, batches, strict=True))
    warnings = [f"{label}: {warning}" for label, batch in pairs for warning in batch.facts.drift.warnings]
    blocks: list[Block] = [Bullets(warnings) if warnings else "No batch raised a drift warning."]
    if unchecked := [label for label, batch in pairs if not batch.facts.drift.inputs]:
        blocks.append(
            Note(f"These were scored before fields were compared, so theirs are unchecked: {', '.join(unchecked)}.")
        )
    if moved:
        table = pl.DataFrame([{"field": field} | rises[field] for field in moved], infer_schema_length=None)
        columns = [Column(str(number), label, "+.1f", "not read") for number, label in enumerate(labels)]
        note = (
            "Percentage points more than in training. A value is unusual if it is blank, new, out of range or, for a "
            f"narrative, of an odd length. Listed are up to {MOST_FIELDS} fields that rose by a point in some batch."
        )
        blocks.append(Table("drift", "Unusual values", table, [Column("field", "Field"), *columns], note))
    return blocks
