"""The report of a sealed run, made anew from its folder."""

from pathlib import Path

from triage.config import Review
from triage.report.page import Page
from triage.report.publish import publish
from triage.report.run_page import run_page
from triage.runs.run import Run
from triage.shell import quoted


def report_page(run: Run, review: Review | None = None) -> Page:
    """`review` replaces the run's assumptions about reviewers. A notebook displays the page."""
    return run_page(run, _place(run.folder.origin), run.digest, review)


def rebuild(run: Run, out: str | Path | None = None, review: Review | None = None) -> list[Path]:
    """Write the page and its paper output, by default beside the run, and return the paths with the page's first."""
    return publish(report_page(run, review), run.folder.beside("report") if out is None else Path(out))


def _place(path: Path) -> str:
    """The page may be passed on, so it names no folder above the working one."""
    return quoted(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else "RUN"
