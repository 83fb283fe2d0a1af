"""How a sealed folder looks in MLflow.

One run holds the digest, the config and the files. Beneath it is one run for each split, setting and predictor. Each
has its figures at the run's operating point under their plain names, for tables, and curves named
`by_coverage/figure` that step by coverage per 1,000, for line charts. The top run repeats the one that scores.
"""

import json
import math
import re
from collections import defaultdict
from typing import Any

import polars as pl

from triage.audit import layout
from triage.audit.sealed import SealedFolder

HEADLINE_FIGURES = (
    *("achieved_coverage", "accuracy", "macro_f1", "cost", "missed_ka", "false_ka", "ka_recall"),
    *("log_loss", "brier", "ece"),
)
_RUN_KEYS = ("split", "setting", "predictor")
_CURVES = ("macro_f1", "cost", "missed_ka", "false_ka")  # Each point costs MLflow a millisecond; the rest are attached.
_SHOWN = (layout.REPORT, layout.RESULTS)  # Made to be shared, and what people come to MLflow for.
_ENDS = {"value": "", "low": "_low", "high": "_high"}
_MAX_VALUE = 6000  # MLflow's limit.
Metric = tuple[str, float, int]


def entry_for(folder: SealedFolder, *, narratives: bool) -> dict[str, Any]:
    """Everything to log, as plain data. A folder that has changed since its sealing is refused."""
    manifest = folder.manifest
    folder.check()
    names = [layout.SEAL, layout.MANIFEST, *(name for name in manifest.files if name not in folder.withheld)]
    tags = {"triage.digest": folder.digest, "triage.kind": manifest.kind, "triage.synthetic": _text(manifest.synthetic)}
    if manifest.commit:
        tags["mlflow.source.git.commit"] = manifest.commit
    if manifest.parents:
        tags["triage.parents"] = _text(manifest.parents)
    results = folder.read_table(layout.RESULTS) if folder.has(layout.RESULTS) else pl.DataFrame()
    point = folder.read_json(layout.POINT) if manifest.kind in layout.RUN_KINDS and folder.has(layout.POINT) else None
    children = _children(results, point, manifest.synthetic) if point else {}
    scoring = children.get((0, point["setting"], point["predictor"]), {}) if point else {}
    return {
        "digest": folder.digest,
        "name": folder.origin.name + (" (synthetic)" if manifest.synthetic else ""),
        "tags": tags,
        "params": _params(manifest.config) | scoring.get("params", {}),
        "metrics": [metric for metric in scoring.get("metrics", []) if "/" not in metric[0]] + _named_figures(results),
        "folder": str(folder.path),
        "files": [name for name in names if narratives or name in _SHOWN or name not in manifest.withholdable],
        "narratives": narratives,
        "children": list(children.values()),
    }


def _params(config: dict[str, Any]) -> dict[str, str]:
    params: dict[str, str] = {}
    for section, settings in config.items():
        if isinstance(settings, dict) and settings:
            params |= {f"{_key(section)}.{_key(name)}": _text(value) for name, value in settings.items()}
        else:
            params[_key(section)] = _text(settings)
    return params


def _children(results: pl.DataFrame, point: dict[str, Any], synthetic: bool) -> dict[tuple, dict[str, Any]]:
    chosen = {"policy": point["policy"]["name"], "coverage": point["coverage"]}
    metrics: dict[tuple, list[Metric]] = defaultdict(list)
    for row in results.filter(calibration="scaled", policy=chosen["policy"]).iter_rows(named=True):
        names = {f"by_coverage/{name}": name for name in _CURVES}
        if row["coverage"] == chosen["coverage"]:
            names |= {name: name for name in HEADLINE_FIGURES}
        metrics[tuple(row[key] for key in _RUN_KEYS)] += [
            (key, row[name], round(1000 * row["coverage"])) for key, name in names.items() if _is_defined(row.get(name))
        ]
    return {
        (split, setting, predictor): {
            "name": f"{predictor}, {setting}, split {split}" + (" (synthetic)" if synthetic else ""),
            "params": _params({"predictor": predictor, "setting": setting, "split": split} | chosen),
            "metrics": points,
        }
        for (split, setting, predictor), points in metrics.items()
    }


def _named_figures(results: pl.DataFrame) -> list[Metric]:
    """A study's results are one row for each figure."""
    if not {"figure", *_ENDS} <= set(results.columns):
        return []
    return [
        (_key(row["figure"]) + ending, row[column], 0)
        for row in results.iter_rows(named=True)
        for column, ending in _ENDS.items()
        if _is_defined(row[column])
    ]


def _is_defined(figure: Any) -> bool:
    return isinstance(figure, int | float) and math.isfinite(figure)


def _key(name: Any) -> str:
    """MLflow refuses most punctuation in keys."""
    return re.sub(r"[^\w-]", "_", str(name))[:100] or "_"


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:_MAX_VALUE]
