"""From a model's raw response to logits, or to the reason why there are none. Nothing is guessed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Protocol

import numpy as np
from pydantic import ConfigDict, Field, create_model

from triage.predictors.neural.prompts import Messages
from triage.probability import to_logits

TOO_LONG = "prompt too long"
UNREADABLE = "unreadable answer"
NO_GRADE = "no grade among the model's likely answers"
JSON_TOKENS = 64
# Below this, the grades' odds describe the tail of an answer that the model was not going to give.
LEAST_MASS = 1e-3

Response = dict[str, Any]
"""A chat completion, or {"log_likelihood": by label}, {"text": ...} or {"failure": reason}."""


class Backend(Protocol):
    facts: dict[str, Any]
    """What answers, for the manifest."""
    identity: Any
    """All that an answer depends on besides its prompt and mode."""

    def answer(self, prompts: Sequence[Messages]) -> Iterator[tuple[int, Response]]:
        """Each prompt's position and response, as they finish."""


@cache
def verdict_type(labels: tuple[str, ...]) -> Any:
    """The pydantic model of a JSON answer."""
    fields: dict[str, Any] = {"severity": Literal[labels], "confidence": (float, Field(ge=0, le=1))}
    return create_model("Verdict", __config__=ConfigDict(strict=True), **fields)


@dataclass(frozen=True)
class Answer:
    logits: np.ndarray
    failure: str | None = None
    bounded: bool = False
    """The server's list left a grade out."""


def read_answer(response: Response, mode: str, labels: tuple[str, ...]) -> Answer:
    try:
        if "failure" in response:
            return _failed(response["failure"], len(labels))
        if "log_likelihood" in response:
            return _from_likelihood(np.exp([response["log_likelihood"][label] for label in labels]))
        if mode == "json":
            text = response["text"] if "text" in response else response["choices"][0]["message"]["content"]
            return _from_json(text, labels)
        tokens = response["choices"][0]["logprobs"]["content"]
        first = next(token for token in tokens if token["token"].strip(' \n*"'))
        return _from_top_tokens(first["top_logprobs"], labels)
    except (LookupError, TypeError, ValueError, AttributeError, StopIteration):
        return _failed(UNREADABLE, len(labels))


def _failed(reason: str, levels: int) -> Answer:
    return Answer(np.full(levels, np.nan), reason)


def _from_likelihood(likelihood: np.ndarray) -> Answer:
    return Answer(to_logits(likelihood)) if likelihood.sum() >= LEAST_MASS else _failed(NO_GRADE, len(likelihood))


def _from_top_tokens(top: list[dict[str, Any]], labels: tuple[str, ...]) -> Answer:
    """A grade's likelihood is that of the tokens which can only begin it: "KA", " KA" or "K"."""
    probabilities = np.exp(np.minimum(np.array([entry["logprob"] for entry in top], dtype=float), 0))
    tokens = [entry["token"].strip(" \n▁Ġ") for entry in top]
    begins = np.array([[bool(token) and label.startswith(token) for token in tokens] for label in labels])
    likelihood, listed = begins @ probabilities, begins.any(axis=1)
    if (answer := _from_likelihood(likelihood)).failure or listed.all():
        return answer
    # An unlisted grade is no likelier than the last token listed, nor than all that is left over.
    bound = min(probabilities.min(), max(1 - probabilities.sum(), 1e-6) / (~listed).sum())
    return Answer(to_logits(np.where(listed, likelihood, bound)), bounded=True)


def _from_json(text: str, labels: tuple[str, ...]) -> Answer:
    """Exactly one object, though it may sit in a code fence or follow the model's thinking."""
    (found,) = re.findall(r"\{[^{}]*\}", text.rpartition("</think>")[2].partition("<think>")[0])
    verdict = verdict_type(labels).model_validate_json(found)
    # The stated grade gets at least the next whole percentage above an even share, so it stays first.
    confidence = float(np.clip(verdict.confidence, (100 // len(labels) + 1) / 100, 0.99))
    other = (1 - confidence) / (len(labels) - 1)
    return Answer(np.log([confidence if label == verdict.severity else other for label in labels]))
