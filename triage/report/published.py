"""The section that sets a run beside the published rule, and shows the trade that the rule makes."""

from typing import Any

import polars as pl

from triage.config import Review
from triage.report import rows
from triage.report.counts import out_of, with_counts
from triage.report.labels import against_chance, column, columns, difference, reviewer_options
from triage.report.page import Block, Column, Command, PageSection, Table, show
from triage.report.performance import DECISIONS, PAIRED
from triage.runs.run import Run


def against_published(run: Run, review: Review, place: str) -> PageSection:
    comparison = _with_counts(run.figures("comparison"), run)
    baseline = run.figures("frontier", policy="published")["predictor"][0]
    blocks: list[Block] = [
        "The published rule, that of Chhetri, Baitullah and Das (2026), takes the likeliest grade of a class-balanced "
        f"model and defers the least confident crashes. Here it decides from {baseline}, and is made to defer exactly "
        "as many test crashes as this run does.",
        *_verdict(comparison.filter(coverage=run.default_point.coverage).row(0, named=True)),
        *_tables("comparison", comparison, ""),
        Table(
            "comparison_flags",
            "KA flags, and misses with as many crashes reviewed or flagged",
            comparison,
            [
                column("coverage"),
                *_both("flagged", "ka_precision"),
                column("missed_ka", "_equal_attention", "{}, as many reviewed or flagged"),
                column("missed_ka", "_published", "{}, published"),
            ],
            "Test rows. For its misses here, this run reviews just enough crashes that its reviews and flags together "
            "equal the rule's.",
        ),
    ]
    if len(repeated := run.figures("comparison_summary")):
        blocks += _tables("comparison_splits", repeated, f", over {run.plan.split.repeats} splits")
    return PageSection("Against the published rule", blocks + _penalties(run, review, place))


def _with_counts(comparison: pl.DataFrame, run: Run) -> pl.DataFrame:
    records, severe = rows.at_point(run)["records"], rows.beside_no_model(run).severe
    denominators: dict[str, float | pl.Expr] = {"achieved_coverage": records, "missed_ka_equal_attention": severe}
    for side in ("", "_published"):
        denominators |= {
            f"missed_ka{side}": severe,
            f"false_ka{side}": records - severe,
            f"flagged{side}": records,
            f"ka_precision{side}": records * pl.col(f"flagged{side}"),
        }
    return out_of(comparison, **denominators)


def _both(*figures: str) -> list[Column]:
    return [side for name in figures for side in (column(name), column(name, "_published", "{}, published"))]


def _tables(name: str, table: pl.DataFrame, scope: str) -> list[Block]:
    shown = [*columns("coverage", "achieved_coverage"), *_both("missed_ka", "false_ka", "cost")]
    gaps = [difference(figure, "_difference") for figure in DECISIONS]
    note = "Test rows. Δ is this run less the published rule, in points for shares."
    if table["missed_ka_difference_low"].count():
        note += f" {PAIRED}"
    return [
        Table(name, f"Both rules at equal workload{scope}", table, shown),
        Table(f"{name}_differences", f"Paired differences{scope}", table, [column("coverage"), *gaps], note),
    ]


def _verdict(row: dict[str, Any]) -> list[Block]:
    if row["missed_ka"] is None:
        return []

    def share(name: str) -> str:
        return show(row[name], ".1%")

    verdict = against_chance(row["missed_ka_difference_low"], row["missed_ka_difference_high"], row["mcnemar_p"])
    chance = f", {verdict}" if row["missed_ka_difference"] else ""
    return [
        f"With the same reviews it misses {share('missed_ka_published')} of severe crashes, against "
        f"{share('missed_ka')} here{chance}. It flags {share('flagged_published')} of all crashes as KA, against "
        f"{share('flagged')} here, and its mean cost is {show(row['cost_published'], '.2f')}, against "
        f"{show(row['cost'], '.2f')}. A flag that is usually wrong needs a person too: with as many crashes reviewed "
        f"or flagged, this run misses {share('missed_ka_equal_attention')}."
    ]


def _penalties(run: Run, review: Review, place: str) -> list[Block]:
    sweep = run.figures("penalties", part="validation")
    prose = (
        "A penalty on missing a severe crash makes the same trade as that rule. The higher it is, the fewer are missed "
        "without more reviews. More crashes are then flagged KA unseen, and fewer of those flags are right."
    )
    if not sweep["chosen"].any():
        own = rows.on_validation(run).with_columns(penalty=None, chosen=True)
        prose += " This run decides without one, and a penalty would replace its policy."
        if not (sweep["missed_ka"] < own["missed_ka"]).any():
            prose += " No penalty below would miss fewer than it does."
        sweep = pl.concat([own, sweep], how="diagonal_relaxed")
    point = f"--coverage {run.default_point.coverage:g} --penalty {run.plan.cost.max():g}"
    shown = [Column("penalty", "Penalty", "g", missing="none"), Column("chosen", "In use")]
    shown += columns("achieved_coverage", "missed_ka", "flagged", "ka_precision", "accuracy", "cost")
    return [
        prose,
        Table(
            "penalties",
            f"Buying fewer misses with more flags, at {run.default_point.coverage:.0%} coverage",
            with_counts(sweep, run.scale),
            shown,
            "Validation rows. The penalty steers decisions; cost is always counted with the run's own matrix.",
        ),
        "To adopt a row, give its penalty:",
        Command(f"triage choose {place} {point}{reviewer_options(review)}"),
    ]
