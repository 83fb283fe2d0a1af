"""The part of a run that scoring needs, for another machine: one model, its point, and the profile of its inputs."""

from collections.abc import Collection, Mapping
from pathlib import Path

from pydantic import TypeAdapter

from triage.audit import layout
from triage.runs.run import Run
from triage.scoring.point import OperatingPoint
from triage.scoring.profile import InputProfile

_RUN, _POINT, _PROFILE = "run", "point.json", "profile.json"
_PROFILES = TypeAdapter(list[InputProfile])


def scoring_files(run: Run, point: OperatingPoint) -> dict[str, bytes]:
    """Files by name. The run's records are not among them, though the profile has a few of its narratives."""
    predictors = run.scorer(point).pipeline.predictors
    homes = tuple(f"{layout.model_folder(0, point.setting, name)}/" for name in predictors)
    sealed = [
        *filter(run.folder.has, (layout.LABELS, layout.SUMMARIES)),
        layout.fields_file(0),
        layout.control_file(0, point.setting),
        layout.calibration_file(0, point.setting, point.predictor),
        *(name for name in run.manifest.files if name.startswith(homes)),
    ]
    files = {f"{_RUN}/{name}": (run.path / name).read_bytes() for name in [layout.SEAL, layout.MANIFEST, *sealed]}
    return files | {_POINT: point.model_dump_json(indent=2).encode(), _PROFILE: _PROFILES.dump_json(run.profile)}


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def open_scoring_files(folder: Path, trust: Collection[str] | None) -> tuple[Run, OperatingPoint]:
    """A run that can only score. Each of its files is checked against the run's seal as it is read."""
    run = Run(folder / _RUN, trust)
    run.profile = _PROFILES.validate_json((folder / _PROFILE).read_bytes())
    return run, OperatingPoint.load(folder / _POINT)
