"""What a report reads of a run's folder, before or after sealing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import polars as pl

from triage.audit import layout
from triage.audit.folder import FolderWriter
from triage.audit.manifest import FORMAT_VERSION, file_digest
from triage.audit.sealed import SealedFolder, walk
from triage.config import Config
from triage.config_loading import stored_config
from triage.evaluation.analysis import Analysis, analyse
from triage.evaluation.findings import Findings
from triage.evaluation.headline import Headline
from triage.scoring.point import OperatingPoint


@dataclass(frozen=True)
class RunRecord:
    folder: SealedFolder

    @classmethod
    def so_far(cls, writer: FolderWriter) -> Self:
        """The files written so far, read exactly as they will be once sealed."""
        names = (name for name, _ in walk(writer.path) if name.endswith((".csv", ".json")) and name != layout.MANIFEST)
        files = {name: file_digest(writer.path / name) for name in names}
        return cls(SealedFolder(writer.path, "", writer.manifest().model_copy(update={"files": files})))

    @cached_property
    def config(self) -> Config:
        return stored_config(self.folder.manifest.config, self.folder.manifest.format_version, self.folder.origin.name)

    @cached_property
    def _migrated(self) -> Analysis | None:
        """An earlier format lacks some of today's figures, so they are worked out again from its logits."""
        if self.folder.manifest.format_version == FORMAT_VERSION:
            return None
        self.folder.check()
        return analyse(self.folder.read_table(layout.PREDICTIONS), self.config)

    @cached_property
    def findings(self) -> Findings:
        """An export may hold only the part of them that counts records."""
        name = layout.FINDINGS if self.folder.has(layout.FINDINGS) else layout.FUNNEL
        return Findings.model_validate(self.folder.read_json(name))

    @cached_property
    def point(self) -> OperatingPoint:
        return OperatingPoint.model_validate(self.folder.read_json(layout.POINT))

    @cached_property
    def results(self) -> pl.DataFrame:
        """The rows of the split that scores."""
        return (self._migrated.results if self._migrated else self.folder.read_table(layout.RESULTS)).filter(split=0)

    @cached_property
    def frontier(self) -> pl.DataFrame:
        return self.table("frontier")

    @property
    def undeferred(self) -> pl.DataFrame:
        """Each setting, predictor and calibration, with the most probable class and nothing deferred."""
        return self.results.filter(policy="confidence", coverage=1)

    @property
    def predictors(self) -> pl.DataFrame:
        return self.undeferred.filter(setting=self.point.setting, calibration="scaled")

    @property
    def policies(self) -> pl.DataFrame:
        """The predictor that scores, under each policy and coverage."""
        return self.results.filter(setting=self.point.setting, predictor=self.point.predictor, calibration="scaled")

    @cached_property
    def headline(self) -> dict[str, Any]:
        return self.policies.filter(policy=self.point.policy.name, coverage=self.point.coverage).row(0, named=True)

    @cached_property
    def beside_no_model(self) -> Headline:
        validation = self.frontier.filter(part="validation").row(0, named=True)
        return Headline.of(self.headline, validation, self.config.decision.cost)

    @property
    def has_models(self) -> bool:
        return self.folder.manifest.kind == "run"

    def table(self, name: str, **wanted: Any) -> pl.DataFrame:
        """The rows with these values, of the split that scores. Empty if the folder has no such table."""
        if not self.folder.has(layout.table_file(name)):
            return pl.DataFrame()
        if self._migrated and name in self._migrated.tables:
            table = self._migrated.tables[name]
        else:
            table = self.folder.read_table(layout.table_file(name))
        return table.filter(True, **{key: value for key, value in ({"split": 0} | wanted).items() if key in table})
