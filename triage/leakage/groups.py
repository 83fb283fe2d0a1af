"""The groups of records that a model could single out with one question about one field."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from triage.data.records import OutcomeClass

BANDS = 20
MOST_NUMBERS, MOST_CATEGORIES = 60, 250
RARE = 3
BLANK, RARE_VALUES = 0, 1
_USUAL_SHARE = 0.9
_FEWEST_TO_LEAN, _LEAST_SHARE_TO_LEAN = 10, 0.03


@dataclass(frozen=True)
class Groups:
    """A field's records by level: blank, too rare to judge, and then each value or band of numbers, in order."""

    levels: np.ndarray
    """Each record's level."""
    labels: list[str]
    """Each level's value, where it has just one."""
    members: np.ndarray
    """By group and level: whether the group takes in the level."""
    by_level: np.ndarray
    """Records by level and `OutcomeClass`."""

    @classmethod
    def of(cls, field: pl.Series, truth: np.ndarray) -> Self:
        numbers = as_numbers(field)
        levels, labels = _by_value(field) if numbers is None else _by_size(numbers, is_coded=field.dtype == pl.String)
        shape = (len(labels), len(OutcomeClass))
        by_level = np.bincount(np.ravel_multi_index((levels, truth), shape), minlength=np.prod(shape)).reshape(shape)
        return cls(levels, labels, _members(by_level.sum(axis=1), ordered=numbers is not None), by_level)

    @cached_property
    def counts(self) -> np.ndarray:
        """Records by group and `OutcomeClass`."""
        return self.members @ self.by_level

    @property
    def totals(self) -> np.ndarray:
        return self.by_level.sum(axis=0)

    @property
    def is_constant_when_uninjured(self) -> bool:
        """Whether nearly all of the mildest crashes have one value, as they have no hospital and no casualties."""
        mildest = self.by_level[:, OutcomeClass.MILDEST]
        return bool(np.delete(mildest, RARE_VALUES).max() >= _USUAL_SHARE * mildest.sum())

    @cached_property
    def leans(self) -> np.ndarray:
        """How many times commoner each group is in a worse class than in the mildest that there is."""
        mildest = np.argmax(self.totals > 0)
        return self.worse_shares / ((self.counts[:, mildest] + 0.5) / (self.totals[mildest] + 1))

    @cached_property
    def worse_shares(self) -> np.ndarray:
        """Each group's largest share of a class above the mildest, counting only classes where it has some size."""
        shares = np.where(self.counts >= _FEWEST_TO_LEAN, self.counts / np.maximum(self.totals, 1), 0)
        return shares[:, np.argmax(self.totals > 0) + 1 :].max(axis=1, initial=0)

    def leaning(self, ratio: float, most: int) -> list[int]:
        """The groups that lean towards injury by this ratio, the clearest first."""
        found = np.flatnonzero((self.leans >= ratio) & (self.worse_shares >= _LEAST_SHARE_TO_LEAN))
        found = found[np.argsort(-self.worse_shares[found] * np.log(self.leans[found]), kind="stable")]
        distinct = {self.counts[group].tobytes(): int(group) for group in found}
        return list(distinct.values())[:most]

    @property
    def is_obvious(self) -> np.ndarray:
        """The groups that anyone would try first: the blanks, the commonest value, and the complement of each."""
        sizes = self.by_level.sum(axis=1)
        obvious = [sizes[BLANK], sizes.max(), sizes.sum() - sizes[BLANK], sizes.sum() - sizes.max()]
        return np.isin(self.counts.sum(axis=1), obvious)

    def records(self, group: int) -> np.ndarray:
        return self.members[group][self.levels]

    def values(self, group: int) -> list[str]:
        return [self.labels[level] for level in np.flatnonzero(self.members[group] & self.by_level.any(axis=1))]

    def describe(self, group: int) -> str:
        """Without its values, which may be personal."""
        if self.members[group, BLANK] and not self.members[group, 1:].any():
            return "it is blank"
        if not self.members[group, BLANK] and self.members[group, 1:].all():
            return "it is filled in"
        return "it has certain values"


def as_numbers(field: pl.Series) -> np.ndarray | None:
    """The field's numbers, with NaN for a blank, unless it holds words."""
    if field.dtype != pl.String:
        return field.cast(pl.Float64).to_numpy()
    numbers = field.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers.to_numpy() if numbers.null_count() == field.null_count() else None


def _by_value(field: pl.Series) -> tuple[np.ndarray, list[str]]:
    counted = field.drop_nulls().alias("value").value_counts().filter(pl.col("count") >= RARE)
    common = counted.sort("count", "value", descending=True)["value"].head(MOST_CATEGORIES).to_list()
    position = field.cast(pl.Enum(common), strict=False).to_physical().cast(pl.Int64)
    levels = (position + 2).fill_null(RARE_VALUES).to_numpy()
    return np.where(field.is_null().to_numpy(), BLANK, levels), ["", "", *common]


def _by_size(numbers: np.ndarray, is_coded: bool) -> tuple[np.ndarray, list[str]]:
    """A value that fills a band is a level of its own, so that a zero or a code for unknown stands apart."""
    filled = ~np.isnan(numbers)
    values, sizes = np.unique(numbers[filled], return_counts=True)
    if len(values) > (MOST_CATEGORIES if is_coded else MOST_NUMBERS):
        is_common = sizes >= filled.sum() / BANDS
        band = (sizes * ~is_common).cumsum() * (BANDS - 1) // max(1, sizes[~is_common].sum())
        starts = (np.diff(band, prepend=-1) > 0) | is_common | np.roll(is_common, 1)
        values = values[starts]
    levels = np.where(filled, np.searchsorted(values, numbers, side="right") + 1, BLANK)
    return levels, [""] * (len(values) + 2)


def _members(sizes: np.ndarray, ordered: bool) -> np.ndarray:
    """Each level, all but the commonest value, each upper range of numbers, and the complement of each of these."""
    level = np.arange(len(sizes))
    commonest = 1 + sizes[1:].argmax()
    groups = [np.eye(len(sizes), dtype=bool), (level != BLANK) & (level != commonest)]
    if ordered:
        groups.append(level >= level[3:-1, np.newaxis])
    members = np.vstack(groups)
    members = members[(members @ sizes > 0) & (members @ sizes < sizes.sum())]
    return np.vstack([members, ~members])
