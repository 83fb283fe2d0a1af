"""What resampling gets wrong in small samples: intervals of no width, from too few groups, or for paired rates."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from triage.evaluation.bootstrap import LEVEL, exact_limits

FEWEST_GROUPS = 3
"""Resampling one or two groups can only give those groups back, so it says nothing of chance."""

Cells = dict[str, Any]
"""Cells of a table by column: a number for one row, or a list of numbers for several."""


class Discordance(NamedTuple):
    """Of the records that a rate is taken over, how many count for one side and not for the other.

    Each is a number, or an array of them. All are NaN where the sides take the rate over different records.
    """

    first_only: Any
    second_only: Any
    records: Any

    @property
    def p_value(self) -> float:
        """McNemar's exact two-sided test."""
        from scipy.special import betainc

        fewer, more = np.sort([self.first_only, self.second_only])
        return 1.0 if more == 0 else float(np.minimum(1.0, 2 * betainc(more, fewer + 1, 0.5)))

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """For the first rate less the second. They hold 0 wherever the exact test finds no difference."""
        from scipy.special import ndtri

        differing = self.first_only + self.second_only
        share_first = exact_limits(self.first_only, self.first_only, differing)
        least, most = (2 * share_first - 1) * differing / self.records
        # Those limits take the number that differ as known. Wald's, with one record added to each side, do not.
        padded = self.records + 2
        first, second = (self.first_only + 1) / padded, (self.second_only + 1) / padded
        gap = first - second
        reach = ndtri((1 + LEVEL) / 2) * np.sqrt((first + second - gap**2) / padded)
        return np.minimum(least, gap - reach).clip(-1, 1), np.maximum(most, gap + reach).clip(-1, 1)


def defensible(cells: Mapping[str, Any], groups: int = FEWEST_GROUPS) -> Cells:
    """The cells NAME, NAME_low and NAME_high, where each interval holds its estimate or is undefined.

    An interval of no width is undefined too: every resample agreed, which is not certainty.
    """
    names = [name for name in cells if f"{name}_low" in cells]
    value, low, high = (np.array([cells[name + end] for name in names], np.float64) for end in ("", "_low", "_high"))
    is_sound = (low < high) & (groups >= FEWEST_GROUPS)
    lows, highs = np.where(is_sound, [np.fmin(low, value), np.fmax(high, value)], np.nan).tolist()
    checked = dict(cells)
    for name, least, most in zip(names, lows, highs, strict=True):
        checked |= {f"{name}_low": least, f"{name}_high": most}
    return checked


def as_rows(cells: Cells) -> list[Cells]:
    """The rows of cells that each hold a list."""
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
