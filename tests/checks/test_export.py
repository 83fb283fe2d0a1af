import gc
import shutil
import stat
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import triage
from triage.audit import archive, layout
from triage.audit.folder import new_folder, open_folder
from triage.checks.export import export
from triage.checks.verify import verify
from triage.errors import CheckFailed, InputError


@pytest.fixture(scope="module")
def exported(light_run, tmp_path_factory):
    return export(light_run.path, tmp_path_factory.mktemp("export") / "run.zip")


def with_entry(exported, out, entry, content=b"x"):
    with zipfile.ZipFile(shutil.copy(exported.path, out), "a", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr(entry, content)
    return out


def test_an_export_keeps_the_digest_and_the_aggregates(exported, light_run, is_private):
    found = verify(exported.path, digest=light_run.digest)
    assert (found.ok, found.withheld) == (True, exported.withheld)
    assert {layout.RESULTS, layout.FUNNEL, layout.PREDICTIONS, layout.table_file("frontier")} <= set(exported.files)
    assert {layout.DATA, layout.FINDINGS, layout.table_file("subgroups")} <= set(exported.withheld)
    assert not any(map(layout.is_fitted, exported.files))
    assert is_private(exported.path)


def test_an_export_unzipped_by_hand_still_verifies(exported, tmp_path):
    shutil.unpack_archive(exported.path, tmp_path)
    (folder,) = tmp_path.iterdir()
    assert verify(folder).withheld == exported.withheld
    (folder / layout.WITHHELD).write_text("{}")
    assert layout.WITHHELD in [problem.file for problem in verify(folder).problems]


def test_a_folder_with_files_deleted_is_no_export(exported, light_run, tmp_path):
    folder = shutil.copytree(light_run.path, tmp_path / "run")
    for name in exported.withheld:
        (folder / name).unlink()
    for path in (folder, shutil.make_archive(tmp_path / "zipped", "zip", folder)):
        assert [problem.file for problem in verify(path).problems] == exported.withheld


def test_a_full_export_scores_as_the_run_does(exported, light_run, crashes, tmp_path):
    assert export(light_run.path, tmp_path / "a.zip", full=True).withheld == []
    assert triage.load(tmp_path / "a.zip").score(crashes.head(9)).equals(light_run.score(crashes.head(9)))
    with pytest.raises(InputError, match="withholds"):
        triage.load(exported.path).score(crashes.head(9))


def test_the_same_run_gives_the_same_archive(exported, tmp_path):
    assert export(exported.path, tmp_path / "a.zip").path.read_bytes() == exported.path.read_bytes()


def test_a_changed_run_is_not_exported(light_run, tmp_path):
    (shutil.copytree(light_run.path, tmp_path / "run") / layout.RESULTS).write_text("better")
    with pytest.raises(CheckFailed, match=r"results\.csv"):
        export(tmp_path / "run", tmp_path / "a.zip")
    assert not (tmp_path / "a.zip").exists()


def test_sensitive_files_never_leave_by_default(forge, tmp_path):
    with pytest.raises(InputError, match="cannot be withheld"):
        export(forge({}, withholdable=[]), tmp_path / "a.zip")
    with new_folder(tmp_path / "study", "study", name="x", config={}) as writer:
        writer.write_text(layout.RESULTS, "carrier")
        writer.seal()
    with pytest.raises(InputError, match="--full"):
        export(tmp_path / "study", tmp_path / "a.zip")
    assert verify(export(tmp_path / "study", tmp_path / "a.zip", full=True).path).kind == "study"


@given(place=st.floats(0, 1, exclude_max=True), from_end=st.booleans(), flip=st.integers(1, 255))
def test_a_damaged_archive_never_gives_other_content(exported, place, from_end, flip):
    content = bytearray(exported.path.read_bytes())
    content[-1 - int(place * 1500) if from_end else int(place * len(content))] ^= flip
    (damaged := exported.path.with_name("damaged.zip")).write_bytes(content)
    try:
        found = verify(damaged)
    except (CheckFailed, InputError):
        return
    assert not found.ok or (found.digest, found.withheld) == (exported.digest, exported.withheld)


def test_a_truncated_archive_is_damaged(exported, tmp_path):
    (tmp_path / "a.zip").write_bytes(exported.path.read_bytes()[:-500])
    with pytest.raises(CheckFailed, match="damaged"):
        verify(tmp_path / "a.zip")


@pytest.mark.parametrize("name", ["../escaped", "{tmp}/escaped", "a/../../escaped", "..\\escaped"])
def test_an_entry_outside_the_archive_is_refused(exported, tmp_path, monkeypatch, name):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InputError, match="no plain file"):
        verify(with_entry(exported, tmp_path / "a.zip", name.format(tmp=tmp_path)))
    assert not list(tmp_path.rglob("*escaped"))


def test_a_link_is_refused(exported, tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    with pytest.raises(InputError, match="no plain file"):
        verify(with_entry(exported, tmp_path / "a.zip", link))


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_second_file_of_one_name_is_refused(exported, tmp_path):
    with pytest.raises(InputError, match="two files"):
        verify(with_entry(exported, tmp_path / "a.zip", f"run-{exported.digest[:12]}/{layout.RESULTS}"))


def test_an_archive_that_expands_too_far_is_refused_unopened(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as packed, packed.open("zeros", "w") as file:
        for _ in range(archive.FREELY_EXPANDED_BYTES // 2**20 + 1):
            file.write(bytes(2**20))
    with pytest.raises(InputError, match="would expand"):
        verify(tmp_path / "a.zip")


@pytest.mark.parametrize("limit", [1999, 400], ids=["by their number", "by the size of their list"])
def test_too_many_entries_are_refused(tmp_path, monkeypatch, limit):
    archive.pack(tmp_path / "many.zip", "run", {f"{number}.txt": b"" for number in range(2000)})
    monkeypatch.setattr(archive, "MAX_ENTRIES", limit)
    with pytest.raises(InputError, match="files"):
        verify(tmp_path / "many.zip")


def test_the_unpacked_copy_is_private_and_goes_away(exported):
    folder = open_folder(exported.path)
    scratch = folder.path.parent
    assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
    assert folder.beside("sig").parent == exported.path.parent
    del folder
    gc.collect()
    assert not scratch.exists()
