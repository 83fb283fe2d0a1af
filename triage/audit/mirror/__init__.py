"""Copy a sealed folder to MLflow, for browsing and comparing. The folder stays the record.

MLflow runs in a child process. It loads while the models fit, and its global state stays out of the caller's process.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from triage.audit.folder import SealedFolder, replace_file
from triage.audit.mirror.entry import entry_for
from triage.audit.mirror.process import STORE, USER_INFO, Worker, time_limit
from triage.config import Tracking
from triage.errors import InputError


class MirrorStatus(BaseModel):
    model_config = ConfigDict(frozen=True)

    state: Literal["mirrored", "failed", "disabled"]
    digest: str
    uri: str | None = None
    """Where the copy is, without any password. For the embedded store, `mlflow ui --backend-store-uri` takes it."""
    run_id: str | None = None
    reason: str | None = None


def mirror(folder: SealedFolder, tracking: Tracking) -> MirrorStatus:
    """Mirror a folder, unless it is there already. A failure of MLflow is returned, never raised."""
    with mirroring(tracking, folder.origin.parent) as send:
        return send(folder)


def early_worker(tracking: Tracking) -> AbstractContextManager[Worker | None]:
    """Load MLflow while the caller works out what it will record."""
    return Worker(tracking.uri) if tracking.enabled else nullcontext()


@contextmanager
def mirroring(
    tracking: Tracking, parent: Path, started: Worker | None = None
) -> Iterator[Callable[[SealedFolder], MirrorStatus]]:
    """Open MLflow's store now, and give a function that mirrors one folder once it is sealed in `parent`."""
    if not tracking.enabled:
        yield lambda folder: MirrorStatus(state="disabled", digest=folder.digest)
        return
    uri = USER_INFO.sub("", tracking.uri) if tracking.uri else f"sqlite:///{(parent.resolve() / STORE).as_posix()}"

    def send(folder: SealedFolder) -> MirrorStatus:
        entry = entry_for(folder, narratives=tracking.narratives or not tracking.uri)
        reply = worker.ask("log", tracking.experiment, entry, seconds=time_limit(folder.path))
        run_id, reason = reply.get("result"), reply.get("reason")
        state: Literal["mirrored", "failed"] = "mirrored" if run_id else "failed"
        status = MirrorStatus(state=state, digest=folder.digest, uri=uri, run_id=run_id, reason=reason)
        with suppress(OSError, InputError):  # A folder on a read-only disk can still go to a server.
            replace_file(folder.beside("mirror.json"), status.model_dump_json(indent=2).encode())
        return status

    with started or Worker(tracking.uri) as worker:
        worker.open(parent)
        yield send
