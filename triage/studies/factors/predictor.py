"""The ordered probit as a triage predictor: one latent severity from the fields, cut into levels by thresholds."""

from pathlib import Path

import numpy as np
from pydantic import Field
from scipy import sparse

from triage.config import Section
from triage.predictors.fields import FieldCoding
from triage.predictors.linear import MAX_LEVELS
from triage.predictors.protocol import Evidence, InputKind, Inputs, Prediction, Predictor, Training
from triage.probability import to_logits
from triage.studies.factors.model import Likelihood, Model, Rows
from triage.studies.mode import maximise
from triage.threads import one_blas_thread


class ProbitOptions(Section):
    prior_sd: float = Field(0.3, gt=0, le=10)
    """The normal prior on each category's and spline knot's coefficient. Smaller shrinks more."""


class OrderedProbit(Predictor):
    Options = ProbitOptions

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset({"fields"})

    def fit(self, training: Training) -> None:
        inputs, truth = training.train.inputs, training.train.truth
        self.coding = FieldCoding.fit(inputs.fields, MAX_LEVELS)
        model, rows = self._model(), Rows(self._features(inputs), truth, training.class_weights()[truth])
        with one_blas_thread():
            self.point = maximise(Likelihood(model, rows).posterior, model.start(rows), steps=2000)

    def predict(self, inputs: Inputs) -> Prediction:
        return Prediction(self._logits(self._features(inputs)))

    def evidence(self, inputs: Inputs) -> list[Evidence]:
        """How the logits would move if each field said nothing."""
        x, sources = self._features(inputs)[[0]].toarray(), np.array(self._model().terms)
        names = list(dict.fromkeys(sources[x[0] != 0].tolist()))
        return [Evidence(n, tuple((self._logits(x) - self._logits(x * (sources != n)))[0].tolist())) for n in names]

    def save(self, folder: Path) -> None:
        self.coding.save(folder)
        np.savez(folder / "probit.npz", point=self.point)

    def load(self, folder: Path) -> None:
        self.coding = FieldCoding.load(folder)
        with np.load(folder / "probit.npz") as arrays:
            self.point = arrays["point"]

    def _model(self) -> Model:
        return Model(tuple(self.coding.sources(splines=True)), self.scale.levels)

    def _features(self, inputs: Inputs) -> sparse.csr_array:
        """The model's prior is standard normal, so scaling the columns sets ours."""
        return self.coding.for_regression(inputs) * self.options.prior_sd

    def _logits(self, x: sparse.csr_array | np.ndarray) -> np.ndarray:
        unused = np.zeros(0)
        return to_logits(self._model().probabilities(self.point, Rows(x, unused, unused)))
