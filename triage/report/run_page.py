"""A run's report. The sealed page and a rebuilt one come from the same files by the same code."""

import polars as pl

from triage.audit import layout
from triage.audit.folder import FolderWriter
from triage.audit.sealed import SealedFolder
from triage.config import Review
from triage.evaluation.findings import FEW_RECORDS
from triage.report import background, performance
from triage.report.dial import Row, dial_section
from triage.report.frame import Block, Note, Page, show
from triage.report.leakage import leakage_audit
from triage.report.record import RunRecord


def write_report(folder: FolderWriter) -> None:
    """Add report.html to a run's folder, from the files written so far. Call it just before sealing."""
    folder.write_text(layout.REPORT, run_page(RunRecord.so_far(folder)).html())


def render(folder: SealedFolder) -> str:
    """report.html as it was sealed, given the same versions of crash-triage and vl-convert and the same fonts."""
    return run_page(RunRecord(folder)).html()


def run_page(
    run: RunRecord, place: str = "RUN", digest: str | None = None, assumed: tuple[Review, pl.DataFrame] | None = None
) -> Page:
    """A sealed page can know neither its folder's `place` nor its `digest`.

    `assumed` holds other assumptions about reviewers than the run's, and the frontier under them.
    """
    review, frontier = assumed or (run.config.review, run.frontier)
    warnings = run.findings.warnings
    used = sum(sum(counts.values()) for counts in run.findings.parts.values())
    return Page(
        title=f"Crash severity triage: {run.config.name}",
        subtitle=f"{used:,} records · {run.point.predictor} predictor · {run.folder.manifest.created:%Y-%m-%d}",
        answer=_answer(run),
        opening=[*_grounds(run), *[Note(" ".join(warnings))] * bool(warnings)],
        synthetic=run.config.data.synthetic,
        sections=[
            dial_section(run, frontier, review, place),
            performance.against_published(run),
            performance.predictors(run),
            performance.deferral(run),
            performance.calibration(run),
            leakage_audit(run),
            performance.behaviour(run),
            performance.costs(run),
            performance.subgroups(run),
            background.data_funnel(run),
            background.model_card(run),
            background.provenance(run, digest),
        ],
    )


def _answer(run: RunRecord) -> str:
    row = run.headline
    deferred = 1000 * (1 - row["achieved_coverage"])
    workload = f"At {run.point.coverage * 100:g}% coverage, {deferred:,.0f} of 1,000 crashes go to people"
    if row["missed_ka"] is None:
        return f"{workload}. How many severe ones are missed is undefined: the test rows hold none."
    if row["ka_records"] < FEW_RECORDS:
        return (
            f"{workload}. The test rows hold too few severe crashes to say how many would be missed: "
            f"{_missed(row)} of {row['ka_records']} here."
        )
    if not _missed(row):
        return f"{workload}, and none of the {row['ka_records']:,} severe ones tested was missed."
    missed = 100 * row["missed_ka"]
    return f"{workload}, and {missed:.{0 if missed >= 1.5 else 1}f} of every 100 severe ones are missed."


def _grounds(run: RunRecord) -> list[Block]:
    row, rival = run.headline, run.table("comparison", coverage=run.point.coverage).row(0, named=True)
    meaning = (
        f"Coverage is the share that the model aims to grade alone; of {row['records']:,} test records it graded "
        f"{row['achieved_coverage']:.1%}. A missed crash is severe or fatal (KA), graded too low, and seen by nobody."
    )
    weighted = f" Shares are weighted by {run.config.data.weight}." * bool(run.config.data.weight)
    if row["missed_ka"] is None:
        return [meaning + weighted]
    missed, low, high = (show(row[f"missed_ka{end}"], ".1%") for end in ("", "_low", "_high"))
    return [
        f"{meaning} There were {_missed(row):,} among {row['ka_records']:,}: {missed}, "
        f"with a 95% interval of {low} to {high}.{weighted}",
        "The published rule takes the likeliest grade and defers the least confident crashes. "
        f"With the same workload it misses {show(rival['missed_ka_published'], '.1%')}"
        f"{_beyond_chance(rival)}. It flags {show(rival['false_ka_published'], '.1%')} of other crashes as severe, "
        f"against {show(row['false_ka'], '.1%')} here, and its mean cost is {show(rival['cost_published'], '.2f')}, "
        f"against {show(row['cost'], '.2f')}.",
    ]


def _missed(row: Row) -> int:
    return row["n_KA_as_O"] + row["n_KA_as_BC"]


def _beyond_chance(rival: Row) -> str:
    low, high = rival["missed_ka_difference_low"], rival["missed_ka_difference_high"]
    if not rival["missed_ka_difference"]:
        return ""
    return (
        ", a difference that chance could explain"
        if low is None or low <= 0 <= high
        else ", a difference beyond chance"
    )
