"""What a folder was made with: code, libraries and hardware. Nothing here names a host or a user."""

import json
import os
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

REVISION_FILE = "revision.json"
"""In an installed package alone. hatch_build.py writes it."""
_PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARIES = (
    *("crash-triage", "altair", "catboost", "fastexcel", "lightgbm", "mlflow-skinny", "netcal", "numpy", "polars"),
    *("pyarrow", "optuna", "pydantic", "scikit-learn", "scipy", "skops", "torch", "transformers", "vl-convert-python"),
)


def code_revision(package: Path = _PACKAGE) -> tuple[str | None, bool | None]:
    """The commit of crash-triage itself and whether it was edited since; None where that cannot be known."""
    is_checkout = (package.parent / ".git").exists() and not (package / "shipped").is_dir()
    with suppress(OSError, subprocess.SubprocessError):
        if is_checkout:
            return _git(package.parent, "rev-parse", "HEAD"), bool(_git(package.parent, "status", "--porcelain"))
    if (package / REVISION_FILE).is_file():
        built = json.loads((package / REVISION_FILE).read_bytes())
        return built["commit"], built["dirty"]
    return None, None


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def hardware() -> dict[str, Any]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    found: dict[str, Any] = {"system": platform.system(), "architecture": platform.machine(), "cores": cores}
    with suppress(AttributeError, ValueError, OSError):
        found["memory_gib"] = round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30, 1)
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        found["processor"] = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return found


def _git(checkout: Path, *arguments: str) -> str:
    # Inside a git hook, GIT_DIR would point at the user's repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "--no-optional-locks", *arguments]
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, check=True, timeout=10)
    return done.stdout.decode(errors="replace").strip()
