"""Makes the golden run of the current format, a few new records, and the grades that it gives them."""

import tempfile
from pathlib import Path

import triage
from triage.audit.manifest import FORMAT_VERSION
from triage.checks.export import export
from triage.data.demo import demo_cohort

STEM = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
SMALL = {
    "name": "golden",
    "settings": ["redacted"],
    "tracking.enabled": False,
    "evaluation.resamples": 100,
    "models.catboost.iterations": 10,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run = triage.run("demo", data=demo_cohort(seed=7, records=400), out=Path(scratch, "golden"), overrides=SMALL)
        export(run.path, STEM.with_suffix(".zip"), full=True)
        demo_cohort(seed=8, records=400).head(20).write_csv(STEM.with_suffix(".records.csv"))
        run.score(STEM.with_suffix(".records.csv")).write_csv(STEM.with_suffix(".grades.csv"))
