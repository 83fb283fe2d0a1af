import hashlib
import json
import shutil

import polars as pl
import pytest

from triage.audit import layout
from triage.data.digests import file_digest


@pytest.fixture
def forge(small_run, tmp_path_factory):
    """Copies a run, passes some of its files through functions, and brings every hash up to date."""

    def forged(edits, run=small_run, **stated):
        folder = shutil.copytree(run.path, tmp_path_factory.mktemp("forged") / "run")
        manifest = json.loads((folder / layout.MANIFEST).read_text())
        for name, edit in edits.items():
            file = folder / name
            if edit is None:
                file.unlink()
                del manifest["files"][name]
                manifest["withholdable"] = [other for other in manifest["withholdable"] if other != name]
                continue
            if file.suffix == ".parquet":
                edit(pl.read_parquet(file)).write_parquet(file)
            elif file.suffix == ".csv":
                edit(run.folder.read_table(name)).write_csv(file, quote_style="non_numeric")
            elif file.suffix == ".json":
                file.write_text(json.dumps(edit(json.loads(file.read_text()))))
            else:
                file.write_bytes(edit(file.read_bytes()))
            manifest["files"][name] = file_digest(file)
        content = json.dumps(manifest | stated).encode()
        (folder / layout.MANIFEST).write_bytes(content)
        (folder / layout.SEAL).write_text(hashlib.sha256(content).hexdigest() + "\n")
        return folder

    return forged


@pytest.fixture(scope="session")
def light_run(quick_run, crashes):
    """One linear model, so that each replay is quick."""
    return quick_run(crashes, predictors=["early_fusion"], settings=["redacted"], evaluation__subgroups=["area"])
