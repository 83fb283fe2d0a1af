"""Attention over a cached prompt prefix, using oneDNN's float32 kernel.

Torch's fused CPU kernel multiplies with the default BLAS, and took a third of a small language model's time.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "triage_onednn"
FEWEST_QUERIES = 32


def use_onednn_attention(model: Any) -> None:
    """A model that needs more than plain scaled dot products keeps its own attention."""
    if model.config._attn_implementation == "sdpa" and not model.config.sub_configs:
        AttentionInterface.register(NAME, _attend)
        AttentionMaskInterface.register(NAME, sdpa_mask)
        model.set_attn_implementation(NAME)


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    records, heads, length, size = query.shape
    special = any(options.get(name) is not None for name in ("softcap", "position_bias"))
    if special or attention_mask is None or attention_mask.dtype != torch.bool or length < FEWEST_QUERIES:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    groups = (query * (options.get("scaling") or size**-0.5)).unflatten(1, (key.shape[1], -1))
    mask_bias = torch.where(attention_mask[:, 0], 0.0, -torch.inf).expand(records, -1, -1)
    output = query.new_empty(records, length, key.shape[1], heads // key.shape[1], value.shape[-1])
    for record in range(records):
        for head, queries in enumerate(groups[record]):
            weights = _product(queries, key[record, head]).add_(mask_bias[record]).softmax(dim=-1)
            output[record, :, head] = _product(weights, value[record, head].T).transpose(0, 1)
    return output.flatten(2, 3), None


def _product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T"""
    return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right.contiguous(), None, "none", [], "")
