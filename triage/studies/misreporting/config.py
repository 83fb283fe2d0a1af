"""The misreporting study's configuration."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from triage.config import Names, Section, Share
from triage.studies.deidentification import Roster
from triage.studies.inputs import Factor, SideTable, Values
from triage.studies.presence import Learner
from triage.studies.protocol import StudyConfig, StudyData
from triage.studies.reuse import Reuse
from triage.studies.reviewing import Simulated

# One value is used as it is; of several, a held-out year picks one.
_Choices = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Cutoffs = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], _Choices, Field(min_length=1, max_length=20)]
Probabilities = Annotated[list[Annotated[float, Field(ge=0.5, lt=1)]], _Choices, Field(min_length=1, max_length=20)]
Supports = Annotated[list[Annotated[int, Field(ge=1)]], _Choices, Field(min_length=1, max_length=20)]


class Crashes(StudyData):
    id: str = "crash_id"
    date: str = "date"
    """A date; a year is enough without linkage."""
    narrative: str = "narrative"
    names: Names = []
    """Columns with the names of the crash's people, which are removed from its narrative."""
    factors: dict[str, Factor] = {}
    """The circumstances to profile and regress on."""


class Model(Section):
    kind: Literal["noisy_or"] | Learner = "noisy_or"
    """Or one of the project's narrative predictors, which takes `options` and `cutoff`."""
    options: dict[str, Any] = {}
    longest: int = Field(2, ge=1, le=3)
    """The most words in a term."""
    min_probability: Probabilities = [0.5, 0.6, 0.7, 0.8, 0.9]
    min_narratives: Supports = [5, 10, 20]
    cutoff: Cutoffs = [0.8, 0.7, 0.9, 0.5, 0.95, 0.99, 0.999]
    balanced: bool = False
    """Scale unflagged counts as if both classes had as many narratives. This formula is ours, not the report's."""
    negation: bool = False
    """Learn the words after "no", "not" and the like as separate terms."""


class Topic(Section):
    flag: str
    """The column with the box: Y, N or unknown."""
    question: str | None = None
    criteria: str = ""
    """Coding rules, shown to reviewers."""
    cutoff: Cutoffs | None = None
    """In place of `model.cutoff`."""
    simulated: Simulated | None = None
    hide: float = Field(0, ge=0, lt=1)
    """A test of the method: untick this share of ticked boxes, and let the original box answer for reviewers."""

    @property
    def slips(self) -> float | None:
        """None where people review."""
        if self.simulated:
            return self.simulated.slips
        return 0.0 if self.hide else None


class Review(Section):
    share: float = Field(0.3, gt=0, le=1)
    """Of the candidates."""
    fewest: int = Field(100, ge=1)
    """Read at least this many candidates, or all."""
    below_cutoff: int = Field(0, ge=0)
    """Random unflagged crashes under the cut-off to read too, for the model's recall."""
    twice: Share = 0.1


class People(SideTable):
    first_name: str = "first_name"
    surname: str = "surname"
    birth_date: str = "birth_date"
    sex: str | None = "sex"


class Persons(People):
    crash_id: str = "crash_id"
    role: str = "role"
    drivers: Values = ["driver"]
    alcohol: str = "alcohol"
    """The officer's flag for this person."""


class Visits(People):
    token: str | None = None
    """A column of tokens that the hospital made with the shared key, in place of its identity columns."""
    date: str = "admission_date"
    diagnoses: Names = Field(["diagnoses"], min_length=1)
    """Columns of ICD-10-CM codes, one or several to a cell."""
    setting: str | None = None
    """The kind of visit, if the table holds others than `settings`."""
    settings: Values = ["inpatient", "emergency"]


class Linkage(Section):
    method: Literal["exact", "probabilistic"] = "exact"
    days: tuple[Annotated[int, Field(ge=-30)], Annotated[int, Field(le=30)]] = (0, 1)
    """The earliest and latest admission, in days after the crash."""
    key_variable: str = "TRIAGE_LINKAGE_KEY"
    """The environment variable that holds the key, for `visits.token`."""
    also: Names = Field([], max_length=20)
    """Further columns of both tables for probabilistic linkage to compare, such as a postcode."""
    dependence: bool = False
    """Count F10.20, uncomplicated dependence, as alcohol."""
    intoxication: bool = False
    """Count F10.92, intoxication with no use disorder stated. The published list leaves it out."""
    blood_alcohol: bool = False
    """Count R78.0, a finding of alcohol in blood. The published list leaves it out."""
    injuries: Literal["initial", "any"] = "initial"
    """With `any`, follow-up visits, after-effects and allergies (T78) count as injury visits too."""


class Config(StudyConfig):
    data: Crashes = Crashes()
    topics: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,30}$")], Topic] = {}
    year: int | None = None
    """The year to search, by default the last. Earlier years train the model."""
    shortest: int = Field(20, ge=1)
    """Narratives with fewer characters are left out."""
    model: Model = Model()
    review: Review = Review()
    controls: int = Field(5, ge=1)
    """Flagged crashes in the regression for each confirmed miss."""
    roster: Roster = Roster()
    reuse: Reuse = Reuse()
    persons: Persons = Persons()
    visits: Visits = Visits()
    linkage: Linkage = Linkage()

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if not (self.topics or self.visits.path or self.data.demo):
            raise ValueError("give topics, such as {alcohol: {flag: alcohol}}, or persons.path and visits.path")
        if self.visits.path and not self.persons.path:
            raise ValueError("visits are linked to the people in crashes. Give persons.path")
        if self.visits.token and self.linkage.method != "exact":
            raise ValueError("tokens can only be matched exactly. Remove visits.token or linkage.method")
        if self.linkage.days[0] > self.linkage.days[1]:
            raise ValueError("linkage.days gives the earliest day first")
        if bool(self.persons.sex) != bool(self.visits.sex):
            raise ValueError("set both persons.sex and visits.sex to null, or neither")
        return self
