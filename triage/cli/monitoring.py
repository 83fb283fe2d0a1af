"""`triage history` and `triage retrain`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from triage.cli.console import nearby, say, say_json, say_table, with_interval
from triage.cli.counting import Batches, MovedFiles, MovedRuns
from triage.cli.options import Json, NewFolder, RunFolder, Trust
from triage.shell import quoted

app = typer.Typer()


@app.command()
def history(
    batches: Batches,
    out: Annotated[Path, typer.Option(help="An .html file, or a folder for the page and its tables.")],
    run: MovedRuns = None,
) -> None:
    """Show batch after batch on one page.

    The page follows workload, coverage, drift, missed severe crashes and counts.
    """
    from triage.history import history_page
    from triage.report.publish import publish

    page = history_page(batches, runs=run or ())
    say(page.answer)
    say(f"Wrote {publish(page, out)[0]}.")


@app.command()
def retrain(
    run: RunFolder,
    batches: Batches,
    out: NewFolder = None,
    data: MovedFiles = None,
    trust: Trust = None,
    as_json: Json = False,
) -> None:
    """Fit a run again with what reviewers graded.

    It then says whether to replace the run or keep it.
    """
    from triage import retraining
    from triage.runs.run import Run

    verdict = retraining.retrain(Run(run, trust or ()), batches, out, data or ())
    if as_json:
        say_json(asdict(verdict))
        return
    say(f"Added {verdict.added:,} reviewed records to the training rows, and sealed {nearby(verdict.run)}.")
    if verdict.passed_over:
        say(f"Passed over {verdict.passed_over:,} that the run already has, or that copy a held-out record.")
    say_table(
        f"Retrained less current, on the same {verdict.differences['records']:,} test records (lower is better)",
        ["", "Difference [95% interval]"],
        [
            (words.capitalize(), with_interval(verdict.differences, f"{name}_difference", "+.4f"))
            for name, words in retraining.FIGURES.items()
        ],
    )
    say(f"\n{'REPLACE' if verdict.replace else 'KEEP'} {run.name}. {verdict.reason}")
    if verdict.replace:
        say(f"An operating point belongs to one run, so choose yours again: triage choose {quoted(verdict.run)}")
