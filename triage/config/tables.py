"""How several tables become one record for each crash. A plan holds this; a config never states it."""

from collections.abc import Collection
from typing import Literal

from triage.config import KEY_JOINER, Reading, Section

Statistic = Literal["rows", "count", "blank", "other", "least", "greatest", "mean"]


class Summary(Section):
    """One number that describes a crash's rows in a detail table."""

    table: str
    column: str | None = None
    """The table's own column. The count of rows, which also shows a crash's presence in the table, has none."""
    field: str | None = None
    """The column's field that is summarised."""
    statistic: Statistic = "rows"
    category: str | None = None
    """What a `count` counts."""


class Table(Section):
    name: str
    header: list[str]
    """Its columns in training, by which a new file is recognised."""
    key: list[str]
    """The columns that name the crash."""
    lifted: dict[str, str] = {}
    """Columns that speak of the whole crash, such as the target, each with its name in the crash table."""
    readings: dict[str, Reading] = {}
    """The fields that are summarised."""
    labels: dict[str, dict[str, str]] = {}
    """What the codes of each of those fields stand for."""
    withheld_texts: list[str] = []
    """As `RecordPlan.withheld_texts`."""


class Schema(Section):
    crashes: Table
    details: list[Table] = []
    """Units, people and the like. A crash table with a row for each person is also among them."""
    by_edition: bool = False
    """Ids start again in each year's files, so the number in a file's name or folder is part of the key."""
    same_in_a_crash: list[str] = []
    """Dates and years. Rows that share an id but differ in one of these are of different crashes."""
    summaries: dict[str, Summary] = {}
    """By the name of the field that each becomes."""

    @property
    def tables(self) -> list[Table]:
        return [self.crashes, *(table for table in self.details if table.name != self.crashes.name)]

    @property
    def id(self) -> str:
        """The column that is made to hold each crash's whole key."""
        return KEY_JOINER.join([*self.crashes.key, "file"] if self.by_edition else self.crashes.key)

    def summaries_of(self, table: str, fields: Collection[str]) -> dict[str, Summary]:
        return {name: found for name, found in self.summaries.items() if found.table == table and name in fields}

    def source_of(self, summary: Summary) -> str:
        """The name under which a summary is withheld or allowed, together with the others of its column."""
        if summary.column is not None:
            return self.qualified(summary.table, summary.column)
        return "rows in the crash" if summary.table == self.crashes.name else f"{summary.table} (rows)"

    def qualified(self, table: str, column: str) -> str:
        """What configs and messages call a column: `units.Age`, or in the crash table just `Age`."""
        return column if table == self.crashes.name else f"{table}.{column}"
