import nturl2path
import os
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path, PureWindowsPath

import polars as pl
import pytest
from filelock import FileLock

from triage.audit import layout
from triage.audit.folder import new_folder, open_folder
from triage.audit.mirror import MirrorStatus, mirror, mirroring
from triage.audit.mirror.entry import entry_for
from triage.audit.mirror.process import STORE, artifact_root
from triage.checks.verify import verify
from triage.config import Tracking
from triage.errors import CheckFailed

VOCABULARY = f"{layout.model_folder(0, 'masked', 'text')}/vocabulary.txt"
RESULTS = pl.DataFrame(
    [
        (0, "masked", predictor, "scaled", "cautious", coverage, macro_f1, None)
        for predictor in ("catboost", "text")
        for coverage, macro_f1 in ((0.0, None), (0.705, 0.6), (1.0, 0.5))
    ],
    schema=["split", "setting", "predictor", "calibration", "policy", "coverage", "macro_f1", "ece"],
    orient="row",
)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def sealed(out, results=RESULTS):
    config = {"seed": 3, "data": {"cost [%]": 1, "long": "x" * 7000}, "out": out.name}
    with new_folder(out, "run", name="x", config=config, synthetic=True) as writer:
        writer.write_table(layout.RESULTS, results)
        for name in (layout.DATA, layout.SPLITS, layout.PREDICTIONS):
            writer.write_table(name, pl.DataFrame({"split": [0], "record_id": ["a"], "part": ["test"]}))
        if results is RESULTS:
            point = {"setting": "masked", "predictor": "text", "coverage": 0.705, "policy": {"name": "cautious"}}
            writer.write_json(layout.POINT, point)
        writer.write_text(VOCABULARY, "driver")
        writer.write_text(layout.REPORT, "<p>Report</p>")
        return writer.seal()


def client_for(uri):
    from mlflow import MlflowClient

    return MlflowClient(uri)


def runs(client, where=""):
    return client.search_runs([client.get_experiment_by_name("crash-triage").experiment_id], where)


def download(status, to):
    to.mkdir()
    return Path(client_for(status.uri).download_artifacts(status.run_id, "", str(to)))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("server"), free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    process = subprocess.Popen(command, cwd=home, env=os.environ | quiet, start_new_session=True)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        for _ in range(600):
            assert process.poll() is None
            with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health", timeout=5):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, 9)
        process.wait()


@pytest.mark.slow
def test_the_embedded_store_gets_everything_once_and_privately(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/elsewhere.db")
    folder = sealed(tmp_path / "runs" / "a")
    with mirroring(Tracking(), tmp_path / "runs") as send:
        status = send(folder)
        assert status.state == "mirrored", status.reason
    assert mirror(folder, Tracking()) == status
    assert MirrorStatus.model_validate_json(folder.beside("mirror.json").read_text()) == status
    assert [entry.name for entry in tmp_path.iterdir()] == ["runs"]
    assert not [entry for entry in folder.path.parent.rglob("*") if entry.stat().st_mode & 0o077]

    client = client_for(status.uri)
    assert len(runs(client)) == 3
    top = client.get_run(status.run_id).data
    assert (top.tags["triage.digest"], top.tags["triage.synthetic"], top.params["seed"]) == (folder.digest, "true", "3")
    (child,) = runs(client, "params.predictor = 'catboost' and params.setting = 'masked'")
    assert child.data.metrics == {"by_coverage/macro_f1": 0.5, "macro_f1": 0.6}
    curve = client.get_metric_history(child.info.run_id, "by_coverage/macro_f1")
    assert {point.step: point.value for point in curve} == {705: 0.6, 1000: 0.5}
    copy = verify(download(status, tmp_path / "copy"))
    assert (copy.ok, copy.digest) == (True, folder.digest)

    client.update_run(status.run_id, status="RUNNING")  # As a mirror that was cut short leaves it.
    again = mirror(folder, Tracking())
    assert again.run_id not in (None, status.run_id)
    assert len(runs(client)) == 3


@pytest.mark.slow
def test_an_edited_copy_fails_verification(tmp_path):
    folder = sealed(tmp_path / "a")
    status = mirror(folder, Tracking())
    client = client_for(status.uri)
    (child,) = runs(client, "params.predictor = 'catboost'")
    client.log_metric(child.info.run_id, "by_coverage/macro_f1", 0.99, step=1000)
    client.log_text(status.run_id, "<p>Better</p>", layout.REPORT)
    assert list(map(str, verify(folder.path, mlflow=True).problems)) == [
        "MLflow's report.html is changed",
        'MLflow\'s by_coverage/macro_f1 of "catboost, masked, split 0 (synthetic)" is changed',
    ]


def test_the_top_run_shows_the_figures_at_the_operating_point(small_run):
    entry, point = entry_for(small_run.folder, narratives=False), small_run.default_point
    row = small_run.results.filter(
        **small_run.key._asdict(), calibration="scaled", policy=point.policy.name, coverage=point.coverage
    )
    assert ("missed_ka", row["missed_ka"].item(), 700) in entry["metrics"]
    assert [entry["params"][key] for key in ("predictor", "setting", "coverage")] == [*small_run.key[:0:-1], "0.7"]


def test_a_study_shows_its_figures(tmp_path):
    figures = pl.DataFrame({"figure": ["share [%]"], "value": [0.2], "low": [0.1], "high": [None]})
    entry = entry_for(sealed(tmp_path / "a", figures), narratives=False)
    assert entry["metrics"] == [("share____", 0.2, 0), ("share_____low", 0.1, 0)]


@pytest.mark.slow
def test_a_moved_store_keeps_its_files_with_it(tmp_path):
    other_kind = pl.DataFrame({"carrier": ["a"], "score": [0.5]})
    before = mirror(sealed(tmp_path / "old 50%? #1" / "a"), Tracking())
    assert before.state == "mirrored", before.reason
    (tmp_path / "old 50%? #1").rename(tmp_path / "new")
    client = client_for(f"sqlite:///{tmp_path}/new/mlflow.db")
    client.set_tag(before.run_id, "mlflow.note.content", "For the board")
    second = mirror(sealed(tmp_path / "new" / "b", other_kind), Tracking())
    assert verify(tmp_path / "new" / "a", mlflow=True).ok
    first = mirror(open_folder(tmp_path / "new" / "a"), Tracking())
    assert client.get_run(first.run_id).data.tags["mlflow.note.content"] == "For the board"
    assert (len(runs(client)), len(runs(client, f"tags.mlflow.parentRunId = '{first.run_id}'"))) == (4, 2)
    assert [entry.name for entry in tmp_path.iterdir()] == ["new"]
    assert verify(download(first, tmp_path / "first")).ok
    assert verify(download(second, tmp_path / "second")).ok


@pytest.mark.slow
def test_a_deleted_experiment_stays_deleted_and_later_runs_are_mirrored(tmp_path):
    first = mirror(sealed(tmp_path / "a"), Tracking())
    client = client_for(first.uri)
    client.delete_experiment(client.get_run(first.run_id).info.experiment_id)
    second = mirror(sealed(tmp_path / "b"), Tracking())
    assert second.state == "mirrored", second.reason
    assert len(runs(client)) == 3
    assert client.get_run(first.run_id).info.lifecycle_stage == "deleted"


@pytest.mark.slow
def test_a_store_of_an_earlier_mlflow_is_upgraded_and_that_of_a_later_one_left_alone(tmp_path):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    first = mirror(sealed(tmp_path / "a"), Tracking())
    command.downgrade(_get_alembic_config(first.uri), "-1")
    second = mirror(sealed(tmp_path / "b"), Tracking())
    assert second.state == "mirrored", second.reason
    assert len(runs(client_for(first.uri))) == 6
    with closing(sqlite3.connect(tmp_path / STORE)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'future'")
    later = (tmp_path / STORE).read_bytes()
    assert "newer MLflow" in mirror(sealed(tmp_path / "c"), Tracking()).reason
    assert (tmp_path / STORE).read_bytes() == later


@pytest.mark.slow
def test_mlflow_accepts_the_artifact_root_of_a_network_drive_and_finds_its_way_back(monkeypatch):
    from mlflow.utils import file_utils, uri

    monkeypatch.setattr(uri, "is_windows", lambda: True)
    monkeypatch.setattr(urllib.request, "url2pathname", nturl2path.url2pathname)
    folder = PureWindowsPath(r"\\files\safety$\50%41 runs #2\mlflow-artifacts")
    address = uri.append_to_uri_path(uri.resolve_uri_if_local(artifact_root(folder)), "run")
    assert PureWindowsPath(file_utils.local_file_uri_to_path(address)) == folder / "run"


def test_a_mirror_that_is_stuck_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr("triage.audit.mirror.process.PATIENCE_SECONDS", 0.2)
    with FileLock(tmp_path / f".{STORE}.lock"):
        status = mirror(sealed(tmp_path / "a"), Tracking())
    assert (status.state, "had not finished" in status.reason) == ("failed", True)


@pytest.mark.slow
def test_eight_runs_at_once_into_a_new_store_all_succeed(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda name: mirror(sealed(tmp_path / name), Tracking()), "abcdefgh"))
    assert [status.reason for status in statuses] == [None] * 8
    assert len(runs(client_for(statuses[0].uri), "attributes.status = 'FINISHED'")) == 8 * 3


@pytest.mark.slow
def test_a_server_gets_narratives_only_when_the_config_says_so(tmp_path, server):
    folder = sealed(tmp_path / "a")
    down = mirror(folder, Tracking(uri=f"http://analyst:secret@127.0.0.1:{free_port()}"))
    assert down.state == "failed"
    assert "refused" in down.reason
    assert "secret" not in folder.beside("mirror.json").read_text()

    status = mirror(folder, Tracking(uri=server))
    assert status.state == "mirrored", status.reason
    assert verify(folder.path, mlflow=server).passed[-1] == "mlflow"
    withheld = verify(download(status, tmp_path / "without")).problems
    assert [str(problem) for problem in withheld] == [f"{layout.DATA} is missing", f"{VOCABULARY} is missing"]
    assert mirror(folder, Tracking(uri=server, narratives=True)) == status
    assert verify(download(status, tmp_path / "with")).ok
    assert len(runs(client_for(server))) == 3
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.slow
def test_a_server_that_never_answers_is_given_up_on(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        status = mirror(sealed(tmp_path / "a"), Tracking(uri=f"http://127.0.0.1:{silent.getsockname()[1]}"))
    assert status.state == "failed"
    assert "timeout" in status.reason.lower()
    assert verify(tmp_path / "a").ok


@pytest.mark.slow
def test_the_embedded_store_needs_no_network(tmp_path, monkeypatch):
    # The hook ends MLflow's process at its first attempt, before anything is sent.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nopen(__file__ + '.ran', 'w').close()\n"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and os._exit(1))"
    )
    folder = sealed(tmp_path / "runs" / "a")
    with monkeypatch.context() as changed:
        for name in ("CI", "GITHUB_ACTIONS", "PYTEST_CURRENT_TEST", "MLFLOW_DISABLE_TELEMETRY"):
            changed.delenv(name, raising=False)
        changed.setenv("PYTHONPATH", str(tmp_path))
        assert mirror(folder, Tracking()).state == "mirrored"
    assert (tmp_path / "sitecustomize.py.ran").exists()


def test_a_changed_folder_is_not_mirrored(tmp_path):
    folder = sealed(tmp_path / "a")
    (folder.path / VOCABULARY).write_text("other")
    with pytest.raises(CheckFailed, match="vocabulary"):
        mirror(folder, Tracking())


def test_a_disabled_mirror_writes_nothing(tmp_path):
    assert mirror(sealed(tmp_path / "a"), Tracking(enabled=False)).state == "disabled"
    assert [entry.name for entry in tmp_path.iterdir()] == ["a"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the process table in /proc")
def test_mlflow_stays_out_of_a_script_and_ends_when_it_is_killed(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, sys, pathlib\nfrom triage.audit.mirror import mirroring, Tracking\n"
        "with mirroring(Tracking(), pathlib.Path(__file__).parent):\n"
        "    children = open(f'/proc/self/task/{os.getpid()}/children').read()\n"
        "    print('mlflow' in sys.modules, children, flush=True)\n    os.kill(os.getpid(), 9)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(layout.__file__).parents[2])}
    done = subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, capture_output=True, text=True)
    imported, child = done.stdout.split()
    assert imported == "False"
    with pytest.raises((FileNotFoundError, ProcessLookupError)):
        for _ in range(1800):  # It first finishes opening the store.
            if not Path(f"/proc/{child}/cmdline").read_bytes():  # Ended, and not yet collected.
                raise ProcessLookupError
            time.sleep(0.1)
