import json
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from triage.errors import InputError
from triage.review.access import Person
from triage.review.dispatcher import Dispatcher
from triage.review.server import USUAL_PORT, application
from triage.web.listening import listen

ORIGIN = "http://127.0.0.1:8642"
TOKEN = {"Authorization": "Bearer secret"}
ROUTES = [("GET", "/"), ("POST", "/api/next"), ("POST", "/api/answer"), ("POST", "/api/undo"), ("GET", "/docs")]


@pytest.fixture
def client(queue_of):
    queue = queue_of(2)
    client = TestClient(application(Dispatcher(queue), {"secret": Person("ana")}, [ORIGIN]), ORIGIN)
    client.queue = queue
    assert client.post("/api/next", headers=TOKEN | {"Origin": ORIGIN}).json()["record"]["narrative"] == "Story of r0."
    return client


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": "Bearer secre"}, 401),
        ({"Authorization": "Bearer é".encode()}, 401),
        (TOKEN | {"Origin": "https://elsewhere.example"}, 403),
        (TOKEN | {"Origin": "http://127.0.0.1:8643"}, 403),
        (TOKEN | {"Origin": "null"}, 403),
        (TOKEN | {"Host": "elsewhere.example:8642"}, 403),
    ],
)
def test_requests_without_a_token_or_from_elsewhere_get_nothing(client, headers, status):
    for method, path in [*ROUTES, ("OPTIONS", "/api/next")]:
        response = client.request(method, path, headers=headers, json={"item": 0, "grade": "O"})
        assert (response.status_code, list(response.json())) == (status, ["error"])
        assert "access-control-allow-origin" not in response.headers
    assert client.queue.head.number == 0


def test_a_link_opens_the_page_alone_which_may_reach_nothing_else(client):
    page = client.get("/?token=secret")
    assert page.status_code == 200
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert page.headers["cache-control"] == "no-store"
    assert client.post("/api/next?token=secret").status_code == 401


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (json.dumps({"item": 0, "grade": "O", "note": "x" * 40_000}), 413),
        (iter([b"{}"]), 413),
        (json.dumps({"item": 0, "grade": "O", "note": "x" * 2_001}), 422),
        (json.dumps({"item": 10**30, "grade": "O"}), 422),
        (json.dumps({"item": 0, "grade": "O", "note": "\ud800"}), 422),
        ("not JSON", 422),
        (json.dumps({"item": 0, "grade": "X"}), 409),
        (json.dumps({"item": 99, "grade": "O"}), 409),
    ],
    ids=range(8),
)
def test_oversized_and_malformed_answers_are_refused(client, content, status):
    response = client.post("/api/answer", headers=TOKEN | {"Content-Type": "application/json"}, content=content)
    assert (response.status_code, client.queue.head.number) == (status, 0)


def test_it_listens_on_loopback_and_answers_to_a_named_proxy():
    listener, origins = listen("127.0.0.1", 0, "https://Review.example.org/", USUAL_PORT)
    with listener:
        port = listener.getsockname()[1]
        assert origins == ["https://review.example.org", f"http://127.0.0.1:{port}", f"http://localhost:{port}"]
        with pytest.raises(InputError, match="another --port"):
            listen("127.0.0.1", port, None, USUAL_PORT)
    with pytest.raises(InputError, match="unencrypted"):
        listen("0.0.0.0", 0, None, USUAL_PORT)
    with pytest.raises(InputError, match="https"):
        listen("127.0.0.1", 0, "http://review.example.org", USUAL_PORT)


@pytest.mark.slow
def test_a_killed_server_loses_and_duplicates_no_acknowledged_review():
    script = Path(__file__).parents[2] / "experiments/review_load.py"
    found = json.loads(subprocess.check_output([sys.executable, script, "--records=1000", "--answers=30"]))
    assert found["clients interrupted"] > 0
    assert [found[name] for name in ("acknowledged", "lost", "duplicated", "served too often")] == [600, 0, 0, 0]
