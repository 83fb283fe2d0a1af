"""Is the best predictor's lead beyond chance?"""

from collections.abc import Iterator, Mapping
from math import comb

import numpy as np

from triage.evaluation.frontier import Row
from triage.evaluation.results import Evaluator, Measured

SIGNIFICANCE = 0.025
"""For all the comparisons together. The tests are approximate, so this is half of the 5% that must not be passed."""
SIGNS = {"log_loss": -1, "macro_f1": 1}
"""The figures that are tested, and whether more or less is better."""


def leads(measured: Mapping[str, Measured], evaluator: Evaluator, units: int) -> Iterator[Row]:
    """For each figure, its best predictor against each other one. `units` counts what was resampled.

    The best is known only after looking, so the Bonferroni correction is for every pair, and for every figure.
    """
    from scipy.special import stdtr, stdtrit

    comparisons, freedom = comb(len(measured), 2) * len(SIGNS), max(units - 1, 1)
    for figure, sign in SIGNS.items():
        scores = {name: sign * own.figures[figure][0] for name, own in measured.items()}
        ranked = sorted(
            (name for name in scores if np.isfinite(scores[name])), key=lambda name: -round(scores[name], 9)
        )
        for other in ranked[1:]:
            draws = sign * evaluator.difference(measured[ranked[0]], measured[other])[figure]
            lead, resampled = float(draws[0]), draws[1:][np.isfinite(draws[1:])]
            error = float(resampled.std()) if len(resampled) > len(draws) / 2 else np.nan
            reach = error * stdtrit(freedom, 1 - SIGNIFICANCE / (2 * comparisons))
            cells = {"lead": lead, "lead_low": round(lead - reach, 6), "lead_high": round(lead + reach, 6)}
            cells = evaluator.checked(cells, measured[other].sample.weight)
            is_testable = np.isfinite(cells["lead_low"]) and error > 1e-9
            chance = 2 * stdtr(freedom, -abs(lead) / error) if is_testable else 1.0
            adjusted = min(1.0, float(chance) * comparisons)
            yield {
                "figure": figure,
                "best": ranked[0],
                "other": other,
                **cells,
                "adjusted_p": round(adjusted, 6),
                "beyond_chance": lead > 0 and adjusted < SIGNIFICANCE,
                "comparisons": comparisons,
            }
