"""The names of a sealed folder's files, as relative POSIX paths. They are spelt nowhere else."""

from urllib.parse import quote

SEAL = "SEAL"
MANIFEST = "manifest.json"
LOG = "run.log"
DATA = "data.parquet"
SPLITS = "splits.parquet"
PREDICTIONS = "predictions.parquet"
VARIANTS = "variants.parquet"
TRIALS = "tables/trials.csv"
RESULTS = "results.csv"
PROMPTS = "prompts.jsonl"
REPORT = "report.html"
FINDINGS = "findings.json"
LABELS = "labels.json"
SUMMARIES = "summaries.json"
FUNNEL = "funnel.json"
POINT = "decision/point.json"
WITHHELD = "WITHHELD.json"
"""In an export alone, and never sealed."""
UNLISTED = frozenset({SEAL, MANIFEST, WITHHELD})

TEXT_SUFFIXES = (".csv", ".json", ".jsonl", ".html", ".log", ".txt")
RUN_KINDS = ("run", "evaluation")
OPEN_TABLES = (
    "leads",
    "discrimination",
    "sets",
    "pooled",
    "ablations",
    "learning_curve",
    "agreement",
    "reliability",
    "frontier",
    "comparison",
    "penalties",
    "summary",
    "comparison_summary",
)
"""A run's tables that hold figures alone."""


def model_folder(split: int, setting: str, predictor: str) -> str:
    return f"models/split-{split}/{_segment(setting)}/{_segment(predictor)}"


def tuned_file(split: int, setting: str, predictor: str) -> str:
    return f"{model_folder(split, setting, predictor)}/tuned.json"


def fields_file(split: int) -> str:
    return f"leakage/split-{split}/fields.json"


def control_file(split: int, setting: str) -> str:
    return f"leakage/split-{split}/{_segment(setting)}.json"


def calibration_file(split: int, setting: str, predictor: str) -> str:
    return f"decision/split-{split}/{_segment(setting)}/{_segment(predictor)}.json"


def table_file(name: str) -> str:
    return f"tables/{_segment(name)}.csv"


def is_sensitive(name: str, kind: str) -> bool:
    """Whether a file may hold narratives, field values or vocabularies. One that is not listed here may.

    The report counts, since it names subgroups and common phrases.
    """
    if kind not in RUN_KINDS:
        return name not in {SEAL, MANIFEST, LOG}
    return not (name in {SEAL, MANIFEST, LOG, SPLITS, PREDICTIONS, VARIANTS, TRIALS, FUNNEL} or is_derived(name))


def is_derived(name: str) -> bool:
    """Whether a run's file follows from its logits and config alone."""
    is_decision = name.startswith("decision/") and name.endswith(".json")
    return is_decision or name in {RESULTS, *map(table_file, OPEN_TABLES)}


def is_fitted(name: str) -> bool:
    """Whether a run's file is part of what turns records into logits."""
    return name.startswith(("models/", "leakage/split-"))


def is_inside(name: str) -> bool:
    """Whether a name stays within its folder on every operating system."""
    return not any(mark in name for mark in "\\:\0") and not {"", ".", ".."} & set(name.split("/"))


def _segment(name: str) -> str:
    """Third parties name predictors, so a name may hold a slash."""
    return quote(name, safe="")
