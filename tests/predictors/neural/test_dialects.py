"""Each kind of server, against a mock that does what the real one's source or replies show it to do."""

import time
from email.utils import formatdate
from itertools import count

import pytest

from triage import InputError
from triage.predictors.neural.llm import LanguageModel

SHOUTED = "UNIT 1 FAILED TO YIELD AT FM 1960 AND STRUCK UNIT 2. " * 110  # Under 3 bytes a token, and over the window.
ANSWER = '{"severity": "KA", "confidence": 0.8}'


def tokens(messages):
    return sum(4 + int(len(turn["content"]) / (2.4 if "UNIT" in turn["content"] else 4.3)) for turn in messages)


class MockOllama:
    """Ollama 0.24. Unless `native`, it stands behind a proxy that passes only /v1."""

    def __init__(self, server, native):
        self.server, self.native, self.pulled, self.thinks = server, native, 1, False
        server.get, server.post = self.get, self.post

    def get(self, path):
        name = "gemma3:4b"
        listed = [{"id": name, "created": self.pulled, "owned_by": "library"}] if self.pulled else None
        pages = {"/v1/models": {"data": listed}}
        if self.native:
            pages["/api/tags"] = {"models": [{"name": name, "digest": str(self.pulled) * 64}]}
            pages["/api/version"] = {"version": "0.24.0"}
        return (200, pages[path]) if path in pages else (404, b"404 page not found")

    def post(self, path, request):
        native, messages = path == "/api/chat", request["messages"]
        window = request["options"]["num_ctx"] if native else 2048
        if native and request.get("truncate") is False and tokens(messages) > window:
            return 400, {"error": "the input length exceeds the context length"}
        while len(messages) > 1 and tokens(messages) > window:
            messages = messages[1:]
        used, body = min(tokens(messages), window), self.server.grade(messages[-1]["content"])[1]
        choice = body["choices"][0]
        if self.thinks and (request.get("think") is not False if native else request.get("reasoning_effort") != "none"):
            choice["message"] = {"content": "", "thinking" if native else "reasoning": "Okay,"}
            choice["logprobs"] = {"content": [{"token": "Okay", "top_logprobs": [{"token": "Okay", "logprob": 0}]}]}
        if native:
            return 200, {"message": choice["message"], "logprobs": choice["logprobs"]["content"]} | {
                "prompt_eval_count": used
            }
        return 200, body | {"usage": {"prompt_tokens": used}}


@pytest.fixture(params=[True, False], ids=["direct", "proxied"])
def ollama(request, server):
    return MockOllama(server, request.param)


def reopened(model, folder, address):
    (again := LanguageModel(model.options)).admit([address])
    again.load(folder)
    return again


def test_new_weights_under_an_old_name_are_noticed(ollama, server, language_model, inputs_of, tmp_path):
    (model := language_model(server=server.address, revision="mine")).save(tmp_path)
    assert reopened(model, tmp_path, server.address).predict(inputs_of("a")).failures == [None]
    ollama.pulled = 2
    with pytest.raises(InputError, match="calibrated on gemma3:4b"):
        reopened(model, tmp_path, server.address)
    with pytest.raises(InputError, match="has changed the weights"):
        model.predict(inputs_of("b"))


def test_a_run_that_recorded_no_weights_still_scores(ollama, server, language_model, inputs_of, tmp_path, caplog):
    del (model := language_model(server=server.address)).saved.facts["weights"]
    model.save(tmp_path)
    assert reopened(model, tmp_path, server.address).predict(inputs_of("a")).failures == [None]
    assert "did not record the weights" in caplog.text


@pytest.mark.parametrize("examples", [0, 1])
def test_a_prompt_that_would_be_cut_is_deferred(ollama, server, language_model, inputs_of, examples):
    # Its own interface takes the window that it is given. Through /v1 it keeps its own, which is smaller than ours.
    model = language_model(server=server.address, examples=examples, context=2600 if ollama.native else 4096)
    assert model.predict(inputs_of(SHOUTED, SHOUTED.lower())).failures == ["prompt too long", None]


def test_a_thinking_model_answers_without_a_switch(ollama, server, language_model, inputs_of):
    ollama.thinks = True
    prediction = language_model(server=server.address, concurrency=1).predict(inputs_of("a", "b", "It rolled."))
    assert (prediction.failures, prediction.logits.argmax(axis=1).tolist()) == ([None] * 3, [0, 0, 2])
    assert len(server.requests) <= 4


def test_a_server_with_no_model_says_so(ollama, server, language_model):
    ollama.pulled = 0
    with pytest.raises(InputError, match=r"no model yet.*ollama pull gemma3:4b"):
        language_model(server=server.address, model="gemma3:4b")


def as_openai(server, reasons):
    """Its reasoning models also refuse `max_tokens`, a temperature and to stop thinking."""
    known = {"model", "messages", "seed", "response_format", "max_completion_tokens"}
    known |= set() if reasons else {"max_tokens", "temperature", "logprobs", "top_logprobs"}

    def post(path, request):
        for key in sorted(request.keys() - known):
            if key in ("cache_prompt", "chat_template_kwargs"):
                return 400, {"error": {"message": f"Unrecognized request argument supplied: {key}", "param": None}}
            return 400, {"error": {"message": f"Unsupported parameter: '{key}'", "param": key}}
        if reasons and request["max_completion_tokens"] < 500:
            return 200, {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}
        return server.completion(ANSWER) if "response_format" in request else server.grade("")

    server.models, server.post = [{"id": "gpt", "created": 1, "owned_by": "system"}], post


def test_openai_gets_only_keys_that_it_knows(server, language_model, inputs_of):
    as_openai(server, reasons=False)
    assert language_model(server=server.address).predict(inputs_of("a")).failures == [None]
    assert len(server.requests) == 1
    with pytest.raises(InputError, match="answered 400"):
        language_model(server=server.address, request={"top_k": 1}).predict(inputs_of("a"))
    language_model(server=server.address, request={"seed": None}).predict(inputs_of("a"))
    assert "seed" not in server.requests[-1]


def test_a_model_that_always_thinks_gets_room_to_finish(server, language_model, inputs_of):
    as_openai(server, reasons=True)
    model = language_model(server=server.address, mode="json")
    assert model.predict(inputs_of("a")).logits.argmax() == 2
    server.requests.clear()
    assert (model.predict(inputs_of("b")).failures, len(server.requests)) == ([None], 1)
    server.post = lambda path, request: server.completion("<think>\n", {"<think>": 1})
    with pytest.raises(InputError, match=r"always thinks.*mode to json"):
        language_model(server=server.address).predict(inputs_of("a"))


def test_vllm_is_known_by_the_model_behind_its_name_and_not_by_its_clock(server, language_model, inputs_of, tmp_path):
    clock, card = count(), {"id": "triage", "owned_by": "vllm", "root": "/srv/models/Qwen3-8B/"}
    server.get = lambda path: (200, {"data": [card | {"created": next(clock)}]})
    (model := language_model(server=server.address)).save(tmp_path)
    assert reopened(model, tmp_path, server.address).predict(inputs_of("a")).failures == [None]
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}
    card["root"] = "Qwen/Qwen3-4B"
    with pytest.raises(InputError, match=r"calibrated on triage \(not reported, Qwen3-8B\)"):
        reopened(model, tmp_path, server.address)


def test_retry_after_is_honoured_unless_it_is_very_long(server, language_model, inputs_of):
    ready = []

    def reply(text):
        ready.append(time.monotonic() + 0.3)
        return server.grade(text) if time.monotonic() >= ready[0] else (429, {}, [("Retry-After", "0.3")])

    server.reply = reply
    assert language_model(server=server.address, retries=1).predict(inputs_of("a")).failures == [None]
    server.reply = lambda text: (429, {}, [("Retry-After", formatdate(time.time() + 3600, usegmt=True))])
    with pytest.raises(InputError, match="pause of 60 minutes"):
        language_model(server=server.address).predict(inputs_of("b"))
