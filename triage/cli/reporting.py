"""`triage report` and `triage compare`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.console import nearby, say, say_json, say_table, synthetic_mark
from triage.cli.options import Json, Minutes, ReviewerConfusion, RunFolder, parsed_confusion

app = typer.Typer()

_OUT = "A folder for the page, tables and figures, or FILE.html for the page alone"


@app.command()
def report(
    run: RunFolder,
    out: Annotated[Path | None, typer.Option(help=f"{_OUT}. By default RUN.report.")] = None,
    minutes: Minutes = None,
    reviewer_confusion: ReviewerConfusion = None,
    as_json: Json = False,
) -> None:
    """Write a run's report, with tables and figures for a paper.

    The tables come as CSV, Markdown and LaTeX, and the figures as SVG and PDF.
    """
    from triage.report.rebuild import rebuild
    from triage.runs.run import Run

    saved = Run(run)
    page, *paper = rebuild(saved, out, saved.plan.reviewers(minutes, parsed_confusion(reviewer_confusion)))
    synthetic = saved.plan.data.synthetic
    if as_json:
        say_json({"report": page, "files": paper, "digest": saved.digest, "synthetic": synthetic})
        return
    say(f"Report{synthetic_mark(synthetic)}: {nearby(page)}")
    if paper:
        say(f"For a paper: {len(paper)} files in {nearby(page.parent)}. Start with methods.md.")


@app.command()
def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Two runs or more; the first is the one to beat.")
    ],
    out: Annotated[Path | None, typer.Option(help=f"{_OUT}.")] = None,
    as_json: Json = False,
) -> None:
    """Set runs side by side.

    It shows what differs in config and data, and paired differences on the test records that they share.
    """
    from triage.report import comparison
    from triage.report.page import SYNTHETIC, Table
    from triage.report.publish import publish
    from triage.runs.run import Run

    found = comparison.compare([Run(run) for run in runs])
    page = found.page()
    written = publish(page, out)[0] if out else None
    if as_json:
        tables = {name: getattr(found, name).to_dicts() for name in ("runs", "config", "data", "paired")}
        say_json(
            tables | {"verdicts": found.verdicts, "notes": found.notes, "synthetic": page.synthetic, "report": written}
        )
        return
    if page.synthetic:
        say(SYNTHETIC)
    say("\n".join([page.answer, *found.verdicts, *found.notes]))
    for table in page.blocks(Table):
        grid = table.grid
        # There are more figures than runs, so they fit a terminal better as rows.
        header, *rows = zip(*grid, strict=True) if any(table.numeric) else grid
        say_table(f"{table.caption}. {table.note}".strip(), header, rows)
    if written:
        say(f"\nReport: {written}")
