"""How predictors behave beyond their scores: agreement, reliability, and risk against coverage."""

import numpy as np
import polars as pl

from triage.decision.policies import Graded, Policy, severe_chance
from triage.evaluation.metrics import confidence_bin, ratio
from triage.severity import Scale


def agreement(first: Graded, second: Graded) -> dict[str, float]:
    """How often the most probable classes match, and the mean absolute gap, on records that both answered."""
    both = first.answered & second.answered
    one, other, weight = first.probabilities[both], second.probabilities[both], first.weight[both]
    return {
        "label_agreement": float(ratio(weight @ (one.argmax(axis=1) == other.argmax(axis=1)), weight.sum())),
        "probability_distance": float(ratio(weight @ np.abs(one - other).mean(axis=1), weight.sum())),
    }


def reliability(sample: Graded, scale: Scale, bins: int) -> pl.DataFrame:
    """Stated against observed probability in each bin, for the most probable level and for a severe crash."""
    probabilities, truth, weight = (
        part[sample.answered] for part in (sample.probabilities, sample.truth, sample.weight)
    )
    events = {
        "top": (probabilities.max(axis=1), probabilities.argmax(axis=1) == truth),
        "KA": (severe_chance(probabilities, scale), truth >= scale.severe),
    }
    tables = []
    for event, (stated, happened) in events.items():
        index = confidence_bin(stated, bins)
        total, stated_sum, happened_sum = (np.bincount(index, weight * v, bins) for v in (1, stated, happened))
        columns = {"event": event, "bin": np.arange(bins), "records": np.bincount(index, minlength=bins)}
        tables.append(
            pl.DataFrame(columns | {"stated": ratio(stated_sum, total), "observed": ratio(happened_sum, total)})
        )
    return pl.concat(tables).filter(pl.col("records") > 0)


def area_under_risk_coverage(sample: Graded, policy: Policy) -> float:
    """Mean cost of the kept records, averaged over every coverage. Tied records enter together."""
    decision, risk = (part[sample.answered] for part in policy.decide(sample.probabilities))
    level, weight = np.unique(risk, return_inverse=True)[1], sample.weight[sample.answered]
    entering = np.bincount(level, weight)
    spent = np.bincount(level, weight * np.array(policy.cost)[sample.truth[sample.answered], decision])
    return float(ratio(entering @ (spent.cumsum() / entering.cumsum()), entering.sum()))
