"""The integer kernels, and packing, on small encoders with random weights."""

from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.slow  # Importing torch and transformers takes several seconds.
SIZES = {"vocab_size": 50, "hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2, "pad_token_id": 0}


@pytest.fixture
def two_threads():
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("architecture", "options", "packed"),
    [("bert", {}, True), ("distilbert", {}, True), ("roberta", {}, False), ("bert", {"is_decoder": True}, False)],
)
def test_a_record_in_a_pack_gets_the_vector_that_it_gets_alone(architecture, options, packed, two_threads):
    import torch
    from tokenizers import Tokenizer, models
    from transformers import AutoConfig, AutoModel

    from triage.predictors.neural.hardware import FastPath
    from triage.predictors.neural.network import Network
    from triage.predictors.neural.packing import is_packing

    torch.manual_seed(0)
    body = AutoModel.from_config(AutoConfig.for_model(architecture, **SIZES, **options, initializer_range=0.2)).eval()
    (tokenizer := Tokenizer(models.BPE())).enable_truncation(500)
    network, random = Network(body, tokenizer), np.random.default_rng(0)
    tokens = [random.integers(1, 50, length).tolist() for length in (1, 7, 500, 7, 300, 90, 2, 260)]
    plain = np.vstack([body(torch.tensor([row])).last_hidden_state.mean(dim=1).detach() for row in tokens])

    exact = FastPath.choose("float32", "cpu")
    assert is_packing(network.prepared(exact, {}).body) == packed
    assert network.prepared(exact, {}).vectors(tokens, exact) == pytest.approx(plain, abs=1e-4)
    assert not is_packing(body)

    integer = FastPath.choose("smooth_int8", "cpu")
    prepared = network.prepared(integer, network.input_statistics(tokens, integer))
    alone = np.vstack([prepared.vectors([row], integer) for row in tokens])
    assert np.array_equal(prepared.vectors(tokens, integer), alone)


@given(st.lists(st.integers(1, 600), max_size=40), st.integers(1, 1000))
def test_packs_hold_every_row_once_within_their_budget(lengths, most):
    from triage.predictors.neural.packing import packs

    found = list(packs(lengths, most))
    assert list(chain(*found)) == list(range(len(lengths)))
    assert all(len(rows) == 1 or 0 < sum(lengths[row] for row in rows) <= most for rows in found)


@pytest.mark.parametrize("largest", [63, 127])
def test_integer_products_are_exact_even_at_their_limits(largest):
    import torch

    from triage.predictors.neural.int8 import _float_product, _integer_product

    random = np.random.default_rng(0)
    weight = np.column_stack([random.integers(-largest, largest, (64, 30)), [[largest, -largest]] * 64])
    rows = np.vstack([random.integers(-254, 254, (9, 64)) / 2, np.full((1, 64), 127), np.full((1, 64), -127)])
    for product in (_integer_product, _float_product):
        found = product(torch.tensor(weight).float())(torch.tensor(rows).float())
        assert np.array_equal(found.numpy(), rows.round() @ weight)
