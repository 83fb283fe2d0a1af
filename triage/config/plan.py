"""What a run will do. The config is the user's request; the plan is that request settled against a table."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field

from triage.config import Config, Data, Names, Reading, ReadOptions, Review, Section, Setting, require_square, strictest
from triage.config.loading import merge, validate
from triage.config.tables import Schema, Summary
from triage.severity import DEFAULT_SCALE, Scale


class DataPlan(Data):
    readings: dict[str, Reading] = {}
    """By field. One that has none, as in format version 1, is its column's categories or numbers as they stand."""

    def reading(self, field: str) -> Reading:
        return self.readings.get(field) or super().reading(field)


class RecordPlan(Config):
    """The first half of a plan: the scale, and each column's role in the table's own spelling."""

    scale: Scale
    data: DataPlan = DataPlan()
    tables: Schema | None = None
    """None if each row of the input is a record."""
    split_texts: Names = []
    """The text columns that the split was drawn on, if the screen then withheld one of them."""
    withheld_texts: Names = []
    """Columns of free text that no model reads. The guard of stated outcomes does, where a file has them."""
    exact_copies_only: bool = Field(False, exclude=True)
    """In format version 1, a split kept together only the exact copies of a narrative."""

    @property
    def summaries(self) -> dict[str, Summary]:
        """Those of `data.fields` that summarise a detail table, each with the table and column that it came from."""
        return self.tables.summaries if self.tables else {}

    def source_of(self, field: str) -> str:
        """A summary's column, as `units.Age`. Any other field stands for itself."""
        return self.tables.source_of(self.summaries[field]) if self.tables and field in self.summaries else field

    def reading_with(self, options: ReadOptions) -> Self:
        """For new files. The run's own read options belonged to its files, and play no part."""
        return self.model_copy(update={"data": self.data.model_copy(update={"read": options})})

    @classmethod
    def settled(cls, request: Config, answers: Mapping[str, Any]) -> Self:
        """The request with these answers in place of what it left open, checked as a whole."""
        values = request.model_dump()
        for key, answer in answers.items():
            values[key] = (values[key] | answer) if isinstance(getattr(request, key, None), Section) else answer
        return validate(cls, values)


class Plan(RecordPlan):
    """The whole of it: also the predictors that the table can feed, the one that scores, and the costs."""

    absent_levels: Names = []
    """Levels that no record has. Macro-F1 averages over the others."""
    suited: dict[str, dict[str, Any]] = {}
    """The options that the recipe takes for a table of this shape. They lie beneath the config's in `models`."""
    tuned: dict[str, dict[str, Any]] = Field({}, exclude=True)
    """In one split's plan, the options that tuning chose. `models` includes them."""
    tunes_penalty: bool = Field(False, exclude=True)
    """In format version 1, `cautious` tuned a penalty where none was stated."""
    plain_intervals: bool = Field(False, exclude=True)
    """In format version 1, an interval was whatever its resamples gave, however few the groups or the events."""

    @classmethod
    def stored(cls, values: Mapping[str, Any], format_version: int, place: str) -> Self:
        """The plan in a run's manifest, with the meaning that it had when the run was sealed."""
        implied: dict[str, Any] = {"scale": DEFAULT_SCALE} if format_version == 1 else {}
        implied |= dict.fromkeys(["tunes_penalty", "plain_intervals", "exact_copies_only"], format_version == 1)
        return validate(cls, merge(values, implied), f"{place}, config")

    def without_values(self) -> Self:
        """The plan for a manifest. Labels and counted categories are field values, which it never holds."""
        numeric = [name for name in self.data.numeric if name not in self.summaries or name in self.data.bins]
        data, tables = self.data.model_copy(update={"labels": {}, "numeric": numeric}), self.tables
        if tables is not None:
            details = [table.model_copy(update={"labels": {}}) for table in tables.details]
            tables = tables.model_copy(update={"details": details, "summaries": {}})
        return self.model_copy(update={"data": data, "tables": tables})

    def with_tuned(self, options: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"models": merge(self.models, options), "tuned": dict(options)})

    def reviewers(self, minutes: float | None, confusion: list[list[float]] | None) -> Review:
        """The run's assumptions about reviewers, with any that are given in their place."""
        given = {
            name: value for name, value in {"minutes": minutes, "confusion": confusion}.items() if value is not None
        }
        review = validate(Review, self.review.model_dump() | given, "Reviewers")
        require_square("--reviewer-confusion", review.confusion, self.scale)
        return review

    @property
    def cost(self) -> np.ndarray:
        return np.array(self.decision.cost, dtype=np.float64)

    @property
    def scoring_setting(self) -> Setting:
        return strictest(self.settings)

    @property
    def scoring_predictor(self) -> str:
        return self.decision.predictor or self.predictors[-1]

    @property
    def coverages(self) -> list[float]:
        return sorted({1.0, self.decision.coverage, *self.decision.coverages}, reverse=True)
