"""Four neighbouring questions about crash records, each answered in a sealed folder with a report.

    study = run_study("factors", "factors_ciss", data="ciss.csv", out="runs/factors")
    study.answer, study.figures, study.table("effects")

`triage.studies.protocol` says what a study provides.
"""

from triage.studies.protocol import Waiting
from triage.studies.running import STUDIES, StudyRun, run_study

__all__ = ["STUDIES", "StudyRun", "Waiting", "run_study"]
