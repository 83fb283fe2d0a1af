"""Twenty clients answer a queue of 100,000 without pausing, while the server is killed and restarted.

Reports the time from sending an answer to holding the next record, and checks every acknowledged review.
"""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import polars as pl

from triage.data.demo import demo_cohort
from triage.review import Queue, create_queue
from triage.review.question import severity_question
from triage.review.verification import require_whole
from triage.severity import DEFAULT_SCALE

SECONDS_OF_PATIENCE = 60


@dataclass
class Client:
    name: str
    link: str
    acknowledged: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    interrupted: int = 0

    def work(self, answers: int) -> None:
        link = urlsplit(self.link)
        self.headers = {"Authorization": f"Bearer {link.query.split('=')[1]}", "Content-Type": "application/json"}
        self.connection = http.client.HTTPConnection(link.netloc, timeout=SECONDS_OF_PATIENCE)
        record = self.post("next", {})[0]["record"]
        while record and len(self.acknowledged) < answers:
            view, seconds = self.post("answer", {"item": record["item"], "grade": "BC"})
            self.acknowledged.append(record["item"])
            self.seconds.append(seconds)
            record = view["record"]
        self.connection.close()

    def post(self, action: str, content: dict[str, Any]) -> tuple[dict[str, Any], float]:
        """The reply and its time. As in the page, a call without a reply is sent again."""
        for _ in range(10 * SECONDS_OF_PATIENCE):  # Counted in tries, so that a suspended machine is no failure.
            start = time.perf_counter()
            try:
                self.connection.request("POST", f"/api/{action}", json.dumps(content), self.headers)
                return json.load(self.connection.getresponse()), time.perf_counter() - start
            except (OSError, http.client.HTTPException):
                self.interrupted = 1
                self.connection.close()
                time.sleep(0.1)
        raise TimeoutError("The server did not come back.")


def start_server(queue: Path, names: Sequence[str], port: int) -> tuple[subprocess.Popen[str], dict[str, str]]:
    command = [sys.executable, "-m", "triage", "review", "serve", str(queue), "--json", f"--port={port}"]
    server = subprocess.Popen([*command, *(f"--reviewer={name}" for name in names)], stdout=subprocess.PIPE, text=True)
    assert server.stdout is not None
    with server.stdout as output:
        return server, json.loads("".join(iter(lambda: output.readline() or "}\n", "}\n")) + "}")["links"]


def load(queue: Queue, clients: int, answers: int) -> dict[str, float]:
    names = [f"client-{number}" for number in range(clients)]
    server, links = start_server(queue.path, names, 0)
    team = [Client(name, links[name]) for name in names]
    try:
        with ThreadPoolExecutor(clients) as pool:
            working = [pool.submit(client.work, answers) for client in team]
            while 2 * sum(len(c.acknowledged) for c in team) < clients * answers and not any(w.done() for w in working):
                time.sleep(0.005)
            server.kill()
            server.wait()
            server, _ = start_server(queue.path, names, urlsplit(team[0].link).port or 0)
            for work in working:
                work.result()
    finally:
        server.kill()
        server.wait()
    require_whole(queue)
    stored = Counter(queue.answers().select("reviewer", "item").iter_rows())
    acknowledged = Counter((client.name, item) for client in team for item in client.acknowledged)
    needed = dict(queue.frame("SELECT item, needed FROM items", item=int, needed=int).iter_rows())
    milliseconds = 1000 * np.concatenate([client.seconds for client in team])
    return {
        "acknowledged": acknowledged.total(),
        "clients interrupted": sum(client.interrupted for client in team),
        "lost": (acknowledged - stored).total(),
        "duplicated": (stored - Counter(set(acknowledged))).total(),
        "served too often": sum(n > needed[item] for item, n in Counter(item for _, item in stored).items()),
    } | {f"p{rank} ms": round(float(np.percentile(milliseconds, rank)), 1) for rank in (50, 95, 99)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"--records": 100_000, "--clients": 20, "--answers": 500}.items():
        parser.add_argument(option, type=int, default=default)
    options = parser.parse_args()
    fields = pl.exclude("crash_id", "narrative", "severity").name.prefix("field.")
    records = demo_cohort(records=options.records).select("narrative", fields, record_id="crash_id")
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        queue = create_queue(Path(folder, "queue"), severity_question(DEFAULT_SCALE), records, twice=0.1)
        made = {"seconds to make the queue": round(time.perf_counter() - start, 1)}
        print(json.dumps(made | load(queue, options.clients, options.answers), indent=2))


if __name__ == "__main__":
    main()
