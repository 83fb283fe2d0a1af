"""`triage verify` and `triage mirror`."""

from typing import Annotated

import typer

from triage.cli.console import say, say_json
from triage.cli.options import Json, RunFolder
from triage.errors import CheckFailed

app = typer.Typer()


@app.command()
def verify(run: RunFolder, as_json: Json = False) -> None:
    """Check that a folder is exactly as it was sealed."""
    from triage.checks.verify import verify

    verification = verify(run)
    if as_json:
        say_json(verification)
    elif verification.ok:
        say(f"{verification.files} files match{' (synthetic)' * verification.synthetic}. Digest: {verification.digest}")
    else:
        say("\n".join(map(str, verification.problems)))
    raise typer.Exit(0 if verification.ok else 1)


@app.command()
def mirror(
    run: RunFolder,
    uri: Annotated[str | None, typer.Option(help="A tracking server; by default the store beside the run.")] = None,
) -> None:
    """Copy a sealed folder to MLflow, as a run does when it ends."""
    from triage.audit.mirror import mirror
    from triage.audit.sealed import open_folder
    from triage.config import Tracking

    status = mirror(open_folder(run), Tracking(uri=uri))
    if status.state == "failed":
        raise CheckFailed(f"MLflow failed: {status.reason}")
    say(f"Mirrored as MLflow run {status.run_id}.")
