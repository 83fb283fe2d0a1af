"""A sealed run, opened for use."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import polars as pl

from triage.audit import layout
from triage.audit.folder import open_folder
from triage.config import Config
from triage.config_loading import stored_config
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import Forecast, Key
from triage.decision.policies import Graded
from triage.errors import InputError
from triage.scoring.pipeline import Pipeline
from triage.scoring.point import OperatingPoint
from triage.scoring.profile import InputProfile, profile_run
from triage.scoring.scorer import Scorer


class SavedRun:
    """Reads what it is asked for, when it is asked, and checks each file against the manifest as it does."""

    def __init__(self, path: str | Path, trust: Collection[str] | None = ()) -> None:
        self.folder = open_folder(Path(path), ("run", "evaluation"))
        self.trust = [trust] if isinstance(trust, str) else trust
        self._scorers: dict[tuple[Key, frozenset[str]], Scorer] = {}

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def digest(self) -> str:
        return self.folder.digest

    @cached_property
    def config(self) -> Config:
        return stored_config(self.folder.manifest.config, self.folder.manifest.format_version, self.path.name)

    @cached_property
    def results(self) -> pl.DataFrame:
        return self.folder.read_table(layout.RESULTS)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        return self.folder.read_table(layout.PREDICTIONS)

    def table(self, name: str) -> pl.DataFrame:
        return self.folder.read_table(layout.table_file(name))

    @cached_property
    def default_point(self) -> OperatingPoint:
        return OperatingPoint.model_validate(self.folder.read_json(layout.POINT) | {"run": self.digest})

    @property
    def key(self) -> Key:
        """The split, setting and predictor that score."""
        return Key(0, self.default_point.setting, self.default_point.predictor)

    def calibrator(self, key: Key) -> Calibrator:
        return Calibrator.model_validate(self.folder.read_json(layout.calibration_file(*key)))

    def forecast(self, key: Key) -> Forecast:
        return Forecast(self.predictions.filter(**key._asdict()), self.calibrator(key))

    def point(self, coverage: float | None = None, point: OperatingPoint | str | Path | None = None) -> OperatingPoint:
        """The run's own point, the same policy at another coverage of its validation rows, or a chosen point."""
        if coverage is not None and point is not None:
            raise InputError("Give a coverage or an operating point, not both.")
        if point is not None:
            point = point if isinstance(point, OperatingPoint) else OperatingPoint.load(point)
            if point.run != self.digest:
                raise InputError(f"That operating point was chosen for another run. Choose one for {self.path.name}.")
            return point
        if coverage is None:
            return self.default_point
        if not 0 <= coverage <= 1:
            raise InputError(f"A coverage is a share from 0 to 1, such as 0.7, not {coverage:g}.")
        policy = self.default_point.policy.covering(self._validation, coverage)
        return self.default_point.model_copy(update={"policy": policy, "coverage": coverage})

    @cached_property
    def _validation(self) -> Graded:
        return self.forecast(self.key).graded("validation")

    def pipeline(self, split: int, setting: str, names: Collection[str]) -> Pipeline:
        if self.folder.manifest.kind != "run":
            raise InputError(f"{self.path.name} evaluated a file of probabilities, so it holds no model to score with.")
        return Pipeline.load(self.folder, self.config, split, setting, names, self.trust)

    @cached_property
    def profile(self) -> list[InputProfile]:
        """What each input looked like in training."""
        return profile_run(self.folder, self.config.data.narrative)

    def scorer(self, point: OperatingPoint, lost: Collection[str] = ()) -> Scorer:
        """`lost` names the inputs that no record can be trusted to have."""
        key = Key(0, point.setting, point.predictor)
        request = key, frozenset(lost)
        if request not in self._scorers:
            pipeline = self.pipeline(0, point.setting, [point.predictor])
            self._scorers[request] = Scorer.build(pipeline, self.calibrator(key), point, self.profile, lost)
        return replace(self._scorers[request], point=point)
