"""The coverage dial. Every text that it can show is written here, so that its script only swaps them in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from triage.config import Review
from triage.decision.workload import assumed_figures
from triage.evaluation.headline import LINES, Headline
from triage.evaluation.metrics import cell_names, decision_figures, tallies
from triage.report import charts, rows
from triage.report.counts import with_counts
from triage.report.labels import column, columns, meaning, reviewer_options
from triage.report.page import UNDEFINED, Block, Chart, Column, PageSection, Table, Widget, show
from triage.report.workload import ASSUMED, assumed_workload
from triage.runs.run import Run
from triage.severity import Scale

Row = Mapping[str, Any]

SIDES = {"ours": "This run", "no_model": "No model"}


def dial_section(run: Run, review: Review, place: str) -> PageSection:
    """`place` is how the shell names the run's folder."""
    points = _both_sides(run, review)
    lines = {name: Column(name, label, form) for name, (label, form) in LINES.items()}
    lines["missed_ka"] = Column("missed_ka", "Share of severe crashes missed", ".1%")
    lines |= {name: column(name) for name in ASSUMED if name in points[0]}
    stops: dict[float, dict[str, str]] = {}
    for row in points:
        stop = stops.setdefault(row["coverage"], _about(row["coverage"], place, review))
        stop[f"{row['part']}.achieved"] = show(row["achieved_coverage"], ".0%")
        stop |= {f"{row['part']}.{row['side']}.{key}": text for key, text in _texts(row, lines, run.scale).items()}
    start = min(stops, key=lambda coverage: abs(coverage - run.default_point.coverage))
    slots = list(stops[start])
    context = {
        "now": stops[start],
        "position": list(stops).index(start),
        "data": {"slots": slots, "coverages": list(stops), "stops": [[s[k] for k in slots] for s in stops.values()]},
        "lines": lines,
        "sides": SIDES,
        "sizes": {row["part"]: row for row in points},
        "scale": run.scale,
        "actions": _actions(run.scale),
        "weighted": run.plan.data.weight is not None,
        "place": place,
    }
    validation = pl.DataFrame(points, infer_schema_length=None).fill_nan(None).filter(part="validation")
    validation = validation.with_columns(series=pl.col("side").replace(SIDES))
    captions = {
        "missed_ka": "Severe crashes that nobody sees",
        "accuracy": "Accuracy of the automatic grades",
        "cost": "Mean cost of the automatic grades",
    }
    blocks: list[Block] = [
        Widget("dial", context),
        *(
            Chart(
                f"dial_{name}",
                f"{caption}, on validation rows.",
                charts.curves(
                    validation, column("coverage", label="{} aimed at"), column(name), list(SIDES.values()), start
                ),
            )
            for name, caption in captions.items()
        ),
        f"This run's policy, on the {run.default_point.predictor} predictor, {meaning(run.default_point.policy)}. "
        f"{rows.beside_no_model(run).no_model_meaning} Brackets hold 95% intervals.",
        *_tables(run, validation),
        *assumed_workload(review, run.scale, validation, _tenths(validation), place),
    ]
    return PageSection("Choose how much to automate", blocks)


def _both_sides(run: Run, review: Review) -> list[dict[str, Any]]:
    """The run's own frontier, and beside each of its rows the same figures for no model."""
    policy, scale = run.default_point.policy, run.scale
    frontier = run.figures("frontier", policy=policy.name).sort("coverage", maintain_order=True).to_dicts()
    validation = next(row for row in frontier if row["part"] == "validation")
    headlines = [Headline.of(stored, validation, policy) for stored in frontier]
    points = []
    for side in SIDES:
        counts = np.stack([headline.sides[side] for headline in headlines])
        figures = decision_figures(counts, np.array(policy.cost), scale) | tallies(counts, scale)
        figures |= dict(zip(cell_names("w", scale), counts.reshape(len(counts), -1).T, strict=True))
        figures |= assumed_figures(counts, policy, review)
        for stored, row in zip(frontier, pl.DataFrame(figures).to_dicts(), strict=True):
            row |= {name: stored[name] for name in ("part", "coverage", "records")} | {"side": side}
            if side == "ours":  # The stored row has the intervals.
                row |= {name: value for name, value in stored.items() if not name.startswith("assumed")}
            points.append(row)
    return points


def _actions(scale: Scale) -> dict[str, str]:
    return {f"as_{level}": level for level in scale.levels} | {"deferred": "To people"}


def _about(coverage: float, place: str, review: Review) -> dict[str, str]:
    return {
        "coverage": f"{coverage * 100:g}%",
        "command": f"triage choose {place} --coverage {coverage:g}{reviewer_options(review)}",
    }


def _texts(row: Row, lines: Mapping[str, Column], scale: Scale) -> dict[str, str]:
    cells = {key: line.cell(row) for key, line in lines.items()}
    texts = {key: cell.text for key, cell in cells.items()}
    texts |= {f"{key}.interval": cell.interval for key, cell in cells.items()}
    texts |= {name: show(row[name], ",.0f") for name in cell_names("w", scale)}
    texts["deferred_ka"] = show(row["deferred_ka"], ".1%")
    texts["flagged_ka"] = show(1 - row["missed_ka"] - row["deferred_ka"], "z.1%") if row["severe"] else UNDEFINED
    return texts


def _tenths(validation: pl.DataFrame) -> pl.DataFrame:
    return validation.filter((pl.col("coverage") * 100).round() % 10 == 0).sort("series", "coverage", descending=True)


def _tables(run: Run, validation: pl.DataFrame) -> list[Table]:
    """What the dial shows, for print and for a paper."""
    figures = columns("series", "coverage", "achieved_coverage", "missed_ka", "deferred_ka", "flagged", "ka_precision")
    figures += columns("graded_too_high", "accuracy", "cost")
    row, actions = rows.at_point(run), _actions(run.scale)
    counts = pl.DataFrame(
        {"truth": t} | {action: row[f"w_{t}_{action}"] for action in actions} for t in run.scale.levels
    )
    given = [Column("truth", "True grade"), *(Column(*action, ",.0f") for action in actions.items())]
    at = f"Confusion matrix at {run.default_point.coverage * 100:g}% coverage"
    weight = run.plan.data.weight
    note = f"Test records, weighted by {weight}." if weight else "Test records, each counted once."
    steps = with_counts(_tenths(validation), run.scale)
    return [
        Table("dial", "The dial in steps", steps, figures, "Validation rows.", folded=True),
        Table("confusion", at, counts, given, note, folded=True),
    ]
