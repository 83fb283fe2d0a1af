"""SHAP values for any predictor: its own where it has them, and otherwise estimated from its predictions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from triage.audit import layout
from triage.config import ReadOptions
from triage.data.folders import Sources
from triage.data.splits import parts_of
from triage.errors import InputError, suggestion
from triage.predictors.contributions import NARRATIVE, Contributions
from triage.predictors.protocol import Inputs, Predictor
from triage.predictors.registry import ExternalModel
from triage.scoring.pipeline import Pipeline
from triage.scoring.scorer import read_records

if TYPE_CHECKING:
    from triage.runs.run import Run

BASE = "(base)"
EVERY_INPUT = "fields and narrative together"
BACKGROUND_RECORDS = 200
PERMUTATIONS = 32
_RECORDS_AT_ONCE, _MIXTURES_AT_ONCE = 1000, 5000


@dataclass(frozen=True)
class Explainer:
    pipeline: Pipeline
    background: Inputs
    """Training records, which stand in for an input that is left unknown."""
    held_out: pl.DataFrame
    """This pipeline's rows of a run's predictions."""

    @classmethod
    def of(cls, pipeline: Pipeline, train: pl.DataFrame, predictions: pl.DataFrame) -> Self:
        background = pipeline.inputs(sample(train, BACKGROUND_RECORDS, pipeline.plan.seed))
        return cls(pipeline, background, predictions.filter(split=pipeline.split, setting=pipeline.control.setting))

    @classmethod
    def of_run(cls, run: "Run", pipeline: Pipeline) -> Self:
        return cls.of(pipeline, _parts(run)["train"], run.predictions)

    def contributions(self, name: str, inputs: Inputs, permutations: int = PERMUTATIONS) -> Contributions:
        """They add up to the predictor's logits. Logits that are already in `inputs.upstream` are not asked again."""
        predictor = self.pipeline.predictors[name]
        fed = [member for member in predictor.members if member in self.pipeline.predictors]
        members = {member: self.contributions(member, inputs, permutations) for member in fed}
        if (own := predictor.contributions(inputs, self.background, members)) is not None:
            return own
        if any(_is_slow(self.pipeline.predictors[part]) for part in self._parts(name)):
            return self._undivided(name, inputs)
        return self._sampled(name, inputs, permutations)

    def by_column(self, found: Contributions) -> dict[str, np.ndarray]:
        """The fields that summarise one column of a detail table, summed under that column's name."""
        summed: dict[str, np.ndarray] = {}
        for name, values in found.by_input.items():
            column = self.pipeline.plan.source_of(name)
            summed[column] = summed.get(column, 0) + values
        if not self.pipeline.plan.data.narrative and NARRATIVE not in self.pipeline.fields:
            summed.pop(NARRATIVE, None)  # Every narrative is blank, so this is 0.
        return summed

    def _parts(self, name: str) -> list[str]:
        """The predictor's members, and theirs, and then itself."""
        fed = [member for member in self.pipeline.predictors[name].members if member in self.pipeline.predictors]
        return list(dict.fromkeys([*(part for member in fed for part in self._parts(member)), name]))

    def _logits(self, name: str, inputs: Inputs) -> np.ndarray:
        for part in self._parts(name):
            if part not in inputs.upstream:
                self.pipeline.step(part, inputs)
        return inputs.upstream[name]

    def _undivided(self, name: str, inputs: Inputs) -> Contributions:
        """A neural model is too slow to ask about every mixture of inputs, so all that it reads counts as one."""
        validation = self.held_out.filter(predictor=name, part="validation")
        typical = validation.select(self.pipeline.plan.scale.logit_columns).fill_nan(None).mean().to_numpy()
        base = np.tile(typical, (len(inputs), 1))
        reads_fields = "fields" in self.pipeline.sources(name) and inputs.fields.width
        return Contributions({EVERY_INPUT if reads_fields else NARRATIVE: self._logits(name, inputs) - base}, base)

    def _sampled(self, name: str, inputs: Inputs, permutations: int) -> Contributions:
        """Permutation sampling (Štrumbelj and Kononenko, 2014), with each order also taken backwards.

        A background record is turned into the record one input at a time, and each input is credited with the change
        that it makes. Every record meets the same orders, so its values do not depend on the others.
        """
        sources, count = self.pipeline.sources(name), len(inputs)
        names = inputs.fields.columns if "fields" in sources else []
        if "narrative" in sources and self.pipeline.plan.data.narrative:
            names = [*names, NARRATIVE]
        fields = pl.concat([inputs.fields, self.background.fields])
        narratives = pl.concat([inputs.narrative, self.background.narrative])
        random, steps = np.random.default_rng(self.pipeline.plan.seed), np.arange(len(names) + 1)[:, None]
        values = np.zeros((len(names) + 1, count, self.pipeline.plan.scale.size))
        for turn in range(permutations):
            if turn % 2 == 0:
                order = random.permutation(len(names))
            order, stand_in = order[::-1], count + turn % len(self.background)
            place = dict(zip(names, order, strict=True))
            for rows in np.array_split(np.arange(count), min(count, 1 + count * len(steps) // _MIXTURES_AT_ONCE)):
                taken = {
                    column: np.where(steps > place.get(column, -1), rows, stand_in).ravel()
                    for column in (*fields.columns, NARRATIVE)
                }
                mixed = Inputs(
                    inputs.ids.gather(np.tile(rows, len(steps))),
                    pl.DataFrame([column.gather(taken[column.name]) for column in fields]),
                    narratives.gather(taken[NARRATIVE]),
                )
                logits = self._logits(name, mixed).reshape(len(steps), len(rows), -1)
                values[:-1, rows] += np.diff(logits, axis=0)[order]
                values[-1, rows] += logits[0]
        values /= permutations
        return Contributions(dict(zip(names, values[:-1], strict=True)), values[-1])


def shap_frame(run: "Run", data: Sources | None, read: ReadOptions, name: str, permutations: int) -> pl.DataFrame:
    """A row for each record and input, and one for each record's base."""
    if name not in (fitted := run.predictions["predictor"].unique(maintain_order=True).to_list()):
        raise InputError(f'This run has no predictor "{name}". {suggestion(name, fitted)}')
    if permutations < 1:
        raise InputError(f"permutations must be at least 1, not {permutations}.")
    explainer, frames = Explainer.of_run(run, run.pipeline(0, run.plan.scoring_setting, [name])), []
    records = [_parts(run)["test"]] if data is None else read_records(data, run.plan, explainer.pipeline.fields, read)
    for batch in (piece for read_at_once in records for piece in read_at_once.iter_slices(_RECORDS_AT_ONCE)):
        for fault in batch.get_column("fault", default=pl.Series()).drop_nulls():
            raise InputError(f"A record cannot be explained: {fault}. Correct that row, or leave it out.")
        found = explainer.contributions(name, explainer.pipeline.inputs(batch), permutations)
        rows = {BASE: found.base, **explainer.by_column(found)}
        values = np.stack(list(rows.values()), axis=1).reshape(-1, run.scale.size)
        about = batch.select("record_id", input=pl.lit(list(rows))).explode("input", empty_as_null=False)
        frames.append(about.hstack(pl.DataFrame(values, run.scale.logit_columns, orient="row")))
    if not frames:
        raise InputError("There is no record to explain. Give a table with at least one row.")
    return pl.concat(frames)


def sample(records: pl.DataFrame, most: int, seed: int) -> pl.DataFrame:
    """In random order. Labels play no part."""
    return records[np.random.default_rng(seed).permutation(len(records))[:most]]


def _is_slow(predictor: Predictor) -> bool:
    return isinstance(predictor, ExternalModel) and not predictor.thread_safe


def _parts(run: "Run") -> dict[str, pl.DataFrame]:
    return parts_of(run.files.read_table(layout.DATA), run.files.read_table(layout.SPLITS), 0)
