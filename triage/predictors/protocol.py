"""What every predictor takes, gives and promises."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import polars as pl

from triage.config import Section
from triage.predictors.contributions import Contributions
from triage.probability import log_softmax
from triage.severity import DEFAULT_SCALE, Scale

Value = TypeVar("Value")
InputKind = Literal["fields", "narrative"]
LEAST_POWER = 1 / 16


@dataclass(frozen=True, eq=False)
class Inputs:
    """Records as a model may see them: screened fields and the controlled narrative."""

    ids: pl.Series
    fields: pl.DataFrame
    """Categories as String and numbers as Float64 (Float32 for summaries), null where missing.
    It may have no columns."""
    narrative: pl.Series
    """Empty text where there is none."""
    upstream: dict[str, np.ndarray] = field(default_factory=dict)
    """The logits of the predictors that have already run, for fusions."""
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict, kw_only=True)
    """By field, what its codes stand for, for a model that reads fields as text."""
    _shared: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Work on these records that several predictors share."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]


@dataclass(frozen=True)
class Examples:
    inputs: Inputs
    truth: np.ndarray
    """Each record's index among the levels of the scale, 0 being the mildest."""
    weight: np.ndarray
    """Survey weights with a mean of 1; all ones in an unweighted run."""


@dataclass(frozen=True)
class Training:
    """All that a predictor may learn from. Validation rows are for stopping early and weighting members."""

    train: Examples
    validation: Examples
    seed: int = 0
    balanced: bool = False
    scale: Scale = field(default=DEFAULT_SCALE, kw_only=True)
    weighted: bool = field(default=False, kw_only=True)
    """Whether survey weights count in fitting."""

    def row_weights(self, examples: Examples) -> np.ndarray:
        """How much each training or validation record counts in a fit."""
        if self.balanced or not self.weighted:
            return self.class_weights()[examples.truth]
        return _within_levels(examples, _weight_power(self.train))

    def class_weights(self) -> np.ndarray:
        """Training weights for the levels of the scale."""
        counts = np.bincount(self.train.truth, minlength=self.scale.size)
        return counts.sum() / (len(counts) * np.maximum(counts, 1)) if self.balanced else np.ones(len(counts))

    def validation_log_loss(self, logits: np.ndarray) -> float:
        truth = self.validation.truth
        log_p = log_softmax(logits)[np.arange(len(truth)), truth]
        return float(-np.average(log_p, weights=self.class_weights()[truth]))


def _within_levels(examples: Examples, power: float) -> np.ndarray:
    """Weights with a mean of 1 in each level. Calibration restores the levels' shares, so a rare one loses nothing."""
    weight, truth = examples.weight**power, examples.truth
    return weight * np.bincount(truth)[truth] / np.bincount(truth, weight)[truth]


def _weight_power(train: Examples) -> float:
    """Very unequal weights would waste most records, so their root is taken until half the sample is effective."""
    power = 1.0
    while (_within_levels(train, power) ** 2).mean() > 2 and power > LEAST_POWER:
        power /= 2
    return power


@dataclass(frozen=True)
class Prediction:
    logits: np.ndarray
    """Float64 (records, levels), from the mildest level to the worst. A row of NaN is no answer, and is deferred."""
    failures: Sequence[str | None] | pl.Series | None = None
    """For each record, why it got no answer."""
    exchanges: Sequence[Mapping[str, Any]] = ()
    """Prompts and raw responses for the audit trail, each with its `record_id`."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Things that the user should hear of, such as {"truncated narratives": 12}."""


@dataclass(frozen=True)
class Evidence:
    """A word or field value, and how far it moved each class's logit."""

    feature: str
    effect: tuple[float, ...]


class Predictor(ABC):
    """Subclass this and register it under the entry-point group `triage.predictors`.

    A record's logits must not depend on the other records in its batch, and `save` must write no pickle.
    """

    Options: ClassVar[type[Section]] = Section
    """The keys accepted under `models.NAME` in a config."""
    thread_safe: ClassVar[bool] = False
    """Whether `predict` is quick and may be called from several threads at once, and `fit` beside other fits."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """What `fit` imports. They are loaded before fits start side by side, as imports from two threads can deadlock."""
    scale: Scale = DEFAULT_SCALE
    """The severity scale of the run, set after construction and before `fit` or `load`."""

    def __init__(self, options: Any) -> None:
        self.options = options

    @property
    def reads(self) -> frozenset[InputKind]:
        """One that does not read the narrative is fitted once for all leakage settings."""
        return frozenset({"fields", "narrative"})

    @property
    def members(self) -> tuple[str, ...]:
        """Predictors whose logits this one needs in `Inputs.upstream`. Those that the table cannot feed are absent."""
        return ()

    @property
    def reaches(self) -> tuple[str, ...]:
        """Addresses and downloads that scoring needs. A saved run uses them only if the caller names them again."""
        return ()

    @property
    def can_use_gpu(self) -> bool:
        """Whether a Ray task that scores with it should be given a GPU, if the cluster has any."""
        return False

    @abstractmethod
    def fit(self, training: Training) -> None: ...

    @abstractmethod
    def predict(self, inputs: Inputs) -> Prediction: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what `fit` learnt into an existing, empty folder."""

    @abstractmethod
    def load(self, folder: Path) -> None:
        """Restore what `save` wrote. The folder may come from a stranger."""

    def provenance(self) -> dict[str, Any]:
        """Facts for the manifest, such as a model's revision."""
        return {}

    def evidence(self, inputs: Inputs) -> list[Evidence]:
        """What moved the logits of the first record, if the model can say."""
        return []

    def contributions(
        self, inputs: Inputs, background: Inputs, members: Mapping[str, Contributions]
    ) -> Contributions | None:
        """SHAP values that add up to each record's logits, if the model has a quick way to them.

        `background` is a sample of training records, and `members` holds its members' own values. Without this
        method they are estimated from `predict`.
        """
        return None
