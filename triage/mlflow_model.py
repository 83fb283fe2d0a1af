"""A run as an MLflow model, which holds no pickle.

The folder follows MLflow's documented storage format. Writing it here keeps MLflow, with its telemetry and its global
state, out of our process.
"""

import json
import platform
import re
import shutil
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
import yaml

from triage.audit.folder import refuse_inside_sealed
from triage.config.shipped import shipped
from triage.data.permissions import make_private
from triage.data.writer import writing
from triage.errors import InputError
from triage.runs.run import Run
from triage.scoring.point import OperatingPoint
from triage.scoring.portable import open_scoring_files, scoring_files, write_files

if TYPE_CHECKING:
    import pandas

_DATA, _CODE, _TRUST = "data", "code", "trust.json"
_NAMED_COLUMNS = ("lost", "accept")


def save_model(run: Run, point: OperatingPoint, out: Path) -> dict[str, Any]:
    """Write the folder, whole or not at all, and return the metadata in it."""
    out = out.expanduser()
    refuse_inside_sealed(out)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Give --out a new folder.")
    about = {
        "run_digest": run.digest,
        "operating_point": json.loads(point.model_dump_json(exclude={"figures"})),
        "synthetic": run.manifest.synthetic,
    }
    files = {f"{_DATA}/{name}": content for name, content in scoring_files(run, point).items()}
    files[f"{_DATA}/{_TRUST}"] = json.dumps(run.trust).encode()
    files["MLmodel"] = _yaml(_description(run, about))
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{out.name[:50]}.", suffix=".partial", dir=out.parent) as scratch:
            write_files(files | _environment(), draft := Path(scratch, "model"))
            _copy_package(draft / _CODE / "triage")
            make_private(draft)
            if out.exists():
                out.rmdir()
            draft.rename(out)
    return about


def _description(run: Run, about: Mapping[str, Any]) -> dict[str, Any]:
    kinds = {"record_id": "string", **dict.fromkeys(run.scale.probability_columns, "double")}
    kinds |= {"decision": "string", "deferred": "boolean", "expected_cost": "double", "reason": "string"}
    flavor = {
        "loader_module": __name__,
        "data": _DATA,
        "code": _CODE,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": platform.python_version(),
    }
    return {
        "flavors": {"python_function": flavor},
        "metadata": dict(about),
        "mlflow_version": metadata.version("mlflow-skinny"),
        "model_uuid": uuid.uuid4().hex,
        "utc_time_created": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f"),
        # There is no input schema, since MLflow would refuse types and spellings of names that `score` takes.
        "signature": {
            "inputs": None,
            "outputs": json.dumps([{"name": name, "type": kind, "required": True} for name, kind in kinds.items()]),
            "params": json.dumps(
                [{"name": name, "type": "string", "default": [], "shape": [-1]} for name in _NAMED_COLUMNS]
            ),
        },
    }


def _environment() -> dict[str, bytes]:
    """The libraries that every installation needs, at the versions that are installed here."""
    always = [line for line in metadata.requires("crash-triage") or [] if ";" not in line]
    pins = [f"{name}=={metadata.version(name)}" for name in (re.split(r"[^\w.-]", line)[0] for line in always)]
    pins.append(f"mlflow=={metadata.version('mlflow-skinny')}")  # The whole of MLflow is what serves a model.
    python = platform.python_version()
    conda = {
        "name": "crash-triage",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": pins}],
    }
    return {
        "requirements.txt": "".join(f"{pin}\n" for pin in pins).encode(),
        "python_env.yaml": _yaml(
            {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
        ),
        "conda.yaml": _yaml(conda),
    }


def _copy_package(home: Path) -> None:
    """The model carries our code, so that a server or a Spark worker needs only public libraries."""
    shutil.copytree(Path(__file__).parent, home, ignore=shutil.ignore_patterns("__pycache__", "shipped"))
    for name in ("configs", "leakage_terms"):
        shutil.copytree(shipped(name), home / "shipped" / name)


def _yaml(content: Mapping[str, Any]) -> bytes:
    return yaml.safe_dump(content).encode()


@dataclass(frozen=True)
class _Model:
    run: Run
    point: OperatingPoint

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> "pandas.DataFrame":
        named = {name: list((params or {}).get(name, ())) for name in _NAMED_COLUMNS}
        scored = self.run.score(data, point=self.point, lost=named["lost"], accept=named["accept"])
        frame = scored.to_pandas() if isinstance(scored, pl.DataFrame) else scored
        # MLflow's server writes a missing value as NaN, which is not JSON, unless it is None.
        for name in frame.columns[frame.isna().any()]:
            frame[name] = frame[name].astype(object).where(frame[name].notna(), None)
        return frame


def _load_pyfunc(data_path: str) -> _Model:
    """MLflow calls this by its name."""
    run, point = open_scoring_files(Path(data_path), json.loads(Path(data_path, _TRUST).read_bytes()))
    run.scorer(point)  # A model that cannot load should fail now, and not at its first request.
    return _Model(run, point)
