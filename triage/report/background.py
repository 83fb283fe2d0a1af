"""The sections that say where a run's figures came from and how far they reach."""

import polars as pl

from triage.report.changes import changes_from_recipe
from triage.report.labels import meaning
from triage.report.page import Block, Bullets, Column, Facts, PageSection, Table
from triage.runs.run import Run


def data_funnel(run: Run) -> PageSection:
    findings = run.findings
    steps: list[dict[str, object]] = [{"step": "Rows in the table", "records": findings.rows}]
    if findings.records != findings.rows:
        steps.append({"step": "Records, after joining rows", "records": findings.records})
    steps += [{"step": f"Set aside: {reason}", "records": count} for reason, count in findings.set_aside.items()]
    for part, counts in findings.parts.items():
        steps.append({"step": f"{part.capitalize()} rows", "records": sum(counts.values()), **counts})
    shown = [Column("step", "Step"), Column("records", "Records")]
    shown += [Column(level, level, missing="") for level in run.scale.levels]
    note = findings.population
    if "guarantee" in findings.parts:
        note += " Guarantee rows are kept apart for the promises that are made about new crashes."
    table = Table("funnel", "From the table to the test rows", pl.DataFrame(steps), shown, note)
    return PageSection("Data", [table, Bullets(findings.notes)] if findings.notes else [table])


def about_test_records(run: Run) -> str:
    if not run.has_models:
        return "Nothing here shows that the model never saw these records, or that it did not read the outcome."
    column = run.plan.split.column
    drawn = {
        "stratified": "drawn at random from the same table, so other years and places may differ",
        "group": f"whole groups of {column}, unseen in training",
        "time": f"the latest by {column}",
        "column": f"those that the column {column} names",
    }[run.plan.split.by]
    return f"The test records are {drawn}. Check again on fresh records before use elsewhere, and as time passes."


def _inputs(run: Run) -> str:
    if not run.has_models:
        return "Unknown: the probabilities were made elsewhere."
    offered, reads = {}, run.findings.reads
    if run.plan.data.narrative:
        offered["narrative"] = f"the narrative, in the {run.default_point.setting} setting"
    if run.findings.fields:
        # A detail table's column gives many fields, whose names hold its categories.
        columns = dict.fromkeys(map(run.plan.source_of, run.findings.fields))
        offered["fields"] = f"the fields {', '.join(columns)}"
    if reads is None:
        return f"This run does not record which of these its model reads: {'; '.join(offered.values())}"
    return "; ".join(text for kind, text in offered.items() if kind in reads) or "Nothing about the crash."


def model_card(run: Run) -> PageSection:
    point, findings = run.default_point, run.findings
    card = {
        "Task": f"Grade a crash {run.scale.describe()}, or pass it to a person.",
        "Model": f"{point.predictor}, calibrated on validation rows. Its policy {meaning(point.policy)}.",
        "Inputs": _inputs(run),
        "Excluded columns": ", ".join(run.plan.data.excluded),
        "Intended use": "Sorting past crash records for research, surveillance and quality checks, "
        "with people reviewing the deferred ones.",
        "Not for": "Emergency dispatch, medical care, or deciding any person's liability, insurance or licence.",
    }
    limits = [
        about_test_records(run),
        "The truth is the severity on record, which can itself be wrong.",
        "A deferred severe crash counts as caught, though reviewers make mistakes too.",
        "Intervals allow for the luck of the test sample, but not for that of training.",
    ]
    if findings.guarantee:
        limits.append(findings.guarantee)
    limits += findings.warnings
    blocks: list[Block] = [Facts({name: text for name, text in card.items() if text}), "Its limits:", Bullets(limits)]
    return PageSection("Model card", blocks)


def provenance(run: Run, digest: str | None) -> PageSection:
    manifest, changes = run.manifest, changes_from_recipe(run.plan)
    facts = {
        "Digest": digest or "In the file SEAL, which covers this page. Check it with: triage verify RUN",
        "Made": f"{manifest.created:%Y-%m-%d %H:%M} UTC",
        "Input": "; ".join(f"{i.name}, {i.rows:,} rows, SHA-256 {i.sha256}" for i in manifest.inputs),
        "Made from": ", ".join(manifest.parents),
        "Recipe": f"{run.plan.recipe}, with the changes below" if changes else run.plan.recipe,
        "Seeds": ", ".join(map(str, manifest.seeds)),
        "Intervals": _intervals(run),
        "Code": (manifest.commit or "") + (", with uncommitted changes" if manifest.dirty else ""),
        "Models": "; ".join(f"{name}: {about}" for name, about in manifest.models.items()),
        "Libraries": ", ".join(f"{name} {version}" for name, version in manifest.libraries.items()),
        "Hardware": "; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in manifest.hardware.items()),
    }
    blocks: list[Block] = [Facts({name: text for name, text in facts.items() if text})]
    if changes:
        shown = [Column("key", "Key"), Column("run", "This run"), Column("recipe", "The recipe")]
        note = "As the config stated them, or as they were settled against the table."
        blocks.append(Table("config", "Where this run departs from its recipe", pl.DataFrame(changes), shown, note))
    return PageSection("Provenance", blocks)


def _intervals(run: Run) -> str:
    data = run.plan.data
    method = f"95%, from {run.plan.evaluation.resamples:,} bootstrap resamples shared by all predictors"
    if data.cluster:
        method += f", of whole clusters ({data.cluster})"
    if data.stratum:
        method += f", within strata ({data.stratum})"
    return method
