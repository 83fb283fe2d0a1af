"""Sequence packing: records of any lengths go through an encoder end to end, in one row with no padding.

A linear layer is fastest on a few hundred tokens, and most narratives are shorter. Only attention mixes tokens, and
here it is computed for each record alone.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

NAME = "triage_packed"
# These count positions from 0 and let every token see all the others. RoBERTa and ModernBERT, for example, do not.
ARCHITECTURES = ("bert", "distilbert")


def use_packing(model: Any) -> None:
    """From now on a model that can be packed reads only through `packed_states`."""
    if model.config.model_type in ARCHITECTURES and not getattr(model.config, "is_decoder", False):
        AttentionInterface.register(NAME, _attend)
        model.set_attn_implementation(NAME)


def is_packing(model: Any) -> bool:
    return model.config._attn_implementation == NAME


def packs(lengths: Sequence[int], most: int) -> Iterator[list[int]]:
    """The rows of each pack, which holds at most `most` tokens. A longer row goes alone."""
    rows: list[int] = []
    held = 0
    for row, length in enumerate(lengths):
        if rows and held + length > most:
            yield rows
            rows, held = [], 0
        rows.append(row)
        held += length
    if rows:
        yield rows


def packed_states(model: nn.Module, tokens: Sequence[Sequence[int]]) -> Sequence[Tensor]:
    """Each record's last states: (tokens, dimensions)."""
    lengths = [len(row) for row in tokens]
    ids = torch.tensor([[token for row in tokens for token in row]])
    positions = torch.cat([torch.arange(length) for length in lengths])[None]
    return model(input_ids=ids, position_ids=positions, lengths=lengths).last_hidden_state[0].split(lengths)


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, **options: Any
) -> tuple[Tensor, None]:
    records = zip(*(part.split(options["lengths"], dim=2) for part in (query, key, value)), strict=True)
    outputs = [nn.functional.scaled_dot_product_attention(*record, scale=options["scaling"]) for record in records]
    return torch.cat([output.transpose(1, 2) for output in outputs], dim=1), None
