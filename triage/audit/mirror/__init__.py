"""Copy a sealed folder to MLflow, for browsing and comparing. The folder stays the record.

MLflow runs in a child process. It loads while the models fit, and its global state stays out of the caller's process.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from triage.audit.folder import SealedFolder, replace_file
from triage.audit.mirror.entry import entry_for
from triage.config import Tracking
from triage.errors import InputError

_STORE = "mlflow.db"
# These say how to reach a server that the config names. Every other MLflow variable is ignored.
_ACCESS = re.compile(r"MLFLOW_(TRACKING_(USERNAME|PASSWORD|TOKEN|AUTH|AWS_SIGV4|\w+_CERT_PATH)|S3_\w+)")
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")


class MirrorStatus(BaseModel):
    model_config = ConfigDict(frozen=True)

    state: Literal["mirrored", "failed", "disabled"]
    digest: str
    uri: str | None = None
    """Where the copy is, without any password. For the embedded store, `mlflow ui --backend-store-uri` takes it."""
    run_id: str | None = None
    reason: str | None = None


def mirror(folder: SealedFolder, tracking: Tracking) -> MirrorStatus:
    """Mirror a folder, unless it is there already. A failure of MLflow is returned, never raised."""
    with mirroring(tracking, folder.path.parent) as send:
        return send(folder)


@contextmanager
def mirroring(tracking: Tracking, parent: Path) -> Iterator[Callable[[SealedFolder], MirrorStatus]]:
    """Start MLflow now, and give a function that mirrors folders once they are sealed in `parent`."""
    if not tracking.enabled:
        yield lambda folder: MirrorStatus(state="disabled", digest=folder.digest)
        return
    parent = parent.resolve()
    uri = _USER_INFO.sub("", tracking.uri) if tracking.uri else f"sqlite:///{(parent / _STORE).as_posix()}"
    worker = _Worker(tracking, parent)

    def send(folder: SealedFolder) -> MirrorStatus:
        if not tracking.uri and folder.path.parent != parent:
            return mirror(folder, tracking)
        reply = worker.ask(entry_for(folder, narratives=tracking.narratives or not tracking.uri))
        status = MirrorStatus(
            state="mirrored" if "run_id" in reply else "failed", digest=folder.digest, uri=uri, **reply
        )
        with suppress(OSError, InputError):  # A folder on a read-only disk can still go to a server.
            replace_file(folder.beside("mirror.json"), status.model_dump_json(indent=2).encode())
        return status

    try:
        yield send
    finally:
        worker.stop()


class _Worker:
    """The child process: one line of JSON each way for each folder. It ends when its input closes."""

    def __init__(self, tracking: Tracking, parent: Path) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._failure = "MLflow's process ended early."
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=_environment(),
                umask=0o077 if os.name == "posix" else -1,
            )
            self._tell({"uri": tracking.uri, "store": str(parent / _STORE), "experiment": tracking.experiment})
        except OSError as error:
            self._failure = f"MLflow's process could not start: {error.strerror}."

    def ask(self, entry: dict[str, Any]) -> dict[str, str]:
        with suppress(OSError):
            self._tell(entry)
            if self._process and self._process.stdout and (line := self._process.stdout.readline()):
                return json.loads(_USER_INFO.sub("", line.decode()))
        return {"reason": self._failure}

    def stop(self) -> None:
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()

    def _tell(self, message: dict[str, Any]) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()


def _environment() -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if _ACCESS.fullmatch(name) or not name.startswith(("MLFLOW_", "_MLFLOW_", "OTEL_"))
    }
    return inherited | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    }
