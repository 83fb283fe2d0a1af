"""Hours of review, and what model and people achieve together, under the user's assumptions about reviewers."""

import json

import numpy as np
import polars as pl

from triage.config import Review
from triage.report import charts
from triage.report.labels import column, columns
from triage.report.page import Block, Chart, Command, Note, Table
from triage.severity import Scale

ASSUMED = ("assumed_hours_per_1000", "assumed_system_cost", "assumed_system_missed_ka")


def assumed_workload(
    review: Review, scale: Scale, curves: pl.DataFrame, steps: pl.DataFrame, place: str
) -> list[Block]:
    """`curves` holds the validation figures at every coverage, and `steps` those of its rows that the table shows."""
    assumed = [name for name in ASSUMED if name in curves]
    if not assumed:
        return _invitation(scale, place)
    blocks: list[Block] = [Note(f"Assumptions, not measurements: {_assumptions(review, scale)}.")]
    if review.confusion:
        effort = column("assumed_hours_per_1000" if review.minutes else "coverage")
        series = curves["series"].unique(maintain_order=True).to_list()
        for name, what in {"assumed_system_cost": "Cost", "assumed_system_missed_ka": "Missed KA"}.items():
            caption = f"{what} of model and assumed reviewers together, on validation rows."
            blocks.append(Chart(name, caption, charts.curves(curves, effort, column(name), series)))
    caption, shown = "Work and cost with assumed reviewers", columns("series", "coverage", *assumed)
    note = "Validation rows. Every figure rests on the assumptions about reviewers."
    return [*blocks, Table("assumed_workload", caption, steps, shown, note, folded=True)]


def _invitation(scale: Scale, place: str) -> list[Block]:
    """The example is a reviewer who slips to each neighbouring level one time in ten."""
    slips = 0.1 * (np.eye(scale.size, k=1) + np.eye(scale.size, k=-1))
    example = json.dumps((slips + np.diag(1 - slips.sum(axis=1))).round(1).tolist(), separators=(",", ":"))
    return [
        "To see hours of work against the cost of model and people together, give your own assumptions about "
        "reviewers: their minutes for a crash, and how they grade crashes of each true level.",
        Command(f'triage report {place} --minutes 4 --reviewer-confusion "{example}"'),
    ]


def _assumptions(review: Review, scale: Scale) -> str:
    stated = [f"a review takes {review.minutes:g} minutes"] if review.minutes else []
    if review.confusion:
        points = (" / ".join(f"{share * 100:.3g}" for share in shares) for shares in review.confusion)
        graded = (f"{row} of 100 true {truth}" for truth, row in zip(scale.levels, points, strict=True))
        stated.append(f"reviewers give {' / '.join(scale.levels)} to {', '.join(graded)}")
    return "; ".join(stated)
