"""Calibrated, auditable crash-severity grading."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from triage.errors import CheckFailed, InputError

if TYPE_CHECKING:
    from triage.api import compare, evaluate, load, run
    from triage.counting.counts import count
    from triage.estimator import TriageClassifier
    from triage.rechecking.ranking import recheck
    from triage.runs.run import Run
    from triage.severity import Scale
    from triage.transformer import LeakageControl

__all__ = [
    "CheckFailed",
    "InputError",
    "LeakageControl",
    "Run",
    "Scale",
    "TriageClassifier",
    "compare",
    "count",
    "evaluate",
    "load",
    "recheck",
    "run",
]
_MODULES = {
    "recheck": "triage.rechecking.ranking",
    "LeakageControl": "triage.transformer",
    "count": "triage.counting.counts",
    "Run": "triage.runs.run",
    "Scale": "triage.severity",
    "TriageClassifier": "triage.estimator",
}


def __getattr__(name: str) -> Any:
    """Heavy imports wait until a name is used."""
    if name in __all__:
        return getattr(import_module(_MODULES.get(name, "triage.api")), name)
    raise AttributeError(f"module 'triage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
