"""Faults, the cache and the audit trail, against a mock server on loopback."""

import json
import subprocess
import sys
import threading
import time

import numpy as np
import polars as pl
import pytest

import triage
from triage import InputError
from triage.predictors.registry import for_refit
from triage.probability import softmax
from triage.severity import KNOWN_SCALES

RECORDS = [f"Crash {number}." for number in range(12)]
WITHOUT_TORCH = """
import sys

class Absent:
    def find_spec(self, name, path, target=None):
        if name in ("torch", "transformers", "huggingface_hub"):
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
from triage.cli import main
main()
"""


def test_answers_keep_their_records_order_while_requests_overlap(server, language_model, inputs_of):
    together = threading.Barrier(3, timeout=20)
    server.reply = lambda text: (together.wait(), server.grade(text))[1]
    prediction = language_model(server=server.address, concurrency=3).predict(inputs_of("a", "It rolled.", "c"))
    assert softmax(prediction.logits) * 0.9 == pytest.approx(np.array([[6, 2, 1], [1, 2, 6], [6, 2, 1]]) / 10)


def test_levels_that_share_a_first_letter_are_told_apart(server, language_model, inputs_of):
    server.reply = lambda text: server.completion("2", {"2": 0.5, "1": 0.3, "3": 0.2})
    prediction = language_model(KNOWN_SCALES["stats19"], server=server.address).predict(inputs_of("a"))
    assert softmax(prediction.logits[0]) == pytest.approx([0.3, 0.5, 0.2])


def test_a_json_answer_is_held_to_the_levels_of_the_scale(server, language_model, inputs_of):
    server.reply = lambda text: server.completion('{"severity": "A", "confidence": 0.6}')
    prediction = language_model(KNOWN_SCALES["kabco"], server=server.address, mode="json").predict(inputs_of("a"))
    assert softmax(prediction.logits[0]) == pytest.approx([0.1, 0.1, 0.1, 0.6, 0.1])
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["severity"]["enum"] == list("OCBAK")


def test_a_passing_fault_is_retried_and_a_lasting_one_defers_only_its_record(server, language_model, inputs_of):
    hiccups = [(429, {}), (503, {})]

    def reply(text):
        time.sleep(1.2 * ("slow" in text))
        if "flaky" in text and hiccups:
            return hiccups.pop()
        if "wordy" in text:
            return 400, {"error": "the request exceeds the available context size"}
        return (500, {}) if "cursed" in text else (200, b"<html>") if "garbled" in text else server.grade(text)

    server.reply = reply
    model = language_model(server=server.address, timeout=1, retries=2)
    prediction = model.predict(inputs_of("flaky", "cursed", "slow", "garbled", "wordy", "long " * 5000))
    assert prediction.failures == [
        *(None, "server error 500", "the server timed out", "unreadable answer", "prompt too long", "prompt too long")
    ]
    assert np.isnan(prediction.logits[1:]).all()
    assert len(server.requests) == 3 + 3 + 3 + 1 + 1
    server.reply = server.grade
    assert model.predict(inputs_of("cursed", "garbled")).failures == [None, None]


def test_a_server_that_goes_down_fails_the_job_and_no_call_is_repeated(server, language_model, inputs_of, cache):
    def reply(text):
        server.up = len(server.requests) < 5
        return server.grade(text)

    server.reply = reply
    with pytest.raises(InputError, match=r"127\.0\.0\.1.*does not answer"):
        language_model(server=server.address, concurrency=1).predict(inputs_of(*RECORDS))
    server.up, server.reply = True, server.grade
    prediction = language_model(server=server.address).predict(inputs_of(*RECORDS))
    assert (len(server.requests), prediction.counts["answers taken from the cache"]) == (len(RECORDS), 5)
    assert all(path.stat().st_mode & 0o077 == 0 for path in cache.rglob("*"))
    assert b"Crash" not in next(cache.rglob("*.sqlite")).read_bytes()


def test_other_weights_or_settings_are_asked_afresh(server, language_model, inputs_of):
    for options in [{}, {}, {"revision": "new"}, {"examples": 1}, {"request": {"top_k": 5}}, {"cache": False}]:
        language_model(server=server.address, **options).predict(inputs_of("a", "a"))
    server.models[0]["meta"]["size"] += 1
    language_model(server=server.address).predict(inputs_of("a"))
    assert len(server.requests) == 6


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((500, {}), "keeps failing"),
        ((401, {"error": "Crash 1."}), "TRIAGE_LLM_API_KEY"),
        ((307, {}), "answered 307"),
        ((200, {"choices": [{"message": {"content": "O"}}]}), "mode to json"),
    ],
)
def test_a_server_that_cannot_help_stops_the_job_early(server, language_model, inputs_of, reply, message):
    server.reply = lambda text: reply
    with pytest.raises(InputError, match=message) as error:
        language_model(server=server.address, retries=0, concurrency=1).predict(inputs_of(*RECORDS))
    assert len(server.requests) <= 5
    assert "Crash" not in str(error.value)


def test_a_model_that_the_server_lacks_is_refused(server, language_model):
    with pytest.raises(InputError, match='no model "gemma"'):
        language_model(server=server.address, model="gemma")


def test_a_proxy_in_the_environment_sees_no_narrative(server, language_model, inputs_of, monkeypatch):
    with type(server)() as proxy:  # It never accepts, so a request sent through it would time out.
        monkeypatch.setenv("http_proxy", proxy.address.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        assert language_model(server=server.address).predict(inputs_of("a")).failures == [None]


@pytest.mark.slow
def test_a_run_records_every_exchange_and_reaches_its_server_only_when_told_again(server, quick_run, crashes):
    server.reply = lambda text: server.completion("Hmm", {"Hmm": 1}) if len(text) % 5 == 0 else server.grade(text)
    run = quick_run(
        crashes[:400], predictors=["early_fusion", "llm"], settings=["masked"], models__llm__server=server.address
    )
    rows = run.predictions.filter(predictor="llm")
    exchanges = [json.loads(line) for line in (run.path / "prompts.jsonl").read_text().splitlines()]
    assert sorted(exchange["record_id"] for exchange in exchanges) == sorted(rows["record_id"])
    assert {json.dumps(e["messages"]) for e in exchanges} == {json.dumps(r["messages"]) for r in server.requests}
    failed = rows.filter(pl.col("failure").is_not_null())
    assert failed["deferred"].all()
    assert run.results.filter(predictor="llm")["failures"].min() == len(failed.filter(part="test")) > 0
    for name in ("manifest.json", "prompts.jsonl", "run.log"):
        assert not any(text in (run.path / name).read_text() for text in ("127.0.0.1", "/srv/models"))

    with pytest.raises(InputError, match=r'trust=\["http'):
        triage.load(run.path).score(crashes[:3])
    with pytest.raises(InputError, match="--trust http"):
        for_refit(run.plan, {"narrative"}, (), run.folder.manifest.models)
    assert (
        for_refit(run.plan, {"narrative"}, [server.address], run.folder.manifest.models).models["llm"]["server"]
        == server.address
    )
    assert triage.load(run.path, trust=[server.address]).score(crashes[:3]).equals(run.score(crashes[:3]))
    server.models[0]["id"] = "another"
    with pytest.raises(InputError, match=r"calibrated on mock\.gguf"):
        triage.load(run.path, trust=[server.address]).score(crashes[:3])


@pytest.mark.slow
def test_the_server_back_end_needs_no_torch_and_a_model_that_never_answers_defers_all(server, crashes, tmp_path):
    server.reply = lambda text: server.completion("I would rather not say.")
    crashes[:300].write_csv(tmp_path / "crashes.csv")
    command = [sys.executable, "-c", WITHOUT_TORCH, "run", "demo", "--data", "crashes.csv", "--out", "run"]
    command += ["--set", "predictors=[llm]", "--set", "settings=[masked]", "--set", "tracking.enabled=false"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, '"neural" extra' in done.stderr) == (2, True), done.stderr
    command += ["--set", f"models.llm={{server: '{server.address}', mode: json}}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert triage.load(tmp_path / "run").predictions["deferred"].all()


@pytest.mark.slow
@pytest.mark.parametrize("config", ["gemma", "qwen", "paper_tables"])
def test_the_shipped_configs_run_on_a_users_table(server, shallow_encoder, crashes, tmp_path, config):
    server.models = [{"id": "gemma3:4b"}, {"id": "qwen2.5:7b"}]
    small = {"model": shallow_encoder, "epochs": 1, "layers": 1}
    overrides = {
        f"models.{name}.server": server.address for name in ("gemma", "qwen") if config in (name, "paper_tables")
    }
    overrides |= {"models.distilbert": small, "models.catboost.iterations": 20, "tracking.enabled": False}
    run = triage.run(
        config, data=crashes[:250], target="severity", text="narrative", out=tmp_path / "run", overrides=overrides
    )
    assert set(run.results["predictor"]) >= set(run.plan.predictors)
    assert {"accuracy_vs_reference", "accuracy_vs_full", "cost_dear", "n_KA_as_O"} <= set(run.results.columns)
