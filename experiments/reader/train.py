"""Rebuilds leakage_terms/reader.json from the grammar: python experiments/reader/train.py

It needs torch, and about five minutes of one core.
"""

import re
from base64 import urlsafe_b64encode
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from examples import Passage, Writer, plain_words
from torch import nn
from torch.nn import functional

from triage.config.shipped import shipped
from triage.data.terms import TermList
from triage.leakage.reader import IS_CAUSE, IS_OUTCOME, OUTCOMES, READER_FILE, STARTS, WHICH_OUTCOME, Kind, Reader
from triage.leakage.sieve import Alarm, is_plain
from triage.leakage.tagger import LIMIT, UNIT, Layer, Matrix, Tagger, subwords

STEPS, BATCH, WIDTH, DILATIONS, SUBWORDS = 4400, 96, 48, (1, 2, 4, 4), 16_000
THRESHOLD, SURE, ALARM_THRESHOLD = -0.75, 2.0, 0.2
COST_OF_NO_ALARM = 8
PLAIN = frozenset(plain_words())
BLANK = -1


@dataclass(frozen=True)
class Batch:
    """Passages end to end with blanks between them, as the tagger lays them out."""

    words: list[str]
    kinds: torch.Tensor
    starts: torch.Tensor

    @classmethod
    def of(cls, passages: list[Passage]) -> "Batch":
        rows = []
        for passage in passages:
            for kind, words in passage:
                number = list(Kind).index(kind)
                rows += [(word, number, place == 0) for place, word in enumerate(words)]
            rows += [("", BLANK, False)] * max(DILATIONS)
        words, kinds, starts = zip(*rows, strict=True)
        return cls(list(words), torch.tensor(kinds), torch.tensor(starts))


class Network(nn.Module):
    def __init__(self, known: list[str]) -> None:
        super().__init__()
        self.rows = {subword: row for row, subword in enumerate(known)}
        self.embedding = nn.EmbeddingBag(len(known), WIDTH, mode="sum")
        nn.init.normal_(self.embedding.weight, std=0.1)
        sizes = [WIDTH] * len(DILATIONS) + [WHICH_OUTCOME.start + len(OUTCOMES)]
        self.layers = nn.ModuleList(nn.Linear(3 * WIDTH, size) for size in sizes)
        self.alarm = nn.Linear(WIDTH, 1)
        nn.init.constant_(self.alarm.bias, -1)
        self.parts: dict[str, tuple[list[int], float]] = {}

    def forward(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Each word's scores in its context, and its hazard by itself."""
        present, limit = (batch.kinds != BLANK)[:, None], LIMIT / UNIT
        hidden = dropout(self.vectors(batch.words), 0.1).clamp(-limit, limit) * present
        hazards = functional.softplus(self.alarm(hidden))[:, 0] * torch.tensor(list(map(can_alarm, batch.words)))
        for layer, dilation in zip(self.layers, DILATIONS, strict=False):
            hidden = (hidden + layer(with_neighbours(hidden, dilation)).relu()).clamp(max=limit) * present
        return self.layers[-1](with_neighbours(hidden, 1)), hazards

    def vectors(self, words: list[str]) -> torch.Tensor:
        distinct = {word: place for place, word in enumerate(dict.fromkeys(words))}
        for word in distinct.keys() - self.parts.keys():
            parts = subwords(word)
            self.parts[word] = [self.rows[part] for part in parts if part in self.rows], len(parts) ** -0.5
        rows, weights = zip(*(self.parts[word] for word in distinct), strict=True)
        flat = torch.tensor([row for bag in rows for row in bag])
        offsets = torch.tensor(np.cumsum([0, *map(len, rows[:-1])]))
        sums = self.embedding(flat, offsets, per_sample_weights=dropout(torch.ones(len(flat)), 0.2))
        return functional.embedding(
            torch.tensor([distinct[word] for word in words]), sums * torch.tensor(weights)[:, None]
        )

    def as_tagger(self) -> Tagger:
        layers = [
            Layer(dilation=dilation, matrix=quantised(layer.weight.T), bias=(layer.bias * UNIT).round().int().tolist())
            for layer, dilation in zip(self.layers, [*DILATIONS, 1], strict=True)
        ]
        return Tagger(subwords=" ".join(self.rows), embedding=quantised(self.embedding.weight), layers=layers)


@cache
def can_alarm(word: str) -> bool:
    return bool(re.match(r"\w", word)) and not is_plain(word, PLAIN)


def dropout(values: torch.Tensor, share: float) -> torch.Tensor:
    """Several times quicker on a CPU than torch's own."""
    return values * (torch.rand_like(values) > share) / (1 - share)


def with_neighbours(hidden: torch.Tensor, distance: int) -> torch.Tensor:
    padded = functional.pad(hidden, (0, 0, distance, distance))
    return torch.cat([padded[: -2 * distance], hidden, padded[2 * distance :]], dim=1)


def quantised(weights: torch.Tensor) -> Matrix:
    step = weights.detach().abs().max().item() / 127
    stored = (weights / step).round().to(torch.int8).numpy().tobytes()
    return Matrix(rows=len(weights), step=step, weights=urlsafe_b64encode(stored).decode())


def loss(scores: torch.Tensor, batch: Batch) -> torch.Tensor:
    binary, first = functional.binary_cross_entropy_with_logits, list(Kind).index(OUTCOMES[0])
    present, outcome = batch.kinds != BLANK, batch.kinds >= first
    harmless = present & ~outcome
    # Smoothed labels keep a few sure words from outvoting the rest of their clause.
    return (
        2 * binary(scores[present, STARTS], batch.starts[present].float())
        + 2 * binary(scores[present, IS_OUTCOME], 0.005 + 0.99 * outcome[present])
        + 0.5 * binary(scores[harmless, IS_CAUSE], batch.kinds[harmless].float())
        + functional.cross_entropy(scores[outcome, WHICH_OUTCOME], batch.kinds[outcome] - first, label_smoothing=0.01)
    )


def alarm_loss(hazards: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Noisy-OR over each clause. Some words are dropped, so that an outcome in unknown words still sounds an alarm."""
    hazards = hazards * (torch.rand_like(hazards) > 0.1)
    totals = torch.zeros(int(batch.starts.sum())).index_add(0, batch.starts.cumsum(0) - 1, hazards)
    outcome = batch.kinds[batch.starts] >= list(Kind).index(OUTCOMES[0])
    return torch.where(outcome, -COST_OF_NO_ALARM * torch.log(-torch.expm1(-totals - 0.01)), totals).mean()


def common_subwords(writer: Writer) -> list[str]:
    words = Counter(word for _ in range(40_000) for _, clause in writer.passage() for word in clause)
    counts: Counter[str] = Counter()
    for word, count in words.items():
        counts.update(dict.fromkeys(subwords(word), count))
    return sorted(subword for subword, _ in counts.most_common(SUBWORDS))


def train() -> Network:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    writer = Writer(seed=0)
    network = Network(common_subwords(writer))
    above = [*network.layers.parameters(), *network.alarm.parameters()]
    groups = [{"params": network.embedding.parameters()}, {"params": above}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [0.02, 0.005], total_steps=STEPS, pct_start=0.1)
    for step in range(1, STEPS + 1):
        batch = Batch.of([writer.passage() for _ in range(BATCH)])
        optimiser.zero_grad()
        scores, hazards = network(batch)
        (error := loss(scores, batch) + 0.3 * alarm_loss(hazards, batch)).backward()
        nn.utils.clip_grad_norm_(above, 1.0)
        optimiser.step()
        schedule.step()
        if step % 250 == 0:
            print(f"Step {step}: loss {error.item():.3f}", flush=True)
    return network


if __name__ == "__main__":
    network = train()
    reader = Reader(
        plain_words=" ".join(plain_words()),
        terms=TermList.load("outcomes").lines,
        threshold=THRESHOLD,
        sure=SURE,
        alarm=Alarm(
            weights=network.alarm.weight[0].tolist(), bias=network.alarm.bias.item(), threshold=ALARM_THRESHOLD
        ),
        tagger=network.as_tagger(),
    )
    (shipped("leakage_terms") / READER_FILE).write_text(reader.model_dump_json(indent=1) + "\n", encoding="utf-8")
