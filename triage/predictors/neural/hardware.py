"""The fast path: which precision and kernels a model's linear layers use, and how records are batched.

Lower precision magnifies any difference in arithmetic, so nothing here lets a record's arithmetic depend on its batch:
a linear layer treats each token alone, and a record's padding depends only on its own length.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

# By default oneDNN, and torch above it, keep a kernel for each of 1,024 shapes: over a gigabyte, as lengths vary.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


@dataclass(frozen=True)
class FastPath:
    precision: str
    """Of the linear layers. Attention, norms and residuals stay in float32."""
    kernels: str
    """cuda, onednn, portable, or emulated: the rounding of `precision` at the speed of float32."""

    @classmethod
    def choose(cls, precision: str = "auto") -> Self:
        if torch.cuda.is_available():
            kernels, bfloat16, int8 = "cuda", torch.cuda.is_bf16_supported(including_emulation=False), False
        else:
            cpu = torch.cpu.get_capabilities()
            x86 = cpu["architecture"] == "x86_64" and torch.backends.mkldnn.is_available()
            kernels, bfloat16, int8 = "onednn" if x86 else "portable", cpu.get("avx512_bf16"), cpu.get("avx512_vnni")
        if precision == "auto":
            precision = "bfloat16" if bfloat16 else "float32"
        native = {"float32": True, "bfloat16": bfloat16, "int8": int8}[precision]
        return cls(precision, kernels if native else "emulated")

    @classmethod
    def resume(cls, precision: str, kernels: str) -> Self:
        """The path that a saved run was calibrated on, as nearly as this machine can follow it."""
        path = cls.choose(precision)
        if path.kernels != kernels:
            log.warning(
                "This model was calibrated in %s on %s kernels. It keeps that precision here, on %s kernels, "
                "so probabilities may differ by rounding.",
                *(precision, kernels, path.kernels),
            )
        return path

    @property
    def device(self) -> str:
        return "cuda" if torch.cuda.is_available() else "cpu"

    def facts(self) -> dict[str, Any]:
        return asdict(self)

    def batches(self, lengths: Sequence[int], step: int = 1) -> Iterator[tuple[int, list[int]]]:
        """Each batch's width and rows. Records share a batch if their lengths round up to the same `step`."""
        budget = 16_384 if self.device == "cuda" else 1024  # Tokens; a CPU is fastest while they fit its cache.
        groups = defaultdict(list)
        for row, length in enumerate(lengths):
            groups[-(-length // step) * step].append(row)
        for width, rows in sorted(groups.items(), reverse=True):
            size = max(1, budget // width)
            for start in range(0, len(rows), size):
                yield width, rows[start : start + size]

    def widen(self, model: nn.Module) -> nn.Module:
        """Make a model compute in float32, in place, without the memory that float32 weights would take."""
        _swap(model, nn.Linear, _ExactLinear)
        return model.float().to(self.device).eval().requires_grad_(False)

    def prepare(self, model: nn.Module) -> None:
        """Rebuild a model, in place, for scoring only."""
        fast = _Int8Linear if self.precision == "int8" else _FloatLinear
        _swap(self.widen(model), _ExactLinear, lambda layer: fast(layer, self))


def _swap(model: nn.Module, kind: type, replacement: Callable[[nn.Module], nn.Module]) -> None:
    for parent in [module for module in model.modules() if type(module) is not kind]:
        for name, layer in parent.named_children():
            # A language model's last layer stays exact: bfloat16 would round a logit of 20 to an eighth.
            if type(layer) is kind and layer is not model.get_output_embeddings():
                setattr(parent, name, replacement(layer))


class _ExactLinear(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight.detach(), None if layer.bias is None else layer.bias.detach()

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.linear(values, self.weight.to(values), None if self.bias is None else self.bias.to(values))


class _FloatLinear(nn.Module):
    def __init__(self, layer: nn.Module, path: FastPath) -> None:
        super().__init__()
        self.rounding = getattr(torch, path.precision)
        self.arithmetic = torch.float32 if path.kernels == "emulated" else self.rounding
        self.weight = self._cast(layer.weight.to(path.device))
        self.bias = None if layer.bias is None else self._cast(layer.bias.to(path.device))
        if path.kernels == "onednn":  # Packed once, and in float32 twice as fast as the default BLAS on AMD.
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 256)

    def _cast(self, values: Tensor) -> Tensor:
        return values.to(self.rounding).to(self.arithmetic)

    def forward(self, values: Tensor) -> Tensor:
        if self.weight.is_mkldnn:
            product = torch.ops.mkldnn._linear_pointwise(self._cast(values), self.weight, self.bias, "none", [], "")
        else:
            product = nn.functional.linear(self._cast(values), self.weight, self.bias)
        return product.to(self.rounding).float()


class _Int8Linear(nn.Module):
    """One scale for each token and each output, where torch's dynamic quantisation has one for the whole batch."""

    def __init__(self, layer: nn.Module, path: FastPath) -> None:
        super().__init__()
        self.arithmetic = torch.float32 if path.kernels == "emulated" else torch.int8
        weight, scale = self._quantise(layer.weight.float().to(path.device))
        self.weight, self.scale = weight.T, scale.T
        self.bias = torch.zeros_like(self.scale) if layer.bias is None else layer.bias.to(self.scale)

    def _quantise(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        scale = rows.abs().amax(dim=1, keepdim=True).clamp_min_(1e-12).div_(127)
        return (rows / scale).round_().to(self.arithmetic), scale

    def forward(self, values: Tensor) -> Tensor:
        rows, scale = self._quantise(values.reshape(-1, values.shape[-1]))
        product = torch._int_mm(rows, self.weight).float() if rows.dtype == torch.int8 else rows @ self.weight
        return product.mul_(scale).mul_(self.scale).add_(self.bias).view(*values.shape[:-1], -1)
