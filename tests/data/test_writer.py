import codecs
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.data.reader import read_table
from triage.data.writer import (
    atomic_output,
    csv_bytes,
    refuse_overwriting_input,
    spreadsheet_safe,
    table_writer,
    user_output,
    write_table,
)
from triage.errors import InputError

IDS = ["007", "12345678901234567890", "=1+1", "-5", "-5+A1", "@x", "'=quoted", '="01"', "http://example.org", None]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
def test_tables_come_back_whole_and_are_private(tmp_path, suffix, is_private):
    frame = pl.DataFrame({"id": IDS, "=p": 0.25, "deferred": True, "long": 2**60 + 1})
    write_table(frame, path := tmp_path / "new" / f"out{suffix}")
    assert read_table(path).equals(read_table(frame))
    assert is_private(path)
    assert list(path.parent.glob("[!.]*")) == [path]
    assert not list(path.parent.glob("*.partial"))


@given(st.lists(st.text("='+-@\" 1a,\n", max_size=6), min_size=1, max_size=10))
def test_any_text_survives_the_guard(tmp_path_factory, texts):
    frame = pl.DataFrame({"text": texts}).with_row_index()
    write_table(frame, path := tmp_path_factory.getbasetemp() / "guarded.csv")
    assert read_table(path).equals(read_table(frame))


def test_one_column_keeps_its_empty_records(tmp_path):
    write_table(pl.DataFrame({"text": ["a", None, "b"]}), tmp_path / "out.csv")
    assert read_table(tmp_path / "out.csv")["text"].to_list() == ["a", None, "b"]


def test_formulas_are_guarded_and_negative_numbers_are_not():
    safe = spreadsheet_safe(pl.DataFrame({"@a": ["=A1", "\t+A1", "-2.5e3", "-2+3", "a=b"], "n": -1}))
    assert safe.to_dict(as_series=False) == {"'@a": ["'=A1", "'\t+A1", "-2.5e3", "'-2+3", "a=b"], "n": [-1] * 5}


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as temporary:
        temporary.write_text("partial")
        assert path.read_text() == "earlier"
        raise KeyboardInterrupt
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "earlier")]


def test_what_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder.csv").mkdir()
    frame = pl.DataFrame({"text": ["a" * 40_000]})
    cases = {"a.json": "must end", "folder.csv": "folder", "file/a.csv": "cannot be written", "a.xlsx": "32,767"}
    for name, message in cases.items():
        with pytest.raises(InputError, match=message):
            write_table(frame, tmp_path / name)
    assert sorted(found.name for found in tmp_path.iterdir()) == ["file", "folder.csv"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_running_out_of_room_is_a_message_and_leaves_nothing(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    frame = pl.DataFrame({"n": range(500)}).select(pl.col("n").hash())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match="cannot be written"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            write_table(frame, tmp_path / f"out{suffix}")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_an_input_is_not_overwritten_under_another_name(tmp_path):
    (source := tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to(source)
    refuse_overwriting_input(tmp_path / "out.csv", source, None, pl.DataFrame())
    with pytest.raises(InputError, match="also an input"):
        refuse_overwriting_input(tmp_path / "link.csv", str(source))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_only_our_own_unedited_table_is_replaced(tmp_path, suffix):
    (path := tmp_path / f"out{suffix}").touch()
    for number in (1, 2):
        write_table(pl.DataFrame({"n": [number]}), path)
    assert read_table(path)["n"].to_list() == ["2"]
    for theirs in (path.read_bytes() + b"my note", b"my budget"):
        path.write_bytes(theirs)
        with pytest.raises(InputError, match="did not write it"):
            write_table(pl.DataFrame({"n": [3]}), path)
        assert path.read_bytes() == theirs


def test_a_file_that_is_saved_while_we_write_is_kept(tmp_path):
    with pytest.raises(InputError, match="did not write it"), user_output(path := tmp_path / "out.html") as temporary:
        temporary.write_text("ours")
        path.write_text("theirs")
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "theirs")]


@given(st.lists(st.sampled_from(["Main St", "Peñitas", "Road " * 4]), min_size=1, max_size=6))
def test_excel_reads_a_csv_as_it_was_meant_however_late_an_accent_comes(tmp_path_factory, streets):
    with pytest.MonkeyPatch.context() as changed:
        changed.setattr("triage.data.writer._BLOCK_BYTES", 7)
        with table_writer(path := tmp_path_factory.getbasetemp() / "streets.csv") as write:
            for street in streets:
                write(pl.DataFrame({"street": [street]}))
    content = path.read_bytes()
    as_excel_reads = content.decode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "cp1252")
    assert as_excel_reads.splitlines() == ["street", *streets]
    assert content.isascii() == ("Peñitas" not in streets)
    assert content == csv_bytes(pl.read_csv(path))


@pytest.mark.parametrize("code", [5, 32])
def test_a_file_that_excel_has_open_gets_that_message(tmp_path, monkeypatch, code):
    def locked(source, target):
        error = PermissionError(13, "Access is denied", source, None, target)
        error.winerror = code
        raise error

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(InputError, match="open in another program, such as Excel"):
        write_table(pl.DataFrame({"n": [1]}), tmp_path / "out.csv")
