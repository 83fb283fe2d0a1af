"""Ed25519 signatures over a folder's seal. Keys are PEM files and a signature is 64 raw bytes, as OpenSSL has them."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from triage.audit.folder import refuse_inside_sealed, replace_file
from triage.audit.sealed import Problem, SealedFolder, seal_content
from triage.checks.target import open_whole
from triage.errors import InputError

PASSPHRASE_VARIABLE = "TRIAGE_KEY_PASSPHRASE"
_MAX_KEY_BYTES = 2**16
Key = TypeVar("Key")


def generate_key(path: Path | str) -> Path:
    """Write a new private key, and return the public one beside it."""
    private = Path(path).expanduser()
    public = private.with_name(f"{private.name}.pub")
    refuse_inside_sealed(private)
    if private.exists() or public.exists():
        raise InputError(f"{private} or {public.name} exists, and a key is never overwritten. Choose another --out.")
    key, pem, passphrase = Ed25519PrivateKey.generate(), serialization.Encoding.PEM, _passphrase()
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    replace_file(private, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
    replace_file(public, key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    return public


def sign(path: Path | str, key: Path | str) -> Path:
    """Sign a folder that verifies, and return the signature's file, which lies beside it."""

    def parse(pem: bytes) -> object:
        return serialization.load_pem_private_key(pem, _passphrase() if b"ENCRYPTED" in pem else None)

    wanted = f"a private Ed25519 key in PEM form (with its passphrase, if any, in {PASSPHRASE_VARIABLE})"
    private = _load(key, parse, Ed25519PrivateKey, wanted)  # type: ignore[type-abstract]
    folder = open_whole(path)
    replace_file(signature_path(folder), private.sign(seal_content(folder.digest)))
    return signature_path(folder)


def signature_path(folder: SealedFolder) -> Path:
    return folder.beside("sig")


def signature_of(folder: SealedFolder) -> bytes:
    """The signature beside a folder, else the one in its archive's comment, else nothing."""
    if signature_path(folder).is_file():
        return _read(signature_path(folder))
    with suppress(ValueError):
        return bytes.fromhex(folder.unpacked.comment.decode()) if folder.unpacked else b""
    return b""


def signature_problems(folder: SealedFolder, key: Path | str, signature: Path | str | None = None) -> list[Problem]:
    wanted = "a public Ed25519 key in PEM form"
    public = _load(key, serialization.load_pem_public_key, Ed25519PublicKey, wanted)  # type: ignore[type-abstract]
    name = Path(signature or signature_path(folder)).name
    if not (signed := _read(signature) if signature else signature_of(folder)):
        return [Problem(name, "missing")]
    try:
        public.verify(signed, seal_content(folder.digest))
    except InvalidSignature:
        return [Problem(name, f"not a signature of this digest by {Path(key).name}")]
    return []


def _load(path: Path | str, parse: Callable[[bytes], object], kind: type[Key], wanted: str) -> Key:
    content = _read(path)
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := parse(content), kind):
            return key
    raise InputError(f"{path} is not {wanted}. `triage keygen` makes a pair.")


def _read(path: Path | str) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(_MAX_KEY_BYTES)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def _passphrase() -> bytes | None:
    return os.environ.get(PASSPHRASE_VARIABLE, "").encode() or None
