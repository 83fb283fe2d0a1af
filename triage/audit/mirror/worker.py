"""The mirror's child process, and the only code that imports MLflow.

Its input is JSON lines: the destination, then one request for each folder, to log it or to fetch its copy.
"""

import gc
import hashlib
import json
import os
import queue
import sqlite3
import sys
import tempfile
import threading
import time
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from filelock import FileLock

if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow imports these whenever they are installed. Its tracking client is made to work without them.
_UNUSED = ("numpy", "pandas", "polars", "pyarrow", "scipy")
_ARTIFACTS = "mlflow-artifacts"
VIEW = "crash-triage"
_COLUMNS = ["tags.`triage.digest`"] + [f"params.`{name}`" for name in ("predictor", "setting", "coverage")]
_COLUMNS += [f"metrics.`{name}`" for name in ("missed_ka", "false_ka", "cost", "macro_f1", "log_loss")]
# Left to itself, the UI opens on traces, shows no parameter or metric, and folds the predictors away.
_EXPERIMENT_TAGS = {
    "mlflow.experimentKind": "custom_model_development",
    f"mlflow.sharedViewState.{VIEW}": json.dumps(
        {"selectedColumns": _COLUMNS, "orderByKey": "metrics.`log_loss`", "orderByAsc": True}
    ),
}
_SECONDS_TO_ANSWER = 5
_SECONDS_TO_UPLOAD = 120
_SECONDS_TO_WAIT_FOR_STORE = 600


class _Destination:
    def __init__(self, uri: str | None, store: str, experiment: str) -> None:
        self._uri, self._store, self._experiment = uri, Path(store), experiment
        self._client: MlflowClient | None = None

    def prepare(self) -> "MlflowClient":
        from mlflow import MlflowClient

        if self._client is None:
            if not self._uri:
                import mlflow.store.tracking.sqlalchemy_store  # noqa: F401 (slow, so done before taking the lock)

                self._store.parent.mkdir(parents=True, exist_ok=True)
                os.chdir(self._store.parent)  # A relative URI needs no escaping, whatever the folder is called.
                with self._lock():
                    if not self._store.exists():
                        _create_store(self._store)
                    follow_move(self._store)
            self._client = MlflowClient(self._uri or f"sqlite:///{self._store.name}")
        return self._client

    def log(self, entry: dict[str, Any]) -> str:
        client = self.prepare()
        with self._lock():
            os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(_SECONDS_TO_ANSWER)
            experiment_id = self._experiment_id(client)
            os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(_SECONDS_TO_UPLOAD)
            return _log_once(client, experiment_id, entry)

    def fetch(self, digest: str) -> dict[str, Any] | None:
        """What MLflow now holds under this digest: each file's hash, and each run's parameters and metrics."""
        client = self.prepare()
        os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(_SECONDS_TO_ANSWER)
        experiment = client.get_experiment_by_name(self._experiment)
        runs = _runs_of(client, experiment.experiment_id, digest) if experiment else []
        if (top := next(filter(_is_finished_top, runs), None)) is None:
            return None
        os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(_SECONDS_TO_UPLOAD)
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(client.download_artifacts(top.info.run_id, "", scratch))
            files = {file.relative_to(copy).as_posix(): _sha256(file) for file in copy.rglob("*") if file.is_file()}
        children = [_content(client, run) for run in runs if run is not top]
        narratives = top.data.tags.get("triage.narratives") == "true"
        return _content(client, top) | {"files": files, "children": children, "narratives": narratives}

    def _experiment_id(self, client: "MlflowClient") -> str:
        from mlflow.exceptions import MlflowException

        if experiment := client.get_experiment_by_name(self._experiment):
            return experiment.experiment_id
        try:
            home = None if self._uri else _artifact_root(self._store)
            return client.create_experiment(self._experiment, home, _EXPERIMENT_TAGS)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return client.get_experiment_by_name(self._experiment).experiment_id

    def _lock(self) -> AbstractContextManager[Any]:
        if self._uri:
            return nullcontext()
        return FileLock(self._store.with_name(f".{self._store.name}.lock"), _SECONDS_TO_WAIT_FOR_STORE, mode=0o600)


def _create_store(store: Path) -> None:
    """MLflow cannot open a store whose migrations were cut short, so the store gets its name only once whole."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    partial = store.with_name(f".{store.name}.partial")
    for leftover in (partial, partial.with_name(f"{partial.name}-journal")):
        leftover.unlink(missing_ok=True)
    SqlAlchemyStore(f"sqlite:///{partial.name}", _artifact_root(store)).engine.dispose()
    partial.replace(store)


def _artifact_root(store: Path) -> str:
    return store.with_name(_ARTIFACTS).as_uri()


def follow_move(store: Path) -> None:
    """MLflow keeps absolute paths. In a store that was moved or copied, it would send narratives to the old place."""
    root = _artifact_root(store)
    with closing(sqlite3.connect(store, timeout=30)) as database, database:
        moved = "SELECT experiment_id, artifact_location FROM experiments WHERE artifact_location GLOB ?"
        for experiment_id, old in database.execute(moved, [f"file:*/{_ARTIFACTS}"]).fetchall():
            if old != root:
                for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                    update = f"UPDATE {table} SET {column} = replace({column}, ?, ?) WHERE experiment_id = ?"
                    database.execute(update, [old, root, experiment_id])


def _log_once(client: "MlflowClient", experiment_id: str, entry: dict[str, Any]) -> str:
    """The top run is finished last. Anything that an earlier attempt left unfinished is replaced."""
    earlier = _runs_of(client, experiment_id, entry["digest"])
    for run in earlier:
        if _is_finished_top(run):
            if entry["narratives"] and run.data.tags.get("triage.narratives") != "true":
                _log_files(client, run.info.run_id, entry)
            return run.info.run_id
    for run in earlier:
        client.delete_run(run.info.run_id)
    run_id = _start_run(client, experiment_id, entry, entry["tags"])
    for child in entry["children"]:
        client.set_terminated(_start_run(client, experiment_id, child, entry["tags"] | {"mlflow.parentRunId": run_id}))
    _log_files(client, run_id, entry)
    client.set_terminated(run_id)
    return run_id


def _runs_of(client: "MlflowClient", experiment_id: str, digest: str) -> list[Any]:
    return client.search_runs([experiment_id], f"tags.`triage.digest` = '{digest}'", max_results=50_000)


def _is_finished_top(run: Any) -> bool:
    return run.info.status == "FINISHED" and "mlflow.parentRunId" not in run.data.tags


def _content(client: "MlflowClient", run: Any) -> dict[str, Any]:
    histories = (client.get_metric_history(run.info.run_id, key) for key in run.data.metrics)
    metrics = [(point.key, point.value, point.step) for history in histories for point in history]
    return {"name": run.info.run_name, "params": run.data.params, "metrics": metrics}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _start_run(client: "MlflowClient", experiment_id: str, content: dict[str, Any], tags: dict[str, str]) -> str:
    from mlflow.entities import Metric, Param

    run_id = client.create_run(experiment_id, tags=tags, run_name=content["name"]).info.run_id
    now = int(1000 * time.time())
    metrics = [Metric(key, value, now, step) for key, value, step in content["metrics"]]
    client.log_batch(run_id, metrics, [Param(*param) for param in content["params"].items()])
    return run_id


def _log_files(client: "MlflowClient", run_id: str, entry: dict[str, Any]) -> None:
    for name in entry["files"]:
        directory = "/".join(PurePosixPath(name).parent.parts) or None
        client.log_artifact(run_id, str(Path(entry["folder"], name)), directory)
    client.set_tag(run_id, "triage.narratives", json.dumps(entry["narratives"]))


def _listen(messages: "queue.SimpleQueue[dict[str, Any]]") -> None:
    """The input closes when the parent ends, however it ends, and this process goes with it."""
    try:
        for line in sys.stdin:
            messages.put(json.loads(line))
    finally:
        os._exit(0)


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr  # MLflow prints links to its runs.
    messages: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[messages], daemon=True).start()
    gc.disable()  # A short life, spent mostly on imports.
    destination = _Destination(**(settings := messages.get()))
    if not settings["uri"]:  # A server may keep its artifacts in a cloud store whose client needs them.
        sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
    with suppress(Exception):  # It is tried again, and reported, with the first entry.
        destination.prepare()
    while True:
        request = messages.get()
        reply: dict[str, Any]
        try:
            if "fetch" in request:
                reply = {"copy": destination.fetch(request["fetch"])}
            else:
                reply = {"run_id": destination.log(request)}
        except Exception as error:
            reply = {"reason": f"{type(error).__name__}: {error}"[:600]}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
