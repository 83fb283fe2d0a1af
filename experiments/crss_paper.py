"""From CRSS's tables to a paper's tables and figures.

Usage: python experiments/crss_paper.py FOLDER_OF_TABLES OUT [TRIALS]
Check it with: triage verify OUT/run, and triage replay OUT/run
"""

import sys
from pathlib import Path

from lightgbm import LGBMClassifier

import triage

tables, out = Path(sys.argv[1]), Path(sys.argv[2])
trials = int(sys.argv[3]) if len(sys.argv) > 3 else 8

run = triage.run(
    data=tables,
    predictors=["pooled", ("lightgbm", LGBMClassifier())],
    split={"folds": 5},
    tuning={"predictors": ["lightgbm"], "trials": trials, "seconds": 3600},
    importance={"predictors": ["lightgbm"]},
    ablations={"people": ["person.*"]},
    learning_curve=[0.25],
    tracking={"enabled": False},
    out=out / "run",
)
run.report(out / "paper")
for name in ("pooled", "leads", "importance", "ablations", "learning_curve", "sets"):
    print(name, run.table(name).head(8))
