"""The sections that say where a run's figures came from and how far they reach."""

import polars as pl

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
    table = Table("funnel", "From the table to the test rows", pl.DataFrame(steps), shown, findings.population)
    return PageSection("Data", [table, Bullets(findings.notes)] if findings.notes else [table])


def model_card(run: Run) -> PageSection:
    point, plan, findings = run.default_point, run.plan, run.findings
    split = {
        "stratified": "drawn at random from the same table, so other years and places may differ",
        "group": f"whole groups of {plan.split.column}, unseen in training",
        "time": f"the latest by {plan.split.column}",
        "column": f"those that the column {plan.split.column} names",
    }[plan.split.by]
    reads = [f"the narrative, in the {point.setting} setting"] if plan.data.narrative else []
    if findings.fields:
        reads.append(f"the fields {', '.join(findings.fields)}")
    card = {
        "Task": f"Grade a crash {run.scale.describe()}, or pass it to a person.",
        "Model": f"{point.predictor}, calibrated on validation rows. Its policy {meaning(point.policy)}.",
        "Inputs": "; ".join(reads) if run.has_models else "Unknown: the probabilities were made elsewhere.",
        "Intended use": "Sorting past crash records for research, surveillance and quality checks, "
        "with people reviewing the deferred ones.",
        "Not for": "Emergency dispatch, medical care, or deciding any person's liability, insurance or licence.",
    }
    limits = [
        f"The test records are {split}. Check again on fresh records before use elsewhere, and as time passes."
        if run.has_models
        else "Nothing here shows that the model never saw these records, or that it did not read the outcome.",
        "The truth is the severity on record, which can itself be wrong.",
        "A deferred severe crash counts as caught, though reviewers make mistakes too.",
        "Intervals allow for the luck of the test sample, but not for that of training.",
        *filter(None, [findings.guarantee, *findings.warnings]),
    ]
    blocks: list[Block] = [Facts({name: text for name, text in card.items() if text}), "Its limits:", Bullets(limits)]
    return PageSection("Model card", blocks)


def provenance(run: Run, digest: str | None) -> PageSection:
    manifest = run.manifest
    facts = {
        "Digest": digest or "In the file SEAL, which covers this page. Check it with: triage verify RUN",
        "Made": f"{manifest.created:%Y-%m-%d %H:%M} UTC",
        "Input": "; ".join(f"{i.name}, {i.rows:,} rows, SHA-256 {i.sha256}" for i in manifest.inputs),
        "Made from": ", ".join(manifest.parents),
        "Recipe": run.plan.recipe,
        "Seeds": ", ".join(map(str, manifest.seeds)),
        "Intervals": f"95%, from {run.plan.evaluation.resamples:,} bootstrap resamples shared by all predictors",
        "Code": (manifest.commit or "") + (", with uncommitted changes" if manifest.dirty else ""),
        "Models": "; ".join(f"{name}: {about}" for name, about in manifest.models.items()),
        "Libraries": ", ".join(f"{name} {version}" for name, version in manifest.libraries.items()),
        "Hardware": "; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in manifest.hardware.items()),
    }
    return PageSection("Provenance", [Facts({name: text for name, text in facts.items() if text})])
