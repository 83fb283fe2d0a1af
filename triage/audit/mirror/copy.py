"""Does MLflow still show what was sealed? A finished MLflow run can be edited by anyone who can reach it."""

from typing import Any

from triage.audit import layout
from triage.audit.mirror.entry import entry_for
from triage.audit.mirror.process import STORE, time_limit, worker
from triage.audit.sealed import Problem, SealedFolder
from triage.config import Tracking
from triage.data.digests import file_digest
from triage.errors import InputError


def tracking_of(folder: SealedFolder, uri: str | None) -> Tracking:
    """The experiment is the folder's own. The address is the caller's, never one found in the folder."""
    stated = folder.manifest.config.get("tracking")
    experiment = stated.get("experiment") if isinstance(stated, dict) else None
    return Tracking(uri=uri, experiment=str(experiment or Tracking().experiment))


def copy_problems(folder: SealedFolder, uri: str | None) -> list[Problem]:
    """Compare files, parameters and metrics with those on a server, or in the store beside the folder."""
    parent = folder.origin.parent
    if uri is None and not (parent / STORE).is_file():
        raise InputError(f"There is no {STORE} beside {folder.origin}. Name a server with --mlflow-uri.")
    with worker(parent, uri) as ask:
        reply = ask("fetch", tracking_of(folder, uri).experiment, folder.digest, seconds=time_limit(folder.path))
    if "reason" in reply:
        raise InputError(f"MLflow cannot be read: {reply['reason']}. Check the address, and that the server is up.")
    if (copy := reply["result"]) is None:
        return [Problem("MLflow's copy", "missing")]
    entry = entry_for(folder, narratives=copy["narratives"])
    sealed = folder.manifest.files | {name: file_digest(folder.path / name) for name in (layout.SEAL, layout.MANIFEST)}
    files = [
        Problem(f"MLflow's {name}", "changed" if name in sealed else "extra")
        for name, digest in copy["files"].items()
        if digest != sealed.get(name)
    ] + [Problem(f"MLflow's {name}", "missing") for name in entry["files"] if name not in copy["files"]]
    shown, expected = _shown(copy), _shown(entry)
    return files + [Problem(f"MLflow's {what}", "changed") for what in sorted({what for what, *_ in shown ^ expected})]


def _shown(top: dict[str, Any]) -> set[tuple[Any, ...]]:
    """Each parameter and metric. The top run's name is left out, since a folder may be renamed."""
    runs = [("the run", top), *((f'"{child["name"]}"', child) for child in top["children"])]
    return {
        (f"{key} of {name}", *values)
        for name, run in runs
        for key, *values in [*run["params"].items(), *run["metrics"]]
    }
