"""Kills, full disks, closed folders and rivals. Nothing finished is lost, and nothing partial looks finished."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import polars as pl
import pytest

import triage
from triage.audit import layout
from triage.audit.mirror.process import STORE
from triage.checks.verify import verify
from triage.config.loading import load_config
from triage.data.demo import demo_cohort
from triage.decision.forecasts import Key
from triage.review.opening import open_queue
from triage.scoring.point import OperatingPoint
from triage.scoring.portable import open_scoring_files

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses Linux limits and signals")]

QUICK = "demo --data crashes.csv --set predictors=[majority] --set settings=[full] --set evaluation.resamples=100"
NO_MLFLOW = "--set tracking.enabled=false"
COMMANDS = {
    "run": f"run {QUICK} {NO_MLFLOW} --out out/run",
    "evaluate": f"evaluate probabilities.csv --set evaluation.resamples=100 {NO_MLFLOW} --out out/evaluation",
    "study": f"study misreporting {NO_MLFLOW} --out out/study",
    "export": "export run --out out/run.zip",
    "choose": "choose run --coverage 0.8 --out out/point.json",
    "report": "report run --out out/report",
    "score": "score run crashes.csv --out out/graded.csv",
    "cohort": "cohort crashes.csv --terms dementia --out out/hits.csv",
    "init": "init crashes.csv --out out/crashes.yaml",
    "results": "review results run --out out/final.csv",
    "count": "count unread.csv --by area --out out/counts.csv",
    "history": "history unread.csv --out out/history.html",
    "model": "export run --mlflow-model --out out/model",
    "recheck": "recheck --data crashes.csv --out out/suspects.csv",
    "retrain": "retrain run month.csv --out out/retrained",
}
# These two write as `run` and `count` do, and take seconds to fit first.
QUICKER = [name for name in COMMANDS if name not in ("recheck", "retrain")]
TESTED = Key(0, "full", "majority")
# These refuse an output that exists; the others replace it.
SEALED = ("run", "evaluate", "study", "retrain")
MAKING_ANEW = (*SEALED, "init", "model")
OUTPUTS = {name: command.split()[-1] for name, command in COMMANDS.items()}
# Counts the steps that touch out/, and ends the process without any clean-up just before the chosen one.
KILL_AT = """
import atexit, os, sys
steps = []
def count(event, arguments):
    if event in ("open", "os.rename", "os.chmod", "os.mkdir", "os.remove") and "out/" in str(arguments[0]):
        steps.append(event)
        if len(steps) == {step}:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
atexit.register(lambda: print(len(steps)))
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


@pytest.fixture(scope="module")
def finished(quick_run, crashes):
    return quick_run(crashes, predictors=["majority"], settings=["full"])


@pytest.fixture(scope="module")
def reviewed_month(finished, tmp_path_factory):
    """A folder that holds two scored batches, of which one has reviews."""
    folder, table = tmp_path_factory.mktemp("month"), demo_cohort(seed=2, records=100)
    table = table.with_columns(crash_id=pl.format("new-{}", "crash_id"))
    table.write_csv(folder / "new.csv")
    for name in ("month.csv", "unread.csv"):
        finished.score_file(folder / "new.csv", folder / name)
    with closing(open_queue(folder / "month.csv", sample=len(table))) as queue:
        queue.record("ana", dict.fromkeys(table["crash_id"][:50], "O"))
    return folder


@pytest.fixture
def home(finished, reviewed_month, crashes, tmp_path):
    shutil.copytree(reviewed_month, tmp_path, dirs_exist_ok=True)
    crashes.write_csv(tmp_path / "crashes.csv")
    finished.predictions.select("record_id", "part", "truth", "^p_.*$").write_csv(tmp_path / "probabilities.csv")
    shutil.copytree(finished.path, tmp_path / "run")
    (tmp_path / "out").mkdir()
    yield tmp_path
    assert verify(tmp_path / "run", digest=finished.digest).ok


def attempt(home, command, before="", wrapper=()):
    script = f"{before}\nfrom triage.cli import main\nmain()"
    arguments = [*wrapper, sys.executable, "-B", "-c", script, *command.split()]
    done = subprocess.run(arguments, cwd=home, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def powerless():
    """Without its capabilities, root obeys permissions as anyone does."""
    return ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def looks_finished(home, name):
    """Whether the output passes for finished. If it does, it must be whole."""
    out = home / OUTPUTS[name]
    if not (dict.fromkeys(SEALED, out / layout.SEAL) | {"report": out / layout.REPORT}).get(name, out).exists():
        return False
    if name == "choose":
        assert OperatingPoint.load(out).coverage == 0.8
    elif name == "report":
        assert (out / layout.REPORT).read_text().rstrip().endswith("</html>")
        assert all((out / file).stat().st_size for file in (out / "contents.txt").read_text().splitlines()[1:])
    elif name == "init":
        assert load_config(out).data.target == "severity"
    elif name == "results":
        assert len(pl.read_csv(out)) == len(triage.load(home / "run").forecast(TESTED).part("test"))
    elif name == "count":
        assert pl.read_csv(out)["estimate"].sum() == pytest.approx(100, abs=1)
    elif name == "history":
        assert out.read_text().rstrip().endswith("</html>")
    elif name == "model":
        assert open_scoring_files(out / "data", ()) and (out / "code/triage/shipped/leakage_terms").is_dir()
    elif name == "recheck":
        assert len(pl.read_csv(out)) > 800 and verify(out.with_name(f"{out.name}.review")).ok
    else:
        assert verify(out).ok
    return True


@pytest.mark.parametrize("name", COMMANDS)
def test_a_killed_command_leaves_its_output_whole_or_plainly_unfinished(home, name):
    steps = int(attempt(home, COMMANDS[name], KILL_AT.format(step=0)).stdout.split()[-1])
    assert looks_finished(home, name)
    for step in random.Random(0).sample(range(1, steps + 1), int(os.environ.get("TRIAGE_KILLS", 2))):
        if name in MAKING_ANEW:
            shutil.rmtree(home / "out")
            (home / "out").mkdir()
        killed = attempt(home, COMMANDS[name], KILL_AT.format(step=step))
        assert killed.returncode in (-9, 0), killed.stderr
        # The others were replacing an earlier output, which must have survived, unless its queue was being swapped.
        assert looks_finished(home, name) or name in (*MAKING_ANEW, "recheck")


@pytest.mark.parametrize("step", [5, 40, 90])
def test_a_report_killed_while_it_changes_never_mixes_old_and_new(home, cli, step):
    cli(*COMMANDS["report"].split())
    out = home / OUTPUTS["report"]
    before = {file: file.read_bytes() for file in out.rglob("*.*")}
    assert attempt(home, COMMANDS["report"] + " --minutes 4", KILL_AT.format(step=step)).returncode == -9
    assert not looks_finished(home, "report") or before == {file: file.read_bytes() for file in out.rglob("*.*")}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_disk_is_reported_and_leaves_nothing_that_looks_finished(home, name):
    # Reading reviews takes a scratch file of 32 KiB.
    size = {"choose": 100, "init": 100, "count": 100, "history": 100, "retrain": 35_000}.get(name, 20_000)
    done = attempt(home, COMMANDS[name], FULL_DISK.format(size=size))
    assert done.returncode == 2
    assert ("disk I/O error" if name in ("results", "study") else "cannot be written") in done.stderr
    assert not looks_finished(home, name)
    assert name not in MAKING_ANEW or not (home / OUTPUTS[name]).exists()
    assert name == "score" or not list(home.rglob("*.partial"))  # A scoring job resumes from its own.


def test_a_disk_that_fills_as_a_model_is_saved_is_reported(home):
    # CatBoost writes its own file, and raises an error of its own.
    full = """
import catboost
save = catboost.CatBoost.save_model
catboost.CatBoost.save_model = lambda model, path: save(model, "/dev/full")
"""
    done = attempt(home, COMMANDS["run"].replace("[majority]", "[catboost] --set models.catboost.iterations=5"), full)
    assert (done.returncode, "cannot be written: No space left on device" in done.stderr) == (2, True)
    assert not looks_finished(home, "run")


def test_a_server_on_a_full_disk_refuses_what_it_cannot_keep_and_goes_on(home, crashes):
    script = f"{FULL_DISK.format(size=20_000)}\nfrom triage.cli import main\nmain()"
    command = [sys.executable, "-B", "-c", script, "serve", "run", "--port=0", "--folder=out"]
    with subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = next(line.strip() for line in server.stdout if "?token=" in line)
            address, token = link.split("/?token=")
            with httpx.Client(base_url=address, headers={"authorization": f"Bearer {token}"}, timeout=60) as client:
                assert client.post("/api/months", json={"name": "May"}).is_success
                upload = client.put("/api/months/1/files/may.csv", content=(home / "crashes.csv").read_bytes())
                grades = client.post("/score", json=crashes.head(500).to_dicts())
                for reply in (upload, grades):
                    assert reply.is_error and "File too large" in reply.text
                assert client.post("/score", json=crashes.row(0, named=True)).is_success
                assert client.put("/api/months/1/files/small.csv", content=b"id\n1\n").is_success
        finally:
            server.kill()
    assert [file.name for file in (home / "out/months/1/input").iterdir()] == ["small.csv"]
    assert len(pl.read_ndjson(home / "out/decisions/*.jsonl")) == 1


def test_a_reviewed_batch_on_read_only_media_can_be_verified_and_read(home):
    assert attempt(home, "score run crashes.csv --out disc/graded.csv").returncode == 0
    with closing(open_queue(home / "disc" / "graded.csv")) as queue:
        queue.record("ana", {queue.settled()["record_id"][0]: "KA"})
    for path in [home / "disc", *(home / "disc").rglob("*")]:
        path.chmod(0o500 if path.is_dir() else 0o400)
    for command in ("verify disc/graded.csv", "review results disc/graded.csv --out out/final.csv"):
        done = attempt(home, command, wrapper=powerless())
        assert done.returncode == 0, done.stderr
    assert pl.read_csv(home / "out" / "final.csv").filter(source="reviewer")["grade"].to_list() == ["KA"]


@pytest.mark.parametrize("name", QUICKER)
def test_a_read_only_folder_is_reported(home, name):
    (home / "out").chmod(0o500)
    done = attempt(home, COMMANDS[name], wrapper=powerless())
    assert done.returncode == 2
    assert "Permission denied" in done.stderr
    assert not list((home / "out").iterdir())


@pytest.mark.parametrize(
    ("name", "out"),
    [
        *[("run", out) for out in ("crashes.csv", ".", "run")],
        *[("export", out) for out in ("run", "run/a.zip")],
        *[("choose", out) for out in ("run", "run/decision/point.json", "crashes.csv")],
        *[("report", out) for out in ("run", "run/report.html", "crashes.csv")],
        *[(name, "crashes.csv") for name in ("score", "cohort", "init")],
        *[(name, "run/results.csv") for name in ("score", "cohort", "results")],
    ],
)
def test_an_output_never_replaces_an_input(home, cli, name, out):
    table = (home / "crashes.csv").read_bytes()
    cli(*COMMANDS[name].replace(OUTPUTS[name], out).split(), status=2)
    assert (home / "crashes.csv").read_bytes() == table


@pytest.mark.parametrize("name", ["export", "report", "score", "cohort", "results", "count", "history", "recheck"])
def test_an_output_never_replaces_a_file_of_the_users(home, cli, name):
    out = "out/page.html" if name == "report" else OUTPUTS[name]
    (home / out).write_text("item,cost\npaint,12\n")
    assert "did not write it" in cli(*COMMANDS[name].replace(OUTPUTS[name], out).split(), status=2).stderr
    assert (home / out).read_text() == "item,cost\npaint,12\n"


@pytest.mark.parametrize("name", QUICKER)
def test_two_writers_leave_one_whole_output(home, name):
    with ThreadPoolExecutor() as pool:
        statuses = sorted(done.returncode for done in pool.map(attempt, [home] * 2, [COMMANDS[name]] * 2))
    assert statuses in ([[0, 2]] if name in SEALED else [[0, 0], [0, 2]])
    assert looks_finished(home, name)


def test_a_run_outlives_an_unreachable_mlflow_and_is_mirrored_later(home):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = attempt(home, f"run {QUICK} --out out/run --set tracking.uri=http://127.0.0.1:{closed.getsockname()[1]}")
    assert done.returncode == 0
    assert "triage mirror" in done.stderr
    assert attempt(home, "mirror out/run").returncode == 0
    assert verify(home / "out" / "run", mlflow=True).ok


def test_a_damaged_store_is_reported_and_left_alone(home):
    (home / STORE).write_bytes(b"not a database" * 100)
    assert attempt(home, "mirror run").returncode == 1
    assert attempt(home, "browse . --port 0").returncode == 2
    assert json.loads((home / "run.mirror.json").read_text())["state"] == "failed"
    assert (home / STORE).read_bytes() == b"not a database" * 100
