import hashlib
import json
import subprocess
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.audit.manifest import MAX_MANIFEST_BYTES, Manifest, describe_input, parse_manifest
from triage.audit.provenance import code_revision
from triage.errors import InputError

VALID = {"format_version": 1, "kind": "run", "name": "x", "status": "finished", "created": "2025-01-01T00:00:00Z"}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


def parse(**changes):
    return parse_manifest(json.dumps(VALID | changes).encode(), Path("manifest.json"))


def test_a_newer_format_is_refused_whatever_else_it_holds():
    with pytest.raises(InputError, match=r"format version 3.*Upgrade"):
        parse(format_version=3, files=[], novelty=True)


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/../../x", "C:x", "a\\..\\x", "", "a//b", "a\0"])
def test_paths_outside_the_folder_are_refused(name):
    with pytest.raises(InputError, match="outside the folder"):
        parse(files={name: "0" * 64})


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"\xff", b"[" * 100_000, b" " * (MAX_MANIFEST_BYTES + 1)], ids=lambda content: len(content)
)
def test_malformed_and_oversized_manifests_are_refused(content):
    with pytest.raises(InputError, match="fresh copy"):
        parse_manifest(content, Path("manifest.json"))


@pytest.mark.slow
@given(st.sampled_from(list(Manifest.model_fields)), JSON)
def test_any_value_gives_a_manifest_or_a_message(field, value):
    try:
        assert parse(**{field: value}).format_version == 1
    except InputError as error:
        assert str(error).startswith("manifest.json")


def test_an_input_file_is_named_without_its_folders(tmp_path):
    (tmp_path / "crashes.csv").write_bytes(b"a\n1\n")
    described = describe_input(tmp_path / "crashes.csv", 1).model_dump()
    assert described == {"name": "crashes.csv", "sha256": hashlib.sha256(b"a\n1\n").hexdigest(), "rows": 1}


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_a_frame_is_hashed_by_every_value(frame):
    def digest(last):
        return describe_input(frame({"a": [*range(25_000), last]}), 25_001).sha256

    assert digest(1) == digest(1) != digest(2)


def commit_all(folder):
    git = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--allow-empty", "-m", "x"], ["rev-parse", "HEAD"]):
        output = subprocess.run([*git, *arguments], capture_output=True, text=True, check=True).stdout
    return output.strip()


def test_a_named_index_is_hashed_with_its_frame():
    frames = (pl.DataFrame({"id": [name], "speed": [30]}).to_pandas().set_index("id") for name in "ab")
    assert len({describe_input(frame, 1).sha256 for frame in frames}) == 2


def test_a_checkout_gives_its_commit_and_whether_it_was_edited(tmp_path):
    (package := tmp_path / "triage").mkdir()
    commit = commit_all(tmp_path)
    assert code_revision(package) == (commit, False)
    (package / "new.py").touch()
    assert code_revision(package) == (commit, True)


def test_an_install_never_takes_the_commit_of_the_repository_around_it(tmp_path):
    (tmp_path / "triage" / "shipped").mkdir(parents=True)
    (tmp_path / "analysis.py").touch()
    commit_all(tmp_path)
    assert code_revision(tmp_path / "triage") == (None, None)
    (tmp_path / "triage" / "revision.json").write_text(json.dumps({"commit": "abc", "dirty": False}))
    assert code_revision(tmp_path / "triage") == ("abc", False)
