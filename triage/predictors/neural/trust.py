"""A saved run may name a server, a download or a folder. It is used only if the caller names it again."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

from triage.predictors.protocol import InputKind, Predictor

# A run's folder withholds addresses and paths, so the run that `triage.run` hands back finds its own here.
named_in_this_process: set[str] = set()


class PretrainedPredictor(Predictor):
    """A predictor built on a model from outside the run's folder. It fulfils `registry.ExternalModel`."""

    trusted: Collection[str] = named_in_this_process

    @property
    def reads(self) -> frozenset[InputKind]:
        return frozenset({"narrative", "fields"} if self.options.fields else {"narrative"})

    @property
    def can_use_gpu(self) -> bool:
        return self.options.device in ("auto", "cuda")

    def admit(self, trusted: Collection[str]) -> None:
        self.trusted = trusted

    @abstractmethod
    def pinned(self, provenance: Mapping[str, Any]) -> dict[str, Any]: ...
