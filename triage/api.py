"""The Python interface: data frames in, data frames out."""

import warnings
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from triage.audit import layout
from triage.config import ReadOptions
from triage.config_loading import ConfigSource, load_config
from triage.data.reader import Source
from triage.evaluation.findings import Findings
from triage.scoring.file_check import check_file, first_records
from triage.scoring.point import OperatingPoint
from triage.scoring.saved import SavedRun

if TYPE_CHECKING:
    from triage.report.comparison import Comparison
    from triage.scoring.batch import Batch


class Run(SavedRun):
    """A finished run. `results`, `predictions` and `table(name)` are Polars frames; `to_pandas()` converts them."""

    @cached_property
    def findings(self) -> Findings:
        return Findings.model_validate(
            self.folder.read_json(layout.FINDINGS if self.folder.has(layout.FINDINGS) else layout.FUNNEL)
        )

    def score(
        self,
        data: Source,
        *,
        coverage: float | None = None,
        point: OperatingPoint | str | Path | None = None,
        read: ReadOptions | None = None,
        lost: Collection[str] = (),
        accept: Collection[str] = (),
    ) -> Any:
        """Grade records. A pandas frame gives a pandas frame; a Polars frame or a path gives a Polars frame.

        A column that is lost or has changed its unit gives a warning, or an InputError if single records do not show
        it. Name it in `lost` to defer the records whose decision hangs on it, or in `accept` if its values are right.
        """
        scorer = self.scorer(self.point(coverage, point), lost)
        first, records = first_records(scorer.records(data, read))
        for warning in check_file(first, scorer.inputs, lost, accept):
            warnings.warn(warning, stacklevel=2)
        scored = pl.concat(map(scorer.score, records))
        if isinstance(data, str | Path | pl.DataFrame):
            return scored
        frame = scored.to_pandas()
        return frame if self.config.data.roll_up else frame.set_index(data.index)

    def choose(self, **objective: Any) -> OperatingPoint:
        """By `coverage`, by `capacity` and `of`, or by `max_missed_ka`, as `triage choose` does."""
        from triage.choosing import choose

        return choose(self, **objective)

    def score_file(
        self,
        file: str | Path,
        out: str | Path,
        *,
        coverage: float | None = None,
        point: OperatingPoint | str | Path | None = None,
        **options: Any,
    ) -> "Batch":
        """Stream a file of any size into `out`, as `triage score` does, and with its options as keywords."""
        from triage.scoring.job import score_file

        return score_file(self, self.point(coverage, point), file, out, **options)

    def report(self, out: str | Path | None = None) -> Path:
        """Write the page and the paper output, as `triage report` does, and return the page's path."""
        from triage.report.rebuild import rebuild

        return rebuild(self, out)[0]

    def _repr_html_(self) -> str:
        from triage.report.rebuild import report_page

        return report_page(self)._repr_html_()

    def __repr__(self) -> str:
        return f"<Run {self.path.name} {self.digest[:12]}{' (synthetic)' * self.config.data.synthetic}>"


def run(
    config: ConfigSource | Source = None,
    *,
    data: Source | None = None,
    target: str | None = None,
    text: str | None = None,
    id: str | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **keys: Any,
) -> Run:
    """Fit, evaluate and seal a run, as `triage run` does. With no arguments, run the demo.

    `config` is a path, a shipped name or a mapping; a data frame in its place is taken as `data`. `overrides` takes
    dotted keys, and further keywords are top-level keys, such as `recipe="paper"`.
    """
    from triage.experiment import run_experiment

    if not isinstance(config, str | Path | Mapping | None):
        config, data = None, config
    roles = {"data.target": target, "data.narrative": text, "data.id": id}
    stated = {**keys, **(overrides or {}), **{key: column for key, column in roles.items() if column is not None}}
    if config is None and data is None and not (stated.keys() & {"data.path", *roles}):
        config = "demo"
    # The caller has just named whatever this config names.
    return Run(run_experiment(load_config(config, stated), data, None if out is None else Path(out)), trust=None)


def evaluate(
    data: Source, *, out: str | Path | None = None, overrides: Mapping[str, Any] | None = None, **keys: Any
) -> Run:
    """Calibrate, decide and evaluate another model's probabilities, as `triage evaluate` does."""
    from triage.external import evaluate_probabilities

    return Run(evaluate_probabilities(data, {**keys, **(overrides or {})}, None if out is None else Path(out)))


def compare(*runs: Run | str | Path) -> "Comparison":
    """Set runs side by side, as `triage compare` does."""
    from triage.report import comparison

    return comparison.compare([run if isinstance(run, Run) else load(run) for run in runs])


def load(path: str | Path, *, trust: Collection[str] = ()) -> Run:
    """Open a run folder. `trust` names again any plug-in, download or address that its models need."""
    return Run(path, trust)
