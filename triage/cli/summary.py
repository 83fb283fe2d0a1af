"""The readable summary of a run."""

from typing import Any

import polars as pl

from triage.api import Run
from triage.audit import layout
from triage.cli.console import number, say, say_json, say_table, with_interval
from triage.evaluation.results import RANKED
from triage.severity import CLASSES

_PREDICTOR_COLUMNS = {
    "accuracy": "Acc.",
    "ka_precision": "KA prec.",
    "ka_recall": "KA recall",
    "cost": "Cost",
    "log_loss": "Log loss",
    "brier": "Brier",
    "ece": "ECE",
}


def summarise(run: Run, as_json: bool, **more: Any) -> None:
    point = run.default_point
    results = run.results.filter(split=0)
    scoring = results.filter(setting=point.setting, predictor=point.predictor, calibration="scaled")
    headline = scoring.filter(policy=point.policy.name, coverage=point.coverage).row(0, named=True)
    if as_json:
        about = {"run": str(run.path), "digest": run.digest, "synthetic": run.config.data.synthetic}
        say_json(about | {"findings": run.findings, "headline": headline} | more)
        return
    if run.config.data.synthetic:
        say("SYNTHETIC DATA: these figures show how the product works, and say nothing about real crashes.\n")
    _data(run)
    _predictors(results.filter(policy="confidence", coverage=1), point.setting)
    _deferral(scoring, point.predictor)
    _against_published(run)
    _headline(headline)
    say(f"\n{run.findings.population} Brackets hold 95% intervals; ECE uses {run.config.evaluation.bins} equal bins.")
    say(run.findings.guarantee)
    for warning in run.findings.warnings:
        say(f"Warning: {warning}")
    say(f"Results{' (synthetic)' * run.config.data.synthetic}: {run.path}\nDigest: {run.digest}")
    say(f"Open {run.folder.file(layout.REPORT)} in a browser.")


def _data(run: Run) -> None:
    findings = run.findings
    parts = ", ".join(f"{sum(counts.values()):,} {part}" for part, counts in findings.parts.items())
    say(f"{findings.records:,} records: {parts}.")
    for reason, count in findings.set_aside.items():
        say(f"Set aside {count:,}: {reason}.")
    for note in findings.notes:
        say(note)
    for caught in findings.outcome_columns:
        say(f"Excluded {caught.column}: {caught.reason}.")
    if findings.leakage.verdict:
        say(findings.leakage.verdict)
    if findings.outcome_columns:
        say("If one of these is known before the outcome, list it under leakage.allow.")


def _predictors(results: pl.DataFrame, setting: str) -> None:
    scaled, raw = (results.filter(setting=setting, calibration=name).to_dicts() for name in ("scaled", "raw"))
    say_table(
        f"Test records, {setting} setting, calibrated, most probable class, nothing deferred",
        ["Predictor", "Macro-F1", *_PREDICTOR_COLUMNS.values(), "Raw ECE", "F1 vs full", "Failed"],
        (
            [
                row["predictor"],
                with_interval(row, "macro_f1"),
                *(number(row[name]) for name in _PREDICTOR_COLUMNS),
                number(before["ece"]),
                number(row["macro_f1_vs_full"], "+.3f") if "macro_f1_vs_full" in row else "",
                row["failures"],
            ]
            for row, before in zip(scaled, raw, strict=True)
        ),
    )


def _deferral(results: pl.DataFrame, predictor: str) -> None:
    say_table(
        f"Deferral with {predictor}. Thresholds come from validation rows; {RANKED} ranks the test rows instead",
        ["Policy", "Coverage", "Achieved", "Macro-F1", "Cost", "Missed KA", "False KA"],
        (
            [
                row["policy"],
                f"{row['coverage']:.0%}",
                number(row["achieved_coverage"], ".1%"),
                number(row["macro_f1"]),
                number(row["cost"]),
                with_interval(row, "missed_ka"),
                number(row["false_ka"]),
            ]
            for row in results.sort("policy", maintain_order=True).to_dicts()
        ),
    )


def _against_published(run: Run) -> None:
    repeats = run.config.split.repeats
    if run.config.decision.policy == "confidence" and repeats == 1:
        return
    table = run.table("comparison_summary" if repeats > 1 else "comparison")
    row = table.filter(coverage=run.default_point.coverage).row(0, named=True)
    labels = {
        "missed_ka": "Missed KA",
        "ka_as_o": "KA graded O",
        "cost": "Cost",
        "false_ka": "False KA",
        "macro_f1": "Macro-F1",
    }
    say_table(
        f"Against the published rule, both keeping {row['achieved_coverage']:.1%}"
        + f", mean of {repeats} splits" * (repeats > 1),
        ["", "Ours", "Published", "Difference"],
        (
            [
                label,
                number(row[name]),
                number(row[f"{name}_published"]),
                with_interval(row, f"{name}_difference", "+.3f"),
            ]
            for name, label in labels.items()
        ),
    )


def _headline(row: dict[str, Any]) -> None:
    actions = [*(f"as_{name}" for name in CLASSES), "deferred"]
    say_table(
        f"The operating point: {row['policy']} policy at {row['coverage']:.0%} coverage",
        ["True", *(action.replace("_", " ") for action in actions)],
        ([name, *(f"{row[f'n_{name}_{action}']:,}" for action in actions)] for name in CLASSES),
    )
    say(
        f"\n{row['records'] - row['kept']:,} of {row['records']:,} test records go to people. "
        f"{row['n_KA_as_O'] + row['n_KA_as_BC']:,} of {row['ka_records']:,} KA crashes are graded too low unseen. "
        f"Missed KA: {with_interval(row, 'missed_ka')}."
    )
