import json
import subprocess
import sys

import polars as pl
import pytest

from triage.review import create_queue
from triage.review.question import severity_question
from triage.severity import DEFAULT_SCALE

SEVERITY = severity_question(DEFAULT_SCALE)


@pytest.fixture
def queue_of(tmp_path_factory):
    """Makes a queue of so many records, or of these ids."""

    def make(ids, question=SEVERITY, columns=None, **options):
        ids = [f"r{number}" for number in range(ids)] if isinstance(ids, int) else ids
        given = {"record_id": ids, "narrative": [f"Story of {name}." for name in ids], "suggestion": ["KA"] * len(ids)}
        records = pl.DataFrame(given | (columns or {}))
        return create_queue(tmp_path_factory.mktemp("queues") / "queue", question, records, **options)

    return make


@pytest.fixture
def served():
    """Starts `triage review serve` on a free loopback port, and gives each person's link."""
    servers = []

    def start(batch, *options, port=0):
        command = [sys.executable, "-m", "triage", "review", "serve", str(batch), "--json"]
        command += options if port is None else [f"--port={port}", *options]
        servers.append(server := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        with server.stdout as output:
            return json.loads("".join(iter(lambda: output.readline() or "}\n", "}\n")) + "}")["links"]

    start.servers = servers
    yield start
    for server in servers:
        server.kill()
        server.wait()
