"""An operating point: which predictor decides, by what policy, and what was promised of it."""

import hashlib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from triage.audit.folder import refuse_inside_sealed
from triage.config import Setting
from triage.data.writer import atomic_output
from triage.decision.capacity import SAMPLED_WITHOUT_CAPACITY, QueueShares
from triage.decision.policies import Policy
from triage.errors import InputError

MAX_POINT_BYTES = 1_000_000


class OperatingPoint(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    format_version: Literal[1, 2] = 2
    run: str | None = None
    """The digest of the run that it belongs to; absent from the point inside that run's own folder."""
    setting: Setting
    predictor: str
    policy: Policy
    coverage: float
    """The share of records that it should decide automatically."""
    queue: QueueShares = QueueShares(sampled=SAMPLED_WITHOUT_CAPACITY)
    objective: str = ""
    figures: dict[str, Any] = {}
    """What was shown when it was chosen."""

    @model_validator(mode="before")
    @classmethod
    def _with_its_versions_queue(cls, values: Any) -> Any:
        """A version 1 point states no queue, and keeps the sample that it had."""
        is_version_1 = isinstance(values, dict) and values.get("format_version") == 1
        return {"queue": QueueShares()} | values if is_version_1 else values

    @model_serializer(mode="wrap")
    def _as_its_version(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A version 1 point is written as it was, so that a batch scored with it is still known as the same job."""
        values = serialize(self)
        if self.format_version == 1:
            del values["queue"], values["policy"]["flag_from"], values["policy"]["scale"]
        return values

    @property
    def fixes_its_sample(self) -> bool:
        """Whether a queue must keep to `queue.sampled`, as it must within a capacity, or may grow for counts' sake."""
        return self.format_version == 1 or "capacity" in self.figures

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:8]

    def save(self, path: str | Path) -> None:
        """Replaces an earlier point, but no other file."""
        refuse_inside_sealed(Path(path))
        if Path(path).is_file() and Path(path).stat().st_size:
            try:
                self.load(path)
            except InputError:
                raise InputError(f"{path} exists and is no operating point. Give --out another name.") from None
        with atomic_output(path) as temporary:
            temporary.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with Path(path).expanduser().open("rb") as file:
                return cls.model_validate_json(file.read(MAX_POINT_BYTES))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
        except ValidationError as error:
            raise InputError(
                f"{path} is not an operating point that this version can read. Choose one anew."
            ) from error
