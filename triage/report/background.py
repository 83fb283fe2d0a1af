"""The sections that say where a run's figures came from and how far they reach."""

import polars as pl

from triage.report.frame import Block, Bullets, Column, Facts, Section, Table
from triage.report.record import RunRecord
from triage.report.vocabulary import meaning
from triage.severity import CLASSES


def data_funnel(run: RunRecord) -> Section:
    findings = run.findings
    steps = [
        {"step": "Rows in the table", "records": findings.rows},
        *[{"step": "Records, after joining rows", "records": findings.records}] * (findings.records != findings.rows),
        *({"step": f"Set aside: {reason}", "records": count} for reason, count in findings.set_aside.items()),
        *(
            {"step": f"{part.capitalize()} rows", "records": sum(counts.values())} | counts
            for part, counts in findings.parts.items()
        ),
    ]
    shown = [Column("step", "Step"), Column("records", "Records"), *(Column(c, c, missing="") for c in CLASSES)]
    blocks: list[Block] = [
        Table("funnel", "From the table to the test rows", pl.DataFrame(steps), shown, findings.population)
    ]
    return Section("Data", blocks + [Bullets(findings.notes)] * bool(findings.notes))


def model_card(run: RunRecord) -> Section:
    point, config, findings = run.point, run.config, run.findings
    split = {
        "stratified": "drawn at random from the same table, so other years and places may differ",
        "group": f"whole groups of {config.split.column}, unseen in training",
        "time": f"the latest by {config.split.column}",
        "column": f"those that the column {config.split.column} names",
    }[config.split.by]
    reads = [f"the narrative, in the {point.setting} setting"] * bool(config.data.narrative)
    reads += [f"the fields {', '.join(findings.fields)}"] * bool(findings.fields)
    card = {
        "Task": "Grade a crash O (no injury), BC (minor or moderate) or KA (severe or fatal), or pass it to a person.",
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
    return Section("Model card", blocks)


def provenance(run: RunRecord, digest: str | None) -> Section:
    manifest = run.folder.manifest
    facts = {
        "Digest": digest or "In the file SEAL, which covers this page. Check it with: triage verify RUN",
        "Made": f"{manifest.created:%Y-%m-%d %H:%M} UTC",
        "Input": "; ".join(f"{i.name}, {i.rows:,} rows, SHA-256 {i.sha256}" for i in manifest.inputs),
        "Made from": ", ".join(manifest.parents),
        "Recipe": run.config.recipe,
        "Seeds": ", ".join(map(str, manifest.seeds)),
        "Intervals": f"95%, from {run.config.evaluation.resamples:,} bootstrap resamples shared by all predictors",
        "Code": (manifest.commit or "") + ", with uncommitted changes" * bool(manifest.dirty),
        "Models": "; ".join(f"{name}: {about}" for name, about in manifest.models.items()),
        "Libraries": ", ".join(f"{name} {version}" for name, version in manifest.libraries.items()),
        "Hardware": "; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in manifest.hardware.items()),
    }
    return Section("Provenance", [Facts({name: text for name, text in facts.items() if text})])
