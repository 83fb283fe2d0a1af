"""The readable summary of a run."""

from typing import Any

import polars as pl

from triage.audit import layout
from triage.cli.console import SYNTHETIC, nearby, number, say, say_json, say_table, with_interval
from triage.cli.headline import say_headline
from triage.data.severities import severity_source
from triage.evaluation.results import RANKED
from triage.report import rows
from triage.report.headline import caption, cautions, missed_sentence
from triage.runs.run import Run
from triage.shell import quoted

_MOST_NAMED = 6
_PREDICTOR_COLUMNS = {
    "accuracy": "Acc.",
    "ka_precision": "KA prec.",
    "ka_recall": "KA recall",
    "cost": "Cost",
    "log_loss": "Log loss",
    "brier": "Brier",
    "ece": "ECE",
}


def summarise(run: Run, as_json: bool, details: bool = False, **more: Any) -> None:
    """One screen for a programme lead. `details` puts the researcher's tables before it."""
    if as_json:
        about = {"run": str(run.path), "digest": run.digest, "synthetic": run.plan.data.synthetic}
        figures = {"headline": rows.at_point(run), "beside_no_model": rows.beside_no_model(run).summary()}
        say_json(about | {"findings": run.findings} | figures | more)
        return
    if run.plan.data.synthetic:
        say(SYNTHETIC)
    if details:
        _findings(run)
        _predictors(rows.undeferred(run), run.default_point.setting)
        _deferral(rows.by_policy(run), run.default_point.predictor)
        _against_published(run)
        say(f"\n{run.findings.population} Brackets hold 95% intervals.\n{run.findings.guarantee}\n")
    _data(run)
    if run.findings.outcome_warning:
        say(f"Warning: {run.findings.outcome_warning}")
    say_headline(caption(run), rows.beside_no_model(run))
    if missed := missed_sentence(run):
        say(missed)
    for warning in [*rows.beside_no_model(run).cautions(), *cautions(run), *run.findings.warnings]:
        say(f"Warning: {warning}")
    place = nearby(run.path)
    say(f"\nReport: {place / layout.REPORT}\nDigest: {run.digest}")
    say(f"Next: triage choose {quoted(place)} --people P --hours H --minutes M --of CRASHES")


def _data(run: Run) -> None:
    findings, data = run.findings, run.plan.data
    if data.preset not in ("auto", "none"):
        say(
            f"Read with the shipped config {data.preset}, which leaves out the outcome columns that it knows. "
            "To do without it, add --set data.preset=none."
        )
    if run.plan.tables and len(names := [table.name for table in run.plan.tables.tables]) > 1:
        say(f"Joined the tables {', '.join(names)}.")
    graded = f"{findings.records:,} records, graded by {severity_source(data)}"
    if set_aside := sum(findings.set_aside.values()):
        graded += f"; {set_aside:,} set aside ({', '.join(findings.set_aside)})"
    say(f"{graded}.")
    if run.manifest.kind == "run":
        inputs = [f"{len(findings.fields)} fields"] if findings.fields else []
        if data.narrative:
            inputs.append(f"the text of {' and '.join(data.texts)}")
        say(f"The models read {' and '.join(inputs)}. --details and the report list them.")
    if outcomes := [caught.column for caught in findings.outcome_columns]:
        more = f" and {len(outcomes) - _MOST_NAMED} more" if len(outcomes) > _MOST_NAMED else ""
        say(f"Withheld as outcomes: {', '.join(outcomes[:_MOST_NAMED])}{more}.")


def _findings(run: Run) -> None:
    findings = run.findings
    parts = ", ".join(f"{sum(counts.values()):,} {part}" for part, counts in findings.parts.items())
    say(f"Parts: {parts}.")
    for note in findings.notes:
        say(note)
    for caught in findings.outcome_columns:
        say(f"Excluded {caught.column}: {caught.reason}.")
    if findings.outcome_columns:
        say("If one of these is known before the outcome, list it under leakage.allow.")
    if findings.leakage.verdict:
        say(findings.leakage.verdict)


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
    repeats = run.plan.split.repeats
    if run.plan.decision.policy == "confidence" and repeats == 1:
        return
    table = run.figures("comparison_summary" if repeats > 1 else "comparison")
    row = table.filter(coverage=run.default_point.coverage).row(0, named=True)
    labels = {
        "missed_ka": "Missed KA",
        "ka_as_o": "KA graded mildest",
        "cost": "Cost",
        "false_ka": "False KA",
        "macro_f1": "Macro-F1",
    }
    say_table(
        f"Against the published rule, both keeping {row['achieved_coverage']:.1%}"
        + (f", mean of {repeats} splits" if repeats > 1 else ""),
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
