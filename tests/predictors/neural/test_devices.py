"""What can be shown of GPUs without one."""

import json

import pytest

from triage import InputError
from triage.predictors.neural.encoder import Encoder, EncoderOptions
from triage.predictors.neural.pretrained import Pretrained

pytestmark = pytest.mark.slow


@pytest.fixture
def tiny(tmp_path):
    """An encoder of one small layer, whose config asks for a kernel from the hub."""
    from transformers import BertConfig, BertModel, BertTokenizer

    sizes = {"vocab_size": 5, "hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(**sizes, num_hidden_layers=1)).save_pretrained(folder := tmp_path / "tiny")
    BertTokenizer().save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"attn_implementation": "someone/attention"}))
    return str(folder)


def test_no_kernel_is_fetched_from_the_hub_to_load_train_or_score(tiny, training, monkeypatch, tmp_path):
    def fetch(*arguments, **keywords):
        pytest.fail("transformers went to the hub for a kernel")

    monkeypatch.setattr("transformers.modeling_utils.lazy_import_flash_attention", fetch)
    monkeypatch.setattr("transformers.modeling_utils.kernelize", fetch)
    (encoder := Encoder(EncoderOptions(model=tiny, epochs=1))).fit(training)
    encoder.save(tmp_path)
    Encoder(EncoderOptions()).load(tmp_path)
    monkeypatch.setattr("os.environ", {})
    assert not Pretrained("tiny", "", tmp_path / "tiny").load_model("AutoModel").use_kernels


@pytest.mark.parametrize(
    ("gpus", "wanted", "expected"),
    [
        ({"cuda"}, "auto", ("bfloat16", "cuda", "cuda")),
        ({"mps"}, "mps", ("float32", "mps", "mps")),
        ({"mps"}, "auto", "cpu"),
        ({"cuda"}, "cpu", "cpu"),
    ],
)
def test_the_device_is_the_one_asked_for(monkeypatch, gpus, wanted, expected):
    from triage.predictors.neural.hardware import FastPath

    monkeypatch.setattr("torch.cuda.is_available", lambda: "cuda" in gpus)
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda **_: True)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: "mps" in gpus)
    path = FastPath.choose(device=wanted)
    assert expected in (path.device, (path.precision, path.kernels, path.device))


def test_a_missing_gpu_stops_a_new_run_but_not_a_saved_one(monkeypatch):
    from triage.predictors.neural.hardware import FastPath

    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(InputError, match="finds no such GPU"):
        FastPath.choose(device="cuda")
    assert FastPath.resume("bfloat16", "cuda", "cuda").device == "cpu"


@pytest.mark.parametrize("fault", ["cuda", "mps", "cpu"])
def test_running_out_of_memory_is_a_message(tiny, training, monkeypatch, fault):
    import torch

    def exhaust(*arguments):
        if fault == "cpu":
            torch.empty(2**60)
        raise torch.OutOfMemoryError() if fault == "cuda" else RuntimeError("MPS backend out of memory")

    monkeypatch.setattr("triage.predictors.neural.network.Network.pool", exhaust)
    with pytest.raises(InputError, match=r"ran out of memory.*device: cpu"):
        Encoder(EncoderOptions(model=tiny)).fit(training)


def test_a_gpu_trains_with_deterministic_kernels_and_the_callers_settings_come_back(monkeypatch):
    import torch

    from triage.predictors.neural.devices import reproducible

    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    state = torch.get_rng_state()
    with reproducible("cuda", 1):
        assert torch.are_deterministic_algorithms_enabled()
        assert not torch.is_deterministic_algorithms_warn_only_enabled()
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.equal(torch.get_rng_state(), state)
