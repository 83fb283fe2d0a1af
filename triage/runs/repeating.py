"""Lets a notebook's cell be run again: a folder that already holds the very run asked for is the answer."""

import logging
from collections.abc import Sequence
from pathlib import Path

from triage.audit import layout, provenance
from triage.audit.manifest import InputFile
from triage.audit.portable import portable_config
from triage.config.estimators import import_paths
from triage.config.plan import Plan
from triage.errors import CheckFailed, InputError
from triage.runs.run import Run

_LIBRARIES = {"builtins", "catboost", "lightgbm", "numpy", "sklearn", "xgboost"}
log = logging.getLogger(__name__)


def is_already_made(out: Path, kind: str, plan: Plan, inputs: Sequence[InputFile]) -> bool:
    """Whether `out` is whole, and came from the same tables, plan, code and libraries."""
    if not (out.expanduser() / layout.SEAL).is_file():
        return False
    if any(path.partition(".")[0] not in _LIBRARIES for path in import_paths(plan.models)):
        return False  # The user's own class may have been edited since, under the same name.
    try:
        (earlier := Run(out)).folder.check()
        manifest, stored = earlier.manifest, earlier.plan.model_dump(mode="json")
    except (InputError, CheckFailed):
        return False
    made = manifest.kind, manifest.inputs, stored, manifest.libraries, manifest.commit
    wanted = portable_config(plan.model_dump(mode="json"))
    if made != (kind, list(inputs), wanted, provenance.library_versions(), provenance.code_revision()[0]):
        return False
    log.info("%s already holds this %s, so it is not made again.", out.name, kind)
    return True
