import csv
import zipfile

import polars as pl
import pytest

from triage.data.reader import read_header, read_table
from triage.errors import InputError
from triage.review import Question
from triage.review.sheets import export_sheet, read_sheet

IDS = ["007", "7", "12345678901234567891", "12345678901234567892", "3-4", "=1+1", "twin", "twin"]
FORMULA = '=HYPERLINK("http://elsewhere.example","x")'


def imported(queue, path, text):
    path.write_text(text, encoding="utf-8")
    return [(given.item, given.grade) for given in read_sheet(queue, path).answers]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_an_export_keeps_ids_and_text_whole_and_hides_the_suggestion(queue_of, tmp_path, name):
    narratives = [FORMULA, "<r><script>alert(1)</script></r>", "@x", "+x", "-x", "{=1}", "é\nü", "a"]
    queue = queue_of(IDS, columns={"narrative": narratives, "field.Grade": ["Uphill"] * 8})
    export_sheet(queue, list(range(8)), out := tmp_path / name)
    sheet = read_table(out)
    assert sheet.columns == ["record_id", "grade", "note", "narrative", "Grade (field)", "review_key"]
    assert (sheet["record_id"].to_list(), sheet["narrative"].to_list()) == (IDS, narratives)
    if name.endswith("csv"):
        cells = [cell for row in csv.reader(out.read_text("utf-8-sig").splitlines()) for cell in row]
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    else:
        assert b"<f>" not in zipfile.ZipFile(out).read("xl/worksheets/sheet1.xml")


def test_a_narrative_too_long_for_a_cell_runs_on_in_the_next(queue_of, tmp_path):
    export_sheet(queue_of(1, columns={"narrative": ["x" * 40_000]}), [0], tmp_path / "sheet.xlsx")
    assert "".join(read_table(tmp_path / "sheet.xlsx").select("^narrative.*$").row(0)) == "x" * 40_000


def test_ids_that_excel_rewrote_are_found_by_their_keys(queue_of, tmp_path):
    export_sheet(queue := queue_of(IDS), list(range(8)), out := tmp_path / "sheet.csv")
    rewritten = ["7", "7", "1.23457E+19", "12345678901234500000", "04-Mar", "=1+1", "twin", "twin"]
    grades = ["O", "KA"] * 4
    sheet = read_table(out).with_columns(record_id=pl.Series(rewritten), grade=pl.Series(grades))
    assert sorted(imported(queue, out, sheet.reverse().write_csv())) == list(enumerate(grades))
    with pytest.raises(InputError, match="edited since"):
        export_sheet(queue, [0], out)
    with pytest.raises(InputError, match="only some columns were sorted"):
        imported(queue, out, sheet.with_columns(pl.col("record_id").reverse()).write_csv())
    with pytest.raises(InputError, match="not from this queue"):
        imported(queue_of(IDS[::-1]), out, sheet.write_csv())


@pytest.mark.parametrize(
    "text",
    [
        "record_id,grade\n0012,KA\nb,O\nc,cannot tell\nd,\n",
        "\ufeffRecord ID;Grade\r\n12; ka \r\nb;o\r\nc;Can't tell\r\n;\r\n",
        "Reviews of March\n\ngrade\trecord_id\nFatal\t12.0\nNo injury\tb\nunknown\tc\n",
        'record_id,grade\n"=""0012""",A\nb,O\nc,?\nb,O\n',
    ],
)
def test_two_columns_import_as_people_save_them(queue_of, tmp_path, text):
    found = imported(queue_of(["0012", "b", "c", "d"]), tmp_path / "sheet.csv", text)
    assert found == [(0, "KA"), (1, "O"), (2, "cannot tell")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("7,O", "leading zeros"),
        ("1.23457E+19,O", "rounded"),
        ("12345678901234500000,O", "rounded"),
        ("twin,O", "share the id"),
        ("twin,O\ntwin,KA", "review_key"),
        ("3-4,O\n3-4,KA", "row 2.*KA here and O in row 1"),
        ("3-4,2", 'grade "2"'),
        ("3-4,O\n,O", "no record_id"),
    ],
)
def test_a_doubtful_row_is_refused_with_its_cause(queue_of, tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        imported(queue_of(IDS), tmp_path / "sheet.csv", f"record_id,grade\n{rows}\n")


def test_ids_are_taken_exactly_when_the_file_kept_its_zeros(queue_of, tmp_path):
    found = imported(queue_of(IDS), tmp_path / "sheet.csv", "record_id,grade\n7,O\n007,KA\ntwin,O\ntwin,O\n")
    assert found == [(1, "O"), (0, "KA"), (6, "O"), (7, "O")]


def test_other_questions_read_their_own_answers():
    question = Question.of("Deer?", ["yes", "no"])
    assert [question.read(text) for text in ("Y", "FALSE", "Cannot_Tell", "KA")] == ["yes", "no", "cannot tell", None]


def test_a_repeat_changes_nothing_and_conflicts_are_reported(queue_of):
    (queue := queue_of(2)).record("ana", {"r0": "O", "r1": "O"})
    head = queue.head
    assert queue.record("ANA", {"r0": "O", "r1": "O"}).unchanged == 2
    assert [conflict.earlier for conflict in queue.record("ana", {"r0": "KA"}).refused] == ["O"]
    assert queue.head == head
    assert [conflict.by for conflict in queue.record("ben", {"r1": "KA"}).disagreements] == ["ana"]
    queue.record("ana", {"r0": "KA"}, replace=True)
    assert queue.settled().select("status", "grade").rows() == [("done", "KA"), ("disputed", None)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_graded_sheet_is_never_written_over_however_it_was_saved(queue_of, tmp_path, encoding):
    queue, sheet = queue_of(1), tmp_path / "sheet.csv"
    export_sheet(queue, [0], sheet)
    export_sheet(queue, [0], sheet)
    sheet.write_text("record_id,grade,note\n1,KA,driver’s arm\n", encoding=encoding)
    with pytest.raises(InputError, match="edited since"):
        export_sheet(queue, [0], sheet)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_an_export_with_nothing_waiting_is_a_header(queue_of, tmp_path, name):
    export_sheet(queue_of(1), [], tmp_path / name, with_answers=True)
    assert read_header(tmp_path / name) == ["record_id", "grade", "note", "answers", "narrative", "review_key"]
