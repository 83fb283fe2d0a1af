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
from typing import Any, Self
from urllib.parse import quote

from triage.data.permissions import make_private, private_folder

STORE, ARTIFACTS = "mlflow.db", "mlflow-artifacts"
_SCRIPT = Path(__file__).with_name("worker.py")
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


class Worker:
    """`worker.py` for the server at `uri`, or else for an embedded store. It starts loading MLflow at once."""

    def __init__(self, uri: str | None = None) -> None:
        self.uri, self.process, self.failure = uri, None, ""
        self.new_store_in: Path | None = None
        try:
            self.process = start_python([str(_SCRIPT), *([] if uri else [STORE, ARTIFACTS])], None, uri)
        except OSError as error:
            self.failure = f"MLflow's process could not start: {error.strerror}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.process:
            with suppress(BrokenPipeError), self.process:
                self.process.kill()

    def open(self, home: Path) -> None:
        """Have it open the embedded store in this folder, or create one. Until now it has written nothing."""
        if self.uri or not (self.process and self.process.stdin):
            return
        self.new_store_in = None if (home / STORE).exists() else home
        place = [str(home.resolve()), artifact_root(home.resolve() / ARTIFACTS)]
        with suppress(OSError):  # It has ended already, which `ask` reports.
            self.process.stdin.write(json.dumps(place).encode() + b"\n")
            self.process.stdin.flush()

    def ask(self, *request: Any, seconds: float) -> dict[str, Any]:
        """The `result` of its one request, or the `reason` why there is none after so many `seconds`."""
        if self.process is None:
            return {"reason": self.failure}
        if self.new_store_in:
            with suppress(OSError):  # The worker meets the same fault, and reports it.
                private_folder(self.new_store_in / ARTIFACTS)
        # Not the timeout of `communicate`, which on Windows does not cover writing to a child that is stuck.
        started = time.monotonic()
        (deadline := Timer(seconds, self.process.kill)).start()
        try:
            reply, _ = self.process.communicate(json.dumps(request).encode())
        finally:
            deadline.cancel()
        if self.new_store_in:
            with suppress(OSError):
                make_private(self.new_store_in / STORE)
        if self.process.returncode:
            is_late = time.monotonic() - started >= seconds
            return {"reason": f"it had not finished after {seconds:.0f} s" if is_late else "its process ended early"}
        return json.loads(USER_INFO.sub("", reply.decode().splitlines()[-1]))


@contextmanager
def worker(home: Path, uri: str | None = None) -> Iterator[Callable[..., dict[str, Any]]]:
    """Gives the `ask` of a worker for the server at `uri`, or else for the store in `home`."""
    with Worker(uri) as started:
        started.open(home)
        yield started.ask
