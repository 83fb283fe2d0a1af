"""Arguments of printed commands, written so that they can be pasted into sh, cmd.exe or PowerShell."""

import os
import re
import shlex
from pathlib import PurePath

_PLAIN = re.compile(r"[\w./:=+-]+")
# One shell or another reads these even between double quotes. PowerShell takes curly quotes for straight ones.
_READ_BY_SH = re.compile(r'[$`"!\\]')
_READ_BY_POWERSHELL = re.compile(r'[`"“”„]|\$[^/]')


def quoted(argument: str | PurePath, *, windows: bool = os.name == "nt") -> str:
    """Double quotes, which all three shells strip. Where they are not enough, this system's own shell is served."""
    text = argument.as_posix() if isinstance(argument, PurePath) else argument
    if isinstance(argument, PurePath) and text.startswith("-"):
        text = f"./{text}"
    if _PLAIN.fullmatch(text):
        return text
    if windows and _READ_BY_POWERSHELL.search(text):
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
    if not windows and _READ_BY_SH.search(text):
        return shlex.quote(text)
    return f'"{text}"'
