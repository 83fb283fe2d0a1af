"""From held-out logits to a calibrator and a policy. Runs, `evaluate` and `TriageClassifier` all come through here."""

from typing import NamedTuple

import numpy as np

from triage.config import Decision
from triage.decision.calibration import Calibrator
from triage.decision.policies import Graded, Policy
from triage.severity import Scale


class Rule(NamedTuple):
    calibrator: Calibrator
    policy: Policy


def fit_rule(
    logits: np.ndarray, truth: np.ndarray, weight: np.ndarray, scale: Scale, calibration: str, decision: Decision
) -> Rule:
    """The model must not have been trained on these records. One that it did not answer has NaN logits."""
    calibrator = Calibrator.fit(calibration, logits, truth, weight)
    sample = Graded(calibrator.probabilities(logits), truth, weight)
    return Rule(calibrator, Policy.of(decision, scale).covering(sample, decision.coverage))
