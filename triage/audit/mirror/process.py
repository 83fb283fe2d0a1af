"""Starts MLflow in a child process, with its telemetry off and deaf to the caller's MLflow variables."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from triage.config import Tracking

STORE = "mlflow.db"
# These say how to reach a server that the config names. Every other MLflow variable is ignored.
_ACCESS = re.compile(r"MLFLOW_(TRACKING_(USERNAME|PASSWORD|TOKEN|AUTH|AWS_SIGV4|\w+_CERT_PATH)|S3_\w+)")
USER_INFO = re.compile(r"(?<=://)[^/\s]*@")


class Worker:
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
                env=quiet_environment(),
                umask=0o077 if os.name == "posix" else -1,
            )
            self._tell({"uri": tracking.uri, "store": str(parent / STORE), "experiment": tracking.experiment})
        except OSError as error:
            self._failure = f"MLflow's process could not start: {error.strerror}."

    def ask(self, entry: dict[str, Any]) -> dict[str, Any]:
        with suppress(OSError):
            self._tell(entry)
            if self._process and self._process.stdout and (line := self._process.stdout.readline()):
                return json.loads(USER_INFO.sub("", line.decode()))
        return {"reason": self._failure}

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()

    def _tell(self, message: dict[str, Any]) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()


def quiet_environment() -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if _ACCESS.fullmatch(name) or not name.startswith(("MLFLOW_", "_MLFLOW_", "OTEL_"))
    }
    return inherited | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",  # Otherwise fetched from the web.
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    }
