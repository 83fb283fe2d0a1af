"""Whole `triage run` commands on CISS, each into a new MLflow store, taking turns with the baseline."""

import sys
import tempfile
from statistics import median

from timing import TRIAGE, baseline_script, data_file, timed

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 5
CISS = data_file("ciss_2017_2021.csv")
RUN = (*TRIAGE, "run", "ciss", "--data", CISS)
COMMANDS = {
    "baseline": (sys.executable, baseline_script(), "fit", CISS, "model.joblib"),
    "paper, one setting": (*RUN, "--set", "recipe=paper", "--set", "settings=[masked]"),
    "default, one setting": (*RUN, "--set", "settings=[redacted]"),
    "default, every setting": RUN,
}

if __name__ == "__main__":
    timings = {name: [] for name in COMMANDS}
    for _ in range(ROUNDS):
        for name, command in COMMANDS.items():
            with tempfile.TemporaryDirectory() as folder:
                timings[name].append(timed(*command, cwd=folder))
    seconds = {name: median(run.seconds for run in runs) for name, runs in timings.items()}
    for name, runs in timings.items():
        peak = max(run.peak_mb for run in runs)
        print(f"{name}: {seconds[name]:.1f} s, {seconds['baseline'] / seconds[name]:.2f}x, {peak:.0f} MB")
