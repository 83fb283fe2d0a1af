import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import triage
from triage.data.demo import demo_cohort
from triage.mlflow_model import save_model
from triage.scoring.portable import open_scoring_files

pytestmark = pytest.mark.slow
# It runs apart, so that it loads the code that the model carries.
REGISTER = """
import json, sys, mlflow
with mlflow.start_run():
    mlflow.log_artifacts("model", "model")
    mlflow.register_model(mlflow.get_artifact_uri("model"), "crash-severity")
model = mlflow.pyfunc.load_model("models:/crash-severity/1")
print(json.dumps({"about": model.metadata.metadata, "code": sys.modules["triage"].__file__}))
"""


@contextmanager
def mlflow_server(model, **where):
    """`mlflow models serve` on a free loopback port. Gives its address once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", model, "--env-manager=local", f"--port={port}"]
    with subprocess.Popen(command, process_group=0, **where) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)


def test_a_registered_model_is_loaded_and_served_without_the_run_and_gives_what_score_does(small_run, tmp_path):
    run = triage.load(shutil.copytree(small_run.path, tmp_path / "run"))
    point, records = run.choose(coverage=0.8), demo_cohort(seed=3, records=60).drop("severity")
    expected = run.score(records, point=point, lost=["light"])
    save_model(run, point, tmp_path / "model")
    shutil.rmtree(run.path)

    environment = os.environ | {
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/registry.db",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    output = subprocess.check_output([sys.executable, "-c", REGISTER], cwd=tmp_path, env=environment, text=True)
    loaded = json.loads(output.splitlines()[-1])
    assert (loaded["about"]["run_digest"], loaded["about"]["operating_point"]["coverage"]) == (run.digest, 0.8)
    assert Path(loaded["code"]).parts[-3:] == ("code", "triage", "__init__.py")

    shutil.rmtree(tmp_path / "model")
    request = {"dataframe_records": records.to_dicts(), "params": {"lost": ["light"]}}
    with mlflow_server("models:/crash-severity/1", cwd=tmp_path, env=environment) as address:
        reply = httpx.post(f"{address}/invocations", json=request, timeout=120, trust_env=False)
    predictions = reply.json(parse_constant=pytest.fail)["predictions"]
    assert_frame_equal(pl.DataFrame(predictions, expected.schema), expected)


def test_the_model_holds_no_pickle_and_no_table_of_records(small_run, tmp_path):
    save_model(small_run, small_run.default_point, out := tmp_path / "model")
    files = [file for file in out.rglob("*") if file.is_file()]
    assert not [file for file in files if file.read_bytes()[:1] == b"\x80" or file.name == "data.parquet"]
    assert open_scoring_files(out / "data", ())[0].profile == small_run.profile
    with pytest.raises(triage.InputError, match="new folder"):
        save_model(small_run, small_run.default_point, out)
