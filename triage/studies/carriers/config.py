"""The carriers study's configuration."""

from typing import Self

from pydantic import Field, model_validator

from triage.config import Names, Section
from triage.studies.carriers.model import Family, Prior
from triage.studies.protocol import StudyConfig, StudyData


class ItemColumns(Section):
    violations: str
    """Inspections that found this violation."""
    inspections: str | None = None
    """Inspections that could have found it; one for every carrier if not given."""


class CarrierData(StudyData):
    id: str | None = "carrier_id"
    """The column that names each carrier. With `items`, null numbers the rows."""
    item: str = "item"
    violations: str = "violations"
    inspections: str = "inspections"
    """With `item` and `violations`, the columns of a table that has one row for each carrier and item."""
    items: dict[str, ItemColumns] = {}
    """For a table with one row for each carrier: each item's columns."""
    total_inspections: str | None = None
    """A carrier's inspections of any kind; by default the most that any item had."""
    miles: str | None = None
    power_units: str | None = None
    crashes: str | None = None


class Selection(Section):
    min_power_units: float | None = Field(None, ge=0)
    miles_per_unit: tuple[float, float] | None = None
    """Keep carriers strictly between these."""
    items: Names = []
    """The items to use; by default all."""
    min_carriers: int = Field(5, ge=1)
    """Leave out an item that fewer carriers were found with."""


class Frozen(Section):
    path: str | None = None
    """An earlier carriers study. Its items are used as they are, so that scores stay on its scale."""


class Config(StudyConfig):
    data: CarrierData = CarrierData()
    select: Selection = Selection()
    model: Family = "binomial"
    """Violations out of inspections, or violations per 100,000 miles."""
    prior: Prior = "centred"
    """log α ~ N(0, 1), or N(1, 1) as in edstan, each with β ~ N(0, 3²); or none."""
    frozen: Frozen = Frozen()
    threshold: float = 1.0
    """The score whose chance of being exceeded is reported. About one carrier in six is above 1."""
    well_inspected: int = Field(20, ge=1)
    """The fewest inspections for the second comparison with crashes."""

    @model_validator(mode="after")
    def _has_its_columns(self) -> Self:
        data, select = self.data, self.select
        if data.miles is None and (self.model == "poisson" or select.miles_per_unit):
            raise ValueError("the Poisson model and select.miles_per_unit need data.miles")
        if data.power_units is None and (select.min_power_units is not None or select.miles_per_unit):
            raise ValueError("selecting by power units needs data.power_units")
        if data.id is None and not data.items:
            raise ValueError("a table with one row for each carrier and item needs data.id")
        return self
