"""Replaces a model's linear layers with ones that compute in float32 or bfloat16."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def replace_layers(model: nn.Module, kind: type, replacement: Callable[[str, nn.Module], nn.Module]) -> None:
    for name in [name for name, module in model.named_modules(remove_duplicate=False) if type(module) is kind]:
        # A language model's last layer stays exact: bfloat16 would round a logit of 20 to an eighth.
        if type(layer := model.get_submodule(name)) is kind and layer is not model.get_output_embeddings():
            model.set_submodule(name, replacement(name, layer))


class ExactLinear(nn.Module):
    """Computes in the precision of its input, while its weights stay as they were stored."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight.detach(), None if layer.bias is None else layer.bias.detach()

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.linear(values, self.weight.to(values), None if self.bias is None else self.bias.to(values))


class FloatLinear(nn.Module):
    """Rounds its weights, input and output to `precision`, and gives float32."""

    def __init__(self, layer: nn.Module, precision: str, kernels: str, device: str) -> None:
        super().__init__()
        self.rounding = getattr(torch, precision)
        self.arithmetic = torch.float32 if kernels == "emulated" else self.rounding
        self.weight = self._cast(layer.weight.to(device))
        self.bias = None if layer.bias is None else self._cast(layer.bias.to(device))
        if kernels == "onednn":  # Packed once. On AMD with AVX-512, float32 is twice as fast as in the default BLAS.
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 256)

    def _cast(self, values: Tensor) -> Tensor:
        return values.to(self.rounding).to(self.arithmetic)

    def forward(self, values: Tensor) -> Tensor:
        if self.weight.is_mkldnn:
            product = torch.ops.mkldnn._linear_pointwise(self._cast(values), self.weight, self.bias, "none", [], "")
        else:
            product = nn.functional.linear(self._cast(values), self.weight, self.bias)
        return product.to(self.rounding).float()
