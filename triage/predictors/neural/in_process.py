"""A language model run through transformers, with a KV cache of the prefix that all prompts share."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from triage.errors import InputError
from triage.predictors.neural.answers import JSON_TOKENS, TOO_LONG, Response
from triage.predictors.neural.attention import use_onednn_attention
from triage.predictors.neural.devices import explaining_memory
from triage.predictors.neural.hardware import FastPath
from triage.predictors.neural.network import CHARACTERS_PER_TOKEN
from triage.predictors.neural.pretrained import Pretrained
from triage.predictors.neural.prompts import Messages, Prompter

RECORDS_AT_ONCE = 4096
# Each record of a batch holds its own copy of the prefix's KV cache.
MOST_IN_BATCH = 8
SMALLER = "make a run with a smaller model, fewer examples, a server, or device: cpu"


class InProcess:
    @explaining_memory(SMALLER)
    def __init__(self, source: Pretrained, path: FastPath, prompter: Prompter, context: int) -> None:
        self.path, self.mode, self.names = path, prompter.mode, prompter.labels
        self.tokenizer = source.load("AutoTokenizer")
        if not self.tokenizer.chat_template:
            raise InputError(f'"{source.name}" has no chat template. Name an instruction-tuned model.')
        self.model = path.widen(source.load_model("AutoModelForCausalLM"))
        if path.kernels == "onednn":
            use_onednn_attention(self.model)
        context = min(context, getattr(self.model.config.get_text_config(), "max_position_embeddings", context))
        self.labels = [self.tokenizer.encode(name, add_special_tokens=False) for name in self.names]
        self.room = context - (JSON_TOKENS if self.mode == "json" else max(map(len, self.labels)))
        self.facts: dict[str, Any] = source.facts() | path.facts()
        self.identity = [self.facts, self.room]
        first, second = (self.tokenise(prompter.messages(record)) for record in "AZ")
        self.prefix = _shared_start(first, second)[:-1]  # Its last token could merge with a record's first.
        if len(first) > self.room:
            raise InputError(f"The prompt fills {context:,} tokens without a record. Raise context or lower examples.")
        with torch.inference_mode():
            self.prefix_cache = self._forward([self.prefix], None)[1] if self.prefix else None
        path.prepare(self.model)  # Only now, because rounding in the prefix would bias every record alike.

    def tokenise(self, messages: Messages) -> list[int]:
        text = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        if len(text) > self.room * CHARACTERS_PER_TOKEN:  # Not worth tokenising to learn that it is too long.
            return [0] * (self.room + 1)
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def answer(self, prompts: Sequence[Messages]) -> Iterator[tuple[int, Response]]:
        for start in range(0, len(prompts), RECORDS_AT_ONCE):
            tokens = [self.tokenise(messages) for messages in prompts[start : start + RECORDS_AT_ONCE]]
            for width, rows in self.path.batches([len(row) for row in tokens]):
                for first in range(0, len(rows), MOST_IN_BATCH):
                    batch = rows[first : first + MOST_IN_BATCH]
                    if width > self.room:
                        responses: list[Response] = [{"failure": TOO_LONG} for _ in batch]
                    else:
                        responses = self._respond([tokens[row] for row in batch])
                    yield from zip((start + row for row in batch), responses, strict=True)

    @explaining_memory(SMALLER)
    @torch.inference_mode()
    def _respond(self, tokens: list[list[int]]) -> list[Response]:
        """Prompts of one length, so there is no padding to shift a position."""
        kv_cache, known = None, 0
        if self.prefix_cache is not None and all(row[: len(self.prefix)] == self.prefix for row in tokens):
            kv_cache, known = deepcopy(self.prefix_cache), len(self.prefix)
            if len(tokens) > 1:
                kv_cache.reorder_cache(torch.zeros(len(tokens), dtype=torch.long))
        if self.mode == "json":
            return [{"text": text} for text in self._generate(tokens, kv_cache)]
        log_p, kv_cache = self._forward([row[known:] for row in tokens], kv_cache)
        likelihood = log_p[:, 0, [label[0] for label in self.labels]]
        for level, label in enumerate(self.labels):
            if rest := label[1:]:
                log_p = self._forward([label[:-1]] * len(tokens), deepcopy(kv_cache), keep=len(rest))[0]
                likelihood[:, level] += log_p[:, list(range(len(rest))), rest].sum(dim=1)
        return [{"log_likelihood": dict(zip(self.names, row, strict=True))} for row in likelihood.tolist()]

    def _forward(self, tokens: list[list[int]], kv_cache: Any, keep: int = 1) -> tuple[Tensor, Any]:
        ids = torch.tensor(tokens, device=self.path.device)
        output = self.model(ids, cache=kv_cache, use_cache=True, logits_to_keep=keep)
        return output.logits[:, -keep:].log_softmax(dim=-1), output.cache

    def _generate(self, tokens: list[list[int]], kv_cache: Any) -> list[str]:
        ids = torch.tensor(tokens, device=self.path.device)
        written = self.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            cache=kv_cache,
            do_sample=False,
            max_new_tokens=JSON_TOKENS,
            pad_token_id=self.tokenizer.eos_token_id,
        )
        return self.tokenizer.batch_decode(written[:, ids.shape[1] :], skip_special_tokens=True)


def _shared_start(first: list[int], second: list[int]) -> list[int]:
    shared = []
    for token, other in zip(first, second, strict=False):
        if token != other:
            break
        shared.append(token)
    return shared
