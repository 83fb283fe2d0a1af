import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from starlette.testclient import TestClient

from triage.config import ReadOptions
from triage.data.demo import demo_cohort
from triage.serving.job import without_values, work
from triage.serving.jobs import Jobs
from triage.serving.months import MAX_FILE_BYTES, Months
from triage.serving.requests import parse_request
from triage.serving.scoring import ScoringService
from triage.serving.server import Server
from triage.serving.tokens import Tokens

pytestmark = pytest.mark.slow
ORIGIN, MARKER = "http://127.0.0.1:8643", "Zebulon"
TOKENS = Tokens()
ANALYST, SYSTEM = ({"Authorization": f"Bearer {token}"} for token in (TOKENS.analyst, TOKENS.scoring))


@pytest.fixture
def service(small_run, tmp_path):
    return ScoringService(small_run, small_run.point(0.8), tmp_path / "decisions", ReadOptions())


@pytest.fixture
def client(service, tmp_path, monkeypatch):
    """Jobs are done at once, in this process."""
    monkeypatch.setattr(Jobs, "start", lambda _, month: work(month))
    months = Months(tmp_path / "months")
    return TestClient(Server(service, months, Jobs(months, {}), TOKENS, [ORIGIN]), ORIGIN, headers=ANALYST)


@pytest.fixture
def records():
    table = demo_cohort(seed=4, records=200)
    named = pl.format(f"{MARKER} {{}}", pl.int_range(200) % 20)
    return table.with_columns(narrative=pl.col("narrative") + f" {MARKER} drove.", driver_name=named)


def add_month(client, content, name="crashes.csv"):
    number = client.post("/api/months", json={"name": "March"}).json()["number"]
    client.put(f"/api/months/{number}/files/{name}", content=content).raise_for_status()
    client.post(f"/api/months/{number}/start", json={}).raise_for_status()
    return client.get("/api/months").json()[-1]


def test_http_gives_and_logs_what_score_gives(client, small_run, records, tmp_path):
    expected, rows = small_run.score(records, coverage=0.8), records.to_dicts()
    reply = client.post("/score", json={"records": rows}, headers=SYSTEM).json()
    assert_frame_equal(pl.DataFrame(reply["grades"], expected.schema), expected)
    assert client.post("/score", json=rows[7]).json()["grades"] == [reply["grades"][7]]
    (log,) = (tmp_path / "decisions").iterdir()
    logged = pl.read_ndjson(log, infer_schema_length=None)
    assert logged["run"].to_list() == [reply["run"]] * 201 and reply["run"] == small_run.digest
    assert logged["decision"][:200].equals(expected["decision"]) and MARKER not in log.read_text()


def test_requests_that_are_scored_together_get_what_each_would_alone(service, records):
    rows = records.head(12).to_dicts()
    rows[2]["speed_limit"], rows[3]["crash_id"], rows[4]["driver_age"] = "fast", None, None
    del rows[5]["light"]
    requests = [parse_request(json.dumps(row).encode()) for row in rows]
    for together, request in zip(service.grade_all(requests), requests, strict=True):
        (alone,) = service.grade_all([request])
        assert str(together) == str(alone) if request is requests[5] else together.grades == alone.grades


@pytest.mark.parametrize(
    "body", ["", "[]", "{}", "3", '{"a": [1]}', '{"records": [{}]}', '{"a": NaN}', "[" * 5000, '{"a": 1}']
)
def test_a_malformed_request_is_told_what_to_send(client, body):
    reply = client.post("/score", content=body)
    assert (reply.status_code, list(reply.json())) == (422, ["error"])


def test_each_token_opens_only_its_own_routes_and_limits_are_kept(client, records, tmp_path):
    month = add_month(client, records.write_csv())
    client.post("/api/months/1/grades/team", json={"reviewers": ["ana"]})
    link = client.get("/api/months").json()[0]["queues"]["grades"]["links"][0]["link"]
    reviewer = {"Authorization": f"Bearer {link.partition('token=')[2]}"}
    assert client.post("/review/1/grades/api/next", headers=reviewer).json()["record"]
    for headers, path in [
        (SYSTEM, "/api/months"),
        (reviewer, "/api/months/1/suspects"),
        (reviewer, "/review/1/suspects/"),
    ]:
        assert client.get(path, headers=headers).status_code == 401
    assert client.post("/score", json={}, headers=reviewer).status_code == 401
    assert client.get("/api/months", headers={"Origin": "https://elsewhere.example"}).status_code == 403

    files = f"/api/months/{client.post('/api/months', json={'name': 'April'}).json()['number']}/files"
    assert client.put(f"{files}/a.csv", headers={"Content-Length": str(MAX_FILE_BYTES + 1)}).status_code == 413
    for name in ("..%5Cup.csv", ".hidden.csv", "nul.csv", "report.pdf"):
        assert client.put(f"{files}/{name}", content="a").status_code == 422
    assert client.put(f"/api/months/{month['number']}/files/more.csv", content="a").status_code == 422
    assert not list((tmp_path / "months/2/input").iterdir())


def test_no_page_shows_a_narrative_or_a_name(client, records, caplog):
    month = add_month(client, records.write_csv())
    assert month["state"] == "done" and "light" in month["count_by"] and "driver_name" not in month["count_by"]
    assert client.get("/api/months/1/counts?by=driver_name").status_code == 422
    assert add_month(client, records.reverse().write_csv(include_header=False))["state"] == "failed"
    for text in (client.get("/api/months").text, client.get("/history/").raise_for_status().text, caplog.text):
        assert MARKER.lower() not in text.lower()


def test_a_damaged_month_is_named_and_hides_no_other(client, records, tmp_path):
    add_month(client, records.drop("severity").write_csv())
    client.post("/api/months", json={"name": "April"})
    (tmp_path / "months/1/grades.csv.review/queue.sqlite").write_bytes(b"not a database" * 100)
    assert [month["state"] for month in client.get("/api/months").json()] == ["damaged", "uploading"]


def test_the_analyst_can_answer_the_file_check(client, records):
    month = add_month(client, records.with_columns((pl.col("speed_limit") * 1.609).round()).write_csv())
    assert (month["state"], month["unlike"]) == ("failed", ["speed_limit"]) and "--lost" not in month["error"]
    client.post("/api/months/1/start", json={"lost": ["speed_limit"]})
    assert client.get("/api/months").json()[0]["records"] == 200
    assert client.delete("/api/months/1").is_success and client.get("/api/months").json() == []


def test_an_error_keeps_the_names_of_columns_and_loses_every_value(tmp_path):
    message = f'a.csv, column "severity": 3 rows hold "{MARKER} "Z" Roe". Map it. Choose from: {MARKER}.'
    assert without_values(message, ["severity"], tmp_path) == 'a.csv, column "severity": 3 rows hold (a value). Map it.'
