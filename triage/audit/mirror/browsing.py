"""MLflow's own pages for an embedded store, served to this machine alone."""

import os
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from triage.audit.mirror.process import STORE, quiet_environment
from triage.audit.mirror.worker import VIEW, follow_move
from triage.errors import CheckFailed, InputError

HOST = "127.0.0.1"
_SECONDS_TO_START, _SECONDS_TO_STOP = 180, 30


@contextmanager
def serving(place: Path, port: int) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Serve the store in this folder, or beside this run. Gives the address once it answers."""
    place = place.expanduser().resolve()
    store = next((home / STORE for home in (place, place.parent) if (home / STORE).is_file()), None)
    if store is None:
        raise InputError(f"There is no {STORE} in or beside {place}. Make one with `triage mirror RUN`.")
    try:
        with socket.create_server((HOST, port)) as probe:
            port = probe.getsockname()[1]
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from error
    try:
        follow_move(store)
    except sqlite3.Error as error:
        raise InputError(f"{store} cannot be used: {error}. Move it away, and `triage mirror` each run.") from error
    command = [sys.executable, "-P", "-m", "mlflow", "server", f"--backend-store-uri=sqlite:///{STORE}"]
    command += [f"--host={HOST}", f"--port={port}", "--workers=1", "--no-serve-artifacts"]
    environment = quiet_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet, umask = subprocess.DEVNULL, 0o077 if os.name == "posix" else -1
    with subprocess.Popen(
        command, cwd=store.parent, env=environment, stdout=quiet, stderr=quiet, umask=umask
    ) as server:
        try:
            _wait_for(server, port)
            yield f"http://{HOST}:{port}/{_latest_runs(store)}", server
        finally:
            server.terminate()
            # MLflow's own process ends before the one that listens.
            deadline = time.monotonic() + _SECONDS_TO_STOP
            while _answers(port) and time.monotonic() < deadline:
                time.sleep(0.1)


def _latest_runs(store: Path) -> str:
    """The page that compares the runs of the experiment last written to."""
    with closing(sqlite3.connect(store, timeout=30)) as database:
        latest = database.execute("SELECT experiment_id FROM runs ORDER BY start_time DESC LIMIT 1").fetchone()
    return f"#/experiments/{latest[0]}/runs?viewStateShareKey={VIEW}&workflowType=machine_learning" if latest else ""


def _answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


def _wait_for(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while server.poll() is None and time.monotonic() < deadline:
        if _answers(port):
            return
        time.sleep(0.2)
    raise CheckFailed(f"MLflow did not start. To see why, run `{' '.join(map(str, server.args))}` beside the store.")  # type: ignore[arg-type]
