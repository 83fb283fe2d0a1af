"""Calibrated, auditable crash-severity grading."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from triage.errors import CheckFailed, InputError

if TYPE_CHECKING:
    from triage.api import Run, compare, evaluate, load, run
    from triage.estimator import TriageClassifier

__all__ = ["CheckFailed", "InputError", "Run", "TriageClassifier", "compare", "evaluate", "load", "run"]


def __getattr__(name: str) -> Any:
    """Heavy imports wait until a name is used."""
    if name in __all__:
        return getattr(import_module("triage.estimator" if name == "TriageClassifier" else "triage.api"), name)
    raise AttributeError(f"module 'triage' has no attribute {name!r}")
