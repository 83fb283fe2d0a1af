"""`triage score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from triage.cli.console import say, say_json, say_table
from triage.cli.options import Coverage, Encoding, Json, Point, Ray, Reading, RunFolder, Trust, read_options, takes_read
from triage.shell import quoted

if TYPE_CHECKING:
    from triage.scoring.batch import Batch

app = typer.Typer()


@app.command()
@takes_read
def score(
    run: RunFolder,
    file: Annotated[list[str], typer.Argument(help="The records to grade: tables, or their folder, zip or database.")],
    out: Annotated[Path, typer.Option(help="The .csv, .xlsx or .parquet file to write.")],
    coverage: Coverage = None,
    point: Point = None,
    sets: Annotated[
        float | None, typer.Option(metavar="CONFIDENCE", help="Add conformal sets of adjacent levels, such as 0.9.")
    ] = None,
    ray: Ray = None,
    batch_size: Annotated[int | None, typer.Option(help="Records for each task. It changes no result.")] = None,
    lost: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Defer the records whose decision hangs on this column.")
    ] = None,
    accept: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="This column is right, though unlike the run's.")
    ] = None,
    trust: Trust = None,
    encoding: Encoding = None,
    reading: Reading = None,
    as_json: Json = False,
) -> None:
    """Grade new records with a saved run.

    It marks those that a person should look at. If it is stopped, the same command carries on from there.
    """
    from triage.runs.run import Run
    from triage.scoring.job import score_file

    saved, read = Run(run, trust or ()), read_options(encoding, reading)
    batch = score_file(
        saved,
        saved.point(coverage, point),
        file,
        out,
        read,
        sets=sets,
        ray=ray,
        batch_size=batch_size,
        lost=lost or (),
        accept=accept or (),
    )
    if as_json:
        about = {"out": str(out), "digest": batch.digest, "run": batch.run_digest, "synthetic": batch.synthetic}
        say_json(about | batch.facts.model_dump())
    else:
        _describe(batch)


def _describe(batch: "Batch") -> None:
    facts, drift = batch.facts, batch.facts.drift
    say(f"Graded {facts.records:,} records into {batch.path}; {facts.deferred:,} are deferred.")
    say(f"Coverage: {drift.achieved_coverage:.1%} achieved, {drift.promised_coverage:.1%} promised.")
    if facts.stated_outcome:
        say(f"Deferred for stating a severe injury or a death, and reviewed first: {facts.stated_outcome:,}.")
    if facts.lost_input:
        say(f"Deferred for a lost input, which the column `reason` names: {facts.lost_input:,}.")
    if drift.unseen:
        rows = [(found.field, f"{found.records:,}", ", ".join(found.examples)) for found in drift.unseen]
        say_table("Values unseen in training", ["Column", "Records", "Such as"], rows)
    say()
    for warning in [*facts.warnings, *drift.warnings]:
        say(f"Warning: {warning}")
    if batch.synthetic:
        say("The model was trained on SYNTHETIC data, so these grades mean nothing for real crashes.")
    if facts.deferred:
        say(f"To review the deferred records: triage review serve {quoted(batch.path)}")
