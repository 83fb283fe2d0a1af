"""A run's report. The sealed page and a rebuilt one come from the same files by the same code."""

from triage.audit import layout
from triage.audit.folder import FolderWriter
from triage.config import Review
from triage.report import background, citing, performance, research
from triage.report.dial import dial_section
from triage.report.headline import answer, opening
from triage.report.leakage import leakage_audit
from triage.report.page import Page
from triage.report.published import against_published
from triage.runs.run import Run


def write_report(folder: FolderWriter) -> None:
    """Add report.html to a run's folder, from the files written so far. Call it just before sealing."""
    folder.write_text(layout.REPORT, render(Run(folder)))


def render(run: Run) -> str:
    """report.html as it was sealed, given the same version of crash-triage."""
    return run_page(run).html()


def run_page(run: Run, place: str = "RUN", digest: str | None = None, review: Review | None = None) -> Page:
    """A sealed page can know neither its folder's `place` nor its `digest`.

    `review` holds other assumptions about reviewers than the run's.
    """
    review = review or run.plan.review
    used = sum(sum(counts.values()) for counts in run.findings.parts.values())
    return Page(
        title=f"Crash severity triage: {run.plan.name}",
        subtitle=f"{used:,} records · {run.default_point.predictor} predictor · {run.manifest.created:%Y-%m-%d}",
        answer=answer(run),
        opening=opening(run, review),
        opening_stands_alone=True,
        synthetic=run.plan.data.synthetic,
        documents=citing.documents(run, digest),
        sections=[
            dial_section(run, review, place),
            against_published(run, review, place),
            performance.predictors(run),
            research.drivers(run),
            research.refits(run),
            research.tuning(run),
            performance.deferral(run),
            performance.calibration(run),
            research.conformal_sets(run),
            leakage_audit(run),
            performance.behaviour(run),
            performance.costs(run),
            performance.subgroups(run),
            background.data_funnel(run),
            background.model_card(run),
            background.provenance(run, digest),
        ],
    )
