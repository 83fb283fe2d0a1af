"""A Hugging Face encoder as a function from texts to vectors: the mean of its tokens' last states."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import AddedToken, Tokenizer
from torch import Tensor, nn

from triage.errors import InputError
from triage.leakage.control import MASK
from triage.predictors.neural.devices import explaining_memory
from triage.predictors.neural.hardware import FastPath
from triage.predictors.neural.int8 import watching_inputs
from triage.predictors.neural.packing import is_packing, packed_states, packs, use_packing
from triage.predictors.neural.pretrained import OWN_KERNELS, Pretrained, reading_model
from triage.predictors.neural.progress import Progress

# Far more than any token holds. Cutting there first spares the tokenizer a runaway cell.
CHARACTERS_PER_TOKEN = 50
GPU_WIDTH_STEP = 32
SMALLER = "make a run with a smaller model, fewer layers or max_tokens, or device: cpu"
Tokens = Sequence[Sequence[int]]


@dataclass(frozen=True, eq=False)
class Network:
    body: nn.Module
    tokenizer: Tokenizer

    @classmethod
    def pretrained(cls, source: Pretrained, max_tokens: int) -> Self:
        body = source.load_model("AutoModel", dtype=torch.float32)
        if body.config.is_encoder_decoder:
            raise InputError(f'"{source.name}" is an encoder-decoder. Name an encoder, such as DistilBERT.')
        wrapper = source.load("AutoTokenizer")
        positions = getattr(body.config, "max_position_embeddings", max_tokens)
        body.config.triage_mask_id = wrapper.mask_token_id or wrapper.unk_token_id or 0
        tokenizer = wrapper.backend_tokenizer
        tokenizer.add_tokens([AddedToken(MASK, normalized=False, special=False)])
        tokenizer.no_padding()
        tokenizer.enable_truncation(min(max_tokens, wrapper.model_max_length, positions))
        return cls(body, tokenizer)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Built from the architecture's name and bare tensors, so a stranger's folder can fetch and run nothing."""
        from transformers import AutoConfig, AutoModel

        with reading_model(folder.name):
            config = AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
            body = AutoModel.from_config(config, **OWN_KERNELS, trust_remote_code=False)
            body.load_state_dict(load_file(folder / "model.safetensors"), assign=True)
            return cls(body, Tokenizer.from_file(str(folder / "tokenizer.json")))

    @property
    def max_tokens(self) -> int:
        assert self.tokenizer.truncation is not None
        return self.tokenizer.truncation["max_length"]

    def save(self, folder: Path) -> None:
        weights = self.body.state_dict()
        self.body.config.save_pretrained(folder)
        self.tokenizer.save(str(folder / "tokenizer.json"))
        save_file({name: tensor.cpu().contiguous() for name, tensor in weights.items()}, folder / "model.safetensors")

    def tokenise(self, texts: Sequence[str]) -> tuple[list[list[int]], int]:
        """Each text's tokens, and how many texts were truncated. Only our own mask becomes the model's mask token."""
        self.tokenizer.encode_special_tokens = True  # That is, as ordinary text.
        ours, theirs = self.tokenizer.token_to_id(MASK), self.body.config.triage_mask_id
        longest = self.max_tokens * CHARACTERS_PER_TOKEN
        tokens, truncated = [], 0
        for text in texts:
            encoding = self.tokenizer.encode(text[:longest])
            tokens.append([theirs if token == ours else token for token in encoding.ids] or [theirs])
            truncated += bool(encoding.overflowing) or len(text) > longest
        return tokens, truncated

    def pool(self, tokens: Tokens, width: int, device: str) -> Tensor:
        """One batch, padded on the right."""
        filler = self.body.config.pad_token_id or 0
        ids = torch.tensor([[*row, *[filler] * (width - len(row))] for row in tokens], device=device)
        lengths = torch.tensor([[len(row)] for row in tokens], device=device)
        mask = torch.arange(width, device=device) < lengths
        states = self.body(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        return (states.float() * mask[..., None]).sum(dim=1) / lengths

    def vectors(self, tokens: Tokens, path: FastPath) -> np.ndarray:
        lengths = [len(row) for row in tokens]
        # Padding to a width that depends only on a record's own length lets a GPU take large batches.
        step = 1 if path.device == "cpu" else GPU_WIDTH_STEP
        if is_packing(self.body):
            batches = list(packs(lengths, path.batch_tokens))
        else:
            batches = [rows for _, rows in path.batches(lengths, step)]

        @torch.no_grad()
        def read(rows: list[int]) -> np.ndarray:
            batch = [tokens[row] for row in rows]
            if is_packing(self.body):
                return torch.stack([states.mean(dim=0) for states in packed_states(self.body, batch)]).numpy()
            width = min(math.ceil(len(batch[0]) / step) * step, self.max_tokens)
            return self.pool(batch, width, path.device).cpu().numpy()

        vectors = np.empty((len(tokens), self.body.config.hidden_size), np.float32)
        progress = Progress("Reading narratives", sum(lengths))
        with explaining_memory(SMALLER):
            for rows, found in zip(batches, path.map(read, batches), strict=True):
                vectors[rows] = found
                progress.advance(sum(lengths[row] for row in rows))
        return vectors

    def prepared(self, path: FastPath, statistics: Mapping[str, Tensor]) -> Self:
        """A copy for scoring. On the CPU it shares the weights that it leaves unchanged."""
        shared = {id(weight): nn.Parameter(weight.detach(), requires_grad=False) for weight in self.body.parameters()}
        with explaining_memory(SMALLER):
            path.prepare(body := deepcopy(self.body, shared), statistics)
        if path.device == "cpu":
            use_packing(body)
        return replace(self, body=body)

    def input_statistics(self, tokens: Tokens, path: FastPath) -> dict[str, Tensor]:
        """What smooth_int8 needs to know of the values that each linear layer gets, from these texts."""
        with torch.no_grad(), watching_inputs(self.body.to(path.device).eval()) as statistics:
            for row in tokens:
                self.pool([row], len(row), path.device)
        return statistics
