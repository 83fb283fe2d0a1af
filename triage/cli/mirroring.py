"""`triage mirror` and `triage browse`, for MLflow's copies of runs."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from triage.cli.console import say
from triage.cli.options import RunFolder
from triage.errors import CheckFailed

app = typer.Typer()


@app.command()
def mirror(
    run: RunFolder,
    uri: Annotated[str | None, typer.Option(help="A tracking server; by default the store beside the run.")] = None,
) -> None:
    """Copy a sealed folder to MLflow, as a run does when it ends."""
    from triage.audit.mirror import mirror
    from triage.audit.mirror.copy import tracking_of
    from triage.audit.sealed import open_folder

    folder = open_folder(run)
    status = mirror(folder, tracking_of(folder, uri))
    if status.state == "failed":
        raise CheckFailed(f"MLflow failed: {status.reason}")
    say(f"Mirrored as MLflow run {status.run_id}.")


@app.command()
def browse(
    folder: Annotated[Path, typer.Argument(help="A folder of runs, or one run in it.")] = Path("audit_logs"),
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 5000,
) -> None:
    """Open MLflow's pages for a folder of runs.

    They are served to this machine alone, with telemetry off.
    """
    from triage.audit.mirror.browsing import serving

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the server never outlives this command.
    with suppress(KeyboardInterrupt), serving(folder, port) as (address, server):
        print(f"Open {address} in a browser. Ctrl+C stops it.", flush=True)
        server.wait()
