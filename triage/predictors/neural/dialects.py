"""How model servers differ: what each says of its weights, which keys it takes, and what it does with a long prompt.

Requests and responses are OpenAI's chat completions everywhere else. Only Ollama's are translated.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

Json = dict[str, Any]
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
_OPENAI_OWNERS = ("openai", "openai-internal", "system")
_SAME_IN_OLLAMA = ("model", "messages", "logprobs", "top_logprobs")


@dataclass(frozen=True)
class Dialect:
    name: str
    url: httpx.URL
    """Where a chat request goes."""
    weights: str | None = None
    """Something that changes when other weights are served under the same name."""
    refuses_overflow: bool = False
    """If not, it may answer a prompt that it has cut."""
    keys: Json = field(default_factory=dict)
    """Sent with every request. OpenAI refuses a key that it does not know, so each server gets only its own."""

    def encode(self, request: Json, context: int) -> Json:
        return request

    def decode(self, body: Json) -> Json:
        return body


class Ollama(Dialect):
    """Its own interface. The OpenAI-compatible one cannot set the window, and cuts a long prompt without a word."""

    def encode(self, request: Json, context: int) -> Json:
        options = dict(request)
        native: Json = {key: options.pop(key) for key in _SAME_IN_OLLAMA if key in options}
        if answer_format := options.pop("response_format", None):
            native["format"] = answer_format.get("json_schema", {}).get("schema", "json")
        effort = options.pop("reasoning_effort", "none")
        options = {"num_ctx": context, "num_predict": options.pop("max_tokens", -1)} | options
        whole = {"stream": False, "truncate": False, "shift": False}
        return native | whole | {"think": False if effort == "none" else effort, "options": options}

    def decode(self, body: Json) -> Json:
        message = {"content": body["message"]["content"], "reasoning": body["message"].get("thinking")}
        logprobs = {"content": body["logprobs"]} if body.get("logprobs") else None
        choice = {"message": message, "logprobs": logprobs, "finish_reason": body.get("done_reason")}
        return {"choices": [choice], "usage": {"prompt_tokens": body.get("prompt_eval_count")}}


def recognise(client: httpx.Client, served: Json) -> Dialect:
    """`served` is the model's entry in the server's list."""
    url, owner = client.base_url.join("chat/completions"), served.get("owned_by")
    if owner == "llamacpp":  # Its prompt cache would let one record shift the logits of the next.
        return Dialect("llama.cpp", url, refuses_overflow=True, keys={"cache_prompt": False} | NO_THINKING)
    if owner == "vllm":
        root = served.get("root")
        return Dialect("vLLM", url, root and short_name(root), refuses_overflow=True, keys=NO_THINKING)
    if owner in _OPENAI_OWNERS:
        return Dialect("OpenAI", url, refuses_overflow=True)
    if owner != "library" and ":" not in served["id"]:  # Ollama's names always have a tag.
        return Dialect("other", url)
    with suppress(ValueError, LookupError, TypeError):
        listed = client.get(client.base_url.join("../api/tags")).json()["models"]
        digest = {model["name"]: model["digest"] for model in listed}[served["id"]]
        version = client.get(client.base_url.join("../api/version")).json()["version"]
        # Earlier versions ignore `truncate`.
        refuses = [int(number) for number in re.findall(r"\d+", version)[:2]] >= [0, 13]
        return Ollama("Ollama", client.base_url.join("../api/chat"), f"digest {digest[:12]}", refuses)
    # Ollama behind a proxy that passes only /v1. Elsewhere `created` may be the present time.
    return Dialect("other", url, f"created {served.get('created')}" if owner == "library" else None)


def short_name(name: str) -> str:
    """llama.cpp and vLLM may name a model by its path, which a run must not hold."""
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1] if re.match(r"/|[A-Za-z]:\\", name) else name
