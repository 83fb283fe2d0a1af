"""Finds the columns that hold the outcome, on training rows: by name, alone, by table, by family and together."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from triage.data.names import is_bare_weight, lists_casualties, named_outcome, names_a_cause
from triage.data.records import OutcomeClass
from triage.leakage.differences import Difference, is_count, suspect_differences
from triage.leakage.groups import Groups, as_numbers
from triage.leakage.signs import Sign, signs_of
from triage.leakage.ties import InjuryCrashes, explained_shares

MOST_PER_CLASS = 5000
# How many times commoner a group is in the worse crashes than in the mildest.
_LEANS, _LEANS_CLEARLY, _LEANS_FAR, _NEARLY_ONLY = 3, 6, 12, 25
_EXPLAINED = 0.45  # The other columns explain .6 to .9 of who is on foot, and under .3 of who was treated.
_TIED, _LOOSELY_TIED = 0.5, 0.3  # Correlations within a grade. Belt use and a death reach .25.
_CHANCE = 2.5  # Standard errors of a correlation.
_LEVELS_AS_CIRCUMSTANCES = 6


class Caught(BaseModel):
    """A column that holds the outcome. `statistic` is the figure quoted in `reason`; a name has none."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    column: str
    reason: str
    statistic: float | None = None


@dataclass(frozen=True)
class Origin:
    """What a field summarises, where it comes from a table with several rows for each crash."""

    table: str
    column: str
    """The name that the screen reports, and that `leakage.allow` takes."""
    counts_rows: bool = False
    """Whether the field is the number of the crash's rows."""
    value: str | None = None
    """The category whose rows the field counts."""


def outcome_name(column: str) -> bool:
    """Whether agencies use this name for an outcome."""
    return named_outcome(column) is not None


def screen_columns(
    fields: pl.DataFrame, truth: np.ndarray, allow: Collection[str] = (), origins: Mapping[str, Origin] | None = None
) -> list[Caught]:
    """The outcome columns among training rows' fields, in the table's order, apart from those allowed.

    `truth` holds each record's `OutcomeClass`. A field in `origins` is judged with its source column.
    """
    rows = balanced_sample(truth, MOST_PER_CLASS)
    screen = _Screen(fields[rows] if fields.width else fields, truth[rows], origins or {})
    screen.by_name()
    if len(np.unique(truth)) > 1:
        screen.alone()
        # A difference is tried last, so that no honest count is blamed for what a known outcome does.
        screen.by_table()
        screen.by_family()
        screen.together()
        screen.by_table()
    return [screen.caught[name] for name in screen.columns if name in screen.caught and name not in allow]


def balanced_sample(truth: np.ndarray, most_per_class: int) -> np.ndarray:
    """Row numbers in a random order. Every test compares classes' shares, so the common classes can be thinned."""
    shuffled = np.random.default_rng(0).permutation(len(truth))
    position = pl.DataFrame({"truth": truth[shuffled]}).select(pl.int_range(pl.len()).over("truth"))
    return shuffled[position.to_series().to_numpy() < most_per_class]


@dataclass
class _Screen:
    fields: pl.DataFrame
    truth: np.ndarray
    origins: Mapping[str, Origin]
    caught: dict[str, Caught] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.columns: dict[str, list[str]] = {}
        for name in self.fields.columns:
            self.columns.setdefault(self._column_of(name), []).append(name)
        self.groups = {values.name: Groups.of(values, self.truth) for values in self.fields}
        self.injured = InjuryCrashes(self.truth)
        self.circumstances = np.empty((0, len(self.injured)), dtype=np.float32)
        self.circumstance_columns: list[str] = []
        self.extra_rows: dict[str, Caught] = {}

    def by_name(self) -> None:
        for column, names in self.columns.items():
            origin = self.origins.get(names[0])
            if origin and origin.counts_rows and lists_casualties(origin.table):
                self.extra_rows[origin.table] = Caught(column=column, reason="its name speaks of casualties")
            name = column.removeprefix(origin.table) if origin else column
            if is_bare_weight(name) and self._weighs_people_or_vehicles(names[0]):
                continue
            if outcome := named_outcome(name):
                self.caught[column] = Caught(column=column, reason=f"its name speaks of {outcome}")

    def alone(self) -> None:
        signs = {column: list(self._signs(names)) for column, names in self.columns.items()}
        ordinary = [
            (column, mask)
            for column, names in self.columns.items()
            if column not in self.caught and not signs[column] and self._is_ordinary(names)
            for mask in self._usual_values(names)
        ]
        self.circumstances = self.injured.vectors([mask for _, mask in ordinary])
        self.circumstance_columns = [column for column, _ in ordinary]
        doubtful = [
            (name, sign, self.groups[name].records(sign.group))
            for found in signs.values()
            for name, sign in found
            if sign.group is not None
        ]
        explained = self._explained([records for _, _, records in doubtful])
        cleared = {(name, sign) for (name, sign, _), is_cause in zip(doubtful, explained, strict=True) if is_cause}
        for column, found in signs.items():
            for name, sign in found:
                if sign.group is not None and ((name, sign) in cleared or self._speaks_of_a_cause(name, sign.group)):
                    continue
                caught = Caught(column=column, reason=sign.reason, statistic=round(sign.statistic, 4))
                self.caught.setdefault(column, caught)
                if self._marks_extra_rows(name):
                    self.extra_rows.setdefault(self.origins[name].table, caught)

    def together(self) -> None:
        counts = {}
        for values in self.fields:
            origin = self.origins.get(values.name)
            is_summary = origin is not None and not origin.counts_rows and origin.value is None
            if not is_summary and self._column_of(values.name) not in self.caught:
                numbers = as_numbers(values)
                if numbers is not None and is_count(numbers):
                    counts[values.name] = numbers
        for difference in suspect_differences(counts, self.truth):
            columns = [self._column_of(name) for name in difference.fields]
            if any(column in self.caught for column in columns):
                continue
            groups = Groups.of(pl.Series(difference.values), self.truth)
            sign = next(signs_of(groups, self.truth, len(counts) ** (len(columns) - 1)), None)
            if sign is None or (sign.group is not None and self._explained([groups.records(sign.group)], columns)[0]):
                continue
            reason = f"{' less '.join(difference.fields)} gives the grade away: {sign.reason}"
            for name in self._culprits(difference):
                caught = Caught(column=self._column_of(name), reason=reason, statistic=round(sign.statistic, 4))
                self.caught[caught.column] = caught
                if name in self.origins and self.origins[name].counts_rows:
                    self.extra_rows.setdefault(self.origins[name].table, caught)

    def by_table(self) -> None:
        """Where who has a row depends on who was hurt, every summary of the table tells it."""
        for origin in self.origins.values():
            if (evidence := self.extra_rows.get(origin.table)) and origin.column in self.columns:
                reason = f"{origin.table} has rows only for those who were hurt ({evidence.column}: {evidence.reason})"
                self.caught.setdefault(
                    origin.column, evidence.model_copy(update={"column": origin.column, "reason": reason})
                )

    def by_family(self) -> None:
        """A column that leans towards injury, and follows a caught one within each grade, was filled in with it."""
        leaning = [
            (name, group)
            for name, groups in self.groups.items()
            if name not in self.origins or self.origins[name].table not in self.extra_rows
            for group in groups.leaning(_LEANS, 3)
        ]
        columns = np.array([self._column_of(name) for name, _ in leaning])
        is_seed = np.isin(columns, list(self.caught))
        if not is_seed.any():
            return
        vectors = self.injured.vectors([self.groups[name].records(group) for name, group in leaning])
        is_cause = explained_shares(vectors, self.circumstances) >= _EXPLAINED
        is_cause |= [self._speaks_of_a_cause(name, group) for name, group in leaning]
        may_join = ~np.isin(columns, columns[is_cause])
        clearly, far, nearly_only = (
            np.array([self.groups[name].leans[group] >= ratio for name, group in leaning])
            for ratio in (_LEANS_CLEARLY, _LEANS_FAR, _NEARLY_ONLY)
        )
        needed = np.where(nearly_only, _LOOSELY_TIED, _TIED) + _CHANCE / np.sqrt(len(self.injured))
        is_seed &= clearly & ~is_cause
        while is_seed.any():
            ties = np.abs(vectors @ vectors[is_seed].T)
            tie, relative = ties.max(axis=1), columns[is_seed][ties.argmax(axis=1)]
            joining = may_join & (tie >= needed) & ~np.isin(columns, list(self.caught))
            for at in np.flatnonzero(joining):
                reason = f"among crashes of one grade it follows {relative[at]} (correlation {tie[at]:.2f})"
                self.caught[columns[at]] = Caught(column=columns[at], reason=reason, statistic=round(float(tie[at]), 4))
            is_seed = far & np.isin(columns, columns[joining])

    def _column_of(self, name: str) -> str:
        return self.origins[name].column if name in self.origins else name

    def _signs(self, names: list[str]) -> Iterator[tuple[str, Sign]]:
        return ((name, sign) for name in names for sign in signs_of(self.groups[name], self.truth, len(names)))

    def _culprits(self, difference: Difference) -> list[str]:
        """A table's rows less some of those rows are just the other ones, so the column that parts them is at fault."""
        origins = {name: self.origins[name] for name in difference.fields if name in self.origins}
        counted = {origin.table for origin in origins.values() if origin.counts_rows}
        parts = [name for name, origin in origins.items() if origin.table in counted and not origin.counts_rows]
        return parts or difference.culprits

    def _usual_values(self, names: list[str]) -> Iterator[np.ndarray]:
        for groups in map(self.groups.__getitem__, names):
            commonest = np.argsort(-groups.by_level.sum(axis=1), kind="stable")
            for level in commonest[: _LEVELS_AS_CIRCUMSTANCES if len(names) == 1 else 1]:
                yield groups.levels == level

    def _is_ordinary(self, names: list[str]) -> bool:
        """Whether a column is far enough from suspicion to speak for another. A count of rows never is."""
        counts_rows = names[0] in self.origins and self.origins[names[0]].counts_rows
        return not counts_rows and not any(self.groups[name].leaning(_LEANS_FAR, 1) for name in names)

    def _explained(self, masks: list[np.ndarray], apart_from: Sequence[str] = ()) -> np.ndarray:
        """For each group, whether the ordinary columns tell who is in it, as they do for a kind of crash."""
        others = self.circumstances[~np.isin(self.circumstance_columns, apart_from)]
        return explained_shares(self.injured.vectors(masks), others) >= _EXPLAINED

    def _speaks_of_a_cause(self, name: str, group: int) -> bool:
        values = self.groups[name].values(group)
        return names_a_cause(name) or (len(values) <= 3 and any(map(names_a_cause, values)))

    def _marks_extra_rows(self, name: str) -> bool:
        """Whether a caught field counts the table's rows, or a kind of row that comes on top of the usual ones."""
        origin = self.origins.get(name)
        if origin is None or origin.value is None:
            return origin is not None and origin.counts_rows
        totals = [other for other, its in self.origins.items() if its.counts_rows and its.table == origin.table]
        is_mildest = self.truth == OutcomeClass.MILDEST
        if not totals or totals[0] not in self.groups or not is_mildest.any():
            return False
        rows, marked = (self.fields[field].fill_null(0).to_numpy() for field in (totals[0], name))
        others = (rows - marked)[marked > 0]
        # An injury column marks rows that every crash has, so it leaves fewer others, and often none.
        is_extra = (others > 0).mean() > 0.97 and others.mean() > 0.8 * rows[is_mildest].mean()
        return bool(is_extra and (marked[is_mildest] > 0).mean() < 0.01 and (marked[~is_mildest] > 0).mean() > 0.05)

    def _weighs_people_or_vehicles(self, name: str) -> bool:
        """Such weights are round and seldom small, unlike a survey's."""
        numbers = as_numbers(self.fields[name])
        if numbers is None or np.isnan(numbers).all():
            return False
        numbers = numbers[~np.isnan(numbers)]
        return bool(np.isclose(numbers, numbers.round(1)).mean() > 0.5 and np.quantile(numbers, 0.25) >= 35)
