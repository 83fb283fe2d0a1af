"""A fitted classifier on disk, without pickle."""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from triage.config.estimators import resolve
from triage.errors import InputError
from triage.predictors.registry import require_trust
from triage.predictors.scikit.margins import library

SKOPS, OWN_FORMAT, BOOSTER = "model.skops", "model.ubj", "model.txt"
_CONTAINERS = {"collections.OrderedDict", "collections.defaultdict", "builtins.bytes", "builtins.object", "numpy.dtype"}


def save(model: Any, folder: Path) -> None:
    """The tree libraries write their own formats, which also spares the seconds that skops takes to load."""
    if hasattr(model, "model_to_string"):
        (folder / BOOSTER).write_bytes(model.model_to_string().encode())
        return
    if hasattr(model, "load_model"):
        model.save_model(str(folder / OWN_FORMAT))
        return
    from skops import io

    try:
        io.dump(model, folder / SKOPS)
    except (TypeError, io.exceptions.UnsupportedTypeException) as error:
        raise InputError(f"{type(model).__name__} cannot be saved without pickle: {error}") from error


def load(unfitted: Any, folder: Path, named: Collection[str], trusted: Collection[str] | None) -> Any:
    """`named` are the import paths in the config, which the caller has trusted.

    A fitted model also holds parts that no config names, such as a forest's trees. Those are admitted where they are
    classes of a named package. Anything else that skops does not know to be safe must be trusted by name.
    """
    if library(unfitted) == "lightgbm" and (folder / BOOSTER).is_file():
        return resolve("lightgbm.Booster")(model_str=(folder / BOOSTER).read_bytes().decode())
    if hasattr(unfitted, "load_model"):
        unfitted.load_model(str(folder / OWN_FORMAT))
        return unfitted
    from skops import io

    unknown = io.get_untrusted_types(file=folder / SKOPS)
    packages = {path.partition(".")[0] for path in named} - {"builtins", "__main__"}
    objects = [resolve(path) for path in named]
    require_trust([path for path in unknown if not _is_admitted(path, packages, objects)], trusted)
    return io.load(folder / SKOPS, trusted=unknown)


def _is_admitted(path: str, packages: Collection[str], named: Collection[Any]) -> bool:
    """It looks among the modules that are already loaded, so that a stranger's file makes it import nothing."""
    module, _, name = path.rpartition(".")
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if path in _CONTAINERS or any(found is item for item in named):
        return True
    return isinstance(found, type) and module.partition(".")[0] in packages and found.__module__ == module
