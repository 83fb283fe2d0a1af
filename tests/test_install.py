import json
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_outside_the_checkout(route, tmp_path):
    def call(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", ROOT)
        source = next(tmp_path.glob("*.whl"))
    call(sys.executable, "-m", "venv", "--without-pip", "env")
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", packages, source)
    # Borrows the dependencies, but not the editable install: .pth files in a borrowed folder are not read.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    python = tmp_path / "env/bin/python"
    assert call(python, "-c", "import triage; print(triage.__file__)").startswith(str(packages))
    printed = call(python, packages / "bin/triage", "run")
    assert "SYNTHETIC" in printed
    assert "4,781 records" in printed
    manifest = json.loads(next(tmp_path.glob("audit_logs/*/manifest.json")).read_text())
    assert manifest["commit"] == call("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    assert json.loads(next(tmp_path.glob("audit_logs/*.mirror.json")).read_text())["state"] == "mirrored"
