"""The surveillance study's configuration."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from triage.config import Names, Section, Share
from triage.data.terms import TermList
from triage.studies.deidentification import Roster
from triage.studies.inputs import Factor, SideTable, Values
from triage.studies.presence import Learner
from triage.studies.protocol import StudyConfig, StudyData
from triage.studies.reuse import Reuse
from triage.studies.reviewing import Simulated

Positive = Annotated[float, Field(gt=0)]


class Crashes(StudyData):
    id: str = "crash_id"
    year: str = "year"
    """A year or a date."""
    narrative: str = "narrative"
    county: str | None = None
    """Any area. Gives smoothed rates, and clusters the regressions' errors."""
    severity: str | None = None
    """Gives the severity odds ratios and their bias grid."""
    severity_map: dict[str, str] = {}
    names: Names = []
    """Columns with the names of the crash's people, which are removed from its narrative."""
    factors: dict[str, Factor] = {}
    """Covariates of the model of who gets documented."""


class Detail(Section):
    """A further question, answered by a column or by the first answer whose terms occur."""

    column: str | None = None
    answers: dict[str, Names] = {}
    within: Literal["sentence", "narrative"] = "narrative"
    """Look only in the sentences that hold a search term, or everywhere."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.column) == bool(self.answers):
            raise ValueError("give either a column or answers")
        return self


class Attribute(Section):
    name: str = "the attribute"
    """Completes "crashes involve ..."."""
    terms: Names = Field(min_length=1)
    """Core search terms, as in a term list."""
    everyday_terms: Names = []
    """Terms that usually mean something else. Their yield is reported apart."""
    question: str | None = None
    criteria: str = ""
    """Coding rules, shown to reviewers."""
    details: dict[str, Detail] = {}
    """One called `role` ties cases to the persons table."""

    @property
    def screen(self) -> TermList:
        return TermList.parse([*self.terms, *self.everyday_terms], "Config, attribute.terms")

    @property
    def asked(self) -> str:
        return self.question or f"Does this crash involve {self.name}?"


class Classifier(Section):
    column: str | None = None
    """Your own classifier's probability, for every narrative. Without it, one is trained on a first queue."""
    predictor: Learner = "narrative"
    options: dict[str, Any] = {}
    training: int = Field(200, ge=20)
    """Random hits that people label to train it."""


class AuditOptions(Section):
    sample: int = Field(500_000, ge=1)
    """Random non-hits to score."""
    reviews: int = Field(100, ge=1)
    """The most non-hits that people read in the flagged band, and in each further one."""
    near_threshold: int = Field(30, ge=0)
    """The most non-hits scored between 0.3 and 0.5 that people read."""
    sensitivity: float = Field(1.0, gt=0, le=1)
    """The share of the screen's misses that the classifier is assumed to find."""


class Review(Section):
    sample: int = Field(200, ge=40, le=100_000)
    """Hits that people read to validate the classifier."""
    twice: Share = 0.3
    simulated: Simulated | None = None


class Persons(SideTable):
    """One row for each person in a crash. Rates are then per 1,000 eligible people, not crashes."""

    crash_id: str = "crash_id"
    role: str = "role"
    sex: str = "sex"
    age: str = "age"
    roles: Values = ["driver"]
    sexes: Values = ["f", "female"]
    """Empty for everyone."""
    ages: tuple[int, int] = (15, 49)
    label: str = "female drivers aged 15 to 49"
    factors: dict[str, Factor] = {}


class Expected(Section):
    """How common the attribute is known to be, for completeness."""

    prevalence: dict[int, Annotated[float, Field(gt=0, le=1)]] = {}
    """By year: the share of people, or of crashes, that have it."""
    fertility: dict[int, Positive] = {}
    """Or, for pregnancy, by year: live births per 1,000 women aged 15 to 44."""
    birth_rates: dict[int, Annotated[list[Positive], Field(min_length=6, max_length=6)]] = {}
    """By year: the same rate for ages 15-19, 20-24 and so on to 40-44."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.prevalence and self.fertility) or self.birth_rates.keys() - self.fertility.keys():
            raise ValueError("give prevalence or fertility, not both, and birth_rates only for years with fertility")
        return self


class Config(StudyConfig):
    data: Crashes = Crashes()
    attribute: Attribute
    classifier: Classifier = Classifier()
    audit: AuditOptions = AuditOptions()
    review: Review = Review()
    persons: Persons = Persons()
    expected: Expected = Expected()
    roster: Roster = Roster()
    reuse: Reuse = Reuse()
    shortest: int = Field(41, ge=1)
    """Narratives with fewer characters are dropped, unless they hold a term."""
    draws: int = Field(2000, ge=200, le=100_000)
    unusual_years: list[int] = [2020]
    """Years that the trend does not rest on."""
    controls: int = Field(250_000, ge=100)
    """The most controls in a regression."""
    adjust_for: Names = []
    """The factors that the severity models hold fixed."""
    suppress_below: int = Field(5, ge=0)
    """The report hides smaller counts of cases by county or detail."""

    @model_validator(mode="before")
    @classmethod
    def _has_attribute(cls, values: Any) -> Any:
        if isinstance(values, dict) and not values.get("attribute"):
            raise ValueError("say what to count, as in --set attribute.terms=[deer], or name a config")
        return values

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if (self.persons.path or self.data.demo) and "role" not in self.attribute.details:
            raise ValueError("a persons table needs attribute.details.role, to tell whose the attribute is")
        if twice := self.data.factors.keys() & self.persons.factors.keys():
            raise ValueError(f'the factor "{min(twice)}" is in both data.factors and persons.factors. Rename one')
        if unknown := set(self.adjust_for) - self.factors.keys():
            raise ValueError(f'adjust_for names "{min(unknown)}", which is in neither data.factors nor persons.factors')
        return self

    @property
    def factors(self) -> dict[str, Factor]:
        return self.data.factors | self.persons.factors
