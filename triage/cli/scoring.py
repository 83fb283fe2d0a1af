"""`triage score`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.console import say, say_json
from triage.cli.options import Encoding, Json, Reading, RunFolder, Trust, read_options

app = typer.Typer()


@app.command()
def score(
    run: RunFolder,
    file: Annotated[Path, typer.Argument(help="The records to grade.")],
    out: Annotated[Path, typer.Option(help="The .csv or .parquet file to write.")],
    coverage: Annotated[float | None, typer.Option(help="Use the threshold stored for this coverage.")] = None,
    point: Annotated[Path | None, typer.Option(help="Use an operating point from `triage choose`.")] = None,
    trust: Trust = None,
    encoding: Encoding = None,
    reading: Reading = None,
    as_json: Json = False,
) -> None:
    """Grade new records with a saved run, and mark those that a person should look at."""
    from triage.scoring.batch import score_file
    from triage.scoring.saved import SavedRun

    saved = SavedRun(run, trust or ())
    scored = score_file(saved.scorer(saved.point(coverage, point)), file, out, read_options(encoding, reading))
    synthetic = saved.config.data.synthetic
    if as_json:
        say_json({"out": str(out), "records": scored.records, "deferred": scored.deferred, "synthetic": synthetic})
    else:
        say(f"Graded {scored.records:,} records into {out}; {scored.deferred:,} are deferred.")
        if synthetic:
            say("The model was trained on SYNTHETIC data, so these grades mean nothing for real crashes.")
