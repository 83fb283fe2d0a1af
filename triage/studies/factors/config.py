"""The factors study's configuration."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from triage.config import Data, Leakage, Names, Section
from triage.config.loading import validate
from triage.severity import DEFAULT_SCALE, Scale
from triage.studies.factors.estimation import Sampler
from triage.studies.factors.model import NODES, Link
from triage.studies.inputs import Values
from triage.studies.protocol import StudyConfig, StudyData


def _named(levels: Any) -> Any:
    return {str(level): [level] for level in levels} if isinstance(levels, list) else levels


def _several(counts: Any) -> Any:
    return [counts] if isinstance(counts, int) else counts


class FactorData(StudyData):
    target: str = "severity"
    levels: Annotated[dict[str, Values], BeforeValidator(_named), Field(max_length=20)] = {}
    """In place of `scale`, from least to most severe: the target's values, or names with the values of each."""
    unknown: Values = []
    """With `levels`, the target's values that mean not known."""
    severity_map: dict[str, str] = {}
    """Without `levels`, the level that each of the target's codes means."""
    group: str | None = None
    """The behaviour, or any column whose values each get a model of their own."""
    groups: Values = []
    """The groups to fit; by default all."""
    narrative: str | None = None
    cluster: str | None = None
    """A road or county, each of which gets a random intercept."""
    frequency: str | None = None
    """How many crashes a row stands for. It is not a survey weight."""
    categorical: Names = []
    numeric: Names = []
    bins: dict[str, list[float]] = {}
    """Numbers cut into categories at these inclusive upper edges."""
    labels: dict[str, dict[str, Values]] = {}
    """Names for a category's codes, such as {surface: {dry: 1, wintry: [3, 4, 5]}}. Other codes stay as they are."""
    reference: dict[str, Annotated[Values, Field(max_length=1)]] = {}
    """The level that each category is compared with; by default its commonest."""
    units: dict[str, tuple[float, Annotated[float, Field(gt=0)]]] = {}
    """The centre and unit of a number, such as [40, 10] for decades of age; by default its mean and SD."""
    min_level: int = Field(20, ge=1)
    """Levels with fewer crashes in a group are pooled."""

    @property
    def covariates(self) -> list[str]:
        return list(dict.fromkeys([*self.categorical, *self.numeric, *self.bins]))

    @property
    def roles(self) -> Data:
        """The same columns, for the reader of records."""
        return validate(Data, self.model_dump(include={"narrative", "numeric", "bins", "read"}), "Config, data")


class Random(Section):
    coefficients: Names = []
    """Covariates whose effect varies from crash to crash."""
    thresholds: Names = []
    """Covariates that widen or narrow the gaps between thresholds."""
    gaps: bool = False
    """Let the gaps also vary at random. Data barely inform this."""

    @property
    def wanted(self) -> bool:
        return bool(self.coefficients or self.thresholds or self.gaps)


class Text(Section):
    keywords: int = Field(20, ge=1, le=200)
    themes: dict[str, Names] = {}
    """Your own sorting of the keywords: each theme's words."""
    stop_words: Names = []
    safe_words: Names = []
    """Words that are no person's name, and so may be printed however the narratives write them."""
    topics: Annotated[list[Annotated[int, Field(ge=2, le=30)]], BeforeValidator(_several)] = [*range(2, 11)]
    """The numbers of topics to try; [] for none."""
    sample: int = Field(1000, ge=50)
    """The most training narratives of a group that topics are learnt from."""
    setting: Literal["redacted", "masked"] = "redacted"
    """How outcome language is kept out."""


class Holdout(Section):
    share: float = Field(0.3, gt=0, lt=1)
    """The share of crashes held out at random to compare models."""
    column: str | None = None
    after: Annotated[str, BeforeValidator(str)] | None = None
    """With `column`, hold out the crashes after this year or date instead."""


class Config(StudyConfig):
    data: FactorData = FactorData()
    scale: Scale = DEFAULT_SCALE
    """The severity levels: a known scale's name, or your own, as in a run."""
    method: Literal["bayes", "ml"] = "bayes"
    link: Link = "probit"
    random: Random = Random()
    text: Text = Text()
    holdout: Holdout = Holdout()
    keep: list[Literal["topics", "random"]] = []
    """Extras to report even if held-out crashes do not favour them."""
    sampler: Sampler = Sampler()
    leakage: Leakage = Leakage()

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(self.data.levels) or self.scale.levels

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        data, random = self.data, self.random
        levels, varying = len(self.levels), [*random.coefficients, *random.thresholds]
        strangers = [
            name for name in (*varying, *data.reference, *data.units, *data.labels) if name not in data.covariates
        ]
        roles = {data.target, data.group, data.cluster, data.frequency, data.narrative}
        faults = {
            "a random intercept for each crash is not identified: it merges with the probit's own error. "
            "Name a road or county as data.cluster": {"intercept", "constant"} & {name.lower() for name in strangers},
            f"{', '.join(strangers)} must be listed in data.categorical, data.numeric or data.bins": strangers,
            "list the covariates in data.categorical, data.numeric or data.bins": not data.covariates,
            "a covariate cannot also be the target, group, cluster, frequency or narrative": roles & {*data.covariates},
            "data.labels is for columns in data.categorical": data.labels.keys() & {*data.numeric, *data.bins},
            "give scale or data.levels, not both": data.levels and self.scale != DEFAULT_SCALE,
            "data.levels needs two levels or more": levels < 2,
            "random thresholds need three levels or more": levels < 3 and (random.thresholds or random.gaps),
            "random.gaps takes at most five levels": random.gaps and levels - 2 not in NODES,
            "random.coefficients needs the probit link": random.coefficients and self.link != "probit",
            "data.cluster needs method: bayes": data.cluster and self.method == "ml",
            "a row with a narrative is one crash, so leave out data.frequency": data.frequency and data.narrative,
            "give holdout.column and holdout.after together": bool(self.holdout.column) != bool(self.holdout.after),
            "data.groups needs data.group": data.groups and not data.group,
        }
        for fault, found in faults.items():
            if found:
                raise ValueError(fault)
        return self
