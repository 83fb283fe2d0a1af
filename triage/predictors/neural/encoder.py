"""Predictors that put a linear head on an encoder: fine-tuned with it, or frozen.

Both save the whole encoder, so a saved run scores without the hub.
"""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from threadpoolctl import threadpool_limits

from triage.config import Section
from triage.predictors.neural.pretrained import Pretrained, require_extra
from triage.predictors.neural.prompts import fields_as_text
from triage.predictors.neural.trust import Borrowing
from triage.predictors.protocol import Evidence, Inputs, Prediction, Training
from triage.probability import log_softmax, to_logits

EXPLAINED_PASSAGES = 40
RIDGE_PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)


class EmbeddingOptions(Section):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A Hugging Face encoder, or a folder that holds one."""
    revision: str | None = None
    """A commit, tag or branch on the hub. The manifest records the commit."""
    fields: bool = False
    """Write the fields out as text, ahead of the narrative."""
    max_tokens: int = Field(512, ge=16)
    """Longer texts, and those past the model's own limit, lose their end and are counted."""
    precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto"
    """By default bfloat16 where the hardware has it, and float32 elsewhere."""


class EncoderOptions(EmbeddingOptions):
    model: str = "distilbert/distilbert-base-uncased"
    """A Hugging Face encoder, or a folder that holds one."""
    epochs: int = Field(3, ge=1, le=100)
    """The most passes over the training rows."""
    patience: int = Field(1, ge=1)
    """Stop after this many epochs without a lower validation log loss."""
    layers: int | None = Field(None, ge=1)
    """Train only this many of the top layers; by default, all."""
    batch_size: int = Field(16, ge=1, le=1024)
    """Records in each step."""
    learning_rate: float = Field(5e-5, gt=0, le=1)
    """The peak rate of AdamW."""
    resume: bool = True
    """Go on from the checkpoint of an identical job, if there is one."""


class Facts(BaseModel):
    model: str
    revision: str
    precision: Literal["float32", "bfloat16", "int8"]
    kernels: str
    truncated_in_training: int
    validation_log_loss: list[float]
    """After each epoch, or for each ridge penalty."""


class _Headed(Borrowing):
    def pinned(self, provenance: Mapping[str, Any]) -> dict[str, Any]:
        return Pretrained.pinned(provenance, self.trusted)

    def fit(self, training: Training) -> None:
        source = Pretrained.find(self.options.model, self.options.revision)
        from triage.predictors.neural.hardware import FastPath
        from triage.predictors.neural.network import Network

        self.network = Network.pretrained(source, self.options.max_tokens)
        self.path = FastPath.choose(self.options.precision)
        tokens, truncated = self.network.tokenise(self._texts(training.train.inputs))
        self.head, losses = self._learn(tokens, training, source)
        self.facts = Facts(
            **source.facts(), **self.path.facts(), truncated_in_training=truncated, validation_log_loss=losses
        )

    @abstractmethod
    def _learn(self, tokens: list[list[int]], training: Training, source: Pretrained) -> tuple[np.ndarray, list[float]]:
        """The head, (3, dimensions + 1) with the bias last, and the validation losses. It must call `_prepare`."""

    def predict(self, inputs: Inputs) -> Prediction:
        vectors, truncated = self._read(inputs)
        return Prediction(self._logits(vectors), counts={"narratives truncated": truncated})

    def evidence(self, inputs: Inputs) -> list[Evidence]:
        """What each passage adds: the logits of the whole text, less those without it."""
        words = self._texts(inputs)[0].split()[: self.options.max_tokens]
        size = max(3, -(-len(words) // EXPLAINED_PASSAGES))
        starts = range(0, len(words), size)
        texts = [" ".join(words), *(" ".join(words[:start] + words[start + size :]) for start in starts)]
        whole, *without = self._logits(self.network.vectors(self.network.tokenise(texts)[0], self.path))
        return [
            Evidence(f'"{" ".join(words[start : start + size])}"', tuple((whole - logits).tolist()))
            for start, logits in zip(starts, without, strict=True)
        ]

    def save(self, folder: Path) -> None:
        self.network.save(folder, self.weights)
        np.save(folder / "head.npy", self.head)
        (folder / "facts.json").write_text(self.facts.model_dump_json(), encoding="utf-8")

    def load(self, folder: Path) -> None:
        require_extra()
        from triage.predictors.neural.hardware import FastPath
        from triage.predictors.neural.network import Network

        self.facts = Facts.model_validate_json((folder / "facts.json").read_bytes())
        self.network, self.head = Network.load(folder), np.load(folder / "head.npy")
        self.path = FastPath.resume(self.facts.precision, self.facts.kernels)
        self._prepare()

    def provenance(self) -> dict[str, Any]:
        return self.facts.model_dump()

    def _prepare(self) -> None:
        self.weights = self.network.body.cpu().state_dict()
        self.path.prepare(self.network.body)

    def _texts(self, inputs: Inputs) -> list[str]:
        if not self.options.fields:
            return inputs.narrative.to_list()
        return [f"{fields}. {text}" for fields, text in zip(fields_as_text(inputs), inputs.narrative, strict=True)]

    def _read(self, inputs: Inputs) -> tuple[np.ndarray, int]:
        def read() -> tuple[np.ndarray, int]:
            tokens, truncated = self.network.tokenise(self._texts(inputs))
            return self.network.vectors(tokens, self.path), truncated

        return inputs.once(self.network, read)

    def _logits(self, vectors: np.ndarray) -> np.ndarray:
        return np.einsum("rd,cd->rc", vectors, self.head[:, :-1]) + self.head[:, -1]


class Encoder(_Headed):
    """DistilBERT or any other encoder, fine-tuned on the narrative."""

    Options = EncoderOptions

    def pinned(self, provenance: Mapping[str, Any]) -> dict[str, Any]:
        return super().pinned(provenance) | {"resume": False}

    def _learn(self, tokens: list[list[int]], training: Training, source: Pretrained) -> tuple[np.ndarray, list[float]]:
        from triage.predictors.neural.tuning import Tuning

        validation = self.network.tokenise(self._texts(training.validation.inputs))[0]
        tuning = Tuning(self.network, tokens, validation, training, self.options, self.path)
        head = tuning.run(source.revision)
        self._prepare()
        return head, tuning.losses


class Embedding(_Headed):
    """Logistic regression on a frozen encoder's vectors, with the ridge penalty that suits validation rows."""

    Options = EmbeddingOptions

    def _learn(self, tokens: list[list[int]], training: Training, source: Pretrained) -> tuple[np.ndarray, list[float]]:
        self._prepare()
        train, held_out = self.network.vectors(tokens, self.path), self._read(training.validation.inputs)[0]
        heads = [_regress(train.astype(np.float64), training, penalty) for penalty in RIDGE_PENALTIES]
        truth = training.validation.truth
        log_p = [log_softmax(held_out @ head[:, :-1].T + head[:, -1])[np.arange(len(truth)), truth] for head in heads]
        losses = -np.average(log_p, axis=1, weights=training.class_weights()[truth])
        return heads[losses.argmin()], losses.tolist()


def _regress(vectors: np.ndarray, training: Training, penalty: float) -> np.ndarray:
    """Fitted on standardised vectors, and returned as a head for raw ones."""
    from sklearn.linear_model import LogisticRegression

    truth, centre, spread = training.train.truth, vectors.mean(axis=0), vectors.std(axis=0) + 1e-6
    model = LogisticRegression(C=1 / (penalty * len(truth)), max_iter=500)
    with threadpool_limits(1, "blas"):
        model.fit((vectors - centre) / spread, truth, sample_weight=training.class_weights()[truth])
    head = np.zeros((3, len(centre) + 1))
    head[:, -1] = to_logits(np.isin(np.arange(3), model.classes_))
    # With two classes scikit-learn gives one row: the second class against the first.
    weights = model.coef_ / spread
    head[model.classes_[-len(weights) :]] = np.column_stack([weights, model.intercept_ - weights @ centre])
    return head
