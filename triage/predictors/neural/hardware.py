"""The fast path: which precision and kernels a model's linear layers use, and how records are batched.

Lower precision magnifies any difference in arithmetic, so nothing here lets a record's arithmetic depend on its batch:
a linear layer treats each token alone, and a record is padded, if at all, by its own length alone.
"""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from triage.predictors.neural.devices import choose_device, has_bfloat16, is_available
from triage.predictors.neural.int8 import Int8Linear
from triage.predictors.neural.layers import ExactLinear, FloatLinear, replace_layers
from triage.threads import cores

SMOOTH_INT8 = "smooth_int8"
INTEGER_PRECISIONS = ("int8", SMOOTH_INT8)
# Tokens in a batch. A CPU is fastest while they fit its cache, and the integer kernels have that of one core.
GPU_TOKENS, CPU_TOKENS, CORE_TOKENS = 16_384, 1024, 512
Batch = TypeVar("Batch")
Result = TypeVar("Result")
log = logging.getLogger(__name__)

# By default oneDNN, and torch above it, keep a kernel for each of 1,024 shapes: over a gigabyte, as lengths vary.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


@dataclass(frozen=True)
class FastPath:
    precision: str
    """Of the linear layers. Attention, norms and residuals stay in float32."""
    kernels: str
    """cuda, mps, onnxruntime, onednn, portable, or emulated: the rounding of `precision` at the speed of float32."""
    device: str

    @classmethod
    def choose(cls, precision: str = "auto", device: str = "auto") -> Self:
        device = choose_device(device)
        if precision == "auto":
            precision = "bfloat16" if has_bfloat16(device) else "float32"
        if precision in INTEGER_PRECISIONS:
            kernels = "onnxruntime" if device == "cpu" else "emulated"
        elif precision == "bfloat16" and not has_bfloat16(device):
            kernels = "emulated"
        elif device != "cpu":
            kernels = device
        else:
            kernels = "onednn" if is_x86() and torch.backends.mkldnn.is_available() else "portable"
        return cls(precision, kernels, device)

    @classmethod
    def resume(cls, precision: str, kernels: str, device: str = "auto") -> Self:
        """The path that a saved run was calibrated on, as nearly as this machine can follow it."""
        path = cls.choose(precision, device if is_available(device) else "auto")
        if path.kernels != kernels:
            log.warning(
                "This model was calibrated in %s on %s kernels. It keeps that precision here, on %s kernels, "
                "so probabilities may differ by rounding.",
                *(precision, kernels, path.kernels),
            )
        return path

    def facts(self) -> dict[str, Any]:
        return {"precision": self.precision, "kernels": self.kernels}

    @property
    def batch_tokens(self) -> int:
        if self.device != "cpu":
            return GPU_TOKENS
        return CORE_TOKENS if self.kernels == "onnxruntime" else CPU_TOKENS

    def map(self, compute: Callable[[Batch], Result], batches: Iterable[Batch]) -> Iterator[Result]:
        """Each batch's result, in order. The integer kernels use one core, so there each core takes a batch."""
        if self.kernels != "onnxruntime":
            yield from map(compute, batches)
            return
        threads = torch.get_num_threads()
        pool = ThreadPoolExecutor(min(threads, cores()), initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield from pool.map(compute, batches)
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    def batches(self, lengths: Sequence[int], step: int = 1) -> Iterator[tuple[int, list[int]]]:
        """Each batch's width and rows. Records share a batch if their lengths round up to the same `step`."""
        groups = defaultdict(list)
        for row, length in enumerate(lengths):
            groups[math.ceil(length / step) * step].append(row)
        for width, rows in sorted(groups.items(), reverse=True):
            size = max(1, self.batch_tokens // width)
            for start in range(0, len(rows), size):
                yield width, rows[start : start + size]

    def widen(self, model: nn.Module) -> nn.Module:
        """Make a model compute in float32, in place, without the memory that float32 weights would take."""
        replace_layers(model, nn.Linear, lambda name, layer: ExactLinear(layer))
        return model.float().to(self.device).eval().requires_grad_(False)

    def prepare(self, model: nn.Module, statistics: Mapping[str, Tensor] | None = None) -> None:
        """Rebuild a model, in place, for scoring only. smooth_int8 needs the `statistics` of its layers' inputs."""

        def fast(name: str, layer: nn.Module) -> nn.Module:
            if self.precision in INTEGER_PRECISIONS:
                return Int8Linear(layer.weight, layer.bias, (statistics or {}).get(name), self.device)
            return FloatLinear(layer, self.precision, self.kernels, self.device)

        replace_layers(self.widen(model), ExactLinear, fast)


def is_x86() -> bool:
    return torch.cpu.get_capabilities()["architecture"] == "x86_64"
