"""The typed configuration. Predictors and studies declare their own sections on top of `Section`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from triage.errors import InputError, suggestion
from triage.severity import DEFAULT_SCALE, Scale

KEY_JOINER = " + "  # Between the columns of a key, in its name.
LARGEST_FACTOR = 1e12  # Of a cost or a weight. Intervals sum their products in single precision.


class Section(BaseModel):
    """A part of a config: frozen, and strict about its keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f'unknown key "{key}". {suggestion(str(key), cls.model_fields)}')
        return values


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _yes_or_no(value: Any) -> Any:
    return ("Yes" if value else "No") if isinstance(value, bool) else value


def _one_key(value: Any) -> Any:
    return (KEY_JOINER.join(map(str, value)) or None) if isinstance(value, list | tuple) else value


def _distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _rising(edges: list[float]) -> list[float]:
    if not edges or any(low >= high for low, high in pairwise(edges)):
        raise ValueError("give the upper edge of each bin but the last, in rising order, such as [30, 50]")
    return edges


def _cost_matrix(rows: list[list[float]]) -> list[list[float]]:
    if not rows or any(len(row) != len(rows) for row in rows):
        raise ValueError("give a row for each true level, with a cost for each grade")
    if any(cost < 0 for row in rows for cost in row):
        raise ValueError("costs cannot be negative")
    if max(map(max, rows)) > LARGEST_FACTOR:
        raise ValueError(f"costs cannot be over {LARGEST_FACTOR:g}; only their ratios matter")
    if any(row[level] > min(row) for level, row in enumerate(rows)) or not any(map(any, rows)):
        raise ValueError("a right decision, on the diagonal, must cost less than a wrong one")
    return rows


def _reviewer_matrix(rows: list[list[float]]) -> list[list[float]]:
    if any(len(row) != len(rows) or abs(sum(row) - 1) > 0.011 for row in rows):
        raise ValueError("give a row for each true level, with shares for each grade that sum to 1")
    return [[share / sum(row) for share in row] for row in rows]


def require_square(key: str, rows: Sequence[Sequence[float]] | None, scale: Scale) -> None:
    if rows is not None and len(rows) != scale.size:
        raise InputError(f"{key} needs {scale.size} rows and columns, for the scale {' < '.join(scale.levels)}")


Share = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[list[str], BeforeValidator(_listed), AfterValidator(_distinct)]
# YAML reads a bare Yes or No as true or false.
Label = Annotated[str, BeforeValidator(_yes_or_no)]
CostMatrix = Annotated[list[list[float]], AfterValidator(_cost_matrix)]
# A predictor's name becomes a folder name and an MLflow key.
PredictorName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w-]{0,63}$")]
Setting = Literal["full", "masked", "redacted"]
PolicyName = Literal["confidence", "expected_cost", "cautious"]
CalibrationMethod = Literal["temperature", "biased", "netcal_temperature", "netcal_logistic"]


def strictest(settings: Sequence[Setting]) -> Setting:
    return max(settings, key=get_args(Setting).index)


class ReadOptions(Section):
    encoding: str | None = None
    """The text encoding, if it is not recognised."""
    separator: str | None = None
    """The character between cells; found from the file if not given."""
    header_row: int | None = Field(None, ge=1)
    """The line that holds the column names; found from the file if not given."""
    sheet: str | None = None
    """The Excel sheet to read."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where numbers such as 1,234 leave it in doubt."""
    date_format: str | None = None
    """A strftime pattern such as %d/%m/%Y, where dates leave it in doubt."""


Part = Literal["hour", "weekday", "month", "latitude", "longitude"]


class Reading(Section):
    """How one field comes from a column. It is decided once, and applied alike in training and in scoring."""

    column: str
    kind: Literal["category", "number"] | Part
    missing: Names = []
    """The codes that mean unknown."""
    words_are_unknown: bool = False
    """Training met words among these numbers. Otherwise a word makes its record unreadable."""
    day_first: bool | None = None

    @property
    def is_numeric(self) -> bool:
        return self.kind not in ("category", "weekday", "month")


class Data(Section):
    path: str | None = None
    """The table, or a folder or zip of tables, relative to the config file; or a database's address.
    --data overrides it."""
    preset: str = "auto"
    """An agency's shipped config: `auto` recognises one from the header, `none` uses none, and a name picks one."""
    read: ReadOptions = ReadOptions()
    demo: bool = False
    """With no table given, generate the synthetic demo cohort."""
    synthetic: bool = False
    """Mark every output as coming from synthetic records."""
    id: Annotated[str | None, BeforeValidator(_one_key)] = None
    """The column that names each crash, or a list of columns. Found by name if not given; failing that, rows are
    numbered."""
    target: str | None = None
    """The severity column, in any of the tables."""
    narrative: str | None = None
    """The free-text column."""
    further_text: Names = []
    """More free-text columns, read after the narrative as part of it."""
    weight: str | None = None
    """A survey weight. Calibration, thresholds and figures then describe the weighted population."""
    cluster: str | None = None
    """A survey's primary sampling unit, such as a site. Intervals then resample whole clusters."""
    stratum: str | None = None
    """A survey's strata, within which intervals resample."""
    categorical: Names = []
    """Predictors read as categories."""
    numeric: Names = []
    """Predictors read as numbers."""
    bins: dict[str, Annotated[list[float], AfterValidator(_rising)]] = {}
    """Predictors cut at fixed, inclusive upper edges. One also listed as numeric is cut only if `prefer_bins`."""
    prefer_bins: bool = False
    """Cut a column that is both numeric and binned, and read other whole-number columns of few values as categories."""
    excluded: Names = []
    """Columns, or whole tables, that are never predictors."""
    others: Literal["infer", "ignore"] | None = None
    """What becomes of columns with no stated role. By default their roles are inferred."""
    missing: dict[str, Names] = {}
    """By column, the codes that mean unknown, such as {age: [998, 999]}, in place of any that would be inferred.
    Those under "*" hold for every predictor."""
    labels: dict[str, dict[str, Label]] = {}
    """By column, what its codes stand for, such as {weather: {1: clear, 2: rain}}."""
    codebook: str | None = None
    """A table of labels, with the columns column, code and label. Its path is relative to the config file."""
    severity_map: dict[str, str] = {}
    """What the target's values mean, such as {1: K, 2: A, 0: O, 9: unknown}. Numeric severities need one."""
    severity_counts: dict[str, Names] = {}
    """In place of a target, the columns that count people at each level, such as {K: [killed], injured: [hurt]}."""
    roll_up: bool | None = None
    """Join rows that share an id, such as the people in one crash, into one record. By default they are joined if they
    agree on the crash's own columns, or are numbered 1, 2, 3."""

    @property
    def texts(self) -> list[str]:
        """The columns that make up a record's narrative."""
        return _distinct([self.narrative, *self.further_text]) if self.narrative else []

    @property
    def fields(self) -> list[str]:
        return _distinct([*self.categorical, *self.numeric, *self.bins])

    @property
    def design(self) -> list[str]:
        """The survey's columns, which are never predictors."""
        return [column for column in (self.weight, self.cluster, self.stratum) if column]

    def reading(self, field: str) -> Reading:
        return Reading(column=field, kind="number" if field in self.numeric or field in self.bins else "category")


class Split(Section):
    by: Literal["stratified", "group", "time", "column"] = "stratified"
    """At random within each class, by whole groups, oldest first, or as a column of the table says."""
    column: str | None = None
    """The group, the time, or each record's part (train, validation, guarantee or test)."""
    validation: float = Field(0.15, gt=0, lt=1)
    """The share that stops training, and fits calibration and thresholds."""
    test: float = Field(0.15, gt=0, lt=1)
    """The share that is only ever measured."""
    guarantee: float = Field(0.0, ge=0, lt=1)
    """The share kept untouched for guarantees. Training takes what is left."""
    repeats: int = Field(1, ge=1, le=100)
    """How many splits to draw. The first one is the one that scores."""
    folds: int | None = Field(None, ge=2, le=20)
    """K-fold validation, in which each record is tested once. It sets `repeats` and `test`."""
    years: int | None = Field(None, ge=1, le=20)
    """With a split by time, test on each of the last so many years, and train on the years before it."""
    separate_narratives: bool = True
    """Keep copies and near copies of a report in one part."""
    crash: str | None = None
    """The column that names the crash, where a crash has several records. They stay in one part. Found if not given."""

    @model_validator(mode="before")
    @classmethod
    def _one_split_for_each_fold_or_year(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not (count := values.get("folds") or values.get("years")):
            return values
        if (values.get("folds") and values.get("years")) or values.get("repeats", 1) not in (1, count):
            raise ValueError("give only one of repeats, folds and years")
        is_folded = isinstance(values.get("folds"), int) and count > 1
        return values | {"repeats": count} | ({"test": 1 / count} if is_folded else {})

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.years and self.by != "time":
            raise ValueError("split.years needs split.by: time")
        if self.validation + self.test + self.guarantee >= 1:
            raise ValueError("validation, test and guarantee leave nothing to train on")
        if self.by != "stratified" and self.column is None:
            raise ValueError(f'a split by "{self.by}" needs split.column')
        if self.by == "stratified" and self.column is not None:
            raise ValueError("split.column needs split.by: group, time or column")
        if self.by in ("time", "column") and self.repeats > 1 and not self.years:
            advice = ". To test on several years in turn, give split.years" if self.by == "time" else ""
            raise ValueError(f'a split by "{self.by}" is always the same, so it cannot be repeated{advice}')
        return self


class Leakage(Section):
    terms: Names = []
    """Outcome terms of your own, added to the shipped ones."""
    mined_per_class: int = Field(25, ge=0, le=200)
    """How many phrases to mine from training rows for each class."""
    min_support: int = Field(20, ge=1)
    """The fewest training narratives that a mined phrase must occur in."""
    allow: Names = []
    """Columns to use even though the screen takes them for outcomes."""


class Decision(Section):
    cost: CostMatrix | None = None
    """Rows are the true level and columns the grade, both from the mildest. By default the scale's."""
    policy: PolicyName = "confidence"
    """The policy that scores: `confidence` defers the least confident records, `expected_cost` those of highest
    expected cost, and `cautious` those likeliest to be missed KA crashes."""
    penalty: float | None = Field(None, ge=0)
    """An extra cost for a missed KA crash. With one, `cautious` misses fewer by flagging more, mostly wrongly."""
    proportional: bool = True
    """Penalise each way of missing a severe crash in proportion to its cost. If false, all get the same penalty."""
    baseline: str = "late_fusion"
    """The predictor whose probabilities stand for the published system, if it is fitted."""
    coverage: Share = 0.7
    """The share of records decided automatically, unless `score` is told otherwise."""
    coverages: Annotated[list[Share], BeforeValidator(_listed)] = [1.0, 0.9, 0.8, 0.7]
    """Further coverages to report."""
    predictor: str | None = None
    """The predictor that scores; by default the last fusion listed, or else the last model."""


class Evaluation(Section):
    resamples: int = Field(1000, ge=100, le=20_000)
    """Bootstrap resamples behind each 95% interval."""
    bins: int = Field(10, ge=1, le=100)
    """Equal-width confidence bins for the expected calibration error."""
    reference: str | None = None
    """The predictor that the others are compared with; by default early fusion, or else the baseline."""
    subgroups: Names = []
    """Columns to break the figures down by. Binned columns use their bins."""
    set_confidence: float = Field(0.9, gt=0, lt=1)
    """The confidence of the conformal sets whose coverage is reported."""


class Importance(Section):
    predictors: Names = []
    """Predictors to explain besides the one that scores."""
    records: int = Field(2000, ge=0)
    """The most test records to explain, drawn at random. With 0, importance is left out."""


class Range(Section):
    """Whole numbers, if both ends are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not be above high, and must be above 0 on a log scale")
        return self


class Tuning(Section):
    predictors: Names = []
    """The predictors to tune. A fusion's members are tuned in its place."""
    seconds: float = Field(120.0, gt=0)
    """The time budget for all trials together. A round of trials that has begun is finished."""
    trials: int = Field(20, ge=1, le=10_000)
    """The most trials for each predictor and split. The first is the predictor as stated."""
    space: dict[str, dict[str, Range | Annotated[list[str | bool | int | float | None], Field(min_length=1)]]] = {}
    """By predictor and option, a list of choices or a range such as {low: 0.01, high: 0.3, log: true}."""


def _named_ablations(stated: Any) -> Any:
    stated = _listed(stated)
    return {str(name): [name] for name in stated} if isinstance(stated, list | tuple) else stated


def _usual_shares(stated: Any) -> Any:
    if isinstance(stated, bool):
        return [0.125, 0.25, 0.5] if stated else []
    return _listed(stated)


class Review(Section):
    """Assumptions about reviewers, for planning. Nothing here is measured."""

    confusion: Annotated[list[list[Share]], AfterValidator(_reviewer_matrix)] | None = None
    """How often a reviewer gives a crash of each true level (rows) each grade (columns), both from the mildest."""
    minutes: float | None = Field(None, gt=0)
    """Minutes that a reviewer takes over one record."""


class Tracking(Section):
    enabled: bool = True
    """Mirror the sealed folder to MLflow."""
    uri: str | None = None
    """A tracking server. By default an SQLite store beside the run."""
    experiment: str = "crash-triage"
    """The MLflow experiment."""
    narratives: bool = False
    """Also send the files that hold narratives to a tracking server."""


class Config(Section):
    name: str = Field("run", pattern=r"^[\w][\w .-]{0,63}$")
    """Names the run's folder and its MLflow entry."""
    recipe: Literal["default", "paper", "best"] = "default"
    """A set of defaults. Anything stated in the config overrides it."""
    seed: int = Field(0, ge=0, lt=2**31 - 100)
    """Seeds the splits, models and resamples. Split n uses seed + n."""
    scale: Scale | None = None
    """`ka_bc_o`, `kabco`, `ka`, `stats19`, `k_abc_o`, or your own `levels` and `severe_from`. By default O, BC and KA,
    unless the table spells another of these."""
    data: Data = Data()
    split: Split = Split()
    leakage: Leakage = Leakage()
    settings: Annotated[list[Setting], BeforeValidator(_listed), AfterValidator(_distinct), Field(min_length=1)]
    """The leakage settings to fit. The strictest one scores."""
    predictors: Annotated[list[PredictorName], BeforeValidator(_listed), AfterValidator(_distinct), Field(min_length=1)]
    """The predictors to compare, by name or by a classifier's import path. A fusion brings its members with it."""
    models: dict[PredictorName, dict[str, Any]] = {}
    """Options for each predictor, by name. `kind` gives a registered predictor a name of your own."""
    balanced: bool = False
    """Weight each class equally in training."""
    weighted: bool = False
    """Fit the built-in regressions and trees with the survey weights, if there are any and `balanced` is off."""
    calibration: CalibrationMethod = "temperature"
    """One temperature, a temperature with a bias for each class, or one of netcal's calibrators."""
    decision: Decision = Decision()
    evaluation: Evaluation = Evaluation()
    importance: Importance = Importance()
    tuning: Tuning = Tuning()
    ablations: Annotated[dict[str, Annotated[Names, Field(min_length=1)]], BeforeValidator(_named_ablations)] = {}
    """Inputs to fit again without: a list, to drop each in turn, or named groups such as {driver: [age, sex]}. An
    input is a column, a pattern such as `person.*`, `narrative` or `fields`."""
    learning_curve: Annotated[list[Annotated[float, Field(gt=0, le=1)]], BeforeValidator(_usual_shares)] = []
    """Shares of the training records to fit again on. `true` is an eighth, a quarter and a half."""
    review: Review = Review()
    tracking: Tracking = Tracking()

    @model_validator(mode="after")
    def _fits_its_scale(self) -> Self:
        require_square("decision.cost", self.decision.cost, self.scale or DEFAULT_SCALE)
        require_square("review.confusion", self.review.confusion, self.scale or DEFAULT_SCALE)
        return self
