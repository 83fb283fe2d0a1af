import os
import shutil
from contextlib import closing

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triage.audit import layout
from triage.audit.folder import new_folder
from triage.checks.verify import verify
from triage.errors import InputError
from triage.review.opening import open_queue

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
    file.write_text(file.read_text().replace('"format_version": 2', '"format_version": 3'))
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


def test_a_resealed_folder_passes_alone_and_fails_against_the_digest(small_run, forge):
    forged = forge({layout.RESULTS: lambda table: table.with_columns(cost=0.1)})
    assert verify(forged).ok
    assert [problem.file for problem in verify(forged, digest=small_run.digest).problems] == [layout.SEAL]
    assert "digest" in verify(small_run.path, digest=f" {small_run.digest.upper()}\n").passed


@pytest.mark.parametrize("digest", ["", "abc123", "g" * 64])
def test_a_partial_digest_is_bad_input(original, digest):
    with pytest.raises(InputError, match="64"):
        verify(original.path, digest=digest)


def test_a_record_in_two_parts_is_named(small_run, forge):
    tested = small_run.folder.read_table(layout.SPLITS).filter(part="test").head(1)
    forged = forge({layout.SPLITS: lambda splits: pl.concat([splits, tested.with_columns(part=pl.lit("train"))])})
    (problem,) = verify(forged).problems
    assert f'"{tested["record_id"][0]}" is in test and train' in str(problem)


def test_only_the_table_that_was_read_passes_as_the_source(small_run, crashes):
    assert "source" in verify(small_run.path, source=crashes).passed
    assert not verify(small_run.path, source=crashes.head(-1)).ok


def test_a_newer_format_is_refused(forge):
    with pytest.raises(InputError, match=r"format version 3.*Upgrade"):
        verify(forge({}, format_version=3))


def test_a_missing_store_is_not_created(small_run):
    with pytest.raises(InputError, match=r"no mlflow\.db"):
        verify(small_run.path, mlflow=True)


@pytest.mark.slow
def test_a_batch_is_checked_with_its_table_and_its_reviews(light_run, crashes, cli, tmp_path):
    crashes.head(40).write_csv(tmp_path / "new.csv")
    cli("score", light_run.path, "new.csv", "--out", batch := tmp_path / "graded.csv")
    assert verify(batch, source=tmp_path / "new.csv").passed == ["files", "source", "table"]
    assert not verify(batch, review_head="0" * 64).ok

    with closing(open_queue(batch)) as queue:
        queue.record("simulated", {queue.settled()["record_id"][0]: "KA"})
        found = verify(batch, review_head=queue.head.hash)
        assert (found.ok, found.reviews.events, verify(queue.path).ok) == (True, 1, True)
        queue.database.execute("UPDATE work SET grade = 'O'")
    assert "review queue" in cli("verify", batch, status=1).stdout
    batch.write_text(batch.read_text().replace("true", "false", 1))
    assert ("graded.csv", "changed") in problems(batch)


@pytest.mark.slow
def test_a_cohort_is_checked_with_its_table(crashes, cli, tmp_path):
    crashes.head(40).write_csv(tmp_path / "new.csv")
    cli("cohort", "new.csv", "--terms", "dementia", "--out", hits := tmp_path / "hits.csv")
    assert (verify(hits).kind, problems(hits)) == ("cohort", set())
    hits.unlink()
    assert problems(hits) == {("hits.csv", "missing")}
