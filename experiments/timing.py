"""What the benchmarks share: where the data and the baseline are, and timing a whole command."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

TRIAGE = (sys.executable, "-m", "triage")


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: float
    output: str


def data_file(name: str) -> Path:
    if not (folder := os.environ.get("TRIAGE_DATA_DIR")):
        sys.exit("Set TRIAGE_DATA_DIR to the folder of public data sets.")
    return Path(folder).resolve() / name


def baseline_script() -> Path:
    """plain_recipe.py: the published recipe written with library defaults."""
    return Path(os.environ.get("TRIAGE_BASELINE") or data_file("../reference/plain_recipe.py")).resolve()


def timed(*command: object, cwd: Path | str | None = None) -> Timed:
    """Wall time, and the peak resident memory of the command's largest process."""
    start = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    return Timed(time.perf_counter() - start, usage.ru_maxrss / 1024, output)
