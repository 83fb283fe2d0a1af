"""Everything fitted for one split and leakage setting, and how records pass through it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from triage.audit import layout
from triage.audit.folder import FolderWriter, SealedFolder
from triage.config.plan import Plan, RecordPlan
from triage.data.records import model_fields
from triage.data.text import Tokens
from triage.data.writer import writing
from triage.errors import InputError
from triage.leakage.control import Control
from triage.predictors.protocol import Inputs, Prediction, Predictor
from triage.predictors.registry import build_in_order, inputs_read

NOTHING_TO_READ = "nothing to read"
NO_ANSWER = "no answer from the model"
_FAILURES = pl.Series("failure", [None, NO_ANSWER, NOTHING_TO_READ])


def available_inputs(plan: RecordPlan, fields: Collection[str]) -> set[str]:
    return {kind for kind, present in [("fields", fields), ("narrative", plan.data.narrative)] if present}


@dataclass(frozen=True)
class Pipeline:
    plan: Plan
    split: int
    fields: list[str]
    """The predictor columns that passed the screen."""
    control: Control
    predictors: dict[str, Predictor]
    """Members come before the fusions that use them."""

    def inputs(self, records: pl.DataFrame, narratives: pl.Series | None = None) -> Inputs:
        """`narratives` is what the control leaves of them, if that is at hand."""
        fields = model_fields(records, self.plan.data, self.fields)
        if narratives is None:
            narratives = self.control.apply(records["narrative"])
        return Inputs(records["record_id"], fields, narratives, labels=self.plan.data.labels)

    def predict(
        self, records: pl.DataFrame, narratives: pl.Series | None = None, tokens: Tokens | None = None
    ) -> dict[str, Prediction]:
        inputs = self.inputs(records, narratives)
        if tokens:
            inputs.once("tokens", lambda: tokens)
        return {name: self.step(name, inputs) for name in self.predictors}

    def step(self, name: str, inputs: Inputs) -> Prediction:
        """Run one predictor whose members have run. `failures` comes back as a Series, null where all is well."""
        shape = (len(inputs), self.plan.scale.size)
        prediction = self.predictors[name].predict(inputs) if len(inputs) else Prediction(np.empty(shape))
        logits = np.array(prediction.logits, dtype=np.float64)
        if logits.shape != shape:
            raise InputError(f'Predictor "{name}" gave logits of shape {logits.shape}, and not {shape}.')
        unanswered = ~np.isfinite(logits).all(axis=1)
        stated = pl.Series("failure", prediction.failures if prediction.failures is not None else [], pl.String)
        if len(stated):
            stated = stated.extend_constant(None, len(inputs) - len(stated))
            unanswered |= stated.is_not_null().to_numpy()
        logits[unanswered] = np.nan
        inputs.upstream[name] = logits
        failures = _FAILURES[np.where(self._has_content(name, inputs), unanswered, 2)]
        if len(stated):
            failures = stated.fill_null(failures)
        return replace(prediction, logits=logits, failures=failures)

    def sources(self, name: str) -> set[str]:
        """What a predictor reads, itself or through its members."""
        return inputs_read(name, self.predictors)

    def _has_content(self, name: str, inputs: Inputs) -> np.ndarray:
        content = inputs.once("content", lambda: _content(inputs))
        return np.any([content[source] for source in self.sources(name) or content], axis=0)

    def save(self, folder: FolderWriter) -> None:
        setting = self.control.setting
        folder.write_json(layout.control_file(self.split, setting), self.control)
        folder.write_json(layout.fields_file(self.split), self.fields)
        for name, predictor in self.predictors.items():
            with writing(folder.path):
                (home := folder.file(layout.model_folder(self.split, setting, name))).mkdir()
                predictor.save(home)
            if name in self.plan.tuned:
                folder.write_json(layout.tuned_file(self.split, setting, name), self.plan.tuned[name])
            if provenance := predictor.provenance():
                folder.models[f"{self.split}/{setting}/{name}"] = provenance

    @classmethod
    def load(
        cls,
        folder: SealedFolder,
        plan: Plan,
        split: int,
        setting: str,
        names: Iterable[str],
        trust: Collection[str] | None,
    ) -> Self:
        """These predictors and their members. `trust` names the plug-ins and addresses that they may use."""
        fields = folder.read_json(layout.fields_file(split))
        if plan.tuning.predictors:
            needed = build_in_order(names := list(names), plan, available_inputs(plan, fields), trust)
            files = {name: layout.tuned_file(split, setting, name) for name in needed}
            plan = plan.with_tuned({name: folder.read_json(file) for name, file in files.items() if folder.has(file)})
        predictors = build_in_order(names, plan, available_inputs(plan, fields), trust)
        for name, predictor in predictors.items():
            home = layout.model_folder(split, setting, name)
            stored = any(file.startswith(f"{home}/") for file in folder.manifest.files)
            predictor.load(folder.file(home) if stored else folder.path / home)
        control = Control.model_validate(folder.read_json(layout.control_file(split, setting)))
        return cls(plan, split, fields, control, predictors)


def _content(inputs: Inputs) -> dict[str, np.ndarray]:
    filled = inputs.fields.select(pl.any_horizontal(pl.all().is_not_null())) if inputs.fields.width else None
    return {
        "fields": np.zeros(len(inputs), dtype=bool) if filled is None else filled.to_series().to_numpy(),
        "narrative": inputs.narrative.str.contains(r"\w").to_numpy(),
    }
