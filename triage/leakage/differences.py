"""Counts that give the outcome away together, as people less uninjured people do.

Such a difference is constant in the milder crashes and varies in the worse ones. The variance of every difference
follows from one covariance matrix, so all of them can be tried.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from triage.data.records import OutcomeClass

_MOST_COUNTS = 100
_LARGEST_COUNT = 500
_LEAST_VARIANCE = 0.05
_NOISE = 0.01
_LEAST_RATIO = 5
_MOST_TRIED = 100


@dataclass(frozen=True)
class Difference:
    fields: list[str]
    """A total, and then what is taken from it."""
    values: np.ndarray
    culprits: list[str]
    """The side that moves with the severity. The other side is a plain count of people or vehicles."""


def is_count(numbers: np.ndarray) -> bool:
    filled = numbers[~np.isnan(numbers)]
    return len(filled) > 0 and bool(((filled == filled.round()) & (filled >= 0) & (filled <= _LARGEST_COUNT)).all())


def suspect_differences(counts: Mapping[str, np.ndarray], truth: np.ndarray) -> Iterator[Difference]:
    """One count less one or two others, where that varies far more in the worse crashes. Pairs come first."""
    for is_worse in (truth >= OutcomeClass.INJURY, truth == OutcomeClass.SEVERE):
        if min(is_worse.sum(), (~is_worse).sum()) < 2:
            continue
        filled = {name: np.nan_to_num(values) for name, values in counts.items()}
        names = [name for name, values in filled.items() if values[~is_worse].var() >= _LEAST_VARIANCE]
        names = sorted(names, key=lambda name: -np.count_nonzero(filled[name]))[:_MOST_COUNTS]
        if len(names) < 2:
            continue
        matrix = np.array([filled[name] for name in names])
        centred = matrix - matrix[:, ~is_worse].mean(axis=1, keepdims=True)
        worse, milder = (_mean_squares(centred[:, rows]) for rows in (is_worse, ~is_worse))
        shift = np.ptp([matrix[:, truth == grade].mean(axis=1) for grade in np.unique(truth)], axis=0)
        for total, *parts in _most_telling((worse + _NOISE) / (milder + _NOISE)):
            culprits = [total] if shift[total] > shift[parts].sum() else parts
            yield Difference(
                [names[term] for term in (total, *parts)],
                matrix[total] - matrix[parts].sum(axis=0),
                [names[term] for term in culprits],
            )


def _mean_squares(centred: np.ndarray) -> np.ndarray:
    """The mean of (a - b - c)² for each a, b and c. The last c is a count that is always 0, which gives the pairs."""
    products = np.pad(centred @ centred.T / centred.shape[1], (0, 1))
    a, b, c = np.ogrid[: len(centred), : len(centred), : len(centred) + 1]
    return products[a, a] + products[b, b] + products[c, c] - 2 * (products[a, b] + products[a, c] - products[b, c])


def _most_telling(ratio: np.ndarray) -> Iterator[list[int]]:
    pairs, triples = ratio[..., -1], ratio[..., :-1]
    a, b, c = np.ogrid[: len(pairs), : len(pairs), : len(pairs)]
    needs_all_three = (b < c) & (a != b) & (a != c) & (triples > 2 * np.maximum(pairs[a, b], pairs[a, c]))
    for ratios in (np.triu(pairs, 1), triples * needs_all_three):
        found = np.argwhere(ratios > _LEAST_RATIO)
        yield from found[np.argsort(-ratios[tuple(found.T)], kind="stable")[:_MOST_TRIED]].tolist()
