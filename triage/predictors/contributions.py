"""SHAP values: each record's logits as a base, plus a contribution from each input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

NARRATIVE = "narrative"
_STEP = 1e-4
_DAMPING = 0.05


@dataclass(frozen=True)
class Contributions:
    by_input: dict[str, np.ndarray]
    """(records, scores) for each field, and for NARRATIVE."""
    base: np.ndarray
    """(records, scores): what is left when no input is known."""

    @property
    def total(self) -> np.ndarray:
        return sum(self.by_input.values(), self.base)

    @classmethod
    def of_columns(cls, values: np.ndarray, sources: Sequence[str]) -> Self:
        """From the (records, scores, columns + 1) SHAP values of a tree library, whose last column is the base."""
        names, summed = _by_source(sources)
        records, scores, _ = values.shape
        grouped = (values.reshape(records * scores, -1)[:, :-1] @ summed).reshape(records, scores, -1)
        return cls(dict(zip(names, np.moveaxis(grouped, 2, 0), strict=True)), values[:, :, -1].astype(np.float64))

    @classmethod
    def of_linear(
        cls,
        features: sparse.csr_array,
        background: sparse.csr_array,
        weights: np.ndarray,
        intercept: np.ndarray,
        sources: Sequence[str],
    ) -> Self:
        """A linear model's exact SHAP values: each weight times its column's distance from the background's mean."""
        names, summed = _by_source(sources)
        mean = np.asarray(background.mean(axis=0)).ravel()
        by_score = [sparse.diags_array(column) @ summed for column in weights.T]
        values = np.stack([sparse.csr_array(features @ own).toarray() - mean @ own for own in by_score], axis=2)
        base = np.tile(mean @ weights + intercept, (features.shape[0], 1))
        return cls(dict(zip(names, np.moveaxis(values, 1, 0), strict=True)), base)

    @classmethod
    def side_by_side(cls, members: Sequence["Contributions"]) -> Self:
        """Several models' scores as one model's. An input that a member does not read adds nothing to it."""
        names = dict.fromkeys(name for member in members for name in member.by_input)
        by_input = {
            name: np.hstack([member.by_input.get(name, np.zeros_like(member.base)) for member in members])
            for name in names
        }
        return cls(by_input, np.hstack([member.base for member in members]))

    def share_out(self, name: str, score: "Contributions", column: int) -> "Contributions":
        """Hand the contribution of `name`, a model's input that is itself a column of `score`, on to that one's inputs.

        Each gets a part in proportion to its own, as in DeepSHAP. Where they nearly cancel, that ratio would be huge,
        so it is damped, and the rest goes to them by their squares.
        """
        parts = np.stack([values[:, column] for values in score.by_input.values()])
        net, squares = parts.sum(axis=0), parts**2 + _STEP**4
        shares = parts * net / (net**2 + _DAMPING * squares.sum(axis=0))
        shares += (1 - shares.sum(axis=0)) * squares / squares.sum(axis=0)
        by_input = {other: values for other, values in self.by_input.items() if other != name}
        for other, share in zip(score.by_input, shares, strict=True):
            by_input[other] = by_input.get(other, 0) + share[:, None] * self.by_input[name]
        return Contributions(by_input, self.base)

    def through(self, link: Callable[[np.ndarray], np.ndarray]) -> "Contributions":
        """Contributions to `link(scores)`, by the chain rule along the line from the base to each record's scores.

        They are exact for a linear link. For any other, the slope is the discrete gradient of Gonzalez (1996), with
        which they still add up exactly.
        """
        distance, base = self.total - self.base, link(self.base)
        middle = self.base + distance / 2
        steps = _STEP * np.eye(distance.shape[1])
        slope = np.stack([link(middle + step) - link(middle - step) for step in steps], axis=1) / (2 * _STEP)
        shortfall = link(self.total) - base - np.einsum("rs,rsl->rl", distance, slope)
        length = np.maximum((distance**2).sum(axis=1, keepdims=True), _STEP**4)
        slope += (distance / length)[:, :, None] * shortfall[:, None, :]
        by_input = {name: np.einsum("rs,rsl->rl", values, slope) for name, values in self.by_input.items()}
        return Contributions(by_input, base)


def _by_source(sources: Sequence[str]) -> tuple[list[str], sparse.csr_array]:
    """The distinct sources, and the (columns, sources) matrix that sums columns into them."""
    index = {name: place for place, name in enumerate(dict.fromkeys(sources))}
    places = np.arange(len(sources)), np.array([index[name] for name in sources], dtype=np.int64)
    return list(index), sparse.csr_array((np.ones(len(sources)), places), shape=(len(sources), len(index)))
