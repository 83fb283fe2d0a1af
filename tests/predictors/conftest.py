import pytest

from triage.predictors.neural.options import EmbeddingOptions
from triage.predictors.neural.pretrained import Pretrained


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps checkpoints and answers out of the developer's cache, and theirs out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRIAGE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shallow_encoder(tmp_path_factory):
    """The first of MiniLM's six layers. It knows its words, and is quick to fine-tune."""
    source, folder = Pretrained.find(EmbeddingOptions().model), tmp_path_factory.mktemp("encoder")
    source.load_model("AutoModel", num_hidden_layers=1).save_pretrained(folder)
    source.load("AutoTokenizer").save_pretrained(folder)
    return str(folder)
