import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pytest

from triage.predictors.neural.llm import LanguageModel, LanguageModelOptions
from triage.predictors.protocol import Examples, Inputs, Training
from triage.severity import DEFAULT_SCALE

STORIES = [
    "V1 backed slowly into a parked car in a car park.",
    "V1 struck the rear of V2 at a red light, and its driver complained of neck pain.",
    "V1 left the highway at speed, struck a tree and rolled over. The unbelted driver was ejected.",
]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIAGE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def inputs_of():
    def build(*narratives):
        ids = pl.Series([f"r{row}" for row in range(len(narratives))])
        return Inputs(ids, pl.DataFrame({"speed_limit": [55.0] * len(ids)}), pl.Series(narratives))

    return build


@pytest.fixture(scope="session")
def training(inputs_of):
    def examples(rows):
        inputs = inputs_of(*(f"{STORIES[row % 3]} It was day {row}.{' Dry.' * (row % 4)}" for row in rows))
        return Examples(inputs, np.array(rows) % 3, np.ones(len(rows)))

    return Training(examples(range(24)), examples(range(24, 30)))


@pytest.fixture(scope="session")
def language_model(training):
    def fit(scale=DEFAULT_SCALE, **options):
        model = LanguageModel(LanguageModelOptions(**options))
        model.scale = scale
        model.fit(training)
        return model

    return fit


class MockServer(ThreadingHTTPServer):
    """`reply` takes the last message and gives a status, a body and perhaps headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = [{"id": "/srv/models/mock.gguf", "meta": {"n_params": 7, "size": 9}}]
        self.requests, self.up, self.reply = [], True, self.grade

    def get(self, path):
        return (200, {"data": self.models}) if path == "/v1/models" else (404, b"404 page not found")

    def post(self, path, request):
        return self.reply(request["messages"][-1]["content"])

    def grade(self, text):
        severe = 0.6 if "roll" in text.partition("Narrative:")[2] else 0.1
        return self.completion("O", {"KA": severe, "O": 0.7 - severe, "BC": 0.2})

    @staticmethod
    def completion(content, top=None):
        listed = [{"token": token, "logprob": math.log(p)} for token, p in (top or {}).items()]
        logprobs = top and {"content": [{"token": content, "top_logprobs": listed}]}
        return 200, {
            "model": "/srv/models/mock.gguf",
            "choices": [{"message": {"content": content}, "logprobs": logprobs}],
        }

    def handle_error(self, request, client_address):
        """A client that has timed out hangs up."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.up:
            self.send(*self.server.get(self.path))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.up:
            self.server.requests.append(request)
            self.send(*self.server.post(self.path, request))

    def send(self, status, body, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("triage.predictors.neural.server.FIRST_PAUSE_SECONDS", 0.001)
    with MockServer() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()
