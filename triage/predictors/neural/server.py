"""A language model behind a server: Ollama, llama.cpp, vLLM, OpenAI or one like them. It needs no torch."""

import logging
import os
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import islice
from threading import Event
from typing import Any

import httpx

from triage.errors import InputError, suggestion
from triage.predictors.neural.answers import JSON_TOKENS, TOO_LONG, UNREADABLE, Response, verdict_type
from triage.predictors.neural.cache import fingerprint
from triage.predictors.neural.dialects import NO_THINKING, Dialect, Json, recognise, short_name
from triage.predictors.neural.options import LanguageModelOptions
from triage.predictors.neural.prompts import Messages

KEY_VARIABLE = "TRIAGE_LLM_API_KEY"
CONNECT_SECONDS = 5.0
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 300
MOST_FAILURES_IN_A_ROW = 5
# English has about four. A prompt far past the window is not worth sending.
BYTES_PER_TOKEN = 3
SMALLEST_WINDOW = 2048
KEPT = "Finished answers are cached, so the same command goes on from here."
_OVERFLOW = re.compile(r"context[ _](size|length|window)|too long|too large", re.IGNORECASE)
_UNKNOWN_KEY = re.compile(r"Unrecognized request argument supplied: (\w+)")
_OUT_OF_TOKENS = "output limit was reached"  # OpenAI, when a model spends its whole answer on thinking.
_THINKING_SWITCHES: Json = {"reasoning_effort": "none"} | NO_THINKING
log = logging.getLogger(__name__)


class Server:
    def __init__(self, address: str, options: LanguageModelOptions, labels: tuple[str, ...]) -> None:
        url = httpx.URL(address)
        self.url = url.copy_with(path="/v1") if url.path == "/" else url
        self.options, self.place = options, f"The model server at {url.scheme}://{url.netloc.decode()}"
        with self._client() as client:
            served, self.dialect = self._served(client, options.model)
        request: Json = {"model": served["id"], "temperature": 0, "seed": 0}
        if options.mode == "json":
            schema = {"name": "verdict", "schema": verdict_type(labels).model_json_schema()}
            request |= {"max_tokens": JSON_TOKENS, "response_format": {"type": "json_schema", "json_schema": schema}}
        else:
            request |= {"max_tokens": 2, "logprobs": True, "top_logprobs": 20}
        self.request: Json = request | self.dialect.keys | options.request
        """What is sent beside the messages, as adapted to the server so far. A key that is None is left out."""
        self.room = options.context - (self.request["max_tokens"] or request["max_tokens"])
        meta = served.get("meta") or {}
        revision = options.revision or ", ".join(f"{key} {meta[key]}" for key in ("n_params", "size") if key in meta)
        self.facts: dict[str, Any] = {"model": short_name(served["id"]), "revision": revision or "not reported"}
        if self.dialect.weights:
            self.facts["weights"] = self.dialect.weights
        self.identity = [self.facts, self.request, options.context, self.dialect.name, revision or address]
        self.facts = self.facts | {"address_sha256": fingerprint(address)}

    def answer(self, prompts: Sequence[Messages]) -> Iterator[tuple[int, Response]]:
        waiting, stopped, failures = iter(enumerate(prompts)), Event(), 0
        running: dict[Future[Response], int] = {}
        error: InputError | None = None
        with ThreadPoolExecutor(self.options.concurrency) as pool, self._client() as client:
            try:
                if prompts:
                    self._refuse_other_weights(client)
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

    def _served(self, client: httpx.Client, wanted: str | None) -> tuple[Json, Dialect]:
        try:
            reply = client.get("models", timeout=min(CONNECT_SECONDS, self.options.timeout))
            if not reply.is_success:
                raise self._refusal(reply)
            models = {str(model["id"]): model for model in reply.json()["data"] or []}  # Ollama's may be null.
            for name, model in models.items():
                is_named = wanted in (name, short_name(name), name.removesuffix(":latest"))
                if is_named or (not wanted and len(models) == 1):
                    return model, recognise(client, model)
        except httpx.HTTPError as error:
            raise InputError(f"{self.place} does not answer ({type(error).__name__}). Start it. {KEPT}") from error
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{self.place} lists no models. Give its OpenAI address, which ends in /v1.") from error
        if not models:
            raise InputError(f"{self.place} has no model yet. Load one: for Ollama, `ollama pull {wanted or 'NAME'}`.")
        cause = f'has no model "{wanted}"' if wanted else "needs to be told which model to use"
        raise InputError(f"{self.place} {cause}. {suggestion(wanted or '', models)}")

    def _refuse_other_weights(self, client: httpx.Client) -> None:
        """A job or a service may outlast the weights that it began with."""
        if self.dialect.weights and self._served(client, self.request["model"])[1].weights != self.dialect.weights:
            raise InputError(f"{self.place} has changed the weights of {self.facts['model']}. Make a new run.")

    def _ask(self, client: httpx.Client, messages: Messages, stopped: Event) -> Response:
        size = sum(len(message["content"].encode()) for message in messages)
        if size > self.room * BYTES_PER_TOKEN:
            return {"failure": TOO_LONG}
        response = self._complete(client, messages, stopped)
        if "failure" in response or self.dialect.refuses_overflow or size <= min(self.room, SMALLEST_WINDOW):
            return response
        if not (used := _prompt_tokens(response)):  # Then only a prompt that fits at a byte a token is surely whole.
            return response if size <= self.room else response | {"failure": TOO_LONG}
        # A server that cuts prompts drops their front. If it did, more words there add nothing to its count.
        lengthened = [messages[0] | {"content": f"Please read on. {messages[0]['content']}"}, *messages[1:]]
        if "failure" in (check := self._complete(client, lengthened, stopped)):
            return check
        return response if _prompt_tokens(check) > used else response | {"failure": TOO_LONG}

    def _complete(self, client: httpx.Client, messages: Messages, stopped: Event) -> Response:
        """Ask, changing the request for as long as the server's reply says how. Later records start from there."""
        request = self.request
        while True:
            sent = {key: value for key, value in request.items() if value is not None} | {"messages": messages}
            if isinstance(reply := self._post(client, sent, stopped), dict):
                return reply
            if reply.is_success:
                if not _is_only_thinking(response := self._completion(reply)):
                    return response
                adapted = self._past_thinking(request)
                if adapted is None:
                    return response | {"failure": "the model did not finish thinking"}
            elif _OUT_OF_TOKENS in reply.text:
                adapted = self._past_thinking(request)
            else:
                adapted = self._without_refused_key(request, reply)
            if adapted is None:
                raise self._refusal(reply)
            self.request = request = adapted

    def _post(self, client: httpx.Client, request: Json, stopped: Event) -> httpx.Response | Response:
        """The server's reply, or a failure. One that is the server's, not the record's, is marked `fault`."""
        body, pause = self.dialect.encode(request, self.options.context), 0.0
        for attempt in range(self.options.retries + 1):
            if attempt and stopped.wait(max(pause, FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))):
                break
            try:
                reply = client.post(self.dialect.url, json=body)
            except httpx.HTTPError as error:
                failure = "the server timed out" if isinstance(error, httpx.TimeoutException) else "no connection"
                continue
            if reply.status_code == 413 or (reply.status_code in (400, 500) and _OVERFLOW.search(reply.text)):
                return {"failure": TOO_LONG, "body": reply.text}
            if reply.status_code not in (408, 429) and not reply.is_server_error:
                return reply
            failure = f"server error {reply.status_code}"
            if (pause := _retry_after(reply)) > LONGEST_PAUSE_SECONDS:
                raise InputError(f"{self.place} asks for a pause of {pause / 60:,.0f} minutes. {KEPT}")
        self._served(client, request["model"])  # Tells a server that is down from one record that it cannot answer.
        return {"failure": failure, "fault": True}

    def _completion(self, reply: httpx.Response) -> Response:
        try:
            body = self.dialect.decode(reply.json())
            choice, is_cut = body["choices"][0], _prompt_tokens(body) >= self.room
            has_answer = choice["message"].get("content") and not _is_only_thinking(body)
        except (ValueError, LookupError, TypeError, AttributeError):
            return {"failure": UNREADABLE, "body": reply.text, "fault": True}
        if self.options.mode == "likelihood" and has_answer and not choice.get("logprobs"):
            raise InputError(f"{self.place} gives no log-probabilities. Set the predictor's mode to json.")
        return body | {"model": self.facts["model"]} | ({"failure": TOO_LONG} if is_cut else {})

    def _past_thinking(self, request: Json) -> Json | None:
        """Try each switch that turns thinking off. A model that has none is given room to finish."""
        for key, value in _THINKING_SWITCHES.items():
            if key not in request:
                return request | {key: value}
        if self.options.mode == "likelihood":
            raise InputError(f"{self.facts['model']} always thinks first. Set the predictor's mode to json.")
        limit = "max_completion_tokens" if "max_completion_tokens" in request else "max_tokens"
        allowed = self.options.context // 2
        return request | {limit: allowed} if (request[limit] or allowed) < allowed else None

    def _without_refused_key(self, request: Json, reply: httpx.Response) -> Json | None:
        """OpenAI's models differ in the keys that they take, and its refusal names the key."""
        try:
            error = reply.json()["error"]
            key = error.get("param") or _UNKNOWN_KEY.findall(error["message"])[0]
            if request.get(key) is None:
                return None
        except (ValueError, LookupError, TypeError, AttributeError):
            return None
        if key == "max_tokens":
            return request | {key: None, "max_completion_tokens": request[key]}
        if key in self.options.request or key not in ("temperature", "seed", *_THINKING_SWITCHES):
            return None
        if key == "temperature":
            log.warning("Warning: %s has a fixed temperature, so its answers may vary.", self.facts["model"])
        return request | {key: None}

    def _refusal(self, reply: httpx.Response) -> InputError:
        """Without the body, which may quote a narrative."""
        advice = {
            **dict.fromkeys((401, 403), f"Put its key in {KEY_VARIABLE}."),
            **dict.fromkeys((400, 422), "See its log. One that has no log-probabilities needs mode: json."),
            503: "It may still be loading its model.",
        }.get(reply.status_code, "Check that the address ends in /v1, and see the server's log.")
        return InputError(f"{self.place} answered {reply.status_code}. {advice}")


def _prompt_tokens(response: Response) -> int:
    return (response.get("usage") or {}).get("prompt_tokens") or 0


def _is_only_thinking(response: Response) -> bool:
    """Whether the model thought, and its answer ended before anything followed."""
    if "failure" in response:
        return False
    choice = response["choices"][0]
    content = str(choice["message"].get("content") or "").strip()
    if content.startswith("<think>"):
        return not content.partition("</think>")[2].strip()
    thoughts = choice["message"].get("reasoning") or choice["message"].get("reasoning_content")
    return not content and bool(thoughts or choice.get("finish_reason") == "length")


def _retry_after(reply: httpx.Response) -> float:
    """The seconds that the server asks us to wait. The header holds a number of them, or a date."""
    header = reply.headers.get("Retry-After", "")
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0.0
