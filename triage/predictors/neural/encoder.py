"""Predictors that put a linear head on an encoder: fine-tuned with it, or frozen.

Both save the whole encoder, so a saved run scores without the hub.
"""

import logging
import math
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from triage.predictors.neural.options import EmbeddingOptions, EncoderOptions
from triage.predictors.neural.pretrained import Pretrained, reading_model, require_extra
from triage.predictors.neural.prompts import fields_as_text
from triage.predictors.neural.trust import PretrainedPredictor
from triage.predictors.protocol import Evidence, Inputs, Prediction, Training
from triage.probability import log_softmax, to_logits
from triage.threads import one_blas_thread

EXPLAINED_PASSAGES = 40
RIDGE_PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
STATISTICS = "input_statistics.safetensors"
SMOOTHING_RECORDS, CHECKED_RECORDS = 32, 128
MOST_ADDED_LOG_LOSS = 0.001
log = logging.getLogger(__name__)


class Facts(BaseModel):
    model: str
    revision: str
    precision: Literal["float32", "bfloat16", "int8", "smooth_int8"]
    kernels: str
    truncated_in_training: int
    validation_log_loss: list[float]
    """After each epoch, or for each ridge penalty."""


class _EncoderWithHead(PretrainedPredictor):
    def pinned(self, provenance: Mapping[str, Any]) -> dict[str, Any]:
        return Pretrained.pinned(provenance, self.trusted, self.options.device)

    def fit(self, training: Training) -> None:
        source = Pretrained.find(self.options.model, self.options.revision)
        from triage.predictors.neural.devices import explaining_memory
        from triage.predictors.neural.hardware import FastPath
        from triage.predictors.neural.network import SMALLER, Network

        self.path = FastPath.choose(self.options.precision, self.options.device)
        with explaining_memory(SMALLER):
            self.network = Network.pretrained(source, self.options.max_tokens)
            tokens, truncated = self.network.tokenise(self._texts(training.train.inputs))
            self.head, losses = self._learn(tokens, training, source)
        self.facts = Facts(
            **source.facts(), **self.path.facts(), truncated_in_training=truncated, validation_log_loss=losses
        )

    @abstractmethod
    def _learn(self, tokens: list[list[int]], training: Training, source: Pretrained) -> tuple[np.ndarray, list[float]]:
        """The head, (levels, dimensions + 1) with the bias last, and the validation losses. It must call `_prepare`."""

    def predict(self, inputs: Inputs) -> Prediction:
        vectors, truncated = self._read(inputs)
        return Prediction(self._logits(vectors), counts={"narratives truncated": truncated})

    def evidence(self, inputs: Inputs) -> list[Evidence]:
        """What each passage adds: the logits of the whole text, less those without it."""
        words = self._texts(inputs)[0].split()[: self.options.max_tokens]
        size = max(3, math.ceil(len(words) / EXPLAINED_PASSAGES))
        starts = range(0, len(words), size)
        texts = [" ".join(words), *(" ".join(words[:start] + words[start + size :]) for start in starts)]
        whole, *without = self._logits(self.prepared.vectors(self.network.tokenise(texts)[0], self.path))
        return [
            Evidence(f'"{" ".join(words[start : start + size])}"', tuple((whole - logits).tolist()))
            for start, logits in zip(starts, without, strict=True)
        ]

    def save(self, folder: Path) -> None:
        from safetensors.torch import save_file

        self.network.save(folder)
        np.save(folder / "head.npy", self.head)
        if self.statistics:
            save_file(self.statistics, folder / STATISTICS)
        (folder / "facts.json").write_text(self.facts.model_dump_json(), encoding="utf-8")

    def load(self, folder: Path) -> None:
        require_extra()
        from safetensors.torch import load_file

        from triage.predictors.neural.hardware import SMOOTH_INT8, FastPath
        from triage.predictors.neural.network import Network

        self.facts = Facts.model_validate_json((folder / "facts.json").read_bytes())
        self.network, self.head = Network.load(folder), np.load(folder / "head.npy")
        self.path = FastPath.resume(self.facts.precision, self.facts.kernels, self.options.device)
        with reading_model(folder.name):
            self.statistics = load_file(folder / STATISTICS) if self.path.precision == SMOOTH_INT8 else {}
        self.prepared = self.network.prepared(self.path, self.statistics)

    def provenance(self) -> dict[str, Any]:
        return self.facts.model_dump()

    def _prepare(self, train: list[list[int]]) -> None:
        from triage.predictors.neural.hardware import SMOOTH_INT8

        self.prepared, self.statistics = self.network, {}  # Frees an earlier copy before the next is made.
        if self.path.precision == SMOOTH_INT8:
            self.statistics = self.network.input_statistics(_evenly_spaced(train, SMOOTHING_RECORDS), self.path)
        self.network.body.cpu()
        self.prepared = self.network.prepared(self.path, self.statistics)

    def _texts(self, inputs: Inputs) -> list[str]:
        if not self.options.fields:
            return inputs.narrative.to_list()
        return [f"{fields}. {text}" for fields, text in zip(fields_as_text(inputs), inputs.narrative, strict=True)]

    def _read(self, inputs: Inputs) -> tuple[np.ndarray, int]:
        def read() -> tuple[np.ndarray, int]:
            tokens, truncated = self.network.tokenise(self._texts(inputs))
            return self.prepared.vectors(tokens, self.path), truncated

        return inputs.once(self.prepared, read)

    def _logits(self, vectors: np.ndarray) -> np.ndarray:
        return np.einsum("rd,cd->rc", vectors, self.head[:, :-1]) + self.head[:, -1]


class Encoder(_EncoderWithHead):
    """DistilBERT or any other encoder, fine-tuned on the narrative."""

    Options = EncoderOptions

    def pinned(self, provenance: Mapping[str, Any]) -> dict[str, Any]:
        return super().pinned(provenance) | {"resume": False}

    def _learn(self, tokens: list[list[int]], training: Training, source: Pretrained) -> tuple[np.ndarray, list[float]]:
        from triage.predictors.neural.hardware import is_x86
        from triage.predictors.neural.tuning import Tuning

        validation = self.network.tokenise(self._texts(training.validation.inputs))[0]
        tuning = Tuning(self.network, tokens, validation, training, self.options, self.path)
        self.head = tuning.run(source.revision)
        self._prepare(tokens)
        if self.options.precision == "auto" and self.path.device == "cpu" and is_x86():
            self._try_int8(tokens, _evenly_spaced(validation, CHECKED_RECORDS))
        return self.head, tuning.losses

    def _try_int8(self, train: list[list[int]], validation: list[list[int]]) -> None:
        """Move to the integer path, unless this model is one of those that rounding harms."""
        from triage.predictors.neural.hardware import SMOOTH_INT8, FastPath

        float_path = self.path
        before = log_softmax(self._logits(self.prepared.vectors(validation, self.path)))
        self.path = FastPath.choose(SMOOTH_INT8, "cpu")
        self._prepare(train)
        after = log_softmax(self._logits(self.prepared.vectors(validation, self.path)))
        # The KL divergence is the log loss that rounding is expected to add, without the noise of a few labels.
        added = float((np.exp(before) * (before - after)).sum(axis=1).mean())
        if not added <= MOST_ADDED_LOG_LOSS:
            log.info("int8 would add %.4f to the encoder's log loss, so it stays in %s.", added, float_path.precision)
            self.path = float_path
            self._prepare(train)


class Embedding(_EncoderWithHead):
    """Logistic regression on a frozen encoder's vectors, with the ridge penalty that suits validation rows."""

    Options = EmbeddingOptions

    def _learn(self, tokens: list[list[int]], training: Training, source: Pretrained) -> tuple[np.ndarray, list[float]]:
        self._prepare(tokens)
        train, held_out = self.prepared.vectors(tokens, self.path), self._read(training.validation.inputs)[0]
        heads = [_regress(train.astype(np.float64), training, penalty) for penalty in RIDGE_PENALTIES]
        losses = [training.validation_log_loss(held_out @ head[:, :-1].T + head[:, -1]) for head in heads]
        return heads[np.argmin(losses)], losses


def _evenly_spaced(tokens: list[list[int]], count: int) -> list[list[int]]:
    """At most `count` of the records."""
    return tokens[:: math.ceil(len(tokens) / count)]


def _regress(vectors: np.ndarray, training: Training, penalty: float) -> np.ndarray:
    """Fitted on standardised vectors, and returned as a head for raw ones."""
    from sklearn.linear_model import LogisticRegression

    truth, centre, spread = training.train.truth, vectors.mean(axis=0), vectors.std(axis=0) + 1e-6
    model = LogisticRegression(C=1 / (penalty * len(truth)), max_iter=500)
    with one_blas_thread():
        model.fit((vectors - centre) / spread, truth, sample_weight=training.class_weights()[truth])
    head = np.zeros((training.scale.size, len(centre) + 1))
    head[:, -1] = to_logits(np.isin(np.arange(len(head)), model.classes_))
    # With two classes scikit-learn gives one row: the second class against the first.
    weights = model.coef_ / spread
    head[model.classes_[-len(weights) :]] = np.column_stack([weights, model.intercept_ - weights @ centre])
    return head
