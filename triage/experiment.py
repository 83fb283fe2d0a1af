"""A run: load, split, control, fit, calibrate, decide, evaluate, record."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from triage.audit import layout
from triage.audit.folder import FolderWriter
from triage.audit.manifest import describe_input
from triage.audit.outputs import parents_of
from triage.audit.recording import recording as record_folder
from triage.config import Config
from triage.data.demo import demo_cohort
from triage.data.reader import Source, read_table, source_name
from triage.data.records import labelled_records
from triage.data.roles import resolve_roles
from triage.data.splits import shared_narratives, split_records
from triage.decision.forecasts import Key
from triage.errors import InputError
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
from triage.fitting import Fitted, Screened, fit_split, logit_rows, parts_of, screen
from triage.predictors.registry import line_up, refuse_unknown_models
from triage.report.run_page import write_report
from triage.review.written import WRITTEN, written_fields
from triage.scoring.pipeline import available_inputs
from triage.scoring.point import OperatingPoint


def run_experiment(config: Config, source: Source | None = None, out: Path | None = None) -> Path:
    """Make a sealed run folder and return where it is."""
    config, source = _locate(config, source)
    table = read_table(source, config.data.read)
    config, notes = resolve_roles(table, config)
    records = labelled_records(table, config, source_name(source))
    splits = split_records(usable(records), config)
    screened = screen(parts_of(records, splits, 0)["train"], config)
    config, dropped = _settle_predictors(config, screened)
    findings = _findings(len(table), records, splits, screened, config, notes + dropped)

    with recording(out, "run", config, parents_of(source)) as folder:
        folder.inputs.append(describe_input(source, len(table)))
        logits = []
        for split in range(config.split.repeats):
            parts = parts_of(records, splits, split)
            fields = screen(parts["train"], config).fields if split else screened.fields
            probe = None if split else Probe(parts, config)
            for fitted in fit_split(parts, fields, config, split, probe):
                logits.append(logit_rows(fitted, parts))
                _record_models(folder, fitted, findings)
            if probe:
                findings.leakage = probe.findings()
        folder.write_table(layout.DATA, records)
        folder.write_table(layout.SPLITS, splits)
        tested = splits.filter(split=0, part="test")["record_id"]
        folder.write_table(layout.table_file(WRITTEN), written_fields(table, config.data, screened.fields, tested))
        analysis = analyse(pl.concat(logits), config, subgroup_values(records, config))
        record_analysis(folder, analysis, findings, config)
    return folder.path


def recording(
    out: Path | None, kind: str, config: Config, parents: Sequence[str] = ()
) -> AbstractContextManager[FolderWriter]:
    seeds = range(config.seed, config.seed + config.split.repeats)
    return record_folder(
        out,
        kind,
        config,
        name=config.name,
        seeds=seeds,
        synthetic=config.data.synthetic,
        tracking=config.tracking,
        parents=parents,
    )


def analysis_files(analysis: Analysis, config: Config) -> dict[str, pl.DataFrame | BaseModel]:
    """All that follows from the logits, by file name."""
    point = OperatingPoint(
        setting=config.scoring_setting,
        predictor=config.scoring_predictor,
        policy=analysis.policies[Key(0, config.scoring_setting, config.scoring_predictor)],
        coverage=config.decision.coverage,
    )
    return {
        layout.PREDICTIONS: analysis.predictions,
        layout.RESULTS: analysis.results,
        **{layout.table_file(name): table for name, table in analysis.tables.items()},
        **{layout.calibration_file(*key): calibrator for key, calibrator in analysis.calibrators.items()},
        layout.POINT: point,
    }


def record_analysis(folder: FolderWriter, analysis: Analysis, findings: Findings, config: Config) -> None:
    for name, content in analysis_files(analysis, config).items():
        if isinstance(content, pl.DataFrame):
            folder.write_table(name, content)
        else:
            folder.write_json(name, content)
    findings.guarantee = guarantee_note(config, findings.parts.get("guarantee", {}))
    folder.write_json(layout.FINDINGS, findings)
    folder.write_json(layout.FUNNEL, findings.model_dump(include=FUNNEL_KEYS))
    write_report(folder)


def _locate(config: Config, source: Source | None) -> tuple[Config, Source]:
    data = config.data
    if source is None and data.path is None:
        if not data.demo:
            raise InputError("There is no table to read. Name one with --data or data.path.")
        source, data = demo_cohort(), data.model_copy(update={"synthetic": True})
    source = Path(str(data.path)) if source is None else source
    return config.model_copy(update={"data": data.model_copy(update={"path": source_name(source)})}), source


def usable(records: pl.DataFrame) -> pl.DataFrame:
    kept = records.filter(pl.col("set_aside").is_null())
    if kept.is_empty():
        reasons = " or ".join(records["set_aside"].unique().sort()) or "an empty table"
        raise InputError(f"No record can be used, because of {reasons}. Check the target and data.severity_map.")
    return kept


def _settle_predictors(config: Config, screened: Screened) -> tuple[Config, list[str]]:
    """The config less the predictors that this table cannot feed, and with the one that scores named."""
    if not (available := available_inputs(config, screened.fields)):
        raise InputError("No narrative and no usable field is left to learn from. Name a narrative with --text.")
    fed = line_up(config.predictors, config, available)
    refuse_unknown_models(config)
    listed = [name for name in config.predictors if name in fed]
    missing = "no narrative" if "fields" in available else "no usable field"
    if not listed:
        raise InputError(f"{', '.join(config.predictors)} cannot be fitted: the table has {missing}.")
    for key, name in [
        ("decision.predictor", config.decision.predictor),
        ("evaluation.reference", config.evaluation.reference),
    ]:
        if name is not None and name not in fed:
            raise InputError(f'Config, {key}: "{name}" is not among the predictors fitted ({", ".join(fed)}).')
    scoring = config.decision.predictor or max(
        reversed(listed), key=lambda n: (bool(fed[n].members), bool(fed[n].reads))
    )
    settled = {"predictors": listed, "decision": config.decision.model_copy(update={"predictor": scoring})}
    if "narrative" not in available:
        settled["settings"] = [config.scoring_setting]
    skipped = [name for name in config.predictors if name not in fed]
    return config.model_copy(update=settled), [f"Skipped {', '.join(skipped)}: the table has {missing}."] * bool(
        skipped
    )


def _findings(
    rows: int, records: pl.DataFrame, splits: pl.DataFrame, screened: Screened, config: Config, notes: list[str]
) -> Findings:
    part = splits.filter(split=0)["part"]
    counts = class_counts(parts_of(records, splits, 0))
    later_copies = part.filter(part.str.starts_with("set aside")).str.strip_prefix("set aside: ")
    warnings = scarcity_warnings(counts)
    if not config.split.separate_narratives and (overlap := shared_narratives(usable(records), part)):
        warnings.append(f"{overlap:,} test records repeat a narrative from another part, which flatters the figures.")
    return Findings(
        rows=rows,
        records=len(records),
        set_aside=dict(Counter([*records["set_aside"].drop_nulls(), *later_copies])),
        parts=counts,
        population=population(config),
        fields=screened.fields,
        outcome_columns=screened.caught,
        notes=notes,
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
        findings.notes += [f"{name}, {pipeline.control.setting}: {n:,} {what}." for (name, what), n in counts.items()]
