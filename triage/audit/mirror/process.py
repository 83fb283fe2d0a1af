"""Starts MLflow in a child process, with its telemetry off and deaf to the caller's MLflow variables."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from subprocess import DEVNULL, PIPE, Popen
from threading import Timer
from typing import Any
from urllib.parse import quote

from triage.data.permissions import make_private, private_folder

STORE, ARTIFACTS = "mlflow.db", "mlflow-artifacts"
PATIENCE_SECONDS, SLOWEST_BYTES_PER_SECOND = 120, 250_000
USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
# These say how to reach a server that the config names. Every other MLflow variable is ignored.
_ACCESS = re.compile(r"MLFLOW_(TRACKING_(USERNAME|PASSWORD|TOKEN|AUTH|AWS_SIGV4|\w+_CERT_PATH)|S3_\w+)")
_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # Otherwise fetched from the web.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def start_python(arguments: list[str], home: Path | None, uri: str | None = None, output: int = PIPE) -> Popen[bytes]:
    """Start Python in `home`, making owner-only files. An address may hold a password, so it is never an argument."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if _ACCESS.fullmatch(name) or not name.startswith(("MLFLOW_", "_MLFLOW_", "OTEL_"))
    }
    # A relative address needs no escaping, whatever the folder is called.
    environment = inherited | _QUIET | {"MLFLOW_TRACKING_URI": uri or f"sqlite:///{STORE}"}
    command, umask = [sys.executable, "-P", *arguments], 0o077 if os.name == "posix" else -1
    return Popen(command, stdin=PIPE, stdout=output, stderr=DEVNULL, cwd=home, env=environment, umask=umask)


def artifact_root(folder: PurePath) -> str:
    """A folder as MLflow takes it. It refuses the file://server/share address of a Windows network drive."""
    if folder.drive.startswith("\\\\"):
        return quote(str(folder), safe="\\")
    return folder.as_uri()


def time_limit(folder: Path) -> float:
    """The seconds that MLflow may take to copy this folder's files, either way."""
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    return PATIENCE_SECONDS + size / SLOWEST_BYTES_PER_SECOND


@contextmanager
def worker(home: Path, uri: str | None = None) -> Iterator[Callable[..., dict[str, Any]]]:
    """Start `worker.py` for the server at `uri`, or else for the store in `home`.

    Gives a function that takes one request and the `seconds` to allow it, and returns the worker's `result` or the
    `reason` why there is none.
    """
    script = str(Path(__file__).with_name("worker.py"))
    is_new_store = not uri and not (home / STORE).exists()
    try:
        if uri:
            process = start_python([script], None, uri)
        else:
            process = start_python([script, STORE, ARTIFACTS, artifact_root(home.resolve() / ARTIFACTS)], home)
    except OSError as error:
        failure = {"reason": f"MLflow's process could not start: {error.strerror}"}
        yield lambda *request, seconds: failure
        return

    def ask(*request: Any, seconds: float) -> dict[str, Any]:
        if is_new_store:
            with suppress(OSError):  # The worker meets the same fault, and reports it.
                private_folder(home / ARTIFACTS)
        # Not the timeout of `communicate`, which on Windows does not cover writing to a child that is stuck.
        started = time.monotonic()
        (deadline := Timer(seconds, process.kill)).start()
        try:
            reply, _ = process.communicate(json.dumps(request).encode())
        finally:
            deadline.cancel()
        if is_new_store:
            with suppress(OSError):
                make_private(home / STORE)
        if process.returncode:
            is_late = time.monotonic() - started >= seconds
            return {"reason": f"it had not finished after {seconds:.0f} s" if is_late else "its process ended early"}
        return json.loads(USER_INFO.sub("", reply.decode().splitlines()[-1]))

    with process:
        try:
            yield ask
        finally:
            process.kill()
