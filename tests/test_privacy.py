"""With default settings nothing leaves the machine, and no narrative leaves the files that are meant to hold it."""

import os
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import polars as pl
import pytest

from triage.audit import layout
from triage.audit.folder import open_folder
from triage.data.given_names import GIVEN_NAMES

pytestmark = pytest.mark.slow

MARKER, RARE_VALUE, COMMON_VALUE = "zebulonquill", "xylographer", "quagmireville"
# Any of these would switch a library's telemetry off, and so hide it.
QUIETING = ("CI", "GITHUB_", "GITLAB_", "PYTEST_", "MLFLOW_", "DO_NOT_TRACK", "HF_", "RAY_")


def traced(arguments, cwd):
    """Run a command, and give its output and each internet socket that it or any descendant asked for.

    strace sees native libraries too. It makes each such call fail, so nothing is sent even if a test fails.
    """
    if not shutil.which("strace"):
        pytest.skip("strace is not on PATH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(QUIETING)}
    calls = "connect,sendto,sendmsg,sendmmsg"
    watch = ["strace", "-f", "--seccomp-bpf", f"--trace={calls},execve", "--inject=connect:error=ENETUNREACH"]
    command = [*watch, "-s200", "-o", cwd / "trace", sys.executable, *arguments]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    trace = (cwd / "trace").read_text()
    (cwd / "trace").unlink()
    return SimpleNamespace(
        output=done.stdout + done.stderr, trace=trace, network=[line for line in trace.split("\n") if "AF_INET" in line]
    )


def text_of(file):
    """Parquet is compressed, so a marker would not show in its bytes."""
    content = pl.read_parquet(file).write_csv().encode() if file.suffix == ".parquet" else file.read_bytes()
    return content.decode(errors="replace").lower()


def holding(word, *folders):
    return [file for folder in folders for file in folder.rglob("*") if file.is_file() and word in text_of(file)]


@pytest.fixture(scope="module")
def session(crashes, tmp_path_factory):
    """A default run and all that follows it, on a table with a marker in one severe narrative and in people's names."""
    home = tmp_path_factory.mktemp("privacy")
    row = pl.int_range(pl.len())
    planted = row == (pl.col("severity").is_in(["K", "A", "KA"])).arg_max()
    crashes.with_columns(
        narrative=pl.when(planted)
        .then(f"Mr {MARKER} drove north. {MARKER} died. " + pl.col("narrative"))
        .otherwise("narrative"),
        area=pl.when(row % 300 == 0)
        .then(pl.lit(RARE_VALUE))
        .when(row % 2 == 0)
        .then(pl.lit(COMMON_VALUE))
        .otherwise("area"),
        officer=pl.format(f"{MARKER}-{{}}", row % 20),
        c7=pl.Series(f"{name.title()} {MARKER.title()}" for name in GIVEN_NAMES[:30] * (len(crashes) // 30)),
    ).write_csv(home / "crashes.csv")
    commands = [
        "run demo --data crashes.csv --out runs/a --set evaluation.subgroups=[area]",
        "choose runs/a --coverage 0.8 --out shown/point.json",
        "report runs/a --out shown/report",
        "score runs/a crashes.csv --out shown/graded.csv",
        "count shown/graded.csv --by light --out shown/counts.csv",
        "history shown/graded.csv --out shown/history",
        "export runs/a --out a.zip",
        "verify a.zip --source crashes.csv",
        "replay a.zip",
        "report a.zip --out rebuilt.html",
    ]
    done = [traced(["-m", "triage", *command.split()], home) for command in commands]
    with zipfile.ZipFile(home / "a.zip") as archive:
        archive.extractall(home / "export")
    return SimpleNamespace(home=home, run=home / "runs" / "a", done=done)


def test_the_watch_sees_a_grandchild_reach_for_the_network(tmp_path):
    (tmp_path / "reach.py").write_text(
        "import socket\nlistener = socket.create_server(('127.0.0.1', 0))\n"
        "socket.socket().connect_ex(listener.getsockname())"
    )
    assert traced(["-c", "import subprocess, sys; subprocess.run([sys.executable, 'reach.py'])"], tmp_path).network


def test_no_command_opens_a_network_connection(session):
    assert "worker.py" in session.done[0].trace
    assert '"mirrored"' in (session.home / "runs" / "a.mirror.json").read_text()
    assert [line for done in session.done for line in done.network] == []


def test_a_marker_in_a_narrative_or_a_personal_column_reaches_no_page_log_history_or_export(session):
    assert session.run / layout.DATA in (found := holding(MARKER, session.run))
    withholdable = {session.run / name for name in open_folder(session.run).manifest.withholdable}
    assert set(found) <= withholdable - {session.run / layout.REPORT, session.run / layout.FINDINGS}
    assert holding(MARKER, session.home / "shown", session.home / "export") == []
    assert MARKER not in text_of(session.home / "runs" / "mlflow.db")
    assert not [done for done in session.done if MARKER in done.output.lower()]


def test_an_export_holds_no_field_value_and_a_report_no_rare_one(session):
    assert COMMON_VALUE in text_of(session.run / layout.REPORT)
    assert holding(COMMON_VALUE, session.home / "export") == []
    assert COMMON_VALUE not in text_of(session.home / "rebuilt.html")
    assert RARE_VALUE not in text_of(session.run / layout.REPORT)
    assert holding(RARE_VALUE, session.home / "shown", session.home / "export") == []


def test_only_the_owner_can_read_what_was_written(session):
    written = [session.home / "a.zip", *(session.home / "runs").rglob("*"), *(session.home / "shown").rglob("*")]
    assert [file for file in written if file.is_file() and file.stat().st_mode & 0o077] == []
