import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from triage.decision.calibration import Calibrator
from triage.probability import softmax

RANDOM = np.random.default_rng(0)
TRUE_LOGITS = RANDOM.normal(size=(4000, 3))
TRUTH = (TRUE_LOGITS + RANDOM.gumbel(size=(4000, 3))).argmax(axis=1)


def test_temperature_is_recovered_and_changes_no_label():
    fitted = Calibrator.fit("temperature", 2.5 * TRUE_LOGITS, TRUTH)
    assert fitted.temperature[0] == pytest.approx(2.5, rel=0.05)
    assert (fitted.probabilities(TRUE_LOGITS).argmax(axis=1) == TRUE_LOGITS.argmax(axis=1)).all()


def test_temperature_agrees_with_scikit_learn():
    model = LogisticRegression(C=0.001).fit(TRUE_LOGITS, TRUTH)
    theirs = CalibratedClassifierCV(FrozenEstimator(model), method="temperature").fit(TRUE_LOGITS, TRUTH)
    logits = model.decision_function(TRUE_LOGITS)
    ours = Calibrator.fit("temperature", logits, TRUTH).probabilities(logits)
    assert ours == pytest.approx(theirs.predict_proba(TRUE_LOGITS), abs=1e-5)


@pytest.mark.slow
def test_calibrators_agree_with_netcal():
    from netcal.scaling import LogisticCalibration

    logits = 2.5 * TRUE_LOGITS
    ours, theirs = (Calibrator.fit(name, logits, TRUTH).temperature for name in ("temperature", "netcal_temperature"))
    assert ours == pytest.approx(theirs, rel=1e-3)
    direct = LogisticCalibration().fit(softmax(logits), TRUTH).transform(softmax(logits))
    assert Calibrator.fit("netcal_logistic", logits, TRUTH).probabilities(logits) == pytest.approx(direct, abs=1e-4)


def test_biases_and_weights_restore_the_population_mix():
    weight = np.where(TRUTH == 2, 0.1, 1.0)
    probabilities = Calibrator.fit("biased", TRUE_LOGITS, TRUTH, weight).probabilities(TRUE_LOGITS)
    assert np.average(probabilities[:, 2], weights=weight) == pytest.approx(
        np.average(TRUTH == 2, weights=weight), abs=1e-3
    )


def test_a_backwards_model_is_flattened_not_reversed():
    assert Calibrator.fit("temperature", -TRUE_LOGITS, TRUTH).temperature[0] == pytest.approx(50)
