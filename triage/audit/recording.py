"""The life of a run or study folder: open, write, seal, mirror."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from triage.audit.folder import FolderWriter, new_folder
from triage.audit.mirror import mirroring
from triage.audit.mirror.process import Worker
from triage.config import Tracking

log = logging.getLogger(__name__)


@contextmanager
def recording(
    out: Path | None,
    kind: str,
    config: BaseModel,
    *,
    name: str,
    seeds: Sequence[int],
    synthetic: bool,
    tracking: Tracking,
    parents: Sequence[str] = (),
    worker: Worker | None = None,
) -> Iterator[FolderWriter]:
    """A new folder that is sealed, and then mirrored, when the block ends without an error."""
    stated = config.model_dump(mode="json")
    with (
        new_folder(out, kind, name=name, config=stated, seeds=seeds, parents=parents, synthetic=synthetic) as folder,
        mirroring(tracking, folder.path.parent, worker) as mirror,
    ):
        yield folder
        if (status := mirror(folder.seal())).state == "failed":
            log.warning("The %s is sealed, but MLflow failed: %s. Try `triage mirror` later.", kind, status.reason)
