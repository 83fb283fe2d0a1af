"""Records in a wheel or a source distribution the commit that it was built from, for its runs' manifests."""

import json
import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RevisionHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        # An editable install asks git each time, and a source distribution holds the file already.
        if version == "editable" or not Path(self.root, ".git").exists():
            return
        # The package cannot be imported, since its dependencies are not installed for a build.
        provenance = runpy.run_path(str(Path(self.root, "triage", "audit", "provenance.py")))
        commit, dirty = provenance["code_revision"]()
        record = Path(self.scratch.name, provenance["REVISION_FILE"])
        record.write_text(json.dumps({"commit": commit, "dirty": dirty}), encoding="utf-8")
        build_data["force_include"][str(record)] = f"triage/{record.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
