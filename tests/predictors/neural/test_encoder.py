import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage import InputError
from triage.predictors.neural.encoder import Embedding, EmbeddingOptions, Encoder, EncoderOptions
from triage.predictors.neural.pretrained import Pretrained
from triage.probability import softmax

pytestmark = pytest.mark.slow
SMALL = {"model": EmbeddingOptions().model, "layers": 1, "batch_size": 8, "learning_rate": 5e-4}


def tuned(training, **options):
    (encoder := Encoder(EncoderOptions(**options))).fit(training)
    return encoder


@pytest.fixture(scope="module")
def distilbert(training):
    return tuned(training, epochs=10, batch_size=8, max_tokens=64, layers=1, learning_rate=2e-4)


def test_distilbert_learns_and_its_revision_and_path_are_recorded(distilbert, training):
    assert (distilbert.predict(training.validation.inputs).logits.argmax(axis=1) == training.validation.truth).all()
    facts = distilbert.provenance()
    assert (facts["model"], len(facts["revision"])) == ("distilbert/distilbert-base-uncased", 40)
    assert facts["kernels"] != "emulated"


def test_int8_is_the_default_only_for_a_model_that_it_does_not_harm(training, monkeypatch, tmp_path):
    monkeypatch.setattr("triage.predictors.neural.hardware.is_x86", lambda: True)
    (fast := tuned(training, **SMALL, epochs=1, device="cpu")).save(tmp_path)
    assert fast.provenance()["precision"] == "smooth_int8"
    (again := Encoder(EncoderOptions(device="cpu"))).load(tmp_path)
    inputs = training.validation.inputs
    assert np.array_equal(again.predict(inputs).logits, fast.predict(inputs).logits)
    monkeypatch.setattr("triage.predictors.neural.int8.LARGEST", 1)
    monkeypatch.setattr("triage.predictors.neural.encoder.MOST_ADDED_LOG_LOSS", 1e-6)
    assert tuned(training, **SMALL, epochs=1, device="cpu").provenance()["precision"] in ("float32", "bfloat16")


def test_special_tokens_are_text_and_truncation_is_counted(distilbert, inputs_of):
    (tokens,), _ = distilbert.network.tokenise(["a [SEP] [MASK] [PAD] [CLS] [MASK_SEVERITY]"])
    assert [token for token in tokens if token < 104] == [101, 103, 102]  # Opening, our mask alone, closing.
    assert distilbert.predict(inputs_of("short", "long " * 63, "x" * 10**6)).counts == {"narratives truncated": 2}


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8", "smooth_int8"])
def test_each_path_ignores_the_batch_and_keeps_its_precision_on_other_hardware(
    precision, training, inputs_of, tmp_path, monkeypatch, caplog
):
    (model := Embedding(EmbeddingOptions(precision=precision))).fit(training)
    texts = training.train.inputs.narrative.shuffle(seed=0).to_list()
    together = softmax(model.predict(inputs_of(*texts)).logits)
    alone = np.vstack([softmax(model.predict(inputs_of(text)).logits) for text in texts])
    assert alone == pytest.approx(together, abs=1e-3)

    model.save(tmp_path)
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"architecture": "other"})
    with caplog.at_level(logging.WARNING):
        (moved := Embedding(EmbeddingOptions())).load(tmp_path)
    assert moved.path.precision == precision
    assert ("keeps that precision" in caplog.text) == (moved.path != model.path)
    assert softmax(moved.predict(inputs_of(*texts)).logits) == pytest.approx(together, abs=0.02)


def test_vectors_are_those_of_plain_transformers(training):
    (model := Embedding(EmbeddingOptions(precision="float32"))).fit(training)
    source, text = Pretrained.find(model.options.model), "V1 rolled over."
    states = source.load("AutoModel")(**source.load("AutoTokenizer")(text, return_tensors="pt")).last_hidden_state
    found = model.prepared.vectors(model.network.tokenise([text])[0], model.path)
    assert found == pytest.approx(states.mean(dim=1).detach().numpy(), abs=1e-4)


def test_an_interrupted_job_resumes_to_the_same_weights(training, monkeypatch, cache):
    from triage.predictors.neural.tuning import Tuning

    steps, learn = [], Tuning._learn

    def learn_until_stopped(self, rows):
        steps.append(self.step)
        if len(steps) == 5:
            raise KeyboardInterrupt
        learn(self, rows)

    monkeypatch.setattr(Tuning, "_learn", learn_until_stopped)
    monkeypatch.setattr("triage.predictors.neural.tuning.CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        tuned(training, **SMALL, epochs=2)
    resumed = tuned(training, **SMALL, epochs=2)
    assert steps == [0, 1, 2, 3, 4, 4, 5]
    assert all(path.stat().st_mode & 0o077 == 0 for path in cache.rglob("*"))
    assert np.array_equal(tuned(training, **SMALL, epochs=2).head, resumed.head)
    assert len(steps) == 7
    assert tuned(training, **SMALL, epochs=2, resume=False).head == pytest.approx(resumed.head, abs=1e-7)


def test_training_stops_early_and_keeps_its_best_epoch(training):
    misleading = replace(training.validation, truth=(training.validation.truth + 1) % 3)
    encoder = tuned(replace(training, validation=misleading), **SMALL, epochs=9)
    first, second = encoder.provenance()["validation_log_loss"]
    kept = -np.log(softmax(encoder.predict(misleading.inputs).logits)[np.arange(6), misleading.truth]).mean()
    assert abs(kept - first) < abs(kept - second)


@given(st.lists(st.integers(1, 500), min_size=1, max_size=200), st.integers(1, 9))
def test_an_epoch_holds_every_row_once(lengths, size):
    from triage.predictors.neural.tuning import epoch

    batches = epoch(np.array(lengths), size, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert len(batches) == -(-len(lengths) // size)


@given(st.lists(st.integers(1, 500), min_size=1, max_size=40), st.integers(1, 2000))
def test_a_batchs_pieces_hold_every_row_once_within_their_budget(lengths, most):
    from triage.predictors.neural.tuning import pieces

    found = list(pieces(np.arange(len(lengths)), lengths, most))
    assert sorted(np.concatenate(found)) == list(range(len(lengths)))
    assert all(len(piece) == 1 or len(piece) * max(lengths[row] for row in piece) <= most for piece in found)


def test_a_folder_without_safetensors_is_refused(training, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "distilbert"}))
    (tmp_path / "pytorch_model.bin").write_bytes(b"a pickle")
    with pytest.raises(InputError, match="safetensors"):
        tuned(training, model=str(tmp_path))


def test_a_saved_run_opens_a_folder_or_downloads_only_what_the_caller_names(tmp_path):
    cached = Pretrained.find(SMALL["model"])
    assert Pretrained.find_again(cached.name, cached.revision, ()) == cached
    with pytest.raises(InputError, match=f"--trust {cached.name}"):
        Pretrained.find_again(cached.name, "0" * 40, ())
    (tmp_path / "config.json").write_text("{}")
    own = Pretrained.find(str(tmp_path))
    assert Pretrained.find_again(own.name, own.revision, [str(tmp_path)]) == own
    with pytest.raises(InputError, match="--trust FOLDER"):
        Pretrained.find_again(str(tmp_path), own.revision, ())
    (tmp_path / "config.json").write_text("{ }")
    with pytest.raises(InputError, match="unchanged"):
        Pretrained.find_again(own.name, own.revision, [str(tmp_path)])
