"""Closes a file or folder to everyone but its owner, on every system."""

import logging
import os
import sys
from functools import cache
from pathlib import Path

log = logging.getLogger(__name__)


def make_private(path: Path) -> None:
    """Call it before anything sensitive is written. On Windows, what is then made in a folder is private too."""
    if sys.platform == "win32":
        _set_owner_only_acl(path)
    else:
        path.chmod(0o700 if path.is_dir() else 0o600)


def private_folder(path: Path) -> Path:
    """Make a folder, or take the one that is there, and close it to others."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    make_private(path)
    return path


def owner_only(path: str, flags: int) -> int:
    """An `opener` for a file that is private from the moment that it is made."""
    return os.open(path, flags, 0o600)


def _set_owner_only_acl(path: Path) -> None:
    """Windows ignores modes: `chmod` there sets only the read-only flag."""
    import pywintypes
    import win32api
    import win32security as security

    token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
    user = security.ConvertSidToStringSid(security.GetTokenInformation(token, security.TokenUser)[0])
    # Nothing is inherited (P), and this user has full access (FA), which a folder hands down to its contents (OICI).
    entry = f"D:P(A;{'OICI' if path.is_dir() else ''};FA;;;{user})"
    acl = security.ConvertStringSecurityDescriptorToSecurityDescriptor(entry, security.SDDL_REVISION_1)
    try:
        security.SetFileSecurity(str(path), security.DACL_SECURITY_INFORMATION, acl)
    except pywintypes.error:
        _warn_once(path.absolute().anchor)


@cache
def _warn_once(drive: str) -> None:
    """A memory stick keeps no permissions, and those of a network share may be its administrator's to set."""
    log.warning("Warning: %s does not let files be made private. Whoever can open the folder can read them.", drive)
