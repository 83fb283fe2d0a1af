"""What resampling gets wrong in small samples: intervals of no width, from too few groups, or for paired rates."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from triage.evaluation.bootstrap import LEVEL, exact_limits

FEWEST_GROUPS = 3
"""Resampling one or two groups can only give those groups back, so it says nothing of chance."""


class Discordance(NamedTuple):
    """Of the records that a rate is taken over, how many count for one side and not for the other."""

    first_only: float
    second_only: float
    records: float

    @property
    def p_value(self) -> float:
        """McNemar's exact two-sided test."""
        from scipy.special import betainc

        fewer, more = sorted([self.first_only, self.second_only])
        return min(1.0, 2 * float(betainc(more, fewer + 1, 0.5))) if more else 1.0

    def limits(self) -> tuple[float, float]:
        """For the first rate less the second. They hold 0 wherever the exact test finds no difference."""
        from scipy.special import ndtri

        differing = self.first_only + self.second_only
        share_first = exact_limits(self.first_only, self.first_only, differing)
        exact = [(2 * float(share) - 1) * differing / self.records for share in share_first]
        # Those limits take the number that differ as known. Wald's, with one record added to each side, do not.
        padded = self.records + 2
        first, second = (self.first_only + 1) / padded, (self.second_only + 1) / padded
        reach = float(ndtri((1 + LEVEL) / 2)) * math.sqrt((first + second - (first - second) ** 2) / padded)
        return max(-1.0, min(exact[0], first - second - reach)), min(1.0, max(exact[1], first - second + reach))


def defensible(cells: Mapping[str, float], groups: int = FEWEST_GROUPS) -> dict[str, float]:
    """The cells NAME, NAME_low and NAME_high, where each interval holds its estimate or is undefined.

    An interval of no width is undefined too: every resample agreed, which is not certainty.
    """
    checked = dict(cells)
    for name in (name for name in cells if f"{name}_low" in cells):
        value, low, high = cells[name], cells[f"{name}_low"], cells[f"{name}_high"]
        if groups < FEWEST_GROUPS or not low < high:
            low = high = np.nan
        elif not math.isnan(value):
            low, high = min(low, value), max(high, value)
        checked |= {f"{name}_low": low, f"{name}_high": high}
    return checked
