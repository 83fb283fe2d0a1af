"""Screened fields and the controlled narrative as one matrix, with no blank and no negative value."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from triage.predictors.contributions import NARRATIVE
from triage.predictors.fields import FieldCoding
from triage.predictors.protocol import Inputs
from triage.predictors.vocabulary import Vocabulary

MAX_LEVELS = 64
MIN_RECORDS = 3
LARGEST = 1e6


@dataclass(frozen=True, eq=False)
class Features:
    """An indicator for each category, each number and a flag for its absence, and TF-IDF of the commonest terms."""

    categories: FieldCoding
    numbers: pl.DataFrame
    """A column for each number, with its least value, median and standard deviation in training."""
    vocabulary: Vocabulary
    terms: np.ndarray

    @classmethod
    def fit(cls, inputs: Inputs, fields: pl.DataFrame, max_terms: int) -> Self:
        numbers = {
            column.name: [column.min() or 0.0, column.median() or 0.0, column.std() or 1.0]
            for column in fields.select(pl.selectors.numeric())
        }
        categories = FieldCoding.fit(fields.select(pl.selectors.string()), MAX_LEVELS)
        vocabulary = Vocabulary.fit(inputs, MIN_RECORDS)
        terms = np.argsort(vocabulary.idf, kind="stable")[:max_terms]
        return cls(categories, pl.DataFrame(numbers), vocabulary, terms)

    def matrix(self, inputs: Inputs) -> sparse.csr_matrix:
        columns = []
        for column in self.numbers:
            (least, median, spread), values = column, inputs.fields[column.name].to_numpy()
            missing = np.isnan(values)
            columns += [np.clip((np.where(missing, median, values) - least) / spread, 0, LARGEST), missing]
        numbers = sparse.csr_array(np.array(columns, dtype=np.float64).reshape(len(columns), len(inputs)).T)
        text = self.vocabulary.transform(inputs)[:, self.terms]
        matrix = sparse.hstack([self.categories.for_regression(inputs), numbers, text], format="csr")
        matrix.eliminate_zeros()  # XGBoost tells a stored zero from an absent one.
        matrix.sum_duplicates()
        entries = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
        return sparse.csr_matrix(entries, shape=matrix.shape)

    def sources(self) -> list[str]:
        """The input behind each column of the matrix."""
        numbers = [name for name in self.numbers.columns for _ in ("value", "missing")]
        return [*self.categories.sources(splines=True), *numbers, *[NARRATIVE] * len(self.terms)]

    def save(self, folder: Path) -> None:
        self.categories.save(folder)
        self.vocabulary.save(folder)
        self.numbers.write_parquet(folder / "numbers.parquet")
        np.save(folder / "terms.npy", self.terms)

    @classmethod
    def load(cls, folder: Path) -> Self:
        numbers = pl.read_parquet(folder / "numbers.parquet", glob=False)
        return cls(FieldCoding.load(folder), numbers, Vocabulary.load(folder), np.load(folder / "terms.npy"))
