"""A language model behind an OpenAI-compatible server: llama.cpp, Ollama or vLLM. It needs no torch."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from threading import Event
from typing import Any

import httpx

from triage.errors import InputError, suggestion
from triage.predictors.neural.answers import JSON_TOKENS, TOO_LONG, UNREADABLE, Response, verdict_type
from triage.predictors.neural.cache import fingerprint
from triage.predictors.neural.options import LanguageModelOptions
from triage.predictors.neural.prompts import Messages

KEY_VARIABLE = "TRIAGE_LLM_API_KEY"
CONNECT_SECONDS = 5.0
FIRST_PAUSE_SECONDS = 0.5
MOST_FAILURES_IN_A_ROW = 5
# English has about four. Ollama drops the front of a long prompt without a word, so the estimate errs on the safe side.
BYTES_PER_TOKEN = 3
KEPT = "Finished answers are cached, so the same command goes on from here."
_OVERFLOW = re.compile(r"context[ _](size|length|window)|too long|too large", re.IGNORECASE)


class Server:
    def __init__(self, address: str, options: LanguageModelOptions, labels: tuple[str, ...]) -> None:
        url = httpx.URL(address)
        self.url = url.copy_with(path="/v1") if url.path == "/" else url
        self.options, self.place = options, f"The model server at {url.scheme}://{url.netloc.decode()}"
        with self._client() as client:
            served = self._served(client)
        self.request: dict[str, Any] = {"model": served["id"], "temperature": 0, "seed": 0}
        if options.mode == "json":
            schema = {"name": "verdict", "schema": verdict_type(labels).model_json_schema()}
            self.request |= {
                "max_tokens": JSON_TOKENS,
                "response_format": {"type": "json_schema", "json_schema": schema},
            }
        else:
            self.request |= {"max_tokens": 2, "logprobs": True, "top_logprobs": 20}
        # llama.cpp's prompt cache would let one record shift the logits of the next.
        self.request |= {"cache_prompt": False, "chat_template_kwargs": {"enable_thinking": False}} | options.request
        meta = served.get("meta") or {}
        revision = options.revision or ", ".join(f"{key} {meta[key]}" for key in ("n_params", "size") if key in meta)
        self.facts: dict[str, Any] = {"model": _short(served["id"]), "revision": revision or "not reported"}
        # For Ollama `created` dates the weights; for the others it is the present time.
        created = None if served.get("owned_by") in ("llamacpp", "vllm") else served.get("created")
        self.identity = [self.facts, self.request, options.context, created, served.get("root"), revision or address]
        self.facts = self.facts | {"address_sha256": fingerprint(address)}

    def answer(self, prompts: Sequence[Messages]) -> Iterator[tuple[int, Response]]:
        waiting, stopped, failures = iter(enumerate(prompts)), Event(), 0
        running: dict[Future[Response], int] = {}
        error: InputError | None = None
        with ThreadPoolExecutor(self.options.concurrency) as pool, self._client() as client:
            try:
                while True:
                    for row, messages in islice(waiting, 0 if error else self.options.concurrency - len(running)):
                        running[pool.submit(self._ask, client, messages, stopped)] = row
                    if not running:
                        break
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        row = running.pop(future)
                        try:
                            yield row, (response := future.result())
                            failures = failures + 1 if response.get("fault") else 0
                            if failures >= MOST_FAILURES_IN_A_ROW:
                                raise InputError(f"{self.place} keeps failing: {response['failure']}. {KEPT}")
                        except InputError as fatal:  # Answers on their way are still collected.
                            error = error or fatal
                            stopped.set()
            finally:
                stopped.set()
        if error:
            raise error

    def _client(self) -> httpx.Client:
        """No proxy and no redirect: narratives go to the stated address and nowhere else."""
        key = os.environ.get(KEY_VARIABLE)
        return httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=httpx.Timeout(self.options.timeout, connect=CONNECT_SECONDS),
            transport=httpx.HTTPTransport(),
        )

    def _served(self, client: httpx.Client) -> dict[str, Any]:
        try:
            reply = client.get("models", timeout=min(CONNECT_SECONDS, self.options.timeout))
            if not reply.is_success:
                raise self._refusal(reply)
            models = {str(model["id"]): model for model in reply.json()["data"]}
        except httpx.HTTPError as error:
            raise InputError(f"{self.place} does not answer ({type(error).__name__}). Start it. {KEPT}") from error
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{self.place} lists no models. Give its OpenAI address, which ends in /v1.") from error
        wanted = self.options.model
        for name, model in models.items():
            if wanted in (name, _short(name), name.removesuffix(":latest")) or (not wanted and len(models) == 1):
                return model
        cause = f'has no model "{wanted}"' if wanted else "needs to be told which model to use"
        raise InputError(f"{self.place} {cause}. {suggestion(wanted or '', models)}")

    def _ask(self, client: httpx.Client, messages: Messages, stopped: Event) -> Response:
        """A failure that is the server's, not the record's, is marked `fault`."""
        room = self.options.context - self.request["max_tokens"]
        if sum(len(message["content"].encode()) for message in messages) > room * BYTES_PER_TOKEN:
            return {"failure": TOO_LONG}
        for attempt in range(self.options.retries + 1):
            if attempt and stopped.wait(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1)):
                break
            try:
                reply = client.post("chat/completions", json=self.request | {"messages": messages})
            except httpx.HTTPError as error:
                failure = "the server timed out" if isinstance(error, httpx.TimeoutException) else "no connection"
                continue
            if reply.is_success:
                return self._completion(reply, room)
            if reply.status_code == 413 or (reply.status_code in (400, 500) and _OVERFLOW.search(reply.text)):
                return {"failure": TOO_LONG, "body": reply.text}
            if reply.status_code not in (408, 429) and not reply.is_server_error:
                raise self._refusal(reply)
            failure = f"server error {reply.status_code}"
        self._served(client)  # Tells a server that has gone down from one record that it cannot answer.
        return {"failure": failure, "fault": True}

    def _completion(self, reply: httpx.Response, room: int) -> Response:
        try:
            body = reply.json()
            choice, used = body["choices"][0], (body.get("usage") or {}).get("prompt_tokens") or 0
            unscored = self.options.mode == "likelihood" and choice["message"]["content"] and not choice.get("logprobs")
            cut = used >= room
        except (ValueError, LookupError, TypeError, AttributeError):
            return {"failure": UNREADABLE, "body": reply.text, "fault": True}
        if unscored:
            raise InputError(f"{self.place} gives no log-probabilities. Set the predictor's mode to json.")
        return body | {"model": self.facts["model"]} | ({"failure": TOO_LONG} if cut else {})

    def _refusal(self, reply: httpx.Response) -> InputError:
        """Without the body, which may quote a narrative."""
        advice = {
            **dict.fromkeys((401, 403), f"Put its key in {KEY_VARIABLE}."),
            **dict.fromkeys((400, 422), "See its log. One that has no log-probabilities needs mode: json."),
            503: "It may still be loading its model.",
        }.get(reply.status_code, "Check that the address ends in /v1, and see the server's log.")
        return InputError(f"{self.place} answered {reply.status_code}. {advice}")


def _short(name: str) -> str:
    """llama.cpp names a model by its file's path, which a run must not hold."""
    return re.split(r"[/\\]", name)[-1] if re.match(r"/|[A-Za-z]:\\", name) else name
