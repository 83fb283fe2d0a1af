"""Where a model runs: the CPU, an NVIDIA GPU (cuda) or Apple's (mps)."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from triage.errors import InputError

# cuBLAS reads this when it starts, and repeats its results only with a fixed workspace.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


def is_available(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_available()
    return device != "mps" or torch.backends.mps.is_available()


def choose_device(wanted: str) -> str:
    if wanted == "auto":
        return "cuda" if is_available("cuda") else "cpu"
    if not is_available(wanted):
        raise InputError(
            f"device is {wanted}, but torch {torch.__version__} finds no such GPU here. "
            "Install a build of torch for your GPU, or set the predictor's device to cpu."
        )
    return wanted


def has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # ATEN_CPU_CAPABILITY can hold torch to older instructions than the CPU has.
    in_hardware, allowed = torch.cpu.get_capabilities().get("avx512_bf16"), torch.backends.cpu.get_cpu_capability()
    return device == "cpu" and bool(in_hardware) and allowed == "AVX512"


@contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    """Only CUDA's allocator has an error of its own. The CPU's and Apple's say it in words."""
    try:
        yield
    except RuntimeError as error:
        words = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
        if not isinstance(error, torch.OutOfMemoryError) and not any(word in str(error) for word in words):
            raise
        raise InputError(
            f"The model ran out of memory. Close other programs that use the GPU or much memory, or {advice}."
        ) from error


@contextmanager
def reproducible(device: str, seed: int) -> Iterator[None]:
    """Seeded dropout and, on a GPU, kernels that add in a fixed order. The caller's own settings come back after."""
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    gpus = [] if device == "cpu" else range(torch.get_device_module(device).device_count())
    with torch.random.fork_rng(gpus, device_type=device):
        torch.manual_seed(seed)
        if device == "cpu":
            yield
            return
        # Under `warn_only`, CUDA's attention would keep its unordered sums. Apple's has no ordered ones for some steps.
        torch.use_deterministic_algorithms(True, warn_only=device == "mps")
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(was_on, warn_only=only_warned)
