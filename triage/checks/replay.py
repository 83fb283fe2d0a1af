"""Works a run out again, with the code that made it, and compares. A forged figure fails even with a forged hash."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product

import polars as pl
from pydantic import BaseModel
from pydantic_core import from_json

from triage.audit import layout, provenance
from triage.audit.folder import json_bytes
from triage.checks.consistency import record_differences
from triage.checks.differences import FIGURE_TOLERANCE, TOLERANCE, Difference, json_differences, table_differences
from triage.checks.formats import as_sealed_by
from triage.checks.verify import source_problems
from triage.data.databases import takes_addresses
from triage.data.details import joined_records, with_summaries_again
from triage.data.folders import Sources, sources_name
from triage.data.joining import join_as_planned
from triage.data.splits import HELD_OUT, parts_of
from triage.decision.forecasts import Key
from triage.errors import CheckFailed, InputError
from triage.evaluation.analysis import analyse
from triage.evaluation.subgroups import subgroup_values
from triage.leakage.control import Control
from triage.predictors.registry import for_refit
from triage.probability import softmax
from triage.research import importance
from triage.research.jobs import SplitRecords, SplitSetup, side_by_side
from triage.research.tuning import tuned_plan
from triage.research.variants import fit_variants
from triage.runs.experiment import analysis_files
from triage.runs.fitting import Fitted, fit_split, logit_rows
from triage.runs.run import Run
from triage.runs.screening import Screened, screen
from triage.scoring.pipeline import Pipeline, available_inputs

MODEL_TOLERANCE = 1e-3
"""On a model's own probabilities. Neural ones move by up to this much with the batch and the processor."""
log = logging.getLogger(__name__)


class Replay(BaseModel, frozen=True):
    ok: bool
    digest: str
    synthetic: bool
    predictions: int
    passed: list[str]
    differences: list[Difference]
    withheld: list[str]
    unchecked: dict[str, str]
    """Each file whose content was not worked out again, and why."""


@takes_addresses("source")
def replay(
    run: Run,
    *,
    models: bool = False,
    refit: bool = False,
    source: Sources | None = None,
    tolerance: float = MODEL_TOLERANCE,
) -> Replay:
    """Recompute every probability, decision and figure from the stored logits.

    `models` also recomputes the logits from the stored models, and `refit` from models fitted anew. `source` is the
    table that the run read; it stands in for the records that an export withholds.
    """
    folder = run.folder
    folder.check()
    if (models or refit or source is not None) and folder.manifest.kind != "run":
        raise InputError(f"{folder.origin} evaluated a file of probabilities, so only its logits can be replayed.")
    if not 0 <= tolerance < 1:
        raise InputError(f"--tolerance is a difference in probability, such as 0.01, not {tolerance:g}.")
    for name in (layout.PREDICTIONS, layout.RESULTS, layout.POINT):
        if not folder.has(name):
            raise CheckFailed(f"{folder.origin} lacks {name}, which every run and export holds. Get a fresh copy.")
    records = folder.read_table(layout.DATA) if folder.has(layout.DATA) else None
    stages = _Stages(run, records if source is None else _reread(run, source), tolerance)
    if (models or refit) and stages.records is None:
        raise InputError(f"{folder.origin} withholds the records. Ask for `export --full`, or --refit with --source.")
    wanted = {
        "source": source is not None and records is not None,
        "records": True,
        "figures": True,
        "report": folder.has(layout.REPORT),
        "models": models or (refit and not folder.withheld),
        "refit": refit,
    }
    found = {name: _attempt(name, getattr(stages, f"check_{name}")) for name in wanted if wanted[name]}
    if found.get("report") == [] and layout.REPORT not in stages.compared:
        del found["report"]
    return Replay(
        ok=not any(found.values()),
        digest=run.digest,
        synthetic=folder.manifest.synthetic,
        predictions=len(run.predictions),
        passed=[name for name, differences in found.items() if not differences],
        differences=[difference for differences in found.values() for difference in differences],
        withheld=sorted(folder.withheld),
        unchecked={name: _why(name, run) for name in folder.manifest.files if name not in stages.compared},
    )


@dataclass
class _Stages:
    run: Run
    records: pl.DataFrame | None
    tolerance: float
    compared: set[str] = field(default_factory=lambda: {layout.LOG})

    def check_source(self) -> Iterator[Difference]:
        assert self.records is not None
        self.compared.add(layout.DATA)
        yield from table_differences(layout.DATA, self.run.folder.read_table(layout.DATA), self.records, 0, quote=False)

    def check_records(self) -> Iterator[Difference]:
        if self.run.folder.manifest.kind == "run":
            self.compared |= {layout.FUNNEL} | ({layout.SPLITS} if self.records is not None else set())
        yield from record_differences(self.run, self.records)

    def check_figures(self) -> Iterator[Difference]:
        folder, plan = self.run.folder, self.run.plan
        groups = None if self.records is None else subgroup_values(self.records, plan)
        variants = folder.read_table(layout.VARIANTS) if folder.has(layout.VARIANTS) else None
        files = analysis_files(analyse(self.run.predictions, plan, groups, variants), plan)
        files = as_sealed_by(folder.manifest.format_version, files)
        for name, expected in files.items():
            if name in folder.withheld and layout.is_sensitive(name, folder.manifest.kind):
                continue
            self.compared.add(name)
            if not folder.has(name):
                yield Difference(name, "the run should hold this file, and does not")
            elif isinstance(expected, pl.DataFrame):
                tolerance = TOLERANCE if name == layout.PREDICTIONS else FIGURE_TOLERANCE
                yield from table_differences(name, folder.read_table(name), expected, tolerance)
            else:
                yield from json_differences(name, folder.read_json(name), from_json(json_bytes(expected)))
        for name in folder.manifest.files:
            if name not in files and layout.is_derived(name):
                yield Difference(name, "nothing in the run's logits and config gives this file")

    def check_report(self) -> Iterator[Difference]:
        from triage.report.run_page import render

        sealed, fresh = self.run.folder.file(layout.REPORT).read_bytes(), render(self.run).encode()
        if sealed == fresh:
            self.compared.add(layout.REPORT)
        elif _renders_alike(self.run):
            yield Difference(layout.REPORT, "this is not the page that the run's files give; `triage report` makes it")

    def check_models(self) -> Iterator[Difference]:
        plan = self.run.plan
        for split, setting in product(range(plan.split.repeats), plan.settings):
            parts, pipeline = self._parts(split), self.run.pipeline(split, setting, plan.predictors)
            answers = {part: pipeline.predict(parts[part]) for part in HELD_OUT}
            predictions = {(name, part): answers[part][name] for name in pipeline.predictors for part in HELD_OUT}
            yield from self._logits(Fitted(pipeline, predictions), parts, "the stored model")
            if (split, setting) == (0, plan.scoring_setting) and self.run.manifest.format_version > 1:
                yield from self._importance(pipeline, parts)
        self.compared |= set(filter(layout.is_fitted, self.run.folder.manifest.files))

    def _importance(self, pipeline: Pipeline, parts: dict[str, pl.DataFrame]) -> Iterator[Difference]:
        folder, keys = self.run.folder, [self.run.key._replace(predictor=name) for name in pipeline.predictors]
        calibrators = {key: self.run.calibrator(key) for key in keys}
        tables = importance.importance_tables(pipeline, parts, self.run.predictions, calibrators)
        for name in importance.TABLES:
            self.compared.add(file := layout.table_file(name))
            if folder.has(file) != (name in tables):
                yield Difference(file, "the stored models give this file and the run lacks it, or the other way about")
            elif name in tables:
                yield from table_differences(file, folder.read_table(file), tables[name], self.tolerance, quote=False)

    def check_refit(self) -> Iterator[Difference]:
        plan, setups = self.run.plan, []
        trials = self.run.folder.read_table(layout.TRIALS) if plan.tuning.predictors else pl.DataFrame()
        for split in range(plan.split.repeats):
            parts = self._parts(split)
            if self.run.manifest.format_version == 1:  # Its screen was another, so its choice of fields is kept.
                screened = Screened(self.run.folder.read_json(layout.fields_file(split)))
            else:
                screened = screen(parts["train"], plan)
            safe = for_refit(
                tuned_plan(plan, trials, split),
                available_inputs(plan, screened.fields),
                self.run.trust,
                self.run.folder.manifest.models,
            )
            controls: dict[str, Control] = {
                setting: Control.model_validate(self.run.folder.read_json(layout.control_file(split, setting)))
                for setting in plan.settings
                if not self.run.folder.withheld  # An export has no controls, so the shipped terms stand in.
            }
            for fitted in fit_split(parts, screened, safe, split, earlier=controls):
                yield from self._logits(fitted, parts, "a model refitted without the test rows")
            setups.append(SplitSetup(split, screened, safe))
        if plan.ablations or plan.learning_curve:
            yield from self._variants(setups)

    def _variants(self, setups: list[SplitSetup]) -> Iterator[Difference]:
        assert self.records is not None
        with side_by_side(
            SplitRecords(setups[0].plan, self.records, self.run.folder.read_table(layout.SPLITS))
        ) as work:
            refitted = fit_variants(setups, work)
        if refitted is not None:
            self.compared.add(layout.VARIANTS)
            stored, fresh = map(self._as_probabilities, (self.run.folder.read_table(layout.VARIANTS), refitted))
            yield from table_differences(layout.VARIANTS, stored, fresh, self.tolerance)

    def _as_probabilities(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Logits are compared as uncalibrated probabilities, since adding a constant to a row changes nothing."""
        scale = self.run.scale
        probabilities = softmax(rows.select(scale.logit_columns).to_numpy())
        return rows.drop(scale.logit_columns).hstack(
            pl.DataFrame(probabilities, scale.probability_columns, orient="row")
        )

    def _parts(self, split: int) -> dict[str, pl.DataFrame]:
        assert self.records is not None
        return parts_of(self.records, self.run.folder.read_table(layout.SPLITS), split)

    def _logits(self, fitted: Fitted, parts: dict[str, pl.DataFrame], by: str) -> Iterator[Difference]:
        pipeline, scale = fitted.pipeline, self.run.scale
        stored = self.run.predictions.filter(split=pipeline.split, setting=pipeline.control.setting)
        columns = [*Key._fields, "part", "record_id", "failure", *scale.logit_columns]
        tables = [
            self._as_probabilities(rows.select(columns).sort("predictor", "record_id"))
            for rows in (stored, logit_rows(fitted, parts))
        ]
        for found in table_differences(layout.PREDICTIONS, tables[0], tables[1], self.tolerance):
            yield Difference(found.file, f"the logits are not those of {by}: {found.what}", found.record_id)


def _attempt(name: str, stage: Callable[[], Iterator[Difference]]) -> list[Difference]:
    """A stranger's files can be malformed in any way. A stage that they break has failed; it has not been skipped."""
    log.info("Replaying: %s.", name)
    differences: list[Difference] = []
    try:
        differences.extend(stage())
    except (InputError, CheckFailed, OSError):
        raise
    except Exception as error:  # Its message may quote a record.
        differences.append(Difference(name, f"the run's files cannot be replayed ({type(error).__name__})"))
    return differences


def _reread(run: Run, source: Sources) -> pl.DataFrame:
    for problem in source_problems(run.folder, source):
        raise CheckFailed(f"{problem}. Give --source the very file that the run was made from.")
    joined = join_as_planned(source, run.plan)
    trained = run.folder.read_table(layout.SPLITS).filter(split=0, part="train")["record_id"]
    run.plan = with_summaries_again(joined, run.plan, trained)
    return joined_records(joined, run.plan, sources_name(source))


def _renders_alike(run: Run) -> bool:
    manifest, here = run.folder.manifest, provenance.library_versions()
    same_version = manifest.libraries.get("crash-triage") == here.get("crash-triage")
    return same_version and manifest.commit == provenance.code_revision()[0]


def _why(name: str, run: Run) -> str:
    if name in run.folder.withheld:
        return "withheld"
    if layout.is_fitted(name) or name in map(layout.table_file, importance.TABLES):
        return "needs --models"
    reasons = {
        layout.DATA: "needs --source",
        layout.VARIANTS: "needs --refit",
        layout.TRIALS: "trials are not run again; --refit checks that the best ones' options give the run's logits",
        layout.SPLITS: "only a run's own splits can be drawn again, and only from its records",
        layout.REPORT: "it differs here, as another version may cause; use the one that `triage report` makes",
        layout.FINDINGS: "only its counts of records are checked",
    }
    return reasons.get(name, "does not follow from the logits")
