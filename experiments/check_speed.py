"""Whole auditor's commands on a CISS run: `python experiments/check_speed.py RUN`."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from timing import TRIAGE, timed

import triage

if __name__ == "__main__":
    run = triage.load(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "run.zip")
        commands = {
            "verify": (3, "verify", run.path),
            "export": (3, "export", run.path, "--out", archive),
            "verify the export": (3, "verify", archive),
            "explain": (1, "explain", run.path, run.predictions["record_id"][0]),
            "replay": (1, "replay", run.path),
            "replay --models": (1, "replay", run.path, "--models"),
        }
        for name, (rounds, *arguments) in commands.items():
            timings = [timed(*TRIAGE, *arguments) for _ in range(rounds)]
            print(f"{name}: {median(t.seconds for t in timings):.2f} s, {max(t.peak_mb for t in timings):.0f} MB")
        print(f"The export takes {archive.stat().st_size / 1e6:.1f} MB.")
