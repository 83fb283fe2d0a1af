import getpass
import logging
import math
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from triage.audit import layout
from triage.audit.folder import new_folder, open_folder
from triage.checks.verify import verify
from triage.errors import CheckFailed, InputError

log = logging.getLogger("triage.test")
MODEL = layout.model_folder(0, "masked", "catboost")


def start(out, **config):
    return new_folder(out, "run", name="test", config=config)


def sealed(out):
    with start(out) as writer:
        writer.file(MODEL).mkdir()
        (writer.file(MODEL) / "model.cbm").write_bytes(b"trees")
        writer.write_text(layout.REPORT, "<p>Report</p>")
        return writer.seal()


def test_what_is_written_is_read_back(tmp_path):
    table = pl.DataFrame(
        {
            "id": [f"{row:03}" for row in range(300)],
            "=text": ["=1+1", 'a "b",\nc', "'-x", "", None, "-5"] * 50,
            "flag": [True, False, None] * 100,
            "late": [None] * 298 + [0.1 + 0.2, math.inf],
            "undefined": pl.Series([None] * 300, dtype=pl.Float64),
            "count": range(300),
        }
    )
    with new_folder(tmp_path / "a [1]", "study", name="x", config={}, seeds=[3], parents=["a" * 64]) as writer:
        writer.write_table(layout.RESULTS, table)
        writer.write_table(layout.DATA, table)
        writer.write_json(layout.POINT, {"costs": np.eye(2), "threshold": math.inf})
        writer.append_lines(layout.PROMPTS, [{"a": "x\ny"}])
        writer.append_lines(layout.PROMPTS, [{"a": "é"}])
        writer.models["encoder"] = {"revision": "abc"}
        digest = writer.seal().digest
    folder = open_folder(tmp_path / "a [1]", ("run", "study"))
    assert folder.digest == digest
    assert_frame_equal(folder.read_table(layout.RESULTS), table, check_exact=True)
    assert_frame_equal(folder.read_table(layout.DATA), table)
    assert '"\'=1+1"' in folder.file(layout.RESULTS).read_text()
    assert folder.read_json(layout.POINT) == {"costs": [[1, 0], [0, 1]], "threshold": "Infinity"}
    assert pl.read_ndjson(folder.file(layout.PROMPTS).read_bytes())["a"].to_list() == ["x\ny", "é"]
    assert (folder.manifest.seeds, folder.manifest.parents) == ([3], ["a" * 64])
    assert folder.manifest.models == {"encoder": {"revision": "abc"}}
    assert folder.manifest.withholdable == [layout.DATA, layout.POINT, layout.PROMPTS, layout.RESULTS]
    assert folder.beside("mirror.json") == folder.beside(".mirror.json") == tmp_path / "a [1].mirror.json"


@pytest.mark.slow
@given(st.lists(st.text("~01.,e-=' \"\nNa", max_size=6), min_size=1, max_size=5))
def test_text_stays_the_same_text(tmp_path_factory, cells):
    table = pl.DataFrame({"text": cells, "row": range(len(cells))})
    with start(tmp_path_factory.mktemp("run")) as writer:
        writer.write_table(layout.RESULTS, table)
        assert_frame_equal(writer.seal().read_table(layout.RESULTS), table)


def test_a_table_without_rows_keeps_its_columns(tmp_path):
    with start(tmp_path / "run") as writer:
        writer.write_table(layout.table_file("terms"), pl.DataFrame(schema={"term": pl.String, "rows": pl.Int64}))
        table = writer.seal().read_table(layout.table_file("terms"))
    assert (table.columns, table.height) == (["term", "rows"], 0)


def test_an_unknown_file_counts_as_sensitive(tmp_path):
    with start(tmp_path / "run") as writer:
        writer.write_text("notes/plugin.txt", "?")
        assert writer.seal().manifest.withholdable == ["notes/plugin.txt"]


def test_everything_is_owner_only_whoever_wrote_it(tmp_path, is_private):
    (tmp_path / "run").mkdir(mode=0o755)
    folder = sealed(tmp_path / "run")
    assert all(map(is_private, [folder.path, *folder.path.rglob("*")]))


def test_default_folders_never_collide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert {sealed(None).path for _ in range(3)} == set((tmp_path / "audit_logs").iterdir())
    assert len(list((tmp_path / "audit_logs").iterdir())) == 3


@pytest.mark.parametrize("out", ["run", "run/models", "run/inner", "file", "file/inner"])
def test_nothing_is_overwritten_or_added_to(tmp_path, out):
    digest = sealed(tmp_path / "run").digest
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="--out"):
        sealed(tmp_path / out)
    assert verify(tmp_path / "run").ok
    assert open_folder(tmp_path / "run").digest == digest
    assert (tmp_path / "file").read_text() == "mine"


def test_of_many_writers_to_one_folder_one_wins(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        errors = [attempt.exception() for attempt in [pool.submit(sealed, tmp_path / "run") for _ in range(8)]]
    assert errors.count(None) == 1
    assert sum(isinstance(error, InputError) for error in errors) == 7
    assert verify(tmp_path / "run").ok


@pytest.mark.parametrize("existed", [False, True])
def test_a_command_refused_after_writing_can_be_repeated(tmp_path, existed):
    if existed:
        (tmp_path / "run").mkdir()
    with pytest.raises(InputError, match="no such column"), start(tmp_path / "run") as writer:
        writer.write_json(layout.fields_file(0), ["light"])
        raise InputError("no such column")
    assert (tmp_path / "run").exists() == existed
    assert verify(sealed(tmp_path / "run").path).ok


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failed_run_keeps_its_work_and_is_unfinished(tmp_path, error):
    with pytest.raises(error), start(tmp_path / "run") as writer:
        writer.write_text(layout.REPORT, "half")
        raise error("the driver said")
    assert (tmp_path / "run" / layout.REPORT).read_text() == "half"
    assert "driver" not in (tmp_path / "run" / layout.LOG).read_text()
    with pytest.raises(CheckFailed, match="unfinished"):
        open_folder(tmp_path / "run")


def test_a_killed_run_is_unfinished(tmp_path):
    script = (
        "import os, sys\nfrom triage.audit.folder import new_folder\n"
        "with new_folder(sys.argv[1], 'run', name='x', config={}):\n    os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "run"], check=False)
    assert [problem.what for problem in verify(tmp_path / "run").problems] == ["unfinished"]


def test_each_run_logs_only_its_own_records(tmp_path):
    together, level = threading.Barrier(2, timeout=30), logging.getLogger("triage").level

    def run(name):
        with start(tmp_path / name) as writer:
            together.wait()
            log.info("fitting %s", name)
            log.debug("detail")
            together.wait()
            folder = writer.seal()
            log.warning("after sealing")
        return [line.split(" ", 1)[1] for line in folder.file(layout.LOG).read_text().splitlines()]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, "ab")) == [["INFO fitting a"], ["INFO fitting b"]]
    assert logging.getLogger("triage").level == level


def test_the_folder_names_no_path_host_or_user(tmp_path):
    (data := tmp_path / "crashes.csv").touch()
    uri = f"https://{getpass.getuser()}:secret@{socket.gethostname()}/x"
    with start(tmp_path / "run", data={"path": str(data), "drop": ["/not/a file"]}, terms=data, uri=uri) as writer:
        log.info("read %s and kept 3/4 of it, for %s", data, uri)
        folder = writer.seal()
    assert folder.manifest.config == {
        "data": {"path": "crashes.csv", "drop": ["/not/a file"]},
        "terms": "crashes.csv",
        "uri": "https://withheld",
    }
    assert "read crashes.csv and kept 3/4 of it, for https://withheld\n" in folder.file(layout.LOG).read_text()
    everything = "".join(file.read_text() for file in folder.path.iterdir())
    assert str(tmp_path) not in everything
    assert str(Path.cwd()) not in everything


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", layout.SEAL, layout.MANIFEST])
def test_a_writer_stays_inside_its_folder(tmp_path, name):
    with start(tmp_path / "run") as writer, pytest.raises(InputError, match="plain relative path"):
        writer.write_text(name, "x")


def test_a_sealed_folder_takes_no_more_writes(tmp_path):
    with start(tmp_path / "run") as writer:
        writer.seal()
        with pytest.raises(RuntimeError, match="sealed"):
            writer.write_text(layout.REPORT, "late")
    assert verify(tmp_path / "run").ok


@pytest.mark.parametrize("name", ["model.cbm", "added.cbm"])
def test_a_tampered_model_is_never_handed_out(tmp_path, name):
    folder = sealed(tmp_path / "run")
    (folder.file(MODEL) / name).write_bytes(b"other")
    with pytest.raises(CheckFailed, match=name):
        folder.file(MODEL)
    assert folder.file(layout.REPORT).is_file()


@pytest.mark.parametrize("linked", ["models", MODEL, f"{MODEL}/model.cbm"])
def test_links_are_not_followed_even_to_the_same_content(tmp_path, linked):
    folder = sealed(tmp_path / "run")
    (folder.path / linked).symlink_to((folder.path / linked).rename(tmp_path / "outside"))
    with pytest.raises(CheckFailed, match=r"model\.cbm"):
        folder.file(MODEL)


def test_the_wrong_folder_is_explained(tmp_path):
    folder = sealed(tmp_path / "run")
    with pytest.raises(InputError, match="kind batch"):
        open_folder(folder.path, "batch")
    with pytest.raises(InputError, match="has no manifest"):
        open_folder(tmp_path)
    with pytest.raises(InputError, match="sealed without prompts"):
        folder.file(layout.PROMPTS)
    assert folder.has("models")
    assert not folder.has("model")


def test_a_sealed_table_with_accents_is_marked_for_excel_and_reads_back_the_same(tmp_path):
    table = pl.DataFrame({"città": ["Peñitas", "007"], "n": [1, 2]})
    with new_folder(tmp_path / "a", "study", name="x", config={}) as writer:
        writer.write_table("towns.csv", table)
        folder = writer.seal()
    assert (folder.path / "towns.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert folder.read_table("towns.csv").equals(table)
