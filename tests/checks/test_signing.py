import shutil
import subprocess

import pytest

from triage.audit import layout
from triage.checks.export import export
from triage.checks.signing import PASSPHRASE_VARIABLE, generate_key, sign
from triage.checks.verify import verify
from triage.errors import CheckFailed, InputError


@pytest.fixture
def run(light_run, tmp_path):
    return shutil.copytree(light_run.path, tmp_path / "run")


@pytest.fixture
def keys(tmp_path):
    return tmp_path / "key.pem", generate_key(tmp_path / "key.pem")


def test_a_signature_holds_for_one_digest_and_one_key(run, keys, forge, tmp_path):
    assert [str(problem) for problem in verify(run, key=keys[1]).problems] == ["run.sig is missing"]
    signature = sign(run, keys[0])
    assert "signature" in verify(run, key=keys[1]).passed
    assert not verify(run, key=generate_key(tmp_path / "other.pem")).ok
    assert not verify(forge({}), key=keys[1], signature=signature).ok


def test_a_signature_travels_in_the_export(run, keys, tmp_path):
    sign(run, keys[0])
    assert "signature" in verify(export(run, tmp_path / "sent" / "a.zip").path, key=keys[1]).passed


def test_a_changed_run_is_not_signed(run, keys):
    (run / layout.RESULTS).write_text("better")
    with pytest.raises(CheckFailed):
        sign(run, keys[0])


def test_keys_are_private_kept_and_not_confused(run, keys, is_private):
    assert is_private(keys[0])
    with pytest.raises(InputError, match="never overwritten"):
        generate_key(keys[0])
    with pytest.raises(InputError, match="not a private"):
        sign(run, keys[1])
    with pytest.raises(InputError, match="not a public"):
        verify(run, key=keys[0])


def test_a_locked_key_needs_its_passphrase(run, tmp_path, monkeypatch):
    monkeypatch.setenv(PASSPHRASE_VARIABLE, "right")
    public = generate_key(tmp_path / "key.pem")
    assert verify(run, key=public, signature=sign(run, tmp_path / "key.pem")).ok
    monkeypatch.setenv(PASSPHRASE_VARIABLE, "wrong")
    with pytest.raises(InputError, match=PASSPHRASE_VARIABLE):
        sign(run, tmp_path / "key.pem")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs OpenSSL")
def test_openssl_agrees(run, keys):
    files = ["-inkey", keys[1], "-in", run / layout.SEAL, "-sigfile", sign(run, keys[0])]
    assert subprocess.run(["openssl", "pkeyutl", "-verify", "-pubin", "-rawin", *files]).returncode == 0
