"""The top of a run's report: what its decisions do, beside what no model would, for a reader who has to act."""

import polars as pl

from triage.config import Review
from triage.evaluation.findings import FEW_RECORDS
from triage.evaluation.headline import LINES
from triage.evaluation.intervals import FEWEST_GROUPS
from triage.report import rows
from triage.report.background import about_test_records
from triage.report.labels import scale_key
from triage.report.page import Block, Bullets, Column, Note, Table, show
from triage.runs.run import Run

FEW_GROUPS = 10
_COST = "Cost prices each mistake by this run's cost matrix, and averages over the automatic grades."


def answer(run: Run) -> str:
    return f"{run.findings.outcome_warning} {_answer(run)}".lstrip()


def _answer(run: Run) -> str:
    row = rows.at_point(run)
    deferred = 1000 * (1 - row["achieved_coverage"])
    coverage = f"At {run.default_point.coverage * 100:g}% coverage"
    if _misses_its_aim(run):
        coverage = f"With {row['achieved_coverage']:.0%} graded automatically"
    workload = f"{coverage}, {deferred:,.0f} of 1,000 crashes go to people"
    mild, severe = run.scale.levels[: run.scale.severe], run.scale.levels[run.scale.severe :]
    missed_records = sum(row[f"n_{truth}_as_{grade}"] for truth in severe for grade in mild)
    if row["missed_ka"] is None:
        return f"{workload}. How many severe ones are missed is undefined: the test rows hold none."
    if row["ka_records"] < FEW_RECORDS:
        return (
            f"{workload}. The test rows hold too few severe crashes to say how many would be missed: "
            f"{missed_records} of {row['ka_records']} here."
        )
    if not missed_records:
        return f"{workload}, and none of the {row['ka_records']:,} severe ones tested was missed."
    missed = 100 * row["missed_ka"]
    headline = rows.beside_no_model(run)
    without = 100 * headline.figures(headline.no_model)["missed_ka"]
    return (
        f"{workload}, and {missed:.{0 if missed >= 1.5 else 1}f} of every 100 severe ones are missed. "
        f"With no model, {without:.0f} would be."
    )


def opening(run: Run, review: Review) -> list[Block]:
    """All that a director needs, short enough to print on one sheet."""
    headline = rows.beside_no_model(run)
    ours, no_model = headline.figures(headline.ours), headline.figures(headline.no_model)
    lines = pl.DataFrame(
        {"line": label, "ours": show(ours[name], form), "no_model": show(no_model[name], form)}
        for name, (label, form) in LINES.items()
    )
    shown = [Column("line", "Figure"), Column("ours", "This run"), Column("no_model", "No model")]
    blocks: list[Block] = [
        f"{scale_key(run.scale)} Coverage is the share that the model aims to grade alone. "
        "A missed crash is severe, graded too low, and seen by nobody.",
        Table("headline", caption(run), lines, shown, f"{headline.no_model_meaning} {_COST}"),
    ]
    if misses := missed_sentence(run):
        blocks.append(misses)
    if warnings := [*headline.cautions(), *cautions(run), *run.findings.warnings]:
        blocks.append(Note(" ".join(warnings)))
    return [*blocks, "Before you act on this:", Bullets(_before_acting(run, review))]


def cautions(run: Run) -> list[str]:
    """Where the figures are not what the config would lead a reader to expect."""
    found, aim = [], run.default_point.coverage
    if _misses_its_aim(run):
        found.append(
            f"The aim was to grade {aim:.0%} automatically, but the test crashes reach "
            f"{rows.at_point(run)['achieved_coverage']:.0%}. Crashes of equal risk stay together, those without "
            "probabilities always go to people, and test crashes can differ from those that set the threshold."
        )
    if column := run.plan.data.cluster or (run.plan.split.column if run.plan.split.by == "group" else None):
        for part in ("test", "validation"):
            groups = run.forecast(run.key).part(part)["unit"].n_unique()
            counted = f"The {part} rows come from {groups} {'group' if groups == 1 else 'groups'} of {column}"
            if groups < FEWEST_GROUPS:
                found.append(
                    f"{counted}, too few to tell what chance could do, so their intervals "
                    "are undefined. Group by a column with more values, or split by time."
                )
            elif groups < FEW_GROUPS:
                found.append(f"{counted}, so their intervals may be too narrow.")
    return found


def _misses_its_aim(run: Run) -> bool:
    """Validation rows set the threshold, so they meet the aim unless risks are tied or blank. Test rows wander."""
    aim = run.default_point.coverage
    on_validation = abs(rows.on_validation(run)["achieved_coverage"][0] - aim)
    on_test = abs(rows.at_point(run)["achieved_coverage"] - aim)
    return on_validation > 0.02 or on_test > 0.1


def _before_acting(run: Run, review: Review) -> list[str]:
    workload = "The next section shows what more or less review would buy, and how to adopt a point."
    if review.minutes:
        hours = 1000 * (1 - rows.at_point(run)["achieved_coverage"]) * review.minutes / 60
        effort = f"At an assumed {review.minutes:g} minutes each, review takes {hours:.1f} hours for 1,000 crashes."
        workload = f"{effort} {workload}"
    return [
        f"{run.findings.population} {about_test_records(run)}",
        "A severe crash that goes to people counts as caught, though reviewers make mistakes too.",
        workload,
    ]


def caption(run: Run) -> str:
    records, severe = rows.at_point(run)["records"], rows.beside_no_model(run).severe
    counted = f"Of {records:,} test crashes, {severe:,.0f} severe ({run.scale.severe_name})"
    return f"{counted}, weighted by {run.plan.data.weight}" if run.plan.data.weight else counted


def missed_sentence(run: Run) -> str:
    """Empty where the test rows hold no severe crash."""
    row, headline, cut = rows.at_point(run), rows.beside_no_model(run), run.scale.severe
    as_each = headline.ours[cut:, :cut].sum(axis=0)
    if row["missed_ka"] is None:
        return ""
    missed, low, high = (show(row[f"missed_ka{end}"], ".1%") for end in ("", "_low", "_high"))
    interval = "no interval" if row["missed_ka_low"] is None else f"a 95% interval of {low} to {high}"
    form = ",.1f" if run.plan.data.weight else ",.0f"
    counted = f"{as_each.sum():{form}} of {headline.severe:{form}}"
    sentence = f"Missed {run.scale.severe_name}: {counted}, or {missed}, with {interval}."
    if cut > 1 and as_each.any():
        sentence += f" The model graded {as_each[0]:{form}} of those {run.scale.levels[0]}."
    return sentence
