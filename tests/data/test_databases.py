import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import polars as pl
import psycopg
import pytest

import triage
from triage import InputError
from triage.data import databases
from triage.data.databases import fetched
from triage.data.reader import read_table

PASSWORD, ESCAPED = "open@sesame/42", "open%40sesame%2F42"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def server(crashes):
    """The address of a PostgreSQL server on loopback, with crashes, their units and a view."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    # The server refuses to run as root.
    user = "nobody" if os.name == "posix" and os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)

        def call(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        call("initdb", "-U", "analyst", "--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
        options = f"-c listen_addresses=127.0.0.1 -c port={port} -c unix_socket_directories= -c fsync=off"
        call("pg_ctl", "-l", "log", "-o", options, "start")
        try:
            address = f"postgresql://analyst:{ESCAPED}@127.0.0.1:{port}/postgres"
            with psycopg.connect(address) as database:
                database.execute(SCHEMA)
                rows = crashes.select("crash_id", "severity", "speed_limit", "narrative").rows()
                database.cursor().executemany("INSERT INTO crashes VALUES (%s, %s, %s, %s)", rows)
                database.execute(UNITS)
            yield address
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


UNITS = 'INSERT INTO "Units" SELECT crash_id, 20 + length(narrative) % 50 + n FROM crashes, generate_series(1, 2) n'
SCHEMA = """
    CREATE TABLE crashes (crash_id text PRIMARY KEY, severity text, speed_limit integer, narrative text);
    CREATE TABLE "Units" (crash_id text, age integer);
    CREATE SCHEMA other;
    CREATE VIEW other."a ""b"";%" AS SELECT true AS wet, 1.50 AS "g%s", date '2021-03-14' AS day, NULL::text AS blank,
        E'Peña "Rd",\\nN' AS road, '\\x00'::bytea AS scan;
"""


def test_cells_arrive_as_a_csv_would_hold_them_and_the_copy_is_removed(server):
    with fetched(f'{server}?table=other.a%20"b";%25') as (copy,):
        assert copy.parent.stat().st_mode & 0o077 == 0
        expected = {"wet": "true", "g%s": "1.50", "day": "2021-03-14", "blank": None, "road": 'Peña "Rd",\nN'}
        assert read_table(copy).to_dicts() == [expected]
    assert not copy.parent.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("42@", "43@", "password was refused"),
        (ESCAPED, "open@sesame", "Write them as"),
        (ESCAPED, "open/sesame", "Write them as"),
        (ESCAPED, "sesame%zz", "is not like"),
        ("END", "/absent", "no database of that name"),
        ("END", "/postgres?table=crash", 'Did you mean "crashes"'),
        ("postgresql:", "mysql:", "starts with postgresql://"),
    ],
)
def test_a_faulty_address_is_explained_without_its_password(server, old, new, message):

    address = server.removesuffix("/postgres") + new if old == "END" else server.replace(old, new)
    with pytest.raises(InputError, match=message) as refusal:
        triage.run(data=address)
    assert "sesame" not in "".join(traceback.format_exception(refusal.value))


def test_limits_on_tables_and_size(server, monkeypatch):
    monkeypatch.setattr(databases, "MAX_TABLES", 1)
    monkeypatch.setattr(databases, "MAX_COPIED_BYTES", 1000)
    for address, message in [(server, "2 tables, over the limit"), (f"{server}?table=crashes", "a view of part")]:
        with pytest.raises(InputError, match=message), fetched(address):
            pass


def test_a_sqlite_address_names_its_tables(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        database.executescript("CREATE TABLE a (id, x); INSERT INTO a VALUES (1, 2); CREATE VIEW b AS SELECT id FROM a")
    with fetched(f"sqlite:///{tmp_path}/t.db?table=B") as (copy,):
        assert read_table(copy).to_dicts() == [{"id": "1"}]


def test_evaluate_reads_one_table_of_a_database(tmp_path):
    rows = [(n, level, 0.5, 0.3, 0.2) for n, level in enumerate(["O", "BC", "KA"] * 40)]
    with closing(sqlite3.connect(tmp_path / "t.db")) as database, database:
        database.executescript("CREATE TABLE a (record_id, truth, p_O, p_BC, p_KA); CREATE TABLE b (x)")
        database.executemany("INSERT INTO a VALUES (?, ?, ?, ?, ?)", rows)
    address, quick = f"sqlite:///{tmp_path}/t.db", {"tracking.enabled": False, "evaluation.resamples": 100}
    with pytest.raises(InputError, match="table=NAME"):
        triage.evaluate(address)
    assert len(triage.evaluate(f"{address}?table=a", out=tmp_path / "e", overrides=quick).predictions) == len(rows)


@pytest.mark.slow
def test_a_database_is_run_scored_replayed_and_reviewed_and_its_password_kept_out(
    server, cli_process, crashes, tmp_path
):
    (tmp_path / "c.yaml").write_text(f"data: {{path: '{server}'}}\npredictors: [early_fusion]\nsettings: [redacted]")
    quick = ["--set", "tracking.enabled=false", "--set", "evaluation.resamples=100"]
    done = [cli_process("run", "c.yaml", "--out", "run", *quick)]
    (tmp_path / "c.yaml").unlink()
    done += [
        cli_process("init", server),
        cli_process("score", "run", server, "--out", "graded.csv"),
        cli_process("replay", "run", "--source", server),
        cli_process("review", "export", "graded.csv", "--data", server, "--out", "sheet.csv"),
        cli_process("cohort", server, "--terms", "dementia", "--out", "hits.csv"),
        cli_process("evaluate", server, status=2),
        cli_process("run", server, status=2),
    ]
    assert len(pl.read_csv(tmp_path / "graded.csv")) == len(crashes)
    assert any(name.startswith("Units.age") for name in triage.load(tmp_path / "run").plan.data.fields)
    assert not [call.args for call in done if "sesame" in call.stdout + call.stderr]
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"sesame" in file.read_bytes()]
