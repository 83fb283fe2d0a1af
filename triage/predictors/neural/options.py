"""The config keys of the neural predictors."""

from typing import Literal

from pydantic import Field, HttpUrl, JsonValue, field_validator

from triage.config import Section
from triage.predictors.neural.prompts import Mode

Device = Literal["auto", "cpu", "cuda", "mps"]


class EmbeddingOptions(Section):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A Hugging Face encoder, or a folder that holds one."""
    revision: str | None = None
    """A commit, tag or branch on the hub. The manifest records the commit."""
    fields: bool = False
    """Write the fields out as text, ahead of the narrative."""
    max_tokens: int = Field(512, ge=16)
    """Longer texts, and those past the model's own limit, lose their end and are counted."""
    precision: Literal["auto", "float32", "bfloat16", "int8", "smooth_int8"] = "auto"
    """By default smooth_int8 for a fine-tuned encoder on an x86 CPU; else bfloat16 if it is fast, or float32."""
    device: Device = "auto"
    """cuda is an NVIDIA GPU and mps Apple's. By default cuda if there is one, and otherwise the CPU."""


class EncoderOptions(EmbeddingOptions):
    model: str = "distilbert/distilbert-base-uncased"
    """A Hugging Face encoder, or a folder that holds one."""
    epochs: int = Field(3, ge=1, le=100)
    """The most passes over the training rows."""
    patience: int = Field(1, ge=1)
    """Stop after this many epochs without a lower validation log loss."""
    layers: int | None = Field(None, ge=1)
    """Train only this many of the top layers; by default, all."""
    batch_size: int = Field(16, ge=1, le=1024)
    """Records in each step."""
    learning_rate: float = Field(5e-5, gt=0, le=1)
    """The peak rate of AdamW."""
    resume: bool = True
    """Go on from the checkpoint of an identical job, if there is one."""


class LanguageModelOptions(Section):
    model: str | None = None
    """A Hugging Face model or a folder, by default a very small one; or the server's name for its model."""
    revision: str | None = None
    """A commit, tag or branch on the hub; or your own name for the weights that a server holds."""
    server: str | None = None
    """An OpenAI-compatible address, such as http://127.0.0.1:8080/v1. Without one, the model runs in process."""
    mode: Mode = "likelihood"
    """Score each grade's likelihood, or have the model write a JSON answer."""
    prompt: str = "v1"
    """A shipped template, or a YAML file of your own."""
    fields: bool = True
    """Show the fields beside the narrative."""
    examples: int = Field(0, ge=0, le=20)
    """How many training records of each class to show."""
    context: int = Field(4096, ge=128, le=1_000_000)
    """The model's window in tokens. A record that does not fit is deferred."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """In process: by default bfloat16 where the hardware has it, and float32 elsewhere."""
    device: Device = "auto"
    """In process: cuda is an NVIDIA GPU and mps Apple's. By default cuda if there is one, and otherwise the CPU."""
    cache: bool = True
    """Keep answers, so that a stopped job repeats no call."""
    timeout: float = Field(120, gt=0, le=3600)
    """Seconds to wait for a server's answer."""
    retries: int = Field(2, ge=0, le=8)
    """Further attempts after a time-out or a server error."""
    concurrency: int = Field(4, ge=1, le=64)
    """Requests in flight at once."""
    request: dict[str, JsonValue] = Field(default_factory=dict)
    """Further keys for each request to a server, such as {top_k: 1}. Null leaves one of ours out."""

    @field_validator("server")
    @classmethod
    def _is_an_address(cls, server: str | None) -> str | None:
        if server is not None and not is_address(server):
            raise ValueError("give an address such as http://127.0.0.1:8080/v1")
        return server


def is_address(text: str) -> bool:
    try:
        return bool(HttpUrl(text)) and text.startswith(("http://", "https://"))
    except ValueError:
        return False
