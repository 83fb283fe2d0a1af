import pytest

import triage

MODULE = """
import numpy as np
from triage.predictors.protocol import Prediction, Predictor

FITS = []

class Fussy(Predictor):
    reads = frozenset({"fields"})

    def fit(self, training):
        FITS.append(len(training.train.truth))

    def predict(self, inputs):
        logits = np.outer(inputs.fields["speed_limit"].fill_null(40).to_numpy() / 50 - 1, [-1, 0, 1])
        return Prediction(logits, ["too dark" if hour < 6 else None for hour in inputs.fields["hour"].fill_null(0)])

    def save(self, folder): ...
    def load(self, folder): ...
"""


@pytest.mark.slow
def test_a_plug_in_is_fitted_once_deferred_when_it_fails_and_loaded_only_when_named(
    tmp_path, monkeypatch, quick_run, crashes
):
    (tmp_path / "fussy.py").write_text(MODULE)
    (metadata := tmp_path / "fussy-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: fussy\nVersion: 1")
    (metadata / "entry_points.txt").write_text("[triage.predictors]\nfussy = fussy:Fussy")
    monkeypatch.syspath_prepend(tmp_path)

    run = quick_run(crashes, predictors=["fussy", "late_fusion"], models__late_fusion__members=["fussy", "narrative"])
    assert len(__import__("fussy").FITS) == 1
    failed = run.predictions.filter(predictor="fussy", failure="too dark")
    assert len(failed) > 0
    assert failed["deferred"].all()
    assert failed["decision"].is_null().all()
    with pytest.raises(triage.InputError, match=r'trust=\["fussy"\]'):
        triage.load(run.path).score(crashes)
    assert len(triage.load(run.path, trust=["fussy"]).score(crashes)) == len(crashes)
