import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from triage.cli import app

SETS = sorted(Path(__file__).parent.glob("format-*.set.zip"))


@pytest.fixture(params=SETS, ids=lambda archive: archive.name.removesuffix(".set.zip"))
def golden(request, tmp_path, monkeypatch):
    """Works in a fresh copy of what one format version stored, and gives that version."""
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return int(request.param.name.removeprefix("format-").removesuffix(".set.zip"))


@pytest.fixture
def command():
    """Runs a command in this process, requires that it succeeds, and gives its JSON output."""

    def call(*arguments):
        done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return call
