"""MLflow's own pages for an embedded store, served to this machine alone."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

from triage.audit.mirror.process import STORE, start_python, worker
from triage.errors import CheckFailed, InputError, missing_extra

HOST = "127.0.0.1"
_SECONDS_TO_START, _SECONDS_TO_STOP = 180, 30
_SECONDS_TO_OPEN = 3600  # A large store that has moved is logged anew first.


@contextmanager
def serving(place: Path, port: int) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Serve the store in this folder, or beside this run. Gives the address once it answers."""
    if not any(metadata.distributions(name="mlflow")):  # mlflow-skinny writes the store, but has no pages.
        raise missing_extra("MLflow's web interface", "mlflow")
    place = place.expanduser().resolve()
    home = next((home for home in (place, place.parent) if (home / STORE).is_file()), None)
    if home is None:
        raise InputError(f"There is no {STORE} in or beside {place}. Make one with `triage mirror RUN`.")
    try:
        with socket.create_server((HOST, port)) as probe:
            port = probe.getsockname()[1]
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from error
    with worker(home) as ask:
        page = ask("latest_page", seconds=_SECONDS_TO_OPEN)
    if reason := page.get("reason"):
        raise InputError(f"{home / STORE} cannot be used: {reason}. Move it away, and `triage mirror` each run.")
    command = f"mlflow server --backend-store-uri=sqlite:///{STORE} --host={HOST} --port={port} --workers=1"
    with start_python(["-m", *command.split(), "--no-serve-artifacts"], home, output=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise CheckFailed(f"MLflow did not start. To see why, run `{command}` in {home}.")
                time.sleep(0.2)
            yield f"http://{HOST}:{port}/{page['result']}", server
        finally:
            server.terminate()
            # MLflow's own process ends before the one that listens.
            deadline = time.monotonic() + _SECONDS_TO_STOP
            while _answers(port) and time.monotonic() < deadline:
                time.sleep(0.1)


def _answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False
