"""`triage serve`."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from triage.cli.console import say, say_json
from triage.cli.options import Encoding, Host, Json, Point, PublicUrl, Reading, RunFolder, Trust, read_options
from triage.errors import InputError

app = typer.Typer()


@app.command()
def serve(
    run: RunFolder,
    point: Point = None,
    folder: Annotated[
        Path | None, typer.Option(help="Where uploads, reviews and the log are kept; by default RUN.served.")
    ] = None,
    host: Host = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="By default 8643, or any free one.")] = None,
    public_url: PublicUrl = None,
    new_links: Annotated[bool, typer.Option("--new-links", help="Replace the page's link and the token.")] = False,
    trust: Trust = None,
    encoding: Encoding = None,
    reading: Reading = None,
    as_json: Json = False,
) -> None:
    """Open a page for the month's work, and score over HTTP.

    It runs until you press Ctrl-C.
    """
    # On a few records, handing work to Polars' threads costs a quarter of the time. A month's job gets them all.
    job_environment = dict(os.environ)
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    from filelock import FileLock, Timeout

    from triage.audit.folder import refuse_inside_sealed
    from triage.data.permissions import private_folder
    from triage.runs.run import Run
    from triage.serving.jobs import Jobs
    from triage.serving.months import Months
    from triage.serving.scoring import ScoringService
    from triage.serving.server import USUAL_PORT, Server
    from triage.serving.tokens import kept_tokens
    from triage.web import listening

    saved = Run(run, trust or ())
    chosen, origin = saved.point(None, point), saved.folder.origin.resolve()
    saved.scorer(chosen)
    home = (folder or origin.with_name(f"{origin.name}.served")).expanduser().resolve()
    refuse_inside_sealed(home / "months")
    if home.exists() and any(home.iterdir()) and not (home / "decisions").is_dir():
        raise InputError(f"{home} holds other files. Give --folder a new one.")
    listener, origins = listening.listen(host, port, public_url, USUAL_PORT)
    service = ScoringService(saved, chosen, private_folder(home) / "decisions", read_options(encoding, reading))
    try:
        with FileLock(home / "server.lock", blocking=False):
            tokens = kept_tokens(home, new_links)
            months = Months(home / "months")
            server = Server(service, months, Jobs(months, job_environment), tokens, origins)
            page, score = f"{origins[0]}/?token={tokens.analyst}", f"{origins[0]}/score"
            if as_json:
                say_json({"page": page, "score": score, "token": tokens.scoring, "folder": home} | service.about)
            else:
                say(f"The analyst's page. Keep this link private:\n  {page}")
                say(f"\nFor a records system: POST {score}\n  Authorization: Bearer {tokens.scoring}")
                say(f"\nEverything is kept in {home}. Stop with Ctrl-C.")
            sys.stdout.flush()
            gc.freeze()  # A full collection of all that is loaded would hold a request up for a tenth of a second.
            listening.serve(server, listener)
    except Timeout:
        raise InputError(f"Another server is using {home}. Stop it, or give this one its own --folder.") from None
