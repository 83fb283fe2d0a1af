"""A run: load, split, control, fit, calibrate, decide, evaluate, record."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from triage.audit import layout
from triage.audit.folder import FolderWriter
from triage.audit.manifest import InputFile, describe_input
from triage.audit.mirror import early_worker
from triage.audit.mirror.process import Worker
from triage.audit.outputs import parents_of
from triage.audit.recording import recording as record_folder
from triage.config import Config
from triage.config.plan import Plan
from triage.data.databases import takes_addresses
from triage.data.folders import Sources
from triage.data.records import usable
from triage.data.splits import parts_of, shared_narratives
from triage.decision.forecasts import Key
from triage.evaluation.analysis import Analysis, analyse
from triage.evaluation.findings import (
    FUNNEL_KEYS,
    Findings,
    class_counts,
    guarantee_note,
    population,
    scarcity_warnings,
)
from triage.evaluation.probe import Probe
from triage.evaluation.subgroups import subgroup_values
from triage.predictors.registry import inputs_read
from triage.report.run_page import write_report
from triage.research.importance import importance_tables
from triage.research.jobs import SplitRecords, SplitSetup, fit_job, screen_job, side_by_side
from triage.research.tuning import tunable, tune, tuned_plan
from triage.research.variants import check_ablations, fit_variants
from triage.review.written import WRITTEN, written_fields
from triage.runs.fitting import Fitted, fit_split, logit_rows
from triage.runs.planning import Planned, plan_run
from triage.runs.repeating import is_already_made
from triage.runs.screening import check_result, outcome_warnings
from triage.scoring.pipeline import Pipeline
from triage.scoring.point import OperatingPoint


@takes_addresses("source")
def run_experiment(
    config: Config, source: Sources | None = None, out: Path | None = None, ray: str | None = None, reuse: bool = False
) -> Path:
    """Make a sealed run folder and return where it is. With `reuse`, an `out` that holds this very run is kept."""
    with early_worker(config.tracking) as worker:
        planned = plan_run(config, source)
        tested = planned.splits.filter(split=0, part="test")["record_id"]
        written = written_fields(planned.joined, planned.plan, planned.screened.fields, tested)
        read = [describe_input(origin, rows) for origin, rows in planned.joined.inputs]
        if out and reuse and is_already_made(out, "run", planned.plan, read):
            return out
        # The tables as they were read are larger than the records, and fitting needs the room.
        planned = replace(planned, joined=replace(planned.joined, table=planned.table[:, :1], details={}))
        return run_planned(planned, out, parents_of(planned.source), read, written, ray, worker)


def run_planned(
    planned: Planned,
    out: Path | None,
    parents: Sequence[str],
    read: Sequence[InputFile],
    written: pl.DataFrame | None,
    ray: str | None = None,
    worker: Worker | None = None,
) -> Path:
    """Fit, evaluate and seal. `read` is what the records came from, and `written` the test records for reviewers."""
    plan, records, splits, screened = planned.plan, planned.records, planned.splits, planned.screened
    check_ablations(plan, screened.fields)
    tunable(plan, screened.fields)
    data, findings = SplitRecords(plan, records, splits), _findings(planned)

    with side_by_side(data, ray) as work, recording(out, "run", plan, parents, worker) as folder:
        folder.inputs.extend(read)
        later = range(1, plan.split.repeats)
        by_split = [screened, *work(partial(screen_job, split=split) for split in later)]
        setups = [SplitSetup(n, fields, plan) for n, fields in enumerate(by_split)]
        if plan.tuning.predictors:
            trials, best = tune(plan, by_split, work)
            folder.write_table(layout.TRIALS, trials)
            setups = [SplitSetup(n, fields, tuned_plan(plan, trials, n), best[n]) for n, fields in enumerate(by_split)]

        scoring, logits = _fit_first_split(folder, data, setups[0], findings)
        for setup, fits in zip(setups[1:], work(partial(fit_job, setup=setup) for setup in setups[1:]), strict=True):
            for fitted in fits:
                logits.append(logit_rows(fitted, data.parts(setup.split)))
                _record_models(folder, fitted, findings)
        if (variants := fit_variants(setups, work)) is not None:
            folder.write_table(layout.VARIANTS, variants)

        if written is not None:
            folder.write_table(layout.table_file(WRITTEN), written)
        if plan.data.labels:
            folder.write_json(layout.LABELS, plan.data.labels)
        if plan.summaries:
            folder.write_json(layout.SUMMARIES, plan.model_dump(include={"tables": True, "data": {"numeric"}}))
        folder.write_table(layout.DATA, records)
        folder.write_table(layout.SPLITS, splits)
        analysis = analyse(pl.concat(logits), plan, subgroup_values(records, plan), variants)
        explained = importance_tables(scoring, data.parts(0), analysis.predictions, analysis.calibrators)
        for name, table in explained.items():
            folder.write_table(layout.table_file(name), table)
        record_analysis(folder, analysis, findings, plan)
    return folder.path


def _fit_first_split(
    folder: FolderWriter, data: SplitRecords, setup: SplitSetup, findings: Findings
) -> tuple[Pipeline, list[pl.DataFrame]]:
    """The pipeline that scores, and each setting's logits. This is the split that is probed for leakage."""
    plan, parts, logits = setup.plan, data.parts(0), []
    probe = Probe(parts, plan)
    for fitted in fit_split(parts, setup.screened, plan, 0, probe, tuned=setup.tuned):
        if fitted.pipeline.control.setting == plan.scoring_setting:
            scoring, held_out = fitted.pipeline, fitted.predictions[plan.scoring_predictor, "validation"].logits
            findings.outcome_warnings += check_result(held_out, parts["validation"], setup.screened.fields, plan)
        logits.append(logit_rows(fitted, parts))
        _record_models(folder, fitted, findings)
    findings.leakage = probe.findings()
    return scoring, logits


def recording(
    out: Path | None, kind: str, plan: Plan, parents: Sequence[str] = (), worker: Worker | None = None
) -> AbstractContextManager[FolderWriter]:
    seeds = range(plan.seed, plan.seed + plan.split.repeats)
    return record_folder(
        out,
        kind,
        plan.without_values(),
        name=plan.name,
        seeds=seeds,
        synthetic=plan.data.synthetic,
        tracking=plan.tracking,
        parents=parents,
        worker=worker,
    )


def analysis_files(analysis: Analysis, plan: Plan) -> dict[str, pl.DataFrame | BaseModel]:
    """All that follows from the logits, by file name."""
    point = OperatingPoint(
        setting=plan.scoring_setting,
        predictor=plan.scoring_predictor,
        policy=analysis.policies[Key(0, plan.scoring_setting, plan.scoring_predictor)],
        coverage=plan.decision.coverage,
    )
    return {
        layout.PREDICTIONS: analysis.predictions,
        layout.RESULTS: analysis.results,
        **{layout.table_file(name): table for name, table in analysis.tables.items()},
        **{layout.calibration_file(*key): calibrator for key, calibrator in analysis.calibrators.items()},
        layout.POINT: point,
    }


def record_analysis(folder: FolderWriter, analysis: Analysis, findings: Findings, plan: Plan) -> None:
    for name, content in analysis_files(analysis, plan).items():
        if isinstance(content, pl.DataFrame):
            folder.write_table(name, content)
        else:
            folder.write_json(name, content)
    findings.guarantee = guarantee_note(plan, findings.parts.get("guarantee", {}))
    folder.write_json(layout.FINDINGS, findings)
    columns = list(dict.fromkeys(map(plan.source_of, findings.fields)))  # A summary's name may hold a category.
    folder.write_json(layout.FUNNEL, findings.model_dump(include=FUNNEL_KEYS) | {"fields": columns})
    write_report(folder)


def _findings(planned: Planned) -> Findings:
    plan, records, splits, screened = planned.plan, planned.records, planned.splits, planned.screened
    part = splits.filter(split=0)["part"]
    counts = class_counts(parts_of(records.select("record_id", "truth"), splits, 0), plan.scale)
    later_copies = part.filter(part.str.starts_with("set aside")).str.strip_prefix("set aside: ")
    warnings = [*planned.joined.warnings, *scarcity_warnings(counts, plan)]
    if not plan.split.separate_narratives and (overlap := shared_narratives(usable(records), part)):
        warnings.append(f"{overlap:,} test records repeat a narrative from another part, which flatters the figures.")
    return Findings(
        rows=len(planned.table),
        records=len(records),
        set_aside=dict(Counter([*records["set_aside"].drop_nulls(), *later_copies])),
        parts=counts,
        population=population(plan),
        fields=screened.fields,
        outcome_columns=screened.caught,
        allowed_columns=screened.allowed,
        outcome_warnings=outcome_warnings(screened, plan),
        notes=planned.notes,
        warnings=warnings,
    )


def _record_models(folder: FolderWriter, fitted: Fitted, findings: Findings) -> None:
    pipeline = fitted.pipeline
    pipeline.save(folder)
    counts: Counter[tuple[str, str]] = Counter()
    for (name, part), prediction in fitted.predictions.items():
        about = Key(pipeline.split, pipeline.control.setting, name)._asdict() | {"part": part}
        if prediction.exchanges:
            folder.append_lines(layout.PROMPTS, (about | dict(exchange) for exchange in prediction.exchanges))
        counts.update({(name, what): count for what, count in prediction.counts.items() if count})
    if pipeline.split == 0:
        findings.reads = sorted(inputs_read(pipeline.plan.scoring_predictor, pipeline.predictors))
        findings.notes += [f"{name}, {pipeline.control.setting}: {n:,} {what}." for (name, what), n in counts.items()]
