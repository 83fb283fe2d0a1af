"""Starts MLflow in a child process, with its telemetry off and deaf to the caller's MLflow variables."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

STORE = "mlflow.db"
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


@contextmanager
def worker(home: Path, uri: str | None = None) -> Iterator[Callable[..., dict[str, Any]]]:
    """Start `worker.py` for the server at `uri`, or else for the store in `home`.

    Gives a function that takes one request, and returns the worker's `result` or the `reason` why there is none.
    """
    script = str(Path(__file__).with_name("worker.py"))
    try:
        process = start_python([script], None, uri) if uri else start_python([script, STORE], home)
    except OSError as error:
        failure = {"reason": f"MLflow's process could not start: {error.strerror}."}
        yield lambda *request: failure
        return

    def ask(*request: Any) -> dict[str, Any]:
        reply, _ = process.communicate(json.dumps(request).encode())
        if process.returncode:
            return {"reason": "MLflow's process ended early."}
        return json.loads(USER_INFO.sub("", reply.decode().splitlines()[-1]))

    with process:
        try:
            yield ask
        finally:
            process.kill()
