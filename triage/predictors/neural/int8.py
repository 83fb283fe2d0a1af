"""Linear layers in 8-bit integers, multiplied by ONNX Runtime.

Each token has its own scale, and integer sums are exact, so a record's answer cannot depend on its batch.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from triage.errors import import_extra

LARGEST = 127
# AVX2 adds pairs of products in 16 bits. Weights of 7 bits cannot overflow that, so they take its fastest kernel.
LARGEST_SMOOTHED_WEIGHT = 63
_CONTRIB = "com.microsoft"


@contextmanager
def watching_inputs(model: nn.Module) -> Iterator[dict[str, Tensor]]:
    """For each linear layer, by name: the mean of each input channel, and its furthest distance from that mean.

    They are taken from whatever the model reads inside the block, and are there once it ends.
    """
    seen: dict[str, list[tuple[int, Tensor, Tensor, Tensor]]] = {}
    statistics: dict[str, Tensor] = {}

    def note(name: str, _: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        rows = arguments[0].flatten(0, -2).float().cpu()
        seen.setdefault(name, []).append((len(rows), rows.sum(dim=0), rows.amin(dim=0), rows.amax(dim=0)))

    with ExitStack() as hooks:
        for name, layer in model.named_modules():
            if type(layer) is nn.Linear:
                hooks.enter_context(layer.register_forward_pre_hook(partial(note, name)))
        yield statistics
    for name, batches in seen.items():
        counts, sums, lows, highs = zip(*batches, strict=True)
        mean = torch.stack(sums).sum(dim=0) / sum(counts)
        statistics[name] = torch.stack([mean, (torch.stack(lows + highs) - mean).abs().amax(dim=0)])


class Int8Linear(nn.Module):
    """Given its input's `statistics`, it uses SmoothQuant and corrects the bias of rounding."""

    def __init__(self, weight: Tensor, bias: Tensor | None, statistics: Tensor | None, device: str) -> None:
        super().__init__()
        weight = weight.float().cpu()
        bias = torch.zeros(len(weight)) if bias is None else bias.float().cpu()
        if statistics is None:
            self.smoothing, (rounded, scale) = None, _quantise(weight, LARGEST)
        else:
            # A few channels are far wider than the rest. Half of that width moves into the weights, which have room.
            mean, spread = statistics
            smoothing = (spread.clamp_min(1e-2) / weight.abs().amax(dim=0).clamp_min(1e-4)).sqrt()
            rounded, scale = _quantise(weight * smoothing, LARGEST_SMOOTHED_WEIGHT)
            bias = bias + ((weight - rounded * scale / smoothing).double() @ mean.double()).float()
            self.smoothing = smoothing.to(device)
        self.scale, self.bias = scale.T.to(device), bias.to(device)
        self.multiply = _integer_product(rounded.T) if device == "cpu" else _float_product(rounded.T.to(device))

    def forward(self, values: Tensor) -> Tensor:
        rows = values.reshape(-1, values.shape[-1])
        rows = rows.clone() if self.smoothing is None else rows / self.smoothing  # The one copy: fresh memory is slow.
        scale = _row_scale(rows, LARGEST)
        product = self.multiply(rows.div_(scale))
        return product.mul_(scale).mul_(self.scale).add_(self.bias).view(*values.shape[:-1], -1)


def _row_scale(rows: Tensor, largest: int) -> Tensor:
    extent = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))
    return extent.clamp_min_(1e-12).div_(largest)


def _quantise(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    scale = _row_scale(rows, largest)
    return (rows / scale).round_(), scale


def _float_product(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """The same rounding on a GPU, at the speed of float32."""
    return lambda rows: rows.round_() @ weight


def _integer_product(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """Rounds rows to integers and multiplies them by these, on the calling thread."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime, onnx = (import_extra(module, "neural") for module in ("onnxruntime", "onnx"))
    runtime.disable_telemetry_events()
    helper, integers = onnx.helper, weight.contiguous().numpy()
    constants: dict[str, Any] = {"one": np.array(1, np.float32), "middle": np.array(128, np.uint8)}
    if np.abs(integers).max() <= LARGEST_SMOOTHED_WEIGHT:
        constants |= {"weight": integers.astype(np.int8), "zero": np.array(0, np.int8)}
    else:  # The kernel for unsigned weights is slower, and exact for all eight bits.
        constants |= {"weight": (integers + 128).astype(np.uint8), "zero": constants["middle"]}
    factors = ["rounded", "weight", "one", "one", "middle", "zero"]
    graph = helper.make_graph(
        [
            helper.make_node("QuantizeLinear", ["rows", "one", "middle"], ["rounded"]),
            helper.make_node("MatMulIntegerToFloat", factors, ["product"], domain=_CONTRIB),
        ],
        "linear",
        [helper.make_tensor_value_info("rows", onnx.TensorProto.FLOAT, [None, integers.shape[0]])],
        [helper.make_tensor_value_info("product", onnx.TensorProto.FLOAT, [None, integers.shape[1]])],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    operators = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
    model = helper.make_model(graph, ir_version=9, opset_imports=operators)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # Each layer would keep an arena of its own.
    session = runtime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda rows: torch.from_numpy(session.run(None, {"rows": rows.contiguous().numpy()})[0])
