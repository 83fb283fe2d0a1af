import json
import os
import shutil
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import triage
from triage.data.demo import demo_cohort
from triage.mlflow_model import save_model
from triage.scoring.portable import open_scoring_files

pytestmark = pytest.mark.slow
# MLflow's own server, called without a socket. It runs apart, so that it loads the code that the model carries.
SERVE = """
import json, sys, mlflow
from mlflow.pyfunc import scoring_server
model = mlflow.pyfunc.load_model("model")
reply = scoring_server.invocations(sys.stdin.read(), "application/json", model, model.metadata.get_input_schema())
print(json.dumps({"reply": reply.response, "about": model.metadata.metadata, "code": sys.modules["triage"].__file__}))
"""


def test_mlflow_serves_what_score_gives_without_the_run(small_run, tmp_path):
    run = triage.load(shutil.copytree(small_run.path, tmp_path / "run"))
    point, records = run.choose(coverage=0.8), demo_cohort(seed=3, records=60).drop("severity")
    expected = run.score(records, point=point, lost=["light"])
    save_model(run, point, tmp_path / "model")
    shutil.rmtree(run.path)

    request = json.dumps({"dataframe_records": records.to_dicts(), "params": {"lost": ["light"]}})
    quiet = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    output = subprocess.check_output([sys.executable, "-c", SERVE], input=request, cwd=tmp_path, env=quiet, text=True)
    served = json.loads(output.splitlines()[-1])
    predictions = json.loads(served["reply"], parse_constant=pytest.fail)["predictions"]
    assert_frame_equal(pl.DataFrame(predictions, expected.schema), expected)
    assert (served["about"]["run_digest"], served["about"]["operating_point"]["coverage"]) == (run.digest, 0.8)
    assert served["code"].startswith(str(tmp_path / "model"))


def test_the_model_holds_no_pickle_and_no_table_of_records(small_run, tmp_path):
    save_model(small_run, small_run.default_point, out := tmp_path / "model")
    files = [file for file in out.rglob("*") if file.is_file()]
    assert not [file for file in files if file.read_bytes()[:1] == b"\x80" or file.name == "data.parquet"]
    assert open_scoring_files(out / "data", ())[0].profile == small_run.profile
    with pytest.raises(triage.InputError, match="new folder"):
        save_model(small_run, small_run.default_point, out)
