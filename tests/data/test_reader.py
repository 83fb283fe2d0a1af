import csv
import datetime as dt
import gzip
import io
import subprocess
import sys
import zipfile

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from triage.config import ReadOptions
from triage.data import cells, delimited, header, workbook
from triage.data.reader import find_column, read_batches, read_header, read_table, source_name
from triage.errors import InputError

HEADER = ["crash_id", "severity", "speed", "narrative"]
ROWS = [
    ["001", "K", "55.5", "Left the road, hit a tree;\nthen rolled."],
    ["002", "O", "", 'Said "no idea" at the café.'],
    ["003", "None", "30", "NA"],
]
CLEAN = pl.DataFrame([[cell or None for cell in row] for row in ROWS], schema=HEADER, orient="row")
CRIS_TITLES = [
    ["All crash data available using this tool represents reportable data, as received, and may change."],
    [],
    ["Query Result Counts:"],
    ["Your query returned a total of 3 Crashes containing 5 Units and 7 Persons"],
    [],
    ["Filters Applied to current Query:"],
    ["Crash Year Is In 2021, 2022"],
    [],
    [],
    [],
]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


PLAIN = as_csv([HEADER, *ROWS])


@pytest.fixture
def saved(tmp_path):
    def save(content, name="crashes.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    monkeypatch.setattr(delimited, "SAMPLE_BYTES", 64)


def save_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


SAME_TABLE = {
    "plain": PLAIN,
    "no last newline": PLAIN.rstrip(),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
    "tabs": as_csv([HEADER, *ROWS], delimiter="\t"),
    "pipes": as_csv([HEADER, *ROWS], delimiter="|"),
    "decimal commas": as_csv([HEADER, *ROWS], delimiter=";").replace("55.5", "55,5"),
    "sep line": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "CRIS Query": as_csv([*CRIS_TITLES, HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "titles with commas": "Crashes, by severity\nRun on,2024-01-31\n\n" + PLAIN,
    "titles padded by a spreadsheet": "Crashes,,,\nRun on,2024-01-31,by the,\n,,,\n" + PLAIN,
    "blank rows": as_csv([[], HEADER, [], ROWS[0], ["", "", " ", ""], *ROWS[1:], [], []]),
    "underlined header": as_csv([HEADER, ["-" * len(name) for name in HEADER], *ROWS]),
    "totals row": PLAIN + "\nTotal,,85.5,\n\n",
    "short totals row": PLAIN + "Total records: 3\n",
    "joined files": as_csv([HEADER, ROWS[0]]) + "\ufeff" + as_csv([HEADER, *ROWS[1:]]),
    "separator after each record": as_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "separator after the header": as_csv([[*HEADER, ""], *ROWS]),
    "empty margins": as_csv([["", *row, ""] for row in (HEADER, *ROWS)]),
    "padded cells": as_csv([[f" {cell} " for cell in row] for row in (HEADER, *ROWS)]),
    "stray quotes": PLAIN.replace('"Said ""no idea"" at the café."', 'Said "no idea" at the café.'),
    "ids as formulas": PLAIN.replace("002", '="002"'),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_files_as_people_save_them_give_the_clean_table(saved, form):
    assert read_table(saved(SAME_TABLE[form])).equals(CLEAN)


@pytest.mark.parametrize(("separator", "inside"), [(",", ";"), (",", "|"), (";", ","), ("\t", ",")])
def test_the_lines_of_a_quoted_cell_are_not_taken_for_a_table(saved, separator, inside):
    units = "\n".join([f"Type: car{inside} Sex: male{inside} Age: unknown"] * 4)
    rows = [[f"crash-{number}", units, "dry"] for number in range(20)]
    table = read_table(saved(as_csv([["id", "units", "surface"], *rows], delimiter=separator)))
    assert table.rows() == [tuple(row) for row in rows]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_what_windows_writes_needs_no_option(saved, encoding):
    assert read_table(saved(gzip.compress(PLAIN.encode(encoding)))).equals(CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_far_into_a_file_is_read(saved, small_blocks, encoding):
    assert read_table(saved(("id,text\n" + "1,fine\n" * 100 + "2,café\n").encode(encoding)))["text"][-1] == "café"


ENGLISH_ROWS = "id,text\n" + "1,Unit 1 was northbound and struck the rear of Unit 2.\n" * 200


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Водитель не уступил дорогу пешеходу"),
        ("cp1253", "Ο οδηγός δεν σταμάτησε"),
        ("cp932", "運転手は交差点で停止しなかった"),
        ("utf-32", "café"),
        ("cp1252", "the driver’s “car”"),
        ("cp1252", "Peña Road"),
    ],
)
def test_one_cell_among_english_ones_tells_the_encoding(saved, caplog, encoding, text):
    assert read_table(saved(f"{ENGLISH_ROWS}2,{text}\n".encode(encoding)))["text"][-1] == text
    assert not caplog.text


def test_a_doubtful_encoding_is_read_as_windows_1252_and_the_doubt_is_told_once(saved, caplog):
    file = saved(f"{ENGLISH_ROWS}2,Řidič nedal přednost\n".encode("cp1250"))
    assert read_table(file)["text"][-1] == "Øidiè nedal pøednost"
    assert caplog.text.count("it may be Windows-1250") == 1


def test_a_stated_encoding_is_kept_to_and_a_bad_byte_is_placed(saved, small_blocks):
    assert read_table(saved("id,text\n1,Да\n".encode("cp1251")), ReadOptions(encoding="cp1251"))["text"][0] == "Да"
    with pytest.raises(InputError, match=r"row 102: .*encoding"):
        read_table(saved(b"id,text\n" + b"1,fine\n" * 100 + b"2,caf\xe9\n"), ReadOptions(encoding="utf-8"))


def test_two_columns_of_one_name_are_both_read(saved):
    table = read_table(saved("Day,day,Day (2),id\n1,Mon,x,7\nDay,day,Day (2),id\n"))
    assert table.to_dicts() == [{"Day": "1", "day (3)": "Mon", "Day (2)": "x", "id": "7"}]


@pytest.mark.parametrize(
    "footer",
    [
        "Source: county records office,,\n",
        "\nFigures are provisional until June,,\n",
        "Total,,\n\nGenerated on May 3, 2021\nNot for release\n",
        "(3 rows affected)\n",
    ],
)
@pytest.mark.parametrize("lenient", [False, True])
def test_notes_below_a_table_are_no_records(saved, footer, lenient):
    (table,) = read_batches(saved("id,a,b\nCR 1,x,y\nCR 2,x,y\nCR 3,,\n" + footer), lenient=lenient)
    assert table["id"].to_list() == ["CR 1", "CR 2", "CR 3"]


def test_a_last_record_with_only_a_narrative_is_kept(saved):
    assert len(read_table(saved("text,a,b\nThe car left the road.,x,y\nThe van hit a pole.,,\n"))) == 2


FAULTS = [
    ("", "is empty"),
    ("\n\n", "is empty"),
    ("id,text\n", "no records"),
    ("id,text\n1,a\n2,b,c\n3,d\n", "row 3: the row has 3 cells but the header has 2"),
    ("id,text\n1,a,b\n", "row 2: the row has 3 cells"),
    ("id,text,k\n1,a,x\n2,b\n3,d,x\n", "row 3: the row has 2 cells"),
    ("id,text,k\n1,a,x\n2,b,c,\n3,d,x\n", "row 3: the row has 4 cells"),
    ("id,text,k\n1,a,x\n2,b,c,d\n3,d\n4,e,x\n", "row 3: the row has 4 cells"),
    ('id,text\n1,a\n2,"open\n3,b\n', "row 3: a quote"),
    ('id,text\n1,"open\n2,"closed"\n3,b\n', "row 2: a quote"),
    ('id,"text\n1,a\n2,b\n', "row 1: a quote"),
    ("narrative\nSlid\nhit a deer, towed\nRolled\n", "row 3: the row has 2 cells"),
    ("narrative\nSlid off the road, and then hit a tree.\nStopped, and was hit.\n", "row 2: the row has 2 cells"),
    ("1,2,K\n3,4,O\n", "header_row"),
    ("id;cost\n1;15.000\n2;3,5\n", r"data\.read\.decimal"),
    ("id;cost\n1;15.000\n2;3\n", r"data\.read\.decimal"),
    (gzip.compress(PLAIN.encode())[:-12], "cut short"),
    (b"PAR1 and no more", "cut short"),
    (b"PK\x03\x04 and no more", "not a readable Excel"),
]


@pytest.mark.parametrize(("content", "message"), FAULTS, ids=range(len(FAULTS)))
def test_a_faulty_file_is_refused_with_its_row_and_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_header(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is not a file"):
        read_table(tmp_path)


def test_columns_come_back_under_the_spelling_asked_for(saved):
    path = saved(" Crash  ID ,SEVERITY,Speed\n01,K,\n")
    table = read_table(path, columns=["severity", "crash_id"], optional=["speed", "weather"])
    assert table.to_dicts() == [{"severity": "K", "crash_id": "01", "speed": None}]
    assert find_column("crash_id", read_header(path)) == "Crash ID"
    assert (source_name(path), source_name(table)) == ("crashes.csv", "data frame")
    with pytest.raises(InputError, match='Did you mean "SEVERITY"'):
        read_table(path, columns=["severty"])


def test_a_record_that_is_blank_in_the_chosen_columns_is_kept(saved):
    assert read_table(saved("id,text\n1,\n,b\n"), columns=["text"])["text"].to_list() == [None, "b"]


def test_one_column_of_prose_is_not_split(saved):
    path = saved('narrative\nStopped; then hit.\n"Slid, spun."\n\n""\nTotal loss; towed.\n')
    assert read_table(path)["narrative"].to_list() == ["Stopped; then hit.", "Slid, spun.", None, "Total loss; towed."]


@pytest.mark.parametrize(
    "body", ["Total,30\nMinor,20\n", "Total,30\nMinor,20\nTotal,50\n", "Minor,20\nTotal,K\n", "Total,30\n"]
)
def test_a_category_called_total_is_a_record(saved, body):
    assert read_table(saved("damage,x\n" + body)).height == body.count("\n")


def test_leaving_out_a_totals_row_is_said(saved, caplog):
    read_table(saved("id,n\n1,2\nTotal,2\n"))
    assert "row 3: left out" in caplog.text


@pytest.mark.parametrize("text", ['6" curb,b,c', 'a,6" curb,c', 'a,b,6" curb', 'a,6" curb,2" rut'])
def test_an_inch_mark_is_text_in_any_row(saved, text):
    body = f"{text}\n1,2,3\n{text}".split("\n")
    for rows in (body, body[:2], body[1:]):
        assert read_table(saved("\n".join(["x,y,z", *rows]))).rows() == [tuple(row.split(",")) for row in rows]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_regular_file_never_needs_the_slow_parser(saved, monkeypatch, quoting):
    monkeypatch.delattr(delimited, "_any_rows")
    assert read_table(saved(as_csv([HEADER, *ROWS * 9], quoting=quoting))).equals(pl.concat([CLEAN] * 9))


def test_an_unnamed_index_column_is_kept(saved):
    assert read_table(saved(",narrative\n0,Hit a deer\n1,Slid\n")).rows() == [("0", "Hit a deer"), ("1", "Slid")]


def test_stated_options_settle_the_header(saved):
    path = saved("a:b\n2020:2021\n1.000:2\n")
    assert read_table(path, ReadOptions(separator=":", header_row=2)).to_dicts() == [{"2020": "1.000", "2021": "2"}]


def test_a_semicolon_file_may_use_decimal_points(saved):
    assert read_table(saved("id;x\n1;1.234\n2;0.5\n"))["x"].to_list() == ["1.234", "0.5"]


@given(
    rows=st.lists(st.lists(st.text('ab é,;"\n1', max_size=30), min_size=2, max_size=2), min_size=1, max_size=25),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    block_bytes=st.integers(40, 400),
    batch_rows=st.integers(1, 30),
    regular=st.booleans(),
)
def test_both_parsers_give_every_cell_back_at_any_block_and_batch_size(
    tmp_path_factory, rows, quoting, newline, block_bytes, batch_rows, regular
):
    rows = [[str(number), *row] for number, row in enumerate(rows)]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(as_csv([["id", "x", "y"], *rows], quoting=quoting).replace("\n", newline).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", block_bytes)
        if not regular:
            patch.setattr(delimited, "regular_rows", lambda *_: None)
        batches = list(read_batches(path, batch_rows=batch_rows))
    assert pl.concat(batches).rows() == [tuple(cell.strip() or None for cell in row) for row in rows]
    assert all(batch.height == batch_rows for batch in batches[:-1])


@given(st.text('a1,;"\n\r \t', max_size=40))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_bytes(text.encode())
    try:
        assert read_table(path).height
    except InputError as error:
        assert "noise.csv" in str(error)


TYPED = {
    "code": [1.0, float("nan"), 2.5, 1e-7],
    "count": [1, 2, 3, 12345678901],
    "flag": [True, False, True, True],
    "when": [dt.datetime(2021, 3, 14), dt.datetime(2021, 3, 14, 8, 30), None, dt.datetime(2022, 1, 1)],
    "text": [" a ", "", "None", "b\r\nc"],
}
TYPED_TEXT = [
    ("1", "1", "true", "2021-03-14", "a"),
    (None, "2", "false", "2021-03-14 08:30:00", None),
    ("2.5", "3", "true", None, "None"),
    ("1e-7", "12345678901", "true", "2022-01-01", "b\nc"),
]


@pytest.mark.parametrize("copies", [1, 10])
def test_typed_sources_give_the_text_of_a_csv(tmp_path, copies):
    data = {name: values * copies for name, values in TYPED.items()}
    pl.DataFrame(data).write_parquet(tmp_path / "t.parquet")
    for source in (pl.DataFrame(data), pd.DataFrame(data), pd.DataFrame(data, dtype=object), tmp_path / "t.parquet"):
        assert read_table(source).rows() == TYPED_TEXT * copies


@pytest.mark.parametrize("copies", [1, 10])
def test_pandas_types_do_not_change_the_text(copies):
    frame = pd.DataFrame({"mixed": [1, "x"], "kind": pd.Categorical([1.0, None]), "n": pd.array([2**60, None])})
    assert read_table(pd.concat([frame] * copies)).rows() == [("1", "1", str(2**60)), ("x", None, None)] * copies
    assert read_table(pd.DataFrame({"x": [0.1] * copies}, dtype="float32"))[0, 0] == "0.1"
    assert read_table(pd.DataFrame({"id": [2**60] * copies, "x": 0.5}))[0, 0] == str(2**60)


@pytest.mark.parametrize("drop", [True, False])
def test_a_named_pandas_index_is_a_column(drop):
    frame = pl.DataFrame({"crash_id": ["007", "8"], "speed": ["30", "55"]})
    assert read_table(frame.to_pandas().set_index("crash_id", drop=drop)).equals(frame)


def test_a_frame_keeps_its_empty_records():
    assert read_table(pl.DataFrame({"text": [None, " "]})).rows() == [(None,), (None,)]
    assert read_table(CLEAN.clear()).schema == read_table(CLEAN.clear().to_pandas()).schema == CLEAN.schema


def test_a_workbook_gives_the_clean_table(tmp_path):
    rows = [[*row[:2], float(row[2]) if row[2] else None, row[3]] for row in ROWS]
    sheet = [[], ["Crashes"], [], HEADER, *rows, [], ["Total", None, 85.5]]
    path = save_workbook(tmp_path / "t.xlsx", Notes=[["Read me"], ["first"]], Crashes=sheet)
    assert read_table(path).equals(CLEAN)
    assert read_table(path, ReadOptions(header_row=4)).equals(CLEAN)


def test_a_workbook_with_several_tables_needs_a_sheet(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", A=[HEADER, *ROWS], B=[["id", "day"], [7, dt.date(2021, 3, 14)]])
    with pytest.raises(InputError, match=r"data\.read\.sheet"):
        read_table(path)
    assert read_table(path, ReadOptions(sheet="b")).rows() == [("7", "2021-03-14")]


def test_a_workbooks_numbers_keep_their_value_under_a_decimal_comma(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", A=[["id", "miles"], [1, 1.125], [2, "15.000"], [3, "2,5"]])
    assert read_table(path, ReadOptions(decimal=","))["miles"].to_list() == ["1,125", "15.000", "2,5"]


def test_input_past_a_limit_is_refused(saved, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="columns is over the limit"):
        read_header(saved(",".join(f"c{n}" for n in range(header.MAX_COLUMNS + 1))))
    with pytest.raises(InputError, match='"text": data row 2 is over the limit'):
        read_table(saved("id,text\n1,a\n2," + "a" * (cells.MAX_CELL_CHARACTERS + 1)))
    with pytest.raises(InputError, match="line is over the limit"):
        read_table(saved(gzip.compress(b"a" * (2 * delimited.MAX_ROW_BYTES), 1)))
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "id")
        sheet.write(1_000_000, 16_000, "x")
    with pytest.raises(InputError, match="cells"):
        read_table(tmp_path / "far.xlsx")
    monkeypatch.setattr(workbook, "MAX_EXPANDED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 1001)
    with pytest.raises(InputError, match="unpacks"):
        read_table(tmp_path / "big.xlsx")


def test_reading_files_does_not_import_pandas(saved, tmp_path):
    CLEAN.write_parquet(tmp_path / "t.parquet")
    paths = [saved(PLAIN), tmp_path / "t.parquet", save_workbook(tmp_path / "t.xlsx", A=[HEADER, *ROWS])]
    code = (
        "import sys; from triage.data.reader import read_table; [*map(read_table, sys.argv[1:])]; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True, check=True).stdout
    assert "pandas" not in modules.split()


@pytest.mark.parametrize("name", ["ciss_2017_2021.csv", "sgo_incidents.csv"])
def test_real_files_agree_with_pandas(data_dir, name):
    expected = pd.read_csv(data_dir / name, dtype=str, keep_default_na=False)
    assert read_table(data_dir / name).equals(read_table(expected))
