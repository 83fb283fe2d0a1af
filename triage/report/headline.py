"""The top of a run's report: what its decisions do, beside what no model would, for a reader who has to act."""

import polars as pl

from triage.evaluation.findings import FEW_RECORDS
from triage.evaluation.headline import LINES
from triage.report.frame import Block, Column, Note, Table, show
from triage.report.record import RunRecord
from triage.severity import KA


def answer(run: RunRecord) -> str:
    row = run.headline
    deferred = 1000 * (1 - row["achieved_coverage"])
    workload = f"At {run.point.coverage * 100:g}% coverage, {deferred:,.0f} of 1,000 crashes go to people"
    missed_records = row["n_KA_as_O"] + row["n_KA_as_BC"]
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
    without = 100 * run.beside_no_model.figures(run.beside_no_model.no_model)["missed_ka"]
    return (
        f"{workload}, and {missed:.{0 if missed >= 1.5 else 1}f} of every 100 severe ones are missed. "
        f"With no model, {without:.0f} would be."
    )


def opening(run: RunRecord) -> list[Block]:
    headline = run.beside_no_model
    ours, no_model = headline.figures(headline.ours), headline.figures(headline.no_model)
    lines = pl.DataFrame(
        {"line": label, "ours": show(ours[name], form), "no_model": show(no_model[name], form)}
        for name, (label, form) in LINES.items()
    )
    shown = [Column("line", "Figure"), Column("ours", "This run"), Column("no_model", "No model")]
    blocks: list[Block] = [
        "Crashes are graded O (no injury), BC (minor) or KA (severe or fatal). Coverage is the share that the model "
        "aims to grade alone. A missed crash is severe, graded too low, and seen by nobody.",
        Table("headline", caption(run), lines, shown, headline.no_model_meaning),
    ]
    if misses := missed_sentence(run):
        blocks.append(misses)
    if warnings := [*headline.cautions(), *run.findings.warnings]:
        blocks.append(Note(" ".join(warnings)))
    return blocks


def caption(run: RunRecord) -> str:
    counted = f"Of {run.headline['records']:,} test crashes, {run.beside_no_model.severe:,.0f} severe (KA)"
    return f"{counted}, weighted by {run.config.data.weight}" if run.config.data.weight else counted


def missed_sentence(run: RunRecord) -> str:
    """Empty where the test rows hold no severe crash."""
    row, severe = run.headline, run.beside_no_model.ours[KA]
    if row["missed_ka"] is None:
        return ""
    missed, low, high = (show(row[f"missed_ka{end}"], ".1%") for end in ("", "_low", "_high"))
    sentence = f"Missed KA: {missed}, with a 95% interval of {low} to {high}."
    if severe[:KA].any():
        sentence += f" Of the {severe[:KA].sum():,.0f} missed, {severe[0]:,.0f} were graded O."
    return sentence
