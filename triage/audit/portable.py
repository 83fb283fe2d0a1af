"""A sealed folder travels, so its config and log name no folder, host or account of the machine it was made on."""

import os
import re
from pathlib import Path, PurePath
from typing import Any

_ADDRESS = re.compile(r"\b([A-Za-z][\w+]{0,30})://[^\s\"']+")
_FOLDERS = re.compile(r"""(?<![^\s"'(\[=])(?:[A-Za-z]:\\|/)(?:[^\s/\\"']+[/\\])+""")
# That pattern stops at a space, so these, which may spell out the user's name, are matched whole.
_OWN_FOLDERS = [home for name in ("HOME", "USERPROFILE") if " " in (home := os.environ.get(name, ""))]


def portable_text(text: str) -> str:
    """Cut absolute paths down to their last part, and addresses down to their scheme."""
    for own in _OWN_FOLDERS:
        text = text.replace(own, "/withheld")
    return _FOLDERS.sub("", _ADDRESS.sub(r"\1://withheld", text))


def portable_config(value: Any) -> Any:
    """The same for a config, where a column or category that only looks like a path has to survive."""
    if isinstance(value, dict):
        return {key: portable_config(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [portable_config(item) for item in value]
    if isinstance(value, PurePath):
        return value.name if value.is_absolute() else value.as_posix()
    if isinstance(value, str):
        if Path(value).is_absolute() and os.path.lexists(value):
            return Path(value).name or value
        if address := _ADDRESS.match(value):
            return f"{address[1]}://withheld"
    return value
