import json
import sys
from types import SimpleNamespace

import polars as pl
import pytest

from triage import InputError
from triage.config import Section
from triage.studies import StudyRun, Waiting, run_study
from triage.studies.protocol import Figure, Study, StudyConfig, StudyResult


class Side(Section):
    path: str | None = None


class Config(StudyConfig):
    side: Side = Side()


def conduct(config, work):
    rows = sum(map(len, work.batches(work.source))) + (len(work.read(config.side.path)) if config.side.path else 0)
    if not (queue := work.queue_path("sample")).exists():
        raise Waiting({queue: rows})
    table = pl.DataFrame({"name": ["=1+1"], "rate": [float("nan")]})
    return StudyResult(["<b>Few</b>."], {"rows": Figure(rows), "rate": Figure(None)}, {"names": table}, [], ["Thin."])


@pytest.fixture
def toy(monkeypatch, tmp_path):
    """Runs a study that counts rows once its queue exists."""
    monkeypatch.chdir(tmp_path)
    module = SimpleNamespace(STUDY=Study("Toy", Config, conduct))
    monkeypatch.setitem(sys.modules, "triage.studies.surveillance.study", module)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/rows.csv").write_text("a,b\n1,2\n3,4\n")
    (tmp_path / "in/toy.yaml").write_text("data: {path: rows.csv}\nside: {path: rows.csv}\ntracking: {enabled: false}")
    return lambda **keys: run_study("surveillance", "in/toy.yaml", **keys)


@pytest.mark.parametrize("out", ["run", None])
def test_a_waiting_study_leaves_no_folder_and_resumes(toy, tmp_path, out):
    with pytest.raises(Waiting, match="4 records wait") as stopped:
        toy(out=out)
    assert not list(tmp_path.rglob("manifest.json"))
    next(iter(stopped.value.unanswered)).mkdir(parents=True)
    done = toy(out=out)
    assert done.figures == {"rows": Figure(4), "rate": Figure(None)}
    assert done.table("names").rows() == [("=1+1", None, False)]
    assert [read.rows for read in done.folder.manifest.inputs] == [2, 2]
    assert "&lt;b&gt;Few" in done.report.read_text()
    assert str(tmp_path) not in (done.path / "manifest.json").read_text()


def test_a_wrong_name_key_or_config_is_refused(toy):
    with pytest.raises(InputError, match='Did you mean "factors"'):
        run_study("factor")
    with pytest.raises(InputError, match='unknown key "sead"'):
        toy(overrides={"sead": 1})
    with pytest.raises(InputError, match='is for the study "carriers"'):
        run_study("factors", "carriers_fmcsa")
    with pytest.raises(InputError, match="no table to read"):
        run_study("carriers", "carriers_fmcsa")


@pytest.mark.slow
def test_a_demo_is_sealed_mirrored_and_marked_synthetic(cli):
    said = json.loads(cli("study", "carriers", "--json").stdout)
    done = StudyRun(said["run"])
    assert (said["status"], said["synthetic"], said["figures"]["carriers"]["value"]) == ("finished", True, 865)
    assert json.loads(cli("verify", done.path, "--json").stdout)["digest"] == said["digest"]
    assert json.loads(done.folder.beside("mirror.json").read_text())["state"] == "mirrored"
    assert all(done.table(name)["synthetic"].all() for name in done.tables)
    page = done.report.read_text()
    assert "Synthetic data" in page
    assert page.index(said["answer"][0]) < page.index("<svg")
