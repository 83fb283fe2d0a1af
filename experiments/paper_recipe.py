"""Calibrated late fusion under `recipe=paper` on CISS, masked setting, over seeds 0 to 4."""

import tempfile

from timing import data_file

import triage

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        overrides = {"recipe": "paper", "settings": ["masked"], "split.repeats": 5, "tracking.enabled": False}
        run = triage.run("ciss", data=data_file("ciss_2017_2021.csv"), out=f"{folder}/run", overrides=overrides)
        rows = run.results.filter(predictor="late_fusion", calibration="scaled", policy="confidence", coverage=1)
        print(rows.select("macro_f1", "log_loss", "ece", "cost", "missed_ka").mean())
