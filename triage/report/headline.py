"""The top of a run's report: what its decisions do, beside what no model would, for a reader who has to act."""

import polars as pl

from triage.evaluation.findings import FEW_RECORDS
from triage.evaluation.headline import LINES
from triage.report import rows
from triage.report.page import Block, Column, Note, Table, show
from triage.runs.run import Run


def answer(run: Run) -> str:
    row = rows.at_point(run)
    deferred = 1000 * (1 - row["achieved_coverage"])
    workload = f"At {run.default_point.coverage * 100:g}% coverage, {deferred:,.0f} of 1,000 crashes go to people"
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


def opening(run: Run) -> list[Block]:
    headline = rows.beside_no_model(run)
    ours, no_model = headline.figures(headline.ours), headline.figures(headline.no_model)
    lines = pl.DataFrame(
        {"line": label, "ours": show(ours[name], form), "no_model": show(no_model[name], form)}
        for name, (label, form) in LINES.items()
    )
    shown = [Column("line", "Figure"), Column("ours", "This run"), Column("no_model", "No model")]
    blocks: list[Block] = [
        f"Crashes are graded {run.scale.describe()}. Severe, or KA in the name of a figure, means "
        f"{' or '.join(run.scale.levels[run.scale.severe :])}. Coverage is the share that the model aims to "
        "grade alone. A missed crash is severe, graded too low, and seen by nobody.",
        Table("headline", caption(run), lines, shown, headline.no_model_meaning),
    ]
    if misses := missed_sentence(run):
        blocks.append(misses)
    if warnings := [*headline.cautions(), *run.findings.warnings]:
        blocks.append(Note(" ".join(warnings)))
    return blocks


def caption(run: Run) -> str:
    records, severe = rows.at_point(run)["records"], rows.beside_no_model(run).severe
    counted = f"Of {records:,} test crashes, {severe:,.0f} severe ({run.scale.severe_name})"
    return f"{counted}, weighted by {run.plan.data.weight}" if run.plan.data.weight else counted


def missed_sentence(run: Run) -> str:
    """Empty where the test rows hold no severe crash."""
    row, cut = rows.at_point(run), run.scale.severe
    as_each = rows.beside_no_model(run).ours[cut:, :cut].sum(axis=0)
    if row["missed_ka"] is None:
        return ""
    missed, low, high = (show(row[f"missed_ka{end}"], ".1%") for end in ("", "_low", "_high"))
    sentence = f"Missed {run.scale.severe_name}: {missed}, with a 95% interval of {low} to {high}."
    if cut > 1 and as_each.any():
        sentence += f" Of the {as_each.sum():,.0f} missed, {as_each[0]:,.0f} were graded {run.scale.levels[0]}."
    return sentence
