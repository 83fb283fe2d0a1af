"""One fine-tuned encoder in our paths, in ONNX Runtime and in OpenVINO: speed on one core, and harm to log loss.

python experiments/neural_runtimes.py ours|onnxruntime|openvino

The libraries read one narrative at a time. That needs no padding, and keeps a record's answer free of its batch.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true", "NNCF_CI": "1"}  # Each stops a library's usage reports.

import numpy as np
import onnx
import onnxruntime
import torch
from neural_speed import ciss, log_loss
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AttentionInterface

from triage.predictors.neural.encoder import SMOOTHING_RECORDS, Encoder
from triage.predictors.neural.hardware import FastPath
from triage.predictors.neural.network import Network, Tokens
from triage.predictors.neural.options import EmbeddingOptions, EncoderOptions
from triage.predictors.protocol import Examples, Training
from triage.probability import log_softmax

Reader = Callable[[Tokens], np.ndarray]
TURN_RECORDS = 20
# Weights of 7 bits, with a scale for each channel, cannot overflow AVX2's 16-bit sums.
WEIGHTS = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}


class LastStates(torch.nn.Module):
    def __init__(self, body: torch.nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.body(input_ids=ids).last_hidden_state


def singly(states: Callable[[np.ndarray], Any]) -> Reader:
    return lambda tokens: np.array([np.asarray(states(np.array([row])))[0].mean(axis=0) for row in tokens])


def in_onnx_runtime(file: Path) -> Reader:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    return singly(lambda ids: session.run(None, {"ids": ids})[0])


class FusedAttention(torch.autograd.Function):
    """Exports as ONNX Runtime's fused attention, since its optimiser does not recognise that of transformers 5."""

    @staticmethod
    def forward(context: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, heads: int) -> torch.Tensor:
        return query.clone()  # The exporter needs only the shape.

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int) -> Any:
        return graph.op("com.microsoft::MultiHeadAttention", query, key, value, num_heads_i=heads).setType(query.type())


def fused_attention(module: Any, *parts: torch.Tensor, **options: Any) -> tuple[torch.Tensor, None]:
    whole = [part.transpose(1, 2).flatten(2) for part in parts[:3]]
    return FusedAttention.apply(*whole, module.config.num_attention_heads), None


def export(network: Network, samples: Tokens, file: Path) -> Path:
    model, axes = LastStates(network.body).eval(), {"ids": {0: "records", 1: "tokens"}}
    example = torch.tensor(samples[:1])
    torch.onnx.export(model, example, file, input_names=["ids"], dynamic_axes=axes, dynamo=False, opset_version=17)
    return file


def our_paths(network: Network, samples: Tokens, folder: Path) -> Iterator[tuple[str, Reader]]:
    for precision in ("float32", "smooth_int8"):
        path = FastPath.choose(precision, "cpu")
        prepared = network.prepared(path, network.input_statistics(samples, path))
        yield precision, partial(prepared.vectors, path=path)


def onnx_runtime_paths(network: Network, samples: Tokens, folder: Path) -> Iterator[tuple[str, Reader]]:
    fused, dynamic, static = (folder / f"{name}.onnx" for name in ("fused", "dynamic", "static"))
    AttentionInterface.register("fused", fused_attention)
    network.body.set_attn_implementation("fused")
    optimised = optimize_model(str(export(network, samples, folder / "plain.onnx")), "bert")
    network.body.set_attn_implementation("sdpa")
    print("Fused:", {name: count for name, count in optimised.get_fused_operator_statistics().items() if count})
    optimised.save_model_to_file(str(fused))
    yield "float32", in_onnx_runtime(fused)

    floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(fused, dynamic, ["MatMul"], **WEIGHTS, extra_options=floats)
    yield "int8, a scale for each record", in_onnx_runtime(dynamic)

    calibration = SimpleNamespace(get_next=partial(next, ({"ids": np.array([row])} for row in samples), None))
    quantization.quantize_static(
        fused,
        static,
        calibration,
        op_types_to_quantize=["MatMul"],
        activation_type=quantization.QuantType.QUInt8,
        **WEIGHTS,
        extra_options=floats | {"OpTypesToExcludeOutputQuantization": ["MatMul"]},
    )
    yield "int8, static scales", in_onnx_runtime(static)


def openvino_paths(network: Network, samples: Tokens, folder: Path) -> Iterator[tuple[str, Reader]]:
    import nncf
    import openvino

    def reader(model: Any) -> Reader:
        compiled = openvino.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"})
        return singly(lambda ids: compiled(ids)[0])

    model = openvino.Core().read_model(export(network, samples, folder / "plain.onnx"))
    yield "float32", reader(model)
    calibration = nncf.Dataset([np.array([row]) for row in samples])
    smoothed = nncf.quantize(model, calibration, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(samples))
    yield "int8, SmoothQuant and static scales", reader(smoothed)


LIBRARIES = {"ours": our_paths, "onnxruntime": onnx_runtime_paths, "openvino": openvino_paths}


@torch.no_grad()
def compare(library: str, encoder: Encoder, train: Examples, test: Examples) -> None:
    """The paths take turns on the same records, and are timed by the processor's clock."""
    torch.set_num_threads(1)
    samples = encoder.network.tokenise(train.inputs.narrative[:SMOOTHING_RECORDS].to_list())[0]
    tokens = encoder.network.tokenise(test.inputs.narrative.to_list())[0]
    model = LastStates(encoder.network.body).eval()
    paths = {"plain torch": singly(lambda ids: model(torch.from_numpy(ids)))}
    with tempfile.TemporaryDirectory() as folder:
        paths |= dict(LIBRARIES[library](encoder.network, samples, Path(folder)))
    seconds, vectors = dict.fromkeys(paths, 0.0), {name: [] for name in paths}
    for start in range(0, len(tokens), TURN_RECORDS):
        for name, read in paths.items():
            began = time.process_time()
            vectors[name].extend(read(tokens[start : start + TURN_RECORDS]))
            seconds[name] += time.process_time() - began

    log_p = {name: log_softmax(encoder._logits(np.array(found))) for name, found in vectors.items()}
    plain, exact = seconds["plain torch"], log_p["plain torch"]
    shares = np.bincount(train.truth) / len(train.truth)
    print(f"Log loss {log_loss(exact, test.truth):.4f}; the shares alone give {-np.log(shares[test.truth]).mean():.4f}")
    for name, found in log_p.items():
        added = log_loss(found, test.truth) - log_loss(exact, test.truth)
        expected = (np.exp(exact) * (exact - found)).sum(axis=1).mean()
        moved = np.abs(np.exp(found) - np.exp(exact)).max()
        print(f"{name:36} {plain / seconds[name]:.2f}x  log loss {added:+.5f}  KL {expected:.5f}  at most {moved:.3f}")


if __name__ == "__main__":
    train, validation, test = ciss(1920, 64, 200)
    small = EncoderOptions(model=EmbeddingOptions().model, layers=3, epochs=1, batch_size=8, learning_rate=2e-4)
    encoder = Encoder(small.model_copy(update={"precision": "float32", "device": "cpu"}))
    encoder.fit(Training(train, validation))  # A later call finds its checkpoint.
    compare(sys.argv[1], encoder, train, test)
