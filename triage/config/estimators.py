"""scikit-learn estimators as plain config values, so that a manifest can record one and a replay can rebuild it.

An object is `{estimator: IMPORT_PATH, params: {...}}`, and its parameters may hold further objects. What JSON lacks is
spelt `{import: IMPORT_PATH}` for a function or a type, `{tuple: [...]}`, and `{items: [[KEY, VALUE], ...]}`.
"""

import inspect
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from triage.errors import InputError

KIND = "sklearn"


def name_estimators(stated: Mapping[str, Any]) -> dict[str, Any]:
    """A config in which each object or import path under `predictors` has a name, and an entry under `models`."""
    listed = stated.get("predictors")
    if listed is None or not isinstance(stated.get("models", {}), Mapping):
        return dict(stated)
    names: list[Any] = []
    models = dict(stated.get("models", {}))
    for entry in listed if isinstance(listed, list | tuple) else [listed]:
        name, estimator = entry if isinstance(entry, tuple) and len(entry) == 2 else (None, entry)
        if isinstance(estimator, str) and "." in estimator:
            described: dict[str, Any] = {"estimator": estimator}
        elif hasattr(estimator, "get_params"):
            described = {"estimator": import_path(estimator)} if isinstance(estimator, type) else describe(estimator)
        else:
            names.append(entry)
            continue
        if name is None:
            name = stem = described["estimator"].rpartition(".")[2].strip("_")
            copies = 1
            while name in names:
                copies += 1
                name = f"{stem}-{copies}"
        elif name in names:
            raise InputError(f'predictors: two are named "{name}". Give each a name of its own.')
        names.append(name)
        models[name] = {"kind": KIND, **described, **models.get(name, {})}
    return {**stated, "predictors": names, "models": models}


def describe(value: Any) -> Any:
    """An estimator, or one of its parameters, as JSON values."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [describe(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": describe(list(value))}
    if isinstance(value, Mapping):
        return {"items": [[describe(key), describe(item)] for key, item in value.items()]}
    if hasattr(value, "__qualname__") or isinstance(value, np.ufunc):
        return {"import": import_path(value)}
    params = {name: describe(item) for name, item in _stated_parameters(value).items()}
    return {"estimator": import_path(type(value)), "params": params}


def construct(described: Any) -> Any:
    """The inverse of `describe`. It imports and calls what `import_paths` lists, so those must be trusted."""
    if isinstance(described, list):
        return [construct(item) for item in described]
    if not isinstance(described, Mapping):
        return described
    if isinstance(path := described.get("estimator"), str):
        params = {name: construct(item) for name, item in described.get("params", {}).items()}
        if not isinstance(kind := resolve(path), type):
            raise InputError(f'"{path}" is not a class. Name one such as lightgbm.LGBMClassifier.')
        try:
            return kind(**params)
        except TypeError as error:
            raise InputError(f"{path} does not take these params: {error}.") from error
    if described.keys() == {"import"}:
        return resolve(described["import"])
    if described.keys() == {"tuple"}:
        return tuple(construct(described["tuple"]))
    if described.keys() == {"items"}:
        return dict(construct(described["items"]))
    return {key: construct(item) for key, item in described.items()}


def import_paths(described: Any) -> Iterator[str]:
    if isinstance(described, list):
        for item in described:
            yield from import_paths(item)
    elif isinstance(described, Mapping):
        for key, item in described.items():
            if key in ("estimator", "import") and isinstance(item, str):
                yield item
            else:
                yield from import_paths(item)


def resolve(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f'"{path}" cannot be imported: {error}. Check the path, or install its package.') from error


def import_path(named: Any) -> str:
    """The shortest path to a class or function, such as `sklearn.ensemble.RandomForestClassifier`."""
    name, parts = named.__name__, getattr(named, "__module__", "numpy").split(".")
    for length in range(1, len(parts) + 1):
        module = ".".join(parts[:length])
        if getattr(sys.modules.get(module), name, None) is named:
            return f"{module}.{name}"
    raise InputError(
        f"predictors: {name} cannot be imported by name, so a run could not record or reload it. "
        "Define it at the top level of a module or notebook, with `class` or `def`."
    )


def _stated_parameters(instance: Any) -> dict[str, Any]:
    """The constructor's arguments that differ from its defaults."""
    kind = type(instance)
    signature = inspect.signature(kind.__init__).parameters
    defaults = {name: parameter.default for name, parameter in signature.items()}
    if hasattr(instance, "get_params"):
        params = instance.get_params(deep=False)
        with suppress(TypeError):  # XGBoost's signature hides most of its defaults.
            defaults |= kind().get_params(deep=False)
    elif hasattr(instance, "get_n_splits"):  # A splitter keeps its arguments as attributes.
        params = {name: getattr(instance, name) for name in signature if hasattr(instance, name)}
    else:
        raise InputError(
            f"predictors: a parameter holds a {kind.__name__}, which a run cannot record. "
            "Give numbers, text, lists, estimators or named functions, and a whole number for random_state."
        )
    return {
        name: value for name, value in params.items() if name not in defaults or repr(value) != repr(defaults[name])
    }
