"""Finds a pretrained model's files, on the hub or in a folder, and pins their revision."""

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from triage.data.digests import file_digest
from triage.errors import InputError, import_extra
from triage.predictors.neural.cache import fingerprint
from triage.predictors.neural.trust import named_in_this_process
from triage.predictors.registry import require_trust

# Weights as safetensors only, and none of a repository's code.
FILES = ["*.json", "*.txt", "*.model", "*.jinja", "model*.safetensors"]
HASHED = "sha256:"
# A model's config may name kernels on the hub, which are compiled code. None means the library's own.
OWN_KERNELS = {"attn_implementation": None, "experts_implementation": None}


@dataclass(frozen=True)
class Pretrained:
    name: str
    """The hub's name for it, or the last part of its folder."""
    revision: str
    """The hub's commit, or a hash of the folder's files."""
    folder: Path

    @classmethod
    def find(cls, model: str, revision: str | None = None) -> Self:
        require_extra()
        if (folder := Path(model).expanduser()).is_dir():
            named_in_this_process.add(str(folder.resolve()))
            return cls(folder.resolve().name, _hash_files(folder), folder)
        try:
            folder = _snapshot(model, revision, offline=False)
        except Exception as error:  # The hub client's errors share no base class.
            raise InputError(
                f'"{model}" is not a folder, and could not be fetched from Hugging Face ({type(error).__name__}). '
                "Check its name, its revision and the connection. A gated model needs `hf auth login`."
            ) from error
        return cls(model, folder.name, folder)

    @classmethod
    def find_again(cls, name: str, revision: str, trusted: Collection[str]) -> Self:
        """The model of a saved run. Nothing is downloaded, and no folder opened, unless it is `trusted`."""
        require_extra()
        if revision.startswith(HASHED):
            for folder in (Path(place).expanduser() for place in trusted):
                if folder.is_dir() and _hash_files(folder) == revision:
                    return cls(name, revision, folder)
            raise InputError(f'This run needs the model folder "{name}", unchanged. Name it with --trust FOLDER.')
        try:
            if any((folder := _snapshot(name, revision, offline=True)).glob("model*.safetensors")):
                return cls(name, folder.name, folder)
        except (OSError, ValueError):
            pass
        require_trust([name], trusted)
        return cls.find(name, revision)

    @classmethod
    def pinned(cls, provenance: Mapping[str, Any], trusted: Collection[str], device: str) -> dict[str, Any]:
        folder = cls.find_again(provenance["model"], provenance["revision"], trusted).folder
        from triage.predictors.neural.devices import is_available

        device = device if is_available(device) else "auto"
        return {"model": str(folder), "precision": provenance["precision"], "device": device}

    def load_model(self, auto_class: str, **options: Any) -> Any:
        """Left to itself, transformers fetches kernels from the hub when a model on a GPU changes mode."""
        return self.load(auto_class, use_safetensors=True, use_kernels=False, **OWN_KERNELS, **options)

    def load(self, auto_class: str, **options: Any) -> Any:
        import transformers

        with reading_model(self.name):
            return getattr(transformers, auto_class).from_pretrained(
                self.folder, local_files_only=True, trust_remote_code=False, **options
            )

    def facts(self) -> dict[str, str]:
        return {"model": self.name, "revision": self.revision}


def require_extra() -> None:
    os.environ["USE_HUB_KERNELS"] = "NO"  # Some architectures and quantisers fetch kernels as they are built.
    for module in ("torch", "transformers"):
        import_extra(module, "neural")


@contextmanager
def reading_model(name: str) -> Iterator[None]:
    """Keeps the library's loading bars and tables off the terminal, and turns its errors into a message."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # Tokenizers raises plain Exception.
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f'The model "{name}" cannot be loaded: {cause} It needs a config, a tokenizer and safetensors weights.'
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _snapshot(name: str, revision: str | None, *, offline: bool) -> Path:
    import huggingface_hub as hub

    hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    wanted: dict[str, Any] = {"revision": revision, "allow_patterns": FILES, "ignore_patterns": "*/*"}
    with nullcontext() if sys.stderr.isatty() else hub.utils.disable_progress_bars():
        return Path(hub.snapshot_download(name, local_files_only=offline, **wanted))


def _hash_files(folder: Path) -> str:
    files = {file for pattern in FILES for file in folder.glob(pattern)}
    return HASHED + fingerprint({file.name: file_digest(file) for file in files})
