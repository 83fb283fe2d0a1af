"""The mirror's child process, and the only code that imports MLflow.

It opens the store, then reads one request as JSON, `[action, *arguments]`, and prints the reply. For an embedded store,
its arguments name the database and the artifacts' folder, and a first line of input gives the folder that holds both
and the artifacts' address. Without arguments it talks to a server.
"""

# ruff: noqa: E402
import gc
import sys

gc.disable()  # A short life, spent mostly on imports.
_STORE, _ARTIFACTS = sys.argv[1:] or ("", "")
if _STORE:
    # MLflow imports these if it finds them. Its client and SQL store work without, as they do in mlflow-skinny.
    sys.modules.update(dict.fromkeys(("numpy", "pandas", "polars", "pyarrow", "scipy")))  # type: ignore[arg-type]

import hashlib
import json
import os
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, nullcontext
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, Run

_ARTIFACT_ROOT = ""
_DRAFT = f".{_STORE}.partial"
_PARENT = "mlflow.parentRunId"
_VIEW = "crash-triage"
_COLUMNS = ["tags.`triage.digest`"] + [f"params.`{name}`" for name in ("predictor", "setting", "coverage")]
_COLUMNS += [f"metrics.`{name}`" for name in ("missed_ka", "false_ka", "cost", "macro_f1", "log_loss")]
# Left to itself, the UI opens on traces, shows no parameter or metric, and folds the predictors away.
_EXPERIMENT_TAGS = {
    "mlflow.experimentKind": "custom_model_development",
    f"mlflow.sharedViewState.{_VIEW}": json.dumps(
        {"selectedColumns": _COLUMNS, "orderByKey": "metrics.`log_loss`", "orderByAsc": True}
    ),
}
_SECONDS_TO_ANSWER, _SECONDS_TO_UPLOAD, _SECONDS_TO_WAIT_FOR_STORE = 5, 120, 600
_MAX_RUNS = 50_000  # MLflow's limit for one search.


def log(client: MlflowClient, experiment: str, entry: dict[str, Any]) -> str:
    """The top run is finished last. Anything that an earlier attempt left unfinished is replaced."""
    top, runs = _find(client, experiment, entry["digest"])
    if top:
        if entry["narratives"] and top.data.tags.get("triage.narratives") != "true":
            _log_files(client, top.info.run_id, entry)
        return top.info.run_id
    for run in runs:
        client.delete_run(run.info.run_id)
    experiment_id = _experiment_id(client, experiment)
    run_id = _create_run(client, experiment_id, entry, entry["tags"])
    for child in entry["children"]:
        client.set_terminated(_create_run(client, experiment_id, child, entry["tags"] | {_PARENT: run_id}))
    _log_files(client, run_id, entry)
    client.set_terminated(run_id)
    return run_id


def fetch(client: MlflowClient, experiment: str, digest: str) -> dict[str, Any] | None:
    """What MLflow now holds under this digest: each file's hash, and each run's parameters and metrics."""
    top, runs = _find(client, experiment, digest)
    if top is None:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(client.download_artifacts(top.info.run_id, "", scratch))
        files = {file.relative_to(copy).as_posix(): _sha256(file) for file in copy.rglob("*") if file.is_file()}
    children = [_content(client, run) for run in runs if run is not top]
    narratives = top.data.tags.get("triage.narratives") == "true"
    return _content(client, top) | {"files": files, "children": children, "narratives": narratives}


def latest_page(client: MlflowClient) -> str:
    """The UI's page that compares the runs of the experiment last written to."""
    for run in client.search_runs([found.experiment_id for found in client.search_experiments()], max_results=1):
        return f"#/experiments/{run.info.experiment_id}/runs?viewStateShareKey={_VIEW}&workflowType=machine_learning"
    return ""


def _find(client: MlflowClient, experiment: str, digest: str) -> tuple[Run | None, list[Run]]:
    """The finished top run with this digest, and all the runs with it. A server gets more time once it has answered."""
    os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(_SECONDS_TO_ANSWER)
    if (found := client.get_experiment_by_name(experiment)) is None:
        runs = []
    else:
        runs = client.search_runs([found.experiment_id], f"tags.`triage.digest` = '{digest}'", max_results=_MAX_RUNS)
    os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(_SECONDS_TO_UPLOAD)
    return next((run for run in runs if run.info.status == "FINISHED" and _PARENT not in run.data.tags), None), runs


def _experiment_id(client: MlflowClient, name: str) -> str:
    try:
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            # It keeps its name and refuses new runs. Only an active experiment can be renamed.
            client.restore_experiment(found.experiment_id)
            client.rename_experiment(found.experiment_id, f"{name} (deleted {found.experiment_id})")
            client.delete_experiment(found.experiment_id)
            found = None
        if found is None:
            client.create_experiment(name, _ARTIFACT_ROOT or None, _EXPERIMENT_TAGS)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another run got to the server first.
            raise
    return client.get_experiment_by_name(name).experiment_id


def _create_run(client: MlflowClient, experiment_id: str, content: dict[str, Any], tags: dict[str, str]) -> str:
    started = content.get("started") or int(1000 * time.time())
    run_id = client.create_run(experiment_id, started, tags, content["name"]).info.run_id
    metrics = [Metric(key, value, started, step) for key, value, step in content["metrics"]]
    client.log_batch(run_id, metrics, [Param(*param) for param in content["params"].items()])
    return run_id


def _content(client: MlflowClient, run: Run) -> dict[str, Any]:
    histories = (client.get_metric_history(run.info.run_id, key) for key in run.data.metrics)
    metrics = [(point.key, point.value, point.step) for history in histories for point in history]
    return {"name": run.info.run_name, "started": run.info.start_time, "params": run.data.params, "metrics": metrics}


def _log_files(client: MlflowClient, run_id: str, entry: dict[str, Any]) -> None:
    for name in entry["files"]:
        directory = "/".join(PurePosixPath(name).parent.parts) or None
        client.log_artifact(run_id, str(Path(entry["folder"], name)), directory)
    client.set_tag(run_id, "triage.narratives", json.dumps(entry["narratives"]))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _open_store() -> MlflowClient:
    """MLflow cannot open a store whose migrations were cut short, so they are run on a draft."""
    for leftover in Path().glob(f"{_DRAFT}*"):
        leftover.unlink()
    if not Path(_STORE).exists():
        os.environ["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"  # Windows cannot rename a file that is still open.
        MlflowClient(f"sqlite:///{_DRAFT}").search_experiments()
        del os.environ["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"]
        Path(_DRAFT).replace(_STORE)
    try:
        return MlflowClient()
    except MlflowException as error:
        if "mlflow db upgrade" not in error.message:
            raise
    _copy_database(_STORE, _DRAFT)
    upgrade = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", f"sqlite:///{_DRAFT}"]
    if subprocess.run(upgrade, stdin=subprocess.DEVNULL, capture_output=True).returncode:
        raise RuntimeError(f"{_STORE} may be from a newer MLflow. Upgrade MLflow, or move that file away")
    _copy_database(_DRAFT, _STORE)
    Path(_DRAFT).unlink()
    return MlflowClient()


def _copy_database(source: str, target: str) -> None:
    """In one transaction, and safely though another program has either open."""
    with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(target)) as writing:
        reading.backup(writing)


def _follow_move(client: MlflowClient) -> None:
    """MLflow keeps absolute paths and cannot change them. In a moved or copied store, the runs are logged anew."""
    for old in client.search_experiments():
        if old.artifact_location == _ARTIFACT_ROOT or not old.artifact_location.endswith(_ARTIFACTS):
            continue
        suffix = f" (before move {old.experiment_id})"
        name = old.name.removesuffix(suffix)  # A move that was cut short has renamed it already.
        client.rename_experiment(old.experiment_id, name + suffix)
        experiment_id, new_ids = _experiment_id(client, name), dict[str, str]()
        for run in client.search_runs([old.experiment_id], order_by=["start_time"], max_results=_MAX_RUNS):
            tags = {key: new_ids.get(value, value) for key, value in run.data.tags.items()}
            run_id = new_ids[run.info.run_id] = _create_run(client, experiment_id, _content(client, run), tags)
            if (files := Path(_ARTIFACTS, run.info.run_id)).is_dir():
                files.rename(Path(_ARTIFACTS, run_id))
            client.set_terminated(run_id, run.info.status, run.info.end_time)
            client.delete_run(run.info.run_id)
        client.delete_experiment(old.experiment_id)


def _serve() -> Any:
    global _ARTIFACT_ROOT
    if _STORE:
        import_module("mlflow.store.tracking.sqlalchemy_store")  # While the run is still being planned.
        home, _ARTIFACT_ROOT = json.loads(sys.stdin.readline())
        os.chdir(home)
    lock = FileLock(f".{_STORE}.lock", _SECONDS_TO_WAIT_FOR_STORE, mode=0o600) if _STORE else nullcontext()
    with lock:
        client = _open_store() if _STORE else MlflowClient()
    action, *arguments = json.load(sys.stdin)  # If the parent is killed, the input is empty and this process ends.
    with lock:
        if _STORE:
            _follow_move(client)
        actions: dict[str, Any] = {"log": log, "fetch": fetch, "latest_page": latest_page}
        return actions[action](client, *arguments)


if __name__ == "__main__":
    try:
        reply = {"result": _serve()}
    except Exception as error:
        reply = {"reason": f"{type(error).__name__}: {error}"[:600]}
    print(json.dumps(reply), flush=True)
    os._exit(0)  # The run is waiting, and Python takes a while to unload MLflow.
