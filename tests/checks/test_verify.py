import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triage.audit import layout
from triage.audit.folder import new_folder
from triage.checks.verify import verify
from triage.errors import InputError

CONTENT = [layout.RESULTS, layout.POINT, f"{layout.model_folder(0, 'full', 'catboost')}/model.cbm"]
FILES = st.sampled_from([*CONTENT, layout.MANIFEST, layout.SEAL])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with new_folder(tmp_path_factory.mktemp("run"), "run", name="x", config={"seed": 0}) as writer:
        for name in CONTENT:
            writer.write_text(name, f"the content of {name}")
        return writer.seal()


@pytest.fixture(scope="module")
def copy(original, tmp_path_factory):
    return lambda: shutil.copytree(original.path, tmp_path_factory.mktemp("copy") / "run")


def problems(path):
    result = verify(path)
    assert result.ok == (not result.problems)
    return {(problem.file, problem.what) for problem in result.problems}


def test_a_copied_or_moved_run_passes_with_its_digest(original, copy, tmp_path):
    result = verify(copy().rename(tmp_path / "moved"))
    assert (result.ok, result.digest, result.files) == (True, original.digest, 4)


@settings(max_examples=200)
@given(name=FILES, place=st.integers(0, 10_000), flip=st.integers(1, 255))
def test_any_changed_byte_fails_by_name(copy, name, place, flip):
    file = (folder := copy()) / name
    content = bytearray(file.read_bytes())
    content[place % len(content)] ^= flip
    file.write_bytes(content)
    assert (name, "changed") in problems(folder)
    if name in CONTENT:
        assert len(problems(folder)) == 1


@given(name=FILES)
def test_any_removed_file_fails_by_name(copy, name):
    ((folder := copy()) / name).unlink()
    assert problems(folder) == {(name, "missing")}


@given(place=st.sampled_from(["", "models/", "new/deep/"]), name=st.from_regex(r"\.?[a-c é\n]{1,8}", fullmatch=True))
def test_any_added_file_fails_by_name(copy, place, name):
    ((folder := copy()) / place).mkdir(parents=True, exist_ok=True)
    (folder / place / name).touch()
    assert problems(folder) == {(place + name, "extra")}


def test_every_fault_is_listed_at_once(copy):
    folder = copy()
    (folder / layout.RESULTS).write_text("better figures")
    (folder / layout.POINT).rename(folder / "point.json")
    assert problems(folder) == {(layout.RESULTS, "changed"), (layout.POINT, "missing"), ("point.json", "extra")}


def test_a_changed_version_number_is_a_changed_manifest(copy):
    file = (folder := copy()) / layout.MANIFEST
    file.write_text(file.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert problems(folder) == {(layout.MANIFEST, "changed")}


@pytest.mark.parametrize("name", [layout.RESULTS, layout.MANIFEST, layout.SEAL])
def test_links_and_pipes_fail_without_being_opened(original, copy, name):
    for replace in (os.mkfifo, lambda file: file.symlink_to(original.path / name)):
        ((folder := copy()) / name).unlink()
        replace(folder / name)
        assert {file for file, _ in problems(folder)} == {name}


def test_a_file_name_that_is_not_text_is_still_reported(copy):
    ((folder := copy()) / os.fsdecode(b"caf\xe9")).touch()
    assert "caf" in verify(folder).model_dump_json()


def test_a_path_that_is_no_folder_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        verify(tmp_path / "absent")
