"""Fields as numbers that a model can take."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy import sparse

from triage.predictors.protocol import Inputs

KNOT_QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)
MISSING = ""


class FieldCoding(BaseModel, frozen=True):
    """The categories and numeric ranges seen in training. A category not among them switches on nothing."""

    levels: dict[str, list[str]]
    knots: dict[str, list[float]]

    @classmethod
    def fit(cls, fields: pl.DataFrame, max_levels: int) -> Self:
        levels, knots = {}, {}
        for column in fields:
            if column.dtype == pl.String:
                counts = column.fill_null(MISSING).alias("level").value_counts()
                commonest = counts.sort("count", "level", descending=[True, False]).head(max_levels)
                levels[column.name] = commonest["level"].to_list()
            else:
                seen = column.drop_nulls().to_numpy()
                knots[column.name] = np.unique(np.quantile(seen, KNOT_QUANTILES)).tolist() if len(seen) else [0.0]
        return cls(levels=levels, knots=knots)

    def for_trees(self, inputs: Inputs, further: Sequence[np.ndarray] = ()) -> np.ndarray:
        """One indicator for each category, then each number as it is, then any `further` columns."""
        # The spare last row takes the unseen categories, whose code is -1.
        matrix = np.zeros((self._indicators + len(self.knots) + len(further) + 1, len(inputs)), dtype=np.float32)
        matrix[self._codes(inputs), np.arange(len(inputs))] = 1
        numbers = chain((inputs.fields[name].to_numpy() for name in self.knots), further)
        with np.errstate(over="ignore"):
            for place, number in enumerate(numbers, self._indicators):
                matrix[place] = number
        matrix[self._indicators :].clip(-1e38, 1e38, out=matrix[self._indicators :])
        return matrix[:-1].T

    def for_regression(self, inputs: Inputs) -> sparse.csr_array:
        """One indicator for each category; for each number, a linear spline through its knots and a missing flag."""
        codes, numbers = self._codes(inputs), (inputs.fields[name].to_numpy() for name in self.knots)
        columns, values, start = [*np.maximum(codes, 0)], [*(codes >= 0)], self._indicators
        for number, knots in zip(numbers, self.knots.values(), strict=True):
            position = np.where(np.isnan(number), len(knots), np.interp(number, knots, np.arange(len(knots))))
            below = position.astype(np.int32)
            columns += [start + below, start + np.minimum(below + 1, len(knots))]
            values += [1 - (position - below), position - below]
            start += len(knots) + 1
        if not columns:
            return sparse.csr_array((len(inputs), 0))
        starts = np.arange(len(inputs) + 1, dtype=np.int32) * len(columns)
        entries = np.stack(values, axis=1, dtype=np.float64).ravel(), np.stack(columns, axis=1).ravel(), starts
        return sparse.csr_array(entries, shape=(len(inputs), start))

    def sources(self, *, splines: bool) -> list[str]:
        """The field behind each column of a matrix."""
        categories = [name for name, levels in self.levels.items() for _ in levels]
        return categories + [
            name for name, knots in self.knots.items() for _ in range(len(knots) + 1 if splines else 1)
        ]

    def save(self, folder: Path) -> None:
        (folder / "fields.json").write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / "fields.json").read_bytes())

    def _codes(self, inputs: Inputs) -> np.ndarray:
        """A (fields, records) array of each category's column. Predictors with the same levels share it."""
        return inputs.once(("codes", self._fingerprint), lambda: self._look_up(inputs))

    def _look_up(self, inputs: Inputs) -> np.ndarray:
        codes = np.empty((0, len(inputs)), dtype=np.int32)
        if self.levels:
            # All fields go end to end: on a few records, the cost of each Polars call outweighs its work.
            cells = pl.concat([inputs.fields[name] for name in self.levels], rechunk=len(inputs) < 1000)
            level = cells.to_frame("cell").select(self._level).to_series().to_numpy()
            codes = np.take_along_axis(self._columns, level.reshape(len(self.levels), len(inputs)), axis=1)
        return codes

    @cached_property
    def _fingerprint(self) -> str:
        return self.model_dump_json(include={"levels"})

    @cached_property
    def _indicators(self) -> int:
        return sum(map(len, self.levels.values()))

    @cached_property
    def _positions(self) -> dict[str, int]:
        """A number for each level of any field."""
        return {level: position for position, level in enumerate(dict.fromkeys(chain(*self.levels.values())))}

    @cached_property
    def _level(self) -> pl.Expr:
        level = pl.col("cell").fill_null(MISSING).cast(pl.Enum(list(self._positions)), strict=False)
        return level.to_physical().cast(pl.Int32).fill_null(len(self._positions))

    @cached_property
    def _columns(self) -> np.ndarray:
        """(fields, levels + 1): the column of each level of each field, or -1 where the field lacks it."""
        columns, start = np.full((len(self.levels), len(self._positions) + 1), -1, dtype=np.int32), 0
        for row, levels in zip(columns, self.levels.values(), strict=True):
            row[[self._positions[level] for level in levels]] = np.arange(start, start := start + len(levels))
        return columns
