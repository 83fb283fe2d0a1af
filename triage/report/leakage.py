"""The section that says what was kept from the models, and what that changed."""

import polars as pl

from triage.audit import layout
from triage.leakage.screen import Caught
from triage.report import charts, rows
from triage.report.counts import with_counts
from triage.report.guards import guards_apart
from triage.report.labels import column, columns, difference
from triage.report.page import Block, Chart, Column, Note, PageSection, Table
from triage.report.phrases import without_names
from triage.runs.run import Run

RAREST_PHRASE = 50
"""A phrase in fewer different training narratives is not shown, as it could be a name or a place."""

_SETTINGS = {
    "full": "full reads the narrative as written",
    "masked": "masked replaces outcome terms with a marker",
    "redacted": "redacted removes what is said of the outcome and leaves no trace",
}


def leakage_audit(run: Run) -> PageSection:
    if not run.has_models:
        blocks: list[Block] = [Note("These probabilities were made elsewhere, so their inputs cannot be audited.")]
    elif run.plan.data.narrative is None:
        blocks = ["There is no narrative to give the outcome away.", *_columns(run)]
    else:
        blocks = [*_settings(run), *_probe(run), *_columns(run), *_phrases(run)]
    return PageSection("Leakage audit", [*blocks, *guards_apart(run)])


def _settings(run: Run) -> list[Block]:
    settings, scoring = run.plan.settings, run.default_point.setting
    blocks: list[Block] = [
        "A narrative often states the outcome, and a model that reads it there has predicted nothing. "
        f"Of the settings, {'; '.join(_SETTINGS[name] for name in settings)}. This run decides with {scoring}."
    ]
    if scoring == "full":
        blocks.append(Note("Outcome language was left in, so these figures may flatter the models."))
    if len(settings) == 1:
        return blocks
    scaled = with_counts(rows.undeferred(run).filter(calibration="scaled"), run.scale)
    series = [scoring, *(name for name in reversed(settings) if name != scoring)]
    spec = charts.intervals(scaled.with_columns(series="setting"), "predictor", column("macro_f1"), series)
    figures = ["macro_f1", "ka_recall", "log_loss"]
    shown = columns("predictor", "setting", *figures)
    if "full" in settings:
        shown += [difference(name, "_vs_full", "Δ {} from full") for name in figures]
        scaled = _unchanged_in_full(scaled, figures, "_vs_full")
    return [
        *blocks,
        Chart("settings", "Macro-F1 on test rows in each setting, with 95% intervals.", spec),
        Table(
            "by_setting", "Each predictor in each setting", scaled, shown, "Test rows, nothing deferred.", folded=True
        ),
    ]


def _unchanged_in_full(table: pl.DataFrame, figures: list[str], suffix: str) -> pl.DataFrame:
    """The full setting's difference from itself is stored blank, which would read as undefined."""
    is_full = pl.col("setting") == "full"
    return table.with_columns(
        pl.when(is_full, pl.col(name).is_not_null()).then(0.0).otherwise(name + suffix).alias(name + suffix)
        for name in figures
    )


def _probe(run: Run) -> list[Block]:
    found = run.findings.leakage.model_dump()
    if not (probe := found["probe"]):
        return []
    shown = [
        *(column("setting"), Column("text_kept", "Words kept", ".1%")),
        *(Column("auc", "AUC, injury or none", ".3f"), Column("auc_drop", "Drop from full", "z.3f")),
        *(Column("ka_auc", "AUC, KA or not", ".3f"), Column("ka_auc_drop", "Drop from full", "z.3f")),
    ]
    table = pl.DataFrame([{key: value for key, value in row.items() if key != "phrases"} for row in probe])
    table = _unchanged_in_full(table, ["auc", "ka_auc"], "_drop")
    note = "A probe that reads only the narrative, on validation rows. Honest causes of injury raise its AUC too."
    blocks: list[Block] = [
        found["verdict"],
        Table("probe", "How much each setting still gives away", table, shown, note),
    ]
    if relied := [{"setting": row["setting"]} | phrase for row in probe for phrase in row["phrases"]]:
        common = without_names(pl.DataFrame(relied).filter(pl.col("support") >= RAREST_PHRASE), run)
        listed = common.group_by("setting", "points_to", maintain_order=True).agg(pl.col("phrase").str.join("; "))
        shown = [column("setting"), Column("points_to", "Points to"), Column("phrase", "Phrases")]
        note = "Outcome language that appears here in the scoring setting belongs under leakage.terms."
        blocks.append(Table("probe_phrases", "What the probe relies on", listed, shown, note, folded=True))
    return blocks


def _columns(run: Run) -> list[Block]:
    if not run.files.has(layout.FINDINGS):
        return ["This copy withholds the screened columns and the mined phrases."]
    findings, allow = run.findings, run.plan.leakage.allow
    blocks: list[Block] = []
    if findings.outcome_columns:
        blocks.append(_caught("outcome_columns", "Columns kept from the models as outcomes", findings.outcome_columns))
    if findings.allowed_columns:
        blocks.append(_caught("allowed_columns", "Outcomes that the models read", findings.allowed_columns))
    elif allow:
        blocks.append(f"The screen was told to let these columns through: {', '.join(allow)}.")
    if not blocks:
        blocks.append("The screen found no column that holds the outcome.")
    if excluded := run.plan.data.excluded:
        blocks.append(f"The config had already withheld these from the models: {', '.join(excluded)}.")
    return blocks


def _caught(name: str, title: str, caught: list[Caught]) -> Table:
    table = pl.DataFrame([{"column": found.column, "reason": found.reason} for found in caught])
    return Table(name, title, table, [Column("column", "Column"), Column("reason", "Why")])


def _phrases(run: Run) -> list[Block]:
    name = layout.control_file(0, run.default_point.setting)
    mined = run.files.read_json(name).get("mined", []) if run.files.has(name) else []
    if not (common := [phrase for phrase in mined if phrase.get("narratives", 0) >= RAREST_PHRASE]):
        return []
    shown = [
        *(Column("phrase", "Phrase"), Column("severity", "Points to")),
        *(Column("narratives", "Narratives"), Column("log_odds", "Log-odds", ".2f")),
    ]
    table = without_names(pl.DataFrame(common), run)
    note = (
        f"{len(table)} of {len(mined)} phrases. One that holds a name, or is in under {RAREST_PHRASE} training "
        "narratives, is never shown."
    )
    return [Table("phrases", "Phrases mined from training rows", table, shown, note, folded=True)]
