"""Covariates as a matrix: dummies against reference levels, and standardised numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.errors import InputError, suggestion

RARE = "(rare levels)"
MAX_TERMS = 300
MAX_VIF = 5
_FEW_LEVELS = 10


@dataclass(frozen=True)
class Covariate:
    name: str
    columns: tuple[int, ...]
    levels: tuple[str, ...] = ()
    """The reference, and then each column's level. A number has none."""
    centre: float = 0.0
    unit: float = 1.0

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}: {level}" for level in self.levels[1:]] or [self.name]


@dataclass(frozen=True)
class Design:
    x: np.ndarray
    covariates: tuple[Covariate, ...]

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(term for covariate in self.covariates for term in covariate.terms)

    def columns(self, names: Sequence[str]) -> tuple[int, ...]:
        """The columns of these covariates."""
        return tuple(column for each in self.covariates if each.name in names for column in each.columns)


def code(
    fields: pl.DataFrame,
    count: np.ndarray,
    reference: Mapping[str, str] | None = None,
    units: Mapping[str, tuple[float, float]] | None = None,
    min_level: int = 1,
) -> Design:
    """Text columns are categories and the rest numbers. One that never varies is left out."""
    columns: list[np.ndarray] = []
    covariates = []
    for field in fields:
        if field.dtype == pl.String:
            field, levels = _levels(field, count, (reference or {}).get(field.name), min_level)
            if len(columns) + len(levels) > MAX_TERMS:
                raise InputError(
                    f'With the {len(levels):,} levels of "{field.name}" there are over {MAX_TERMS} terms. '
                    "Group its levels, or make it data.cluster."
                )
            new, centre, unit = [(field == level).to_numpy() for level in levels[1:]], 0.0, 1.0
        elif field.n_unique() > 1:
            values, levels = field.to_numpy(), []
            mean = np.average(values, weights=count)
            sd = np.sqrt(np.average((values - mean) ** 2, weights=count))
            centre, unit = (units or {}).get(field.name, (float(mean), float(sd)))
            new = [(values - centre) / unit]
        else:
            continue
        if new:
            positions = tuple(range(len(columns), len(columns) + len(new)))
            covariates.append(Covariate(field.name, positions, flags_in_words(levels), centre, unit))
            columns += new
    return Design(np.array(columns, float).reshape(len(columns), len(count)).T, tuple(covariates))


def flags_in_words(levels: Sequence[str]) -> tuple[str, ...]:
    """A flag's levels as words; the reader spells them y and n."""
    flags = {"y": "yes", "n": "no"}
    return tuple(map(flags.__getitem__, levels)) if set(levels) <= set(flags) else tuple(levels)


def variance_inflation(design: Design, count: np.ndarray) -> np.ndarray:
    """1 / (1 − R²) of each term on the others. Aliased terms are refused."""
    if not design.terms:
        return np.zeros(0)
    centred = (design.x - np.average(design.x, axis=0, weights=count)) * np.sqrt(count)[:, None]
    centred /= np.linalg.norm(centred, axis=0)
    size, directions = np.linalg.eigh(centred.T @ centred)
    if size[0] < 1e-10:
        aliased = [f'"{term}"' for term, part in zip(design.terms, directions[:, 0], strict=True) if abs(part) > 1e-4]
        raise InputError(f"The terms {', '.join(aliased[:8])} are aliased: one follows from the rest. Leave one out.")
    return directions**2 @ (1 / size)


def _levels(field: pl.Series, count: np.ndarray, reference: str | None, min_level: int) -> tuple[pl.Series, list[str]]:
    """The field with its rare levels pooled, and its levels, the reference (by default the commonest) first."""
    totals = pl.DataFrame({"level": field, "count": count}).group_by("level").sum()
    sizes: dict[str, float] = dict(totals.sort("count", "level", descending=[True, False]).rows())
    if len(sizes) == 1:
        return field, []
    if len(sizes) > _FEW_LEVELS and max(sizes.values()) < min_level:
        raise InputError(
            f'No level of "{field.name}" has {min_level} crashes (data.min_level), so it is no category. Leave it out.'
        )
    reference = reference or next(iter(sizes))
    if reference not in sizes:
        raise InputError(f'data.reference: no crash has {field.name} "{reference}". {suggestion(reference, sizes)}')
    rare = [level for level, size in sizes.items() if size < min_level and level != reference]
    field = field.replace(rare, [RARE]) if len(rare) > 1 else field
    return field, [reference, *field.filter(field != reference).unique().sort()]
