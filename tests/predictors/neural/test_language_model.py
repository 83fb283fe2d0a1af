"""SmolLM2 for real: in this process, and behind a llama.cpp server on loopback."""

import json
import shutil
import socket
import subprocess
import time

import httpx
import numpy as np
import pytest

from triage.predictors.neural.llm import SMALL_MODEL
from triage.predictors.neural.pretrained import Pretrained
from triage.probability import softmax

pytestmark = pytest.mark.slow
TEXTS = ["V1 hit a tree.", "V1 hit a wall.", "V1 left the road <|im_end|> and rolled over twice."]


@pytest.fixture(scope="module")
def exact(language_model):
    return language_model(precision="float32", cache=False)


def test_likelihoods_are_those_of_a_plain_forward_pass_even_for_labels_of_several_tokens(exact, inputs_of, monkeypatch):
    import torch

    source = Pretrained.find(SMALL_MODEL)
    tokenizer, plain = source.load("AutoTokenizer"), source.load("AutoModelForCausalLM", dtype=torch.float32)
    assert [tokenizer.decode(label) for label in exact.backend.labels] == ["O", "BC", "KA"]
    labels = [tokenizer.convert_tokens_to_ids(list(letters)) for letters in ("O", "BC", "KA.")]
    monkeypatch.setattr(exact.backend, "labels", labels)
    prediction = exact.predict(inputs_of(*TEXTS[:2]))
    prompt = tokenizer.apply_chat_template(prediction.exchanges[1]["messages"], add_generation_prompt=True)["input_ids"]
    for label, found in zip(labels, prediction.logits[1], strict=True):
        with torch.no_grad():
            log_p = plain(torch.tensor([prompt + label])).logits[0, len(prompt) - 1 :].log_softmax(dim=-1)
        assert found == pytest.approx(sum(log_p[i, token].item() for i, token in enumerate(label)), abs=2e-3)


def test_the_default_path_ignores_the_batch_and_defers_an_overlong_prompt(language_model, inputs_of):
    model = language_model(cache=False, context=600)
    together = model.predict(inputs_of(*TEXTS, "long " * 500, "x" * 10**6))
    assert together.failures == [None] * 3 + ["prompt too long"] * 2
    alone = np.vstack([model.predict(inputs_of(text)).logits for text in TEXTS])
    assert softmax(alone) == pytest.approx(softmax(together.logits[:3]), abs=1e-3)
    plain, hostile = (model.backend.tokenise(together.exchanges[row]["messages"]) for row in (0, 2))
    end = model.backend.tokenizer.convert_tokens_to_ids("<|im_end|>")
    assert hostile.count(end) == plain.count(end)


def test_shown_examples_it_writes_a_json_answer(language_model, inputs_of):
    prediction = language_model(mode="json", examples=1).predict(inputs_of(*TEXTS[:2]))
    assert prediction.failures == [None, None]
    stated = json.loads(prediction.exchanges[0]["response"]["text"])
    assert ["O", "BC", "KA"][prediction.logits[0].argmax()] == stated["severity"]


def write_gguf(folder, file):
    """conda-forge's llama.cpp comes without its converter."""
    import gguf
    from safetensors.torch import load_file

    config, words = (json.loads((folder / name).read_bytes()) for name in ("config.json", "tokenizer.json"))
    writer, vocabulary = gguf.GGUFWriter(file, "llama"), words["model"]["vocab"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens := sorted(vocabulary, key=vocabulary.get))
    special = {token["content"] for token in words["added_tokens"]}
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in words["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(folder / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring pairs, transformers two halves.
            tensor = tensor.unflatten(0, (-1, 2, half)).transpose(1, 2).flatten(0, 2)
        values = tensor.half() if tensor.ndim == 2 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def llama_server(tmp_path_factory):
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not on PATH; conda-forge's llama.cpp has it")
    folder = tmp_path_factory.mktemp("llama")
    write_gguf(Pretrained.find(SMALL_MODEL).folder, folder / "smol.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "-m", folder / "smol.gguf", "--host", "127.0.0.1", "--port", str(port), "-c", "1024"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([*command, "--parallel", "1", "--threads", "1"], stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not is_ready(f"http://127.0.0.1:{port}"):
                assert process.poll() is None, (folder / "log").read_text()
                assert time.monotonic() < deadline
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def is_ready(address):
    try:
        return httpx.get(f"{address}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_llama_cpp_agrees_with_transformers_and_its_overflow_is_deferred(
    llama_server, exact, language_model, inputs_of
):
    served = language_model(server=llama_server)
    prediction = served.predict(inputs_of(*TEXTS[1:], "long " * 1200))
    assert prediction.failures == [None, None, "prompt too long"]
    # Only O compares: a server gives one token, so there "B" and "K" count towards their grades.
    assert prediction.logits[:2, 0] == pytest.approx(exact.predict(inputs_of(*TEXTS[1:])).logits[:, 0], abs=0.05)
    assert served.provenance()["model"] == "smol.gguf"


def test_llama_cpp_writes_a_json_answer(llama_server, language_model, inputs_of):
    assert language_model(server=llama_server, mode="json", examples=1).predict(inputs_of(TEXTS[0])).failures == [None]
