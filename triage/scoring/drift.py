"""How a scored file differs from the records that the run was fitted on. It is reported, and changes no decision."""

from collections import Counter

import numpy as np
import polars as pl
from pydantic import BaseModel

from triage.audit import layout
from triage.data.records import FIELD
from triage.decision.forecasts import PROBABILITIES, Key
from triage.scoring.point import OperatingPoint
from triage.scoring.saved import SavedRun
from triage.severity import CLASSES

UNSEEN = "unseen."
BLANK = "(blank)"
EXAMPLES = 3
FEWEST_RECORDS = 30
Z_95, Z_WARNING = 1.96, 3.0
_STEP = 0.1  # Of log odds, for the grid on which probabilities are counted.


class Unseen(BaseModel, frozen=True):
    field: str
    records: int
    examples: list[str]


class ClassShare(BaseModel, frozen=True):
    severity: str
    in_run: float
    estimated: float
    low: float
    high: float


class Drift(BaseModel, frozen=True):
    promised_coverage: float
    achieved_coverage: float
    class_mix: list[ClassShare] | None
    """None where too few records were graded to say."""
    unseen: list[Unseen]
    warnings: list[str]


def unseen_values(run: SavedRun, fields: list[str]) -> list[pl.Expr]:
    """For each field of a batch and its narrative, the categories or blanks that training never saw, else null."""
    train = run.folder.read_table(layout.SPLITS).filter(split=0, part="train").lazy()
    records = pl.scan_parquet(run.folder.file(layout.DATA), glob=False, hive_partitioning=False)

    def unseen(seen: pl.Series) -> pl.Expr:
        column = pl.col(seen.name)
        new, shown = column.is_null() & (not seen.has_nulls()), pl.lit(BLANK)
        if seen.dtype == pl.String:
            new, shown = new | ~column.is_in(seen.drop_nulls().unique().to_list()), column.fill_null(BLANK)
        return pl.when(new & pl.col("fault").is_null()).then(shown).alias(UNSEEN + seen.name.removeprefix(FIELD))

    trained = records.join(train, on="record_id", how="semi")
    found = [unseen(column) for column in trained.select(FIELD + name for name in fields).collect()]
    blank = pl.col("narrative") == ""
    if (name := run.config.data.narrative) and not trained.select(blank.any()).collect().item():
        found.append(pl.when(blank & pl.col("fault").is_null()).then(pl.lit(BLANK)).alias(UNSEEN + name))
    return found


class Tally:
    """Counts of scored records. They are whole numbers, so they do not depend on how the file was cut up."""

    def __init__(self) -> None:
        self.records = self.deferred = 0
        self.unseen: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = {}
        self.grid = grid_counts(np.empty((0, 3)))

    def add(self, part: pl.DataFrame) -> None:
        self.records += len(part)
        self.deferred += int(part["deferred"].sum())
        counted = pl.concat([self.grid, grid_counts(part.select(PROBABILITIES).to_numpy())])
        self.grid = counted.group_by("low", "high").sum()
        for column in part:
            if column.name.startswith(UNSEEN) and column.count():
                field = column.name.removeprefix(UNSEEN)
                self.unseen[field] += column.count()
                values = column.drop_nulls().str.head(40).unique(maintain_order=True).head(EXAMPLES)
                self.examples[field] = list(dict.fromkeys([*self.examples.get(field, []), *values]))[:EXAMPLES]


def grid_counts(probabilities: np.ndarray, weight: np.ndarray | None = None) -> pl.DataFrame:
    """How many records fall in each cell of a grid over the log odds of O and of KA against BC."""
    answered = np.isfinite(probabilities).all(axis=1)
    logs = np.log(np.maximum(probabilities[answered], 1e-9))
    low, high = np.rint((logs[:, [0, 2]] - logs[:, [1]]) / _STEP).astype(np.int64).T
    counts = np.ones(len(low)) if weight is None else weight[answered]
    return pl.DataFrame({"low": low, "high": high, "count": counts}).group_by("low", "high").sum()


def _cells(grid: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    low, high, count = grid.sort("low", "high").to_numpy().T
    odds = np.exp(_STEP * np.c_[low, np.zeros(len(low)), high])
    return odds / odds.sum(axis=1, keepdims=True), count / count.sum()


def class_mix(grid: pl.DataFrame, reference: pl.DataFrame, reference_records: float) -> list[ClassShare]:
    """The class shares of greatest likelihood, by expectation-maximisation over the priors.

    It assumes that crashes of each class look as they did among the reference rows, and only their shares changed.
    """
    (probabilities, weight), (usual, usual_weight) = _cells(grid), _cells(reference)
    shares = prior = usual_weight @ usual
    ratios = probabilities / prior
    for _ in range(5000):
        before, shares = shares, shares * ((weight / (ratios @ shares)) @ ratios)
        if np.abs(shares - before).max() < 1e-6:
            break
    # The inverse Fisher information of the first two shares; the third is what they leave.
    slopes = (ratios[:, :2] - ratios[:, 2:]) / (ratios @ shares)[:, None]
    covariance = np.linalg.inv((slopes.T * weight) @ slopes + 1e-9 * np.eye(2))
    # The reference rows, which calibrated the model, are a sample too.
    error = np.sqrt(
        np.r_[np.diag(covariance), covariance.sum()] * (1 / float(grid["count"].sum()) + 1 / reference_records)
    )
    low, high = np.clip([shares - Z_95 * error, shares + Z_95 * error], 0, 1)
    return [
        ClassShare(severity=name, in_run=prior[at], estimated=shares[at], low=low[at], high=high[at])
        for at, name in enumerate(CLASSES)
    ]


def measure_drift(tally: Tally, run: SavedRun, point: OperatingPoint) -> Drift:
    validation = run.forecast(Key(0, point.setting, point.predictor)).graded("validation")
    effective_records = validation.effective_records
    achieved, promised, warnings = 1 - tally.deferred / tally.records, point.coverage, []
    chance = np.sqrt(promised * (1 - promised) * (1 / effective_records + 1 / tally.records))
    if tally.records >= FEWEST_RECORDS and abs(achieved - promised) > max(Z_WARNING * chance, 0.02):
        warnings.append(
            f"{achieved:.1%} of the records were decided automatically, not the {promised:.1%} promised. "
            "They differ from the run's, so its figures and any guarantee may not hold for them."
        )
    mix = None
    if tally.grid["count"].sum() >= FEWEST_RECORDS and validation.answered.any():
        mix = class_mix(tally.grid, grid_counts(validation.probabilities, validation.weight), effective_records)
        if any(not share.low - 0.02 <= share.in_run <= share.high + 0.02 for share in mix):
            warnings.append("The mix of severities seems to differ from the run's, so the probabilities may be off.")
    unseen = [
        Unseen(field=field, records=count, examples=tally.examples[field])
        for field, count in sorted(tally.unseen.items(), key=lambda item: (-item[1], item[0]))
    ]
    if common := [found.field for found in unseen if found.records > max(tally.records / 20, 2)]:
        warnings.append(f"Over 5% of the values of {', '.join(common)} never occurred in training. Check their coding.")
    return Drift(
        promised_coverage=promised, achieved_coverage=achieved, class_mix=mix, unseen=unseen, warnings=warnings
    )
