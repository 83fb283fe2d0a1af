import json
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import triage
from triage.cohort import find_cohort
from triage.errors import InputError
from triage.scoring.cluster import on_ray
from triage.scoring.job import score_file

# Each worker notes when it loads, and the first to meet item 5 dies on the spot.
DYING_WORKER = """
import os, sys
from pathlib import Path
from triage.scoring.cluster import on_ray

folder = Path.cwd()

def load():
    with (folder / "loads").open("a") as loads:
        print(os.getpid(), file=loads)
    def square(item):
        if item == 5 and not (folder / "died").exists():
            (folder / "died").touch()
            os._exit(1)
        return item * item
    return square

with on_ray(load, sys.argv[1]) as squares:
    print(list(squares(range(40))))
"""


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("ray")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)  # Short, since it holds sockets.
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        command = [sys.executable, Path(__file__).with_name("local_cluster.py")]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            process.address = process.stdout.readline().strip()
            assert process.address.startswith("127.0.0.1:")
            yield process


@pytest.mark.slow
def test_a_task_sees_a_gpu_only_if_it_was_given_one(cluster):
    script = """
import os, sys
from triage.scoring.cluster import on_ray

for gpu in (True, False):
    with on_ray(lambda: lambda _: (os.environ["CUDA_VISIBLE_DEVICES"], os.getpid()), sys.argv[1], gpu=gpu) as look:
        seen = set(look(range(4)))
    print(*{device for device, _ in seen}, len(seen) < 4)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, cluster.address], text=True)
    assert printed.splitlines()[-2:] == ["0 True", "-1 True"]


@pytest.mark.slow
def test_a_worker_loads_once_and_its_death_loses_nothing(cluster, tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", DYING_WORKER, cluster.address], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == str([item * item for item in range(40)])
    loads = (tmp_path / "loads").read_text().split()
    assert (tmp_path / "died").exists()
    assert 2 <= len(loads) == len(set(loads)) <= 4


@pytest.mark.slow
def test_a_cluster_finds_the_same_cohort(cluster, cli_process, crashes, tmp_path):
    crashes.write_csv(tmp_path / "all.csv")
    cli_process("cohort", "all.csv", "--terms", "dementia", "--out", "ray.csv", "--ray", cluster.address)
    local = find_cohort(tmp_path / "all.csv", "dementia", tmp_path / "local.csv")
    assert (tmp_path / "ray.csv").read_bytes() == local.path.read_bytes()


@pytest.mark.slow
def test_a_cluster_fits_the_same_folds_trials_and_ablations(cluster, cli_process, quick_run, crashes, tmp_path):
    options = {"predictors": ["ordinal"], "settings": ["redacted"], "ablations": ["narrative"], "split": {"folds": 2}}
    options |= {"tuning": {"predictors": ["ordinal"], "trials": 2, "seconds": 3600}, "tracking": {"enabled": False}}
    crashes.write_parquet(tmp_path / "all.parquet")
    stated = [word for key, value in options.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    cli_process("run", "demo", "--data", "all.parquet", "--out", "run", "--ray", cluster.address, *stated)
    remote, local = triage.load(tmp_path / "run"), quick_run(tmp_path / "all.parquet", **options)
    for name in ("predictions.parquet", "variants.parquet"):
        assert_frame_equal(remote.folder.read_table(name), local.folder.read_table(name))


@pytest.mark.slow
def test_a_cluster_that_loses_a_node_scores_the_same_bytes(cluster, small_run, crashes, tmp_path):
    crashes.with_columns(pl.when(pl.int_range(pl.len()) % 20 > 0).then("narrative")).write_csv(tmp_path / "new.csv")
    arguments = ["score", small_run.path, "new.csv", "--out", "ray.csv", "--batch-size", "10", "--ray", cluster.address]
    with subprocess.Popen([sys.executable, "-m", "triage", *arguments], cwd=tmp_path) as scoring:
        while scoring.poll() is None and len(list(tmp_path.glob(".ray.csv.partial/parts-*/0*"))) < 10:
            time.sleep(0.02)
        assert scoring.poll() is None
        print("lose a node", file=cluster.stdin, flush=True)
    assert scoring.returncode == 0
    local = score_file(small_run, small_run.point(), tmp_path / "new.csv", tmp_path / "local.csv")
    assert (tmp_path / "ray.csv").read_bytes() == local.path.read_bytes()
    assert local.facts.lost_input > 0


def test_an_address_with_no_cluster_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address, message in [("local", "HOST:PORT"), (f"127.0.0.1:{closed.getsockname()[1]}", "nothing answers")]:
            with pytest.raises(InputError, match=message), on_ray(list, address):
                pass
