import numpy as np
import pytest

from triage.decision.policies import Policy
from triage.evaluation.headline import Headline
from triage.evaluation.metrics import record_counts
from triage.severity import DEFAULT_SCALE

COST = [[0, 1, 2], [1, 0, 2], [5, 3, 0]]


def headline(counts):
    row = record_counts(np.array(counts), np.array(counts, dtype=float), DEFAULT_SCALE)
    return Headline.of(row, row, Policy(name="cautious", cost=COST))


def test_no_model_grades_all_alike_and_reviews_as_many_at_random():
    found = headline([[560, 20, 2, 118], [90, 20, 3, 157], [3, 1, 1, 25]])
    assert found.summary()["commonest"] == "O"
    expected = {"reviewed": 300, "severe_reviewed": 9, "severe_missed": 21, "flags": 0, "right_flags": 0}
    assert found.summary()["no_model"] == pytest.approx(expected | {"too_high": 0, "accuracy": 0.7, "cost": 0.42})
    ours = found.summary()["ours"]
    assert (ours["severe_missed"], ours["flags"], ours["right_flags"], ours["too_high"]) == (4, 6, 1, 25)
    assert found.cautions() == []


def test_losing_to_no_model_is_said():
    assert "cost more" in headline([[300, 0, 200, 200], [100, 0, 75, 95], [0, 0, 25, 5]]).cautions()[0]
