"""From a model's raw response to logits, or to the reason why there are none. Nothing is guessed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from pydantic import BaseModel, Field

from triage.predictors.neural.prompts import Messages
from triage.probability import to_logits
from triage.severity import CLASSES

TOO_LONG = "prompt too long"
UNREADABLE = "unreadable answer"
NO_GRADE = "no grade among the model's likely answers"
JSON_TOKENS = 64
# Below this, the grades' odds describe the tail of an answer that the model was not going to give.
LEAST_MASS = 1e-3

Response = dict[str, Any]
"""A chat completion, or {"log_likelihood": by class}, {"text": ...} or {"failure": reason}."""


class Backend(Protocol):
    facts: dict[str, Any]
    """What answers, for the manifest."""
    identity: Any
    """All that an answer depends on besides its prompt and mode."""

    def answer(self, prompts: Sequence[Messages]) -> Iterator[tuple[int, Response]]:
        """Each prompt's position and response, as they finish."""


class Verdict(BaseModel, strict=True):
    severity: Literal["O", "BC", "KA"]
    confidence: float = Field(ge=0, le=1)


@dataclass(frozen=True)
class Answer:
    logits: Sequence[float] | np.ndarray = (np.nan,) * 3
    failure: str | None = None
    bounded: bool = False
    """The server's list left a grade out."""


def read_answer(response: Response, mode: str) -> Answer:
    try:
        if "failure" in response:
            return Answer(failure=response["failure"])
        if "log_likelihood" in response:
            return _from_likelihood(np.exp([response["log_likelihood"][name] for name in CLASSES]))
        if mode == "json":
            return _from_json(response["text"] if "text" in response else response["choices"][0]["message"]["content"])
        tokens = response["choices"][0]["logprobs"]["content"]
        return _from_top_tokens(next(token for token in tokens if token["token"].strip(' \n*"'))["top_logprobs"])
    except (LookupError, TypeError, ValueError, AttributeError, StopIteration):
        return Answer(failure=UNREADABLE)


def _from_likelihood(likelihood: np.ndarray) -> Answer:
    return Answer(to_logits(likelihood)) if likelihood.sum() >= LEAST_MASS else Answer(failure=NO_GRADE)


def _from_top_tokens(top: list[dict[str, Any]]) -> Answer:
    """A grade's likelihood is that of the tokens which can only begin it: "KA", " KA" or "K"."""
    probabilities = np.exp(np.minimum(np.array([entry["logprob"] for entry in top], dtype=float), 0))
    tokens = [entry["token"].strip(" \n▁Ġ") for entry in top]
    begins = np.array([[bool(token) and name.startswith(token) for token in tokens] for name in CLASSES])
    likelihood, listed = begins @ probabilities, begins.any(axis=1)
    if (answer := _from_likelihood(likelihood)).failure or listed.all():
        return answer
    # An unlisted grade is no likelier than the last token listed, nor than all that is left over.
    bound = min(probabilities.min(), max(1 - probabilities.sum(), 1e-6) / (~listed).sum())
    return Answer(to_logits(np.where(listed, likelihood, bound)), bounded=True)


def _from_json(text: str) -> Answer:
    """Exactly one object, though it may sit in a code fence or follow the model's thinking."""
    try:
        (found,) = re.findall(r"\{[^{}]*\}", text.rpartition("</think>")[2].partition("<think>")[0])
        verdict = Verdict.model_validate_json(found)
    except ValueError:
        return Answer(failure=UNREADABLE)
    confidence = float(np.clip(verdict.confidence, 0.34, 0.99))  # The stated grade stays first, and never certain.
    return Answer(np.log([confidence if name == verdict.severity else (1 - confidence) / 2 for name in CLASSES]))
