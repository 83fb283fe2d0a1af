"""How a sealed folder looks in MLflow.

One run holds the digest, the config and the files. Beneath it is one run for each split, setting and predictor, whose
metrics are named `calibration/policy/figure` and step by coverage, so the UI's line charts are coverage curves.
"""

import json
import math
import re
from collections import defaultdict
from typing import Any

from triage.audit import layout
from triage.audit.sealed import SealedFolder

HEADLINE_FIGURES = (
    *("achieved_coverage", "accuracy", "macro_f1", "cost", "missed_ka", "false_ka", "ka_recall"),
    *("log_loss", "brier", "ece"),
)
_RUN_KEYS = ("split", "setting", "predictor")
_METRIC_KEYS = ("calibration", "policy")
_SHOWN = (layout.REPORT, layout.RESULTS)  # Made to be shared, and what people come to MLflow for.
_MAX_VALUE = 6000  # MLflow's limit.


def entry_for(folder: SealedFolder, *, narratives: bool) -> dict[str, Any]:
    """Everything to log, as plain data. A folder that has changed since its sealing is refused."""
    manifest = folder.manifest
    folder.check()
    names = [layout.SEAL, layout.MANIFEST, *manifest.files]
    tags = {"triage.digest": folder.digest, "triage.kind": manifest.kind, "triage.synthetic": _text(manifest.synthetic)}
    if manifest.commit:
        tags["mlflow.source.git.commit"] = manifest.commit
    if manifest.parents:
        tags["triage.parents"] = _text(manifest.parents)
    return {
        "digest": folder.digest,
        "name": folder.path.name + (" (synthetic)" if manifest.synthetic else ""),
        "tags": tags,
        "params": _params(manifest.config),
        "folder": str(folder.path),
        "files": [name for name in names if narratives or name in _SHOWN or name not in manifest.withholdable],
        "narratives": narratives,
        "children": _children(folder) if layout.RESULTS in manifest.files else [],
    }


def _params(config: dict[str, Any]) -> dict[str, str]:
    params: dict[str, str] = {}
    for section, settings in config.items():
        if isinstance(settings, dict) and settings:
            params |= {f"{_key(section)}.{_key(name)}": _text(value) for name, value in settings.items()}
        else:
            params[_key(section)] = _text(settings)
    return params


def _children(folder: SealedFolder) -> list[dict[str, Any]]:
    results = folder.read_table(layout.RESULTS)
    if not {*_RUN_KEYS, *_METRIC_KEYS, "coverage"} <= set(results.columns):
        return []
    figures = [name for name in HEADLINE_FIGURES if name in results.columns and results[name].dtype.is_numeric()]
    metrics: dict[tuple[str, ...], list[tuple[str, float, int]]] = defaultdict(list)
    for row in results.select(*_RUN_KEYS, *_METRIC_KEYS, "coverage", *figures).iter_rows(named=True):
        prefix = "/".join(_key(row[key]) for key in _METRIC_KEYS)
        step = round(1000 * row["coverage"]) if _is_defined(row["coverage"]) else 0
        metrics[tuple(str(row[key]) for key in _RUN_KEYS)] += [
            (f"{prefix}/{figure}", row[figure], step) for figure in figures if _is_defined(row[figure])
        ]
    return [
        {
            "name": f"{predictor}, {setting}, split {split}" + (" (synthetic)" if folder.manifest.synthetic else ""),
            "params": {"predictor": predictor, "setting": setting, "split": split, "step": "coverage per 1,000"},
            "metrics": points,
        }
        for (split, setting, predictor), points in metrics.items()
    ]


def _is_defined(figure: Any) -> bool:
    return isinstance(figure, int | float) and math.isfinite(figure)


def _key(name: Any) -> str:
    """MLflow refuses most punctuation in keys."""
    return re.sub(r"[^\w-]", "_", str(name))[:100] or "_"


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:_MAX_VALUE]
