"""The coverage dial. Every text that it can show is written here, so that its script only swaps them in."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from triage.config import Review
from triage.report import charts
from triage.report.frame import UNDEFINED, Block, Cell, Chart, Column, Command, Note, Section, Table, Widget, show
from triage.report.record import RunRecord
from triage.report.vocabulary import MEANINGS, POLICIES, PUBLISHED, column, columns
from triage.severity import CLASSES

Row = Mapping[str, Any]

ACTIONS = {f"as_{name}": name for name in CLASSES} | {"deferred": "To people"}
_SERIES = Column("series", "Policy")
_LINES = {
    "workload": ("Go to people", "of every 1,000 crashes"),
    "missed_ka": ("Missed KA", "severe, graded too low, unseen"),
    "deferred_ka": ("Deferred KA", "severe, and seen by a person"),
    "false_ka": ("False KA flags", "not severe, but graded KA"),
    "cost": ("Cost", "mean, of automatic grades"),
    "macro_f1": ("Macro-F1", "of automatic grades"),
    "assumed_hours_per_1000": ("Hours of review", "assumed, for 1,000 crashes"),
    "assumed_system_cost": ("System cost", "assumed, model and people"),
    "assumed_system_missed_ka": ("System missed KA", "assumed, model and people"),
}


def dial_section(run: RunRecord, frontier: pl.DataFrame, review: Review, place: str) -> Section:
    """`place` is how the shell names the run's folder."""
    ours = run.point.policy.name
    names = {ours: f"This run ({POLICIES[ours].lower()})", PUBLISHED: POLICIES[PUBLISHED]}
    shown = frontier.filter(pl.col("policy").is_in(list(names))).sort("coverage", maintain_order=True)
    lines = {key: text for key, text in _LINES.items() if key == "workload" or key in shown}
    stops: dict[float, dict[str, str]] = {}
    for row in shown.iter_rows(named=True):
        stop = stops.setdefault(row["coverage"], _about(row["coverage"], place))
        side = PUBLISHED if row["policy"] == PUBLISHED else "ours"
        stop |= {f"{row['part']}.{side}.{key}": text for key, text in _texts(row, lines).items()}
    start = min(stops, key=lambda coverage: abs(coverage - run.point.coverage))
    slots = list(stops[start])
    counted = shown.filter(policy=ours, coverage=start)
    context = {
        "now": stops[start],
        "position": list(stops).index(start),
        "data": {"slots": slots, "coverages": list(stops), "stops": [[s[k] for k in slots] for s in stops.values()]},
        "lines": lines,
        "sides": {"ours": "This run", PUBLISHED: POLICIES[PUBLISHED]},
        "sizes": {row["part"]: row for row in counted.iter_rows(named=True)},
        "classes": CLASSES,
        "actions": ACTIONS,
        "weighted": run.config.data.weight is not None,
        "place": place,
    }
    validation = shown.filter(part="validation").with_columns(series=pl.col("policy").replace(names))
    captions = {
        "missed_ka": "Severe crashes that nobody sees",
        "false_ka": "Other crashes flagged as severe",
        "cost": "Mean cost of the automatic grades",
    }
    baseline = shown.filter(policy=PUBLISHED)["predictor"][0]
    blocks: list[Block] = [
        Widget("dial", context),
        *(
            Chart(
                f"dial_{name}",
                f"{caption}, on validation rows.",
                charts.curves(validation, column("coverage"), column(name), list(names.values()), start),
            )
            for name, caption in captions.items()
        ),
        f"This run's policy, on the {run.point.predictor} predictor, {MEANINGS[ours]}. "
        f"The published rule, on {baseline}, {MEANINGS['confidence']}. Brackets hold 95% intervals. "
        "Macro-F1 is undefined where the automatic decisions neither meet nor give one of the grades.",
        *_tables(run, validation),
        *_workload(review, validation, list(names.values()), place),
    ]
    return Section("Choose how much to automate", blocks)


def _about(coverage: float, place: str) -> dict[str, str]:
    return {
        "coverage": f"{coverage * 100:g}%",
        "command": f"triage choose {place} --coverage {coverage:g}",
    }


def _texts(row: Row, lines: Mapping[str, Any]) -> dict[str, str]:
    cells = {key: column(key).cell(row) for key in lines if key != "workload"}
    cells["workload"] = Cell(show(1000 * (1 - row["achieved_coverage"]), ",.0f"))
    texts = {key: cell.text for key, cell in cells.items()}
    texts |= {f"{key}.interval": cell.interval for key, cell in cells.items()}
    texts |= {f"n_{truth}_{action}": show(row[f"n_{truth}_{action}"]) for truth in CLASSES for action in ACTIONS}
    missed, deferred = row["missed_ka"], row["deferred_ka"]
    return texts | {"flagged_ka": UNDEFINED if missed is None else show(1 - missed - deferred, "z.1%")}


def _tenths(validation: pl.DataFrame) -> pl.DataFrame:
    return validation.filter((pl.col("coverage") * 100).round() % 10 == 0).sort("series", "coverage", descending=True)


def _tables(run: RunRecord, validation: pl.DataFrame) -> list[Table]:
    """What the dial shows, for print and for a paper."""
    figures = columns("coverage", "achieved_coverage", "missed_ka", "deferred_ka", "false_ka", "cost", "macro_f1")
    counts = pl.DataFrame(
        {"truth": t} | {action: run.headline[f"n_{t}_{action}"] for action in ACTIONS} for t in CLASSES
    )
    given = [Column("truth", "True grade"), *(Column(*action) for action in ACTIONS.items())]
    at = f"Confusion matrix at {run.point.coverage * 100:g}% coverage"
    return [
        Table("dial", "The dial in steps", _tenths(validation), [_SERIES, *figures], "Validation rows.", folded=True),
        Table("confusion", at, counts, given, "Test records, each counted once.", folded=True),
    ]


def _workload(review: Review, validation: pl.DataFrame, series: list[str], place: str) -> list[Block]:
    assumed = [name for name in _LINES if name.startswith("assumed") and name in validation]
    if not assumed:
        example = "'[[.9,.1,0],[.1,.8,.1],[0,.1,.9]]'"
        return [
            "To see hours of work against the cost of model and people together, give your own assumptions about "
            "reviewers: their minutes for a crash, and how they grade true O, BC and KA crashes.",
            Command(f"triage report {place} --minutes 4 --reviewer-confusion {example}"),
        ]
    stated = [f"a review takes {review.minutes:g} minutes"] if review.minutes else []
    if review.confusion:
        rows = (" / ".join(f"{share * 100:.3g}" for share in shares) for shares in review.confusion)
        graded = (f"{row} of 100 true {truth}" for truth, row in zip(CLASSES, rows, strict=True))
        stated.append(f"reviewers give O / BC / KA to {', '.join(graded)}")
    blocks: list[Block] = [Note(f"Assumptions, not measurements: {'; '.join(stated)}.")]
    effort = column("assumed_hours_per_1000" if review.minutes else "coverage")
    outcomes = {"assumed_system_cost": "Cost", "assumed_system_missed_ka": "Missed KA"} if review.confusion else {}
    blocks += [
        Chart(
            name,
            f"{what} of model and assumed reviewers together, on validation rows.",
            charts.curves(validation, effort, column(name), series),
        )
        for name, what in outcomes.items()
    ]
    tenths, shown = _tenths(validation), [_SERIES, *columns("coverage", *assumed)]
    note = "Validation rows. Every figure rests on the assumptions about reviewers."
    return [*blocks, Table("assumed_workload", "Work and cost with assumed reviewers", tenths, shown, note, True)]
