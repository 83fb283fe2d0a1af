"""A finished run. Scoring, reports, checks and review all read it through this class."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from triage.audit import layout
from triage.audit.folder import FolderWriter, SealedFolder, open_folder
from triage.audit.manifest import FORMAT_VERSION, Manifest
from triage.config import ReadOptions
from triage.config.loading import merge
from triage.config.plan import Plan
from triage.data.databases import takes_addresses
from triage.data.folders import Sources, listed
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import Forecast, Key
from triage.decision.policies import Graded
from triage.decision.sets import ConformalSets
from triage.errors import InputError, names_arguments
from triage.scoring.file_check import check_file, first_records
from triage.scoring.pipeline import Pipeline
from triage.scoring.point import OperatingPoint
from triage.scoring.profile import InputProfile, profile_run
from triage.scoring.scorer import Scorer
from triage.severity import Scale

if TYPE_CHECKING:
    import pandas

    from triage.evaluation.findings import Findings
    from triage.scoring.batch import Batch

Point = OperatingPoint | str | Path


class Run:
    """A run or an evaluation. Get one from `triage.run`, `triage.evaluate` or `triage.load`.

    It reads each file when it is asked for, and checks it against the manifest. A notebook displays its report.

    Attributes
    ----------
    results : every figure on test rows, for each split, setting, predictor, calibration, policy and coverage.
    predictions : each held-out record's logits, probabilities and decision.
    findings : what was set aside or withheld, and why.
    plan, scale : the config, as it was settled against the table, and its severity levels.
    path, digest : the folder, and the hash that identifies all that it holds.

    Examples
    --------
    >>> triage.load("RUN").predictions["part"].unique().sort().to_list()
    ['guarantee', 'test', 'validation']
    """

    def __init__(self, source: str | Path | FolderWriter, trust: Collection[str] | None = ()) -> None:
        self.files = source if isinstance(source, FolderWriter) else open_folder(source, layout.RUN_KINDS)
        self.trust = [trust] if isinstance(trust, str) else trust
        self._scorers: dict[tuple[Key, frozenset[str]], Scorer] = {}
        self._figures: dict[str, pl.DataFrame] = {}

    @property
    def folder(self) -> SealedFolder:
        """Only the report is made before the seal, and it needs no more than `files`."""
        assert isinstance(self.files, SealedFolder)
        return self.files

    @property
    def manifest(self) -> Manifest:
        return self.files.manifest

    @property
    def path(self) -> Path:
        return self.files.path

    @property
    def digest(self) -> str:
        return self.folder.digest

    @property
    def has_models(self) -> bool:
        return self.manifest.kind == "run"

    @cached_property
    def plan(self) -> Plan:
        config = self.manifest.config
        if self.files.has(layout.LABELS):
            config = merge(config, {"data": {"labels": self.files.read_json(layout.LABELS)}})
        if self.files.has(layout.SUMMARIES):
            config = merge(config, self.files.read_json(layout.SUMMARIES))
        return Plan.stored(config, self.manifest.format_version, self.path.name)

    @property
    def scale(self) -> Scale:
        return self.plan.scale

    @cached_property
    def findings(self) -> "Findings":
        from triage.evaluation.findings import Findings

        name = layout.FINDINGS if self.files.has(layout.FINDINGS) else layout.FUNNEL  # An export has only the counts.
        return Findings.model_validate(self.files.read_json(name))

    @cached_property
    def results(self) -> pl.DataFrame:
        return self.files.read_table(layout.RESULTS)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        return self.files.read_table(layout.PREDICTIONS)

    def table(self, name: str) -> pl.DataFrame:
        """Read one of the tables that the run sealed. Its main figures are in `results`, and not among these.

        Parameters
        ----------
        name : a table such as "frontier", "leads" or "importance". Which ones a run has depends on its config, and
            the error for any other name lists them.

        Returns
        -------
        A Polars frame. Any columns that end in `_low` and `_high` bound a 95% interval.

        Examples
        --------
        >>> "missed_ka" in triage.load("RUN").table("frontier").columns
        True
        """
        names = [Path(file).stem for file in self.manifest.files if file == layout.table_file(Path(file).stem)]
        if name not in names:
            raise InputError(f'{self.path.name} has no table "{name}". Choose from: {", ".join(names)}.')
        return self.files.read_table(layout.table_file(name))

    def figures(self, name: str, **wanted: Any) -> pl.DataFrame:
        """The scoring split's rows of "results" or of a table, in today's format. Empty if there is no such table."""
        if not self._figures and self.manifest.format_version < FORMAT_VERSION:
            from triage.evaluation.analysis import analyse
            from triage.evaluation.subgroups import subgroup_values

            self.folder.check()
            # An earlier format lacks some figures, and some of its intervals were too narrow.
            plan = self.plan.model_copy(update={"plain_intervals": False})
            groups = (
                subgroup_values(self.folder.read_table(layout.DATA), plan) if self.folder.has(layout.DATA) else None
            )
            analysis = analyse(self.predictions, plan, groups)
            self._figures = analysis.tables | {"results": analysis.results}
        if name not in self._figures:
            file = layout.RESULTS if name == "results" else layout.table_file(name)
            self._figures[name] = self.files.read_table(file) if self.files.has(file) else pl.DataFrame()
        table = self._figures[name]
        return table.filter(True, **{key: value for key, value in ({"split": 0} | wanted).items() if key in table})

    @names_arguments
    @takes_addresses("data")
    def score(
        self,
        data: Sources,
        *,
        coverage: float | None = None,
        point: Point | None = None,
        read: ReadOptions | None = None,
        lost: Collection[str] = (),
        accept: Collection[str] = (),
        sets: float | None = None,
    ) -> "pl.DataFrame | pandas.DataFrame":
        """Grade records, and mark those that a person should see.

        Parameters
        ----------
        data : a pandas or Polars frame, or the path of a file, a folder or a zip. Several tables go in a list, or in a
            mapping by name.
        coverage : decide at this coverage, and not at the run's own.
        point : decide at a point from `choose`, or at the one saved at this path.
        read : a `triage.config.ReadOptions`, such as `ReadOptions(sheet="2024")`, where a file leaves that in doubt.
        lost : columns that no record can be trusted to have. Records whose decision hangs on one are deferred.
        accept : columns whose values are right, though they look unlike the training records'.
        sets : a confidence, such as 0.9, at which to add each record's conformal set as `set_low` and `set_high`.

        Returns
        -------
        The columns that `triage score` writes: a pandas frame for pandas input, and otherwise a Polars frame.

        Examples
        --------
        >>> triage.load("RUN").score("march.csv", coverage=0.8).columns
        ['record_id', 'p_O', 'p_BC', 'p_KA', 'decision', 'deferred', 'expected_cost', 'reason']
        """
        lost, accept = self.inputs_named(lost), self.inputs_named(accept)
        scorer = self.scorer(self.point(coverage, point), lost)
        conformal = self.conformal_sets(scorer.point, sets)
        first, records = first_records(scorer.records(data, read))
        for warning in check_file(first, scorer.inputs, lost, accept):
            warnings.warn(warning, stacklevel=3)
        scored = pl.concat(map(scorer.score_on_every_core, records))
        if conformal:
            scored = conformal.added_to(scored)
        tables = listed(data)
        if all(isinstance(table, str | Path | pl.DataFrame) for table in tables):
            return scored
        frame = scored.to_pandas()
        is_row_for_row = len(tables) == 1 and not self.plan.data.roll_up
        return frame.set_index(cast("pandas.DataFrame", tables[0]).index) if is_row_for_row else frame

    @names_arguments
    def score_file(
        self,
        file: str | Path | Sequence[str | Path],
        out: str | Path,
        *,
        coverage: float | None = None,
        point: Point | None = None,
        read: ReadOptions | None = None,
        lost: Collection[str] = (),
        accept: Collection[str] = (),
        sets: float | None = None,
        ray: str | None = None,
        batch_size: int | None = None,
    ) -> "Batch":
        """Stream tables of any size into `out`, with a sealed record beside it, as `triage score` does.

        Parameters
        ----------
        file : the path of a file, a folder or a zip, or a list of files.
        out : the .csv, .xlsx or .parquet file to write.
        coverage, point, read, lost, accept, sets : as for `score`.
        ray : the HOST:PORT of a running Ray cluster to work on.
        batch_size : records for each task. It changes no result.

        Returns
        -------
        The scored batch, whose `facts` hold its counts, drift and warnings.

        Examples
        --------
        >>> triage.load("RUN").score_file("march.csv", "graded.csv").facts.records
        300
        """
        from triage.scoring.job import score_file

        chosen = self.point(coverage, point)
        return score_file(
            self, chosen, file, out, read, sets=sets, ray=ray, batch_size=batch_size, lost=lost, accept=accept
        )

    @names_arguments
    def shap_values(
        self,
        data: Sources | None = None,
        *,
        predictor: str | None = None,
        read: ReadOptions | None = None,
        permutations: int = 32,
    ) -> pl.DataFrame:
        """How far each input moved each record's logits. These describe the model, and are not causes.

        Parameters
        ----------
        data, read : records, as for `score`. By default the test records of the split that scores.
        predictor : by default the one that decides.
        permutations : how many orders of the inputs to sample, for a model that has no exact SHAP values.

        Returns
        -------
        A row for each record and input, and one whose input is "(base)". A record's rows add up to its logits.

        Examples
        --------
        >>> triage.load("RUN").shap_values("march.csv").columns
        ['record_id', 'input', 'logit_O', 'logit_BC', 'logit_KA']
        """
        from triage.research.shap_values import shap_frame

        return shap_frame(self, data, read or ReadOptions(), predictor or self.key.predictor, permutations)

    @names_arguments
    def choose(
        self,
        *,
        coverage: float | None = None,
        capacity: int | None = None,
        people: int | None = None,
        hours: float | None = None,
        of: int | None = None,
        max_missed_ka: float | None = None,
        confidence: float = 0.95,
        penalty: float | None = None,
        twice: float | None = None,
        sample: int | None = None,
        minutes: float | None = None,
        reviewer_confusion: list[list[float]] | None = None,
    ) -> OperatingPoint:
        """Choose an operating point by coverage, by capacity or by a cap. Test rows play no part in the choice.

        Parameters
        ----------
        coverage : the share of records to decide automatically.
        capacity, of : people can make `capacity` reviews for a batch `of` so many records.
        people, hours : in place of `capacity`, how many reviewers there are and the hours that each has.
        max_missed_ka : a guaranteed cap on the share of severe crashes missed. A `coverage` must then meet it.
        confidence : how sure the cap or the capacity must be.
        penalty : an extra cost for a missed severe crash, which buys fewer misses with more flags.
        twice, sample : with a capacity, the share of the queue that is graded twice, and the size of its sample.
        minutes, reviewer_confusion : how long a review takes, and how reviewers grade each true level.

        Returns
        -------
        A point to give to `score`, or to `save`. Its `figures` describe validation and test rows.

        Examples
        --------
        >>> point = triage.load("RUN").choose(people=2, hours=10, minutes=4, of=1000)
        >>> point.figures["capacity"]["capacity"]
        300
        """
        from triage.runs import choosing

        review = self.plan.reviewers(minutes, reviewer_confusion)
        if people is not None or hours is not None:
            capacity = choosing.staffed_capacity(capacity, people, hours, review.minutes)
        by_capacity = capacity is not None or of is not None
        if not by_capacity and max_missed_ka is None and coverage is None and penalty is not None:
            coverage = self.default_point.coverage
        if by_capacity == (coverage is not None or max_missed_ka is not None):
            raise InputError(
                "Choose by one of: a share to automate (--coverage C), a cap (--max-missed-ka A), or the reviews that "
                "people can make (--capacity N --of M). For a capacity, --people, --hours and --minutes will also do."
            )
        if not by_capacity and (twice is not None or sample is not None):
            raise InputError("--twice and --sample share out a capacity. Add --capacity N --of M, or leave them out.")
        if not 0 < confidence < 1:
            raise InputError(f"--confidence is a share between 0 and 1, such as 0.95, not {confidence:g}.")

        point = choosing.by_coverage(self, coverage, penalty)
        if by_capacity:
            point = choosing.by_capacity(self, point, capacity, of, confidence, twice, sample)
        elif max_missed_ka is not None:
            point = choosing.by_cap(self, point, max_missed_ka, confidence, coverage)
        return choosing.with_figures(self, point, coverage, review)

    @names_arguments
    def report(self, out: str | Path | None = None) -> Path:
        """Write the page and the paper output, as `triage report` does.

        Parameters
        ----------
        out : a folder, or a name that ends in .html for the page alone. By default RUN.report, beside the run.

        Returns
        -------
        The page's path.

        Examples
        --------
        >>> triage.load("RUN").report("page.html").name
        'page.html'
        """
        from triage.report.rebuild import rebuild

        return rebuild(self, out)[0]

    @cached_property
    def default_point(self) -> OperatingPoint:
        digest = self.files.digest if isinstance(self.files, SealedFolder) else None
        return OperatingPoint.model_validate(self.files.read_json(layout.POINT) | {"run": digest})

    @property
    def key(self) -> Key:
        """The split, setting and predictor that score."""
        return Key(0, self.default_point.setting, self.default_point.predictor)

    def calibrator(self, key: Key) -> Calibrator:
        return Calibrator.model_validate(self.files.read_json(layout.calibration_file(*key)))

    def forecast(self, key: Key) -> Forecast:
        return Forecast(self.predictions.filter(**key._asdict()), self.calibrator(key), self.scale)

    def conformal_sets(self, point: OperatingPoint, confidence: float | None) -> ConformalSets | None:
        if confidence is None:
            return None
        return ConformalSets.of(self.forecast(Key(0, point.setting, point.predictor)), confidence)

    def point(self, coverage: float | None = None, point: Point | None = None) -> OperatingPoint:
        """The run's own point, the same policy at another coverage of its validation rows, or a chosen point."""
        if coverage is not None and point is not None:
            raise InputError("Give a coverage or an operating point, not both.")
        if point is not None:
            point = point if isinstance(point, OperatingPoint) else OperatingPoint.load(point)
            if point.run != self.digest:
                raise InputError(f"That operating point was chosen for another run. Choose one for {self.path.name}.")
            return point
        if coverage is None:
            return self.default_point
        if not 0 <= coverage <= 1:
            raise InputError(f"A coverage is a share from 0 to 1, such as 0.7, not {coverage:g}.")
        policy = self.default_point.policy.covering(self._validation, coverage)
        return self.default_point.model_copy(update={"policy": policy, "coverage": coverage})

    @cached_property
    def _validation(self) -> Graded:
        return self.forecast(self.key).graded("validation")

    def pipeline(self, split: int, setting: str, names: Collection[str]) -> Pipeline:
        if not self.has_models:
            raise InputError(f"{self.path.name} evaluated a file of probabilities, so it holds no model to score with.")
        return Pipeline.load(self.folder, self.plan, split, setting, names, self.trust)

    @cached_property
    def profile(self) -> list[InputProfile]:
        """What each input looked like in training."""
        return profile_run(self.files, self.plan)

    def inputs_named(self, names: Collection[str]) -> list[str]:
        """These names, with each summarised column replaced by those of its summaries that the models read."""
        read = [profile.name for profile in self.profile] if names and self.plan.summaries else []
        inputs = []
        for name in names:
            inputs += [field for field in read if self.plan.source_of(field) == name] or [name]
        return inputs

    def scorer(self, point: OperatingPoint, lost: Collection[str] = ()) -> Scorer:
        """`lost` names the inputs that no record can be trusted to have."""
        key = Key(0, point.setting, point.predictor)
        request = key, frozenset(lost)
        if request not in self._scorers:
            pipeline = self.pipeline(0, point.setting, [point.predictor])
            self._scorers[request] = Scorer.build(pipeline, self.calibrator(key), point, self.profile, lost)
        return replace(self._scorers[request], point=point)

    def _repr_html_(self) -> str:
        from triage.report.rebuild import report_page

        return report_page(self)._repr_html_()

    def __repr__(self) -> str:
        return f"<Run {self.path.name} {self.digest[:12]}{' (synthetic)' if self.manifest.synthetic else ''}>"
