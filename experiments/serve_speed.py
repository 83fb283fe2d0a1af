"""POST /score beside the baseline under `mlflow models serve`: python experiments/serve_speed.py [--keep FOLDER]

Both models are fitted on the CISS table, and each request holds one of its records. `--keep` saves them for next time.
"""

import argparse
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from timing import TRIAGE, baseline_script, data_file, timed

from triage.data.reader import read_table

CLIENTS, ALONE, EACH = 20, 300, 30
LOADER = """
import joblib, plain_recipe, scipy.special

class Model:
    def __init__(self, path):
        self.model = joblib.load(path)

    def predict(self, rows):
        return scipy.special.softmax(plain_recipe.fused_logits(self.model, rows) / self.model["temperature"], axis=1)

_load_pyfunc = Model
"""


def fit(folder: Path, table: Path) -> None:
    import mlflow.pyfunc

    if not (folder / "run").exists():
        one_setting = ["--set", "settings=[redacted]", "--set", "tracking.enabled=false"]
        timed(*TRIAGE, "run", "ciss", "--data", table, "--out", folder / "run", *one_setting)
    if not (folder / "baseline").exists():
        timed(sys.executable, baseline_script(), "fit", table, folder / "baseline.joblib")
        (folder / "baseline_loader.py").write_text(LOADER)
        mlflow.pyfunc.save_model(
            str(folder / "baseline"),
            loader_module="baseline_loader",
            data_path=str(folder / "baseline.joblib"),
            code_paths=[str(folder / "baseline_loader.py"), str(baseline_script())],
            pip_requirements=[],
        )


@contextmanager
def serving(*command: object) -> Iterator[int]:
    """Runs a server on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([*map(str, command), "--port", str(port)], stdout=subprocess.DEVNULL, process_group=0)
    try:
        while server.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield port
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def measure(name: str, port: int, path: str, headers: dict[str, str], bodies: list[bytes]) -> float:
    def client(mine: list[bytes]) -> list[float]:
        connection, seconds = http.client.HTTPConnection("127.0.0.1", port), []
        for body in mine:
            start = time.perf_counter()
            connection.request("POST", path, body, headers | {"Content-Type": "application/json"})
            content = (reply := connection.getresponse()).read()
            assert reply.status == 200, content
            seconds.append(time.perf_counter() - start)
        return seconds

    client(bodies[-30:])
    median, high = 1000 * np.percentile(client(bodies[:ALONE]), [50, 95])
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, [bodies[number::CLIENTS] for number in range(CLIENTS)]))
    rate = len(bodies) / (time.perf_counter() - start)
    print(f"{name}: median {median:.1f} ms, 95th percentile {high:.1f} ms; {CLIENTS} clients {rate:.0f} a second")
    return rate


def main(folder: Path) -> None:
    fit(folder, table := data_file("ciss_2017_2021.csv"))
    rows = read_table(table).sample(CLIENTS * EACH, seed=0).to_dicts()
    with serving(*TRIAGE, "serve", folder / "run") as port:
        while not (tokens := folder / "run.served/tokens.json").exists():
            time.sleep(0.2)
        headers = {"Authorization": f"Bearer {json.loads(tokens.read_text())['scoring']}"}
        ours = measure("triage serve", port, "/score", headers, [json.dumps(row).encode() for row in rows])
    mlflow = [sys.executable, "-m", "mlflow", "models", "serve", "-m", folder / "baseline", "--env-manager", "local"]
    with serving(*mlflow) as port:
        bodies = [json.dumps({"dataframe_records": [row]}).encode() for row in rows]
        theirs = measure("baseline under MLflow", port, "/invocations", {}, bodies)
    print(f"Throughput: {ours / theirs:.1f} times the baseline's")


if __name__ == "__main__":
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        (home := parser.parse_args().keep or Path(scratch)).mkdir(exist_ok=True)
        main(home)
