"""Fine-tunes an encoder and a linear head. It stops early, and a stopped job resumes to the same weights."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from triage.errors import InputError
from triage.predictors.neural.cache import cache_folder, fingerprint
from triage.predictors.neural.devices import has_bfloat16, reproducible
from triage.predictors.neural.hardware import FastPath
from triage.predictors.neural.network import Network, Tokens
from triage.predictors.neural.options import EncoderOptions
from triage.predictors.neural.progress import Progress
from triage.predictors.protocol import Training
from triage.probability import to_logits

CHECKPOINT_SECONDS = 120
CHECKPOINT_DAYS = 7
# Sorting only within a pool of batches keeps padding small and still varies a batch's members between epochs.
BATCHES_PER_POOL = 32
HEAD_RATE = 1e-3
# Memory grows with the tokens of one backward pass, so a batch of long narratives takes several.
PIECE_TOKENS = {"cpu": 1536, "cuda": 8192, "mps": 4096}
log = logging.getLogger(__name__)


@dataclass(eq=False)
class Tuning:
    network: Network
    train: Tokens
    validation: Tokens
    training: Training
    options: EncoderOptions
    path: FastPath

    def __post_init__(self) -> None:
        body, options, truth = self.network.body, self.options, self.training.train.truth
        _freeze_below(body.to(self.path.device), options.layers)
        self.class_weights = self.training.class_weights()
        shares = np.bincount(truth, self.class_weights[truth], minlength=self.training.scale.size)
        self.head = nn.Linear(body.config.hidden_size, len(shares), device=self.path.device)
        nn.init.zeros_(self.head.weight)
        self.head.bias.data.copy_(torch.from_numpy(to_logits(shares / shares.sum())).float())
        tuned = [parameter for parameter in body.parameters() if parameter.requires_grad]
        self.parameters = [*tuned, *self.head.parameters()]
        self.rates = (options.learning_rate, HEAD_RATE)
        self.optimizer = torch.optim.AdamW([{"params": tuned}, {"params": self.head.parameters()}], fused=True)
        random = np.random.default_rng(self.training.seed)
        lengths = np.array([len(row) for row in self.train])
        self.plan = [rows for _ in range(options.epochs) for rows in epoch(lengths, options.batch_size, random)]
        self.step = 0
        self.losses: list[float] = []
        """The validation log loss after each epoch."""
        self.best: list[Tensor] = []

    @property
    def finished(self) -> bool:
        stale = len(self.losses) - 1 - int(np.argmin(self.losses)) if self.losses else 0
        return self.step == len(self.plan) or stale >= self.options.patience

    def run(self, revision: str) -> np.ndarray:
        """Leaves the best epoch's weights in the network, and returns its head: (levels, dimensions + 1), bias last."""
        labels = [part.truth.tolist() for part in (self.training.train, self.training.validation)]
        settings = [self.options.model_dump(), self.path.facts(), self.training.seed, self.training.balanced]
        key = fingerprint(
            revision, torch.__version__, settings, self.training.scale.size, self.train, self.validation, labels
        )
        with cache_folder("checkpoints") as folder, FileLock(folder / f"{key}.lock", mode=0o600):
            _forget_old(folder)
            file = folder / f"{key}.safetensors"
            if self.options.resume:
                self._restore(file)
            self._continue(file)
        for parameter, best in zip(self.parameters, self.best, strict=True):
            parameter.data.copy_(best)
        return self._head()

    def _continue(self, file: Path) -> None:
        progress, saved = Progress("Fine-tuning", len(self.plan) - self.step), time.monotonic()
        while not self.finished:
            self._learn(self.plan[self.step])
            self.step += 1
            progress.advance()
            if self.step % (len(self.plan) // self.options.epochs) == 0:
                self._validate()
            if self.finished or time.monotonic() - saved >= CHECKPOINT_SECONDS:
                self._save(file)
                saved = time.monotonic()

    def _learn(self, rows: np.ndarray) -> None:
        warm_up = max(1, len(self.plan) // 10)
        share = min((self.step + 1) / warm_up, (len(self.plan) - self.step) / max(1, len(self.plan) - warm_up))
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * share
        self.network.body.train()
        with reproducible(self.path.device, self.training.seed * 1_000_003 + self.step):  # The same after a restart.
            for piece in pieces(rows, [len(self.train[row]) for row in rows], PIECE_TOKENS[self.path.device]):
                self._add_gradient(piece)
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _add_gradient(self, rows: np.ndarray) -> None:
        tokens, truth, device = [self.train[row] for row in rows], self.training.train.truth[rows], self.path.device
        with self._mixed_precision():
            vectors = self.network.pool(tokens, max(map(len, tokens)), device)
        losses = nn.functional.cross_entropy(
            self.head(vectors), torch.tensor(truth).long().to(device), reduction="none"
        )
        (losses @ torch.tensor(self.class_weights[truth]).float().to(device) / self.options.batch_size).backward()

    def _validate(self) -> None:
        self.network.body.eval()
        with self._mixed_precision():
            vectors = self.network.vectors(self.validation, self.path)
        head = self._head()
        self.losses.append(self.training.validation_log_loss(vectors @ head[:, :-1].T + head[:, -1]))
        if not np.isfinite(self.losses[-1]):
            raise InputError("Fine-tuning diverged. Lower the encoder's learning_rate.")
        log.info("Epoch %d: validation log loss %.4f.", len(self.losses), self.losses[-1])
        if self.losses[-1] == min(self.losses):
            self.best = [parameter.detach().to("cpu", copy=True) for parameter in self.parameters]

    def _mixed_precision(self) -> torch.autocast:
        wanted = self.path.precision != "float32" and has_bfloat16(self.path.device)
        return torch.autocast(self.path.device, torch.bfloat16, enabled=wanted)

    def _head(self) -> np.ndarray:
        return torch.column_stack([self.head.weight, self.head.bias]).detach().cpu().double().numpy()

    def _save(self, file: Path) -> None:
        tensors = {"step": torch.tensor(self.step), "losses": torch.tensor(self.losses, dtype=torch.float64)}
        tensors |= {f"best.{index}": best for index, best in enumerate(self.best)}
        for index, parameter in enumerate([] if self.finished else self.parameters):
            state = {"value": parameter.data, **self.optimizer.state[parameter]}
            tensors |= {f"{name}.{index}": tensor for name, tensor in state.items()}
        partial = file.with_suffix(".partial")
        try:
            save_file(tensors, partial)
        except SafetensorError as error:
            raise OSError(error) from error
        partial.chmod(0o600)
        partial.replace(file)

    def _restore(self, file: Path) -> None:
        try:
            tensors = load_file(file)
        except (FileNotFoundError, SafetensorError):
            return
        self.step, self.losses = int(tensors["step"]), tensors["losses"].tolist()
        self.best = [tensors[f"best.{index}"].clone() for index in range(len(self.parameters)) if self.losses]
        log.info("Fine-tuning resumes from a checkpoint at step %d of %d.", self.step, len(self.plan))
        for index, parameter in enumerate([] if self.finished else self.parameters):
            parameter.data.copy_(tensors[f"value.{index}"])
            self.optimizer.state[parameter] = {
                name: tensors[f"{name}.{index}"].to(parameter.device, copy=True)
                for name in ("step", "exp_avg", "exp_avg_sq")
                if f"{name}.{index}" in tensors
            }


def epoch(lengths: np.ndarray, size: int, random: np.random.Generator) -> list[np.ndarray]:
    """Every row once, in shuffled batches of similar length."""
    order, pool = random.permutation(len(lengths)), size * BATCHES_PER_POOL
    order = order[np.lexsort((lengths[order], np.arange(len(order)) // pool))]
    return [order[start : start + size] for start in random.permutation(np.arange(0, len(order), size))]


def pieces(rows: np.ndarray, lengths: list[int], most: int) -> Iterator[np.ndarray]:
    """A batch's rows, longest first, in pieces of at most `most` tokens when padded. A longer row goes alone."""
    order, start = np.argsort(lengths, kind="stable")[::-1], 0
    while start < len(order):
        size = max(1, most // lengths[order[start]])
        yield rows[order[start : start + size]]
        start += size


def _freeze_below(body: nn.Module, layers: int | None) -> None:
    """Leave the top `layers` blocks trainable, or with None everything but the word embeddings."""
    depth = body.config.num_hidden_layers
    stacks = [module for module in body.modules() if isinstance(module, nn.ModuleList) and len(module) == depth]
    if layers is None or not stacks:
        body.get_input_embeddings().requires_grad_(False)
    else:
        body.requires_grad_(False)
        stacks[0][-layers:].requires_grad_(True)


def _forget_old(folder: Path) -> None:
    for file in [*folder.glob("*.safetensors"), *folder.glob("*.partial")]:
        if file.exists() and time.time() - file.stat().st_mtime > CHECKPOINT_DAYS * 86_400:
            file.unlink(missing_ok=True)
