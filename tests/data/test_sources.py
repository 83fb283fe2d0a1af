import gzip
import json
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow
import pyarrow.parquet
import pyreadstat
import pytest

from triage import InputError
from triage.config.loading import load_config
from triage.data import json_records, statistical
from triage.data.joining import join_tables
from triage.data.reader import read_table
from triage.data.roles import plan_records

RECORDS = [
    {"id": "007", "speed": 35, "grip": 0.1, "text": "Peña Road"},
    {"id": "8", "speed": None, "grip": 2.5, "text": 'a "b", c'},
]
FRAME = pd.DataFrame(RECORDS, dtype=object)
EXPECTED = read_table(pl.DataFrame(RECORDS))
LAYOUTS = {
    "array": json.dumps(RECORDS),
    "indented": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "lines": "\r\n\r\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
    "wrapped": json.dumps({"count": 2, "results": RECORDS}),
    "GeoJSON": json.dumps({"features": [{"type": "Feature", "geometry": None, "properties": r} for r in RECORDS]}),
    "by column": json.dumps(FRAME.to_dict("list")),
    **{orient: FRAME.to_json(orient=orient) for orient in ("columns", "index", "split")},
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_json_gives_its_records(tmp_path, layout, encoding):
    (path := tmp_path / "t").write_bytes(gzip.compress(LAYOUTS[layout].encode(encoding)))
    assert read_table(path).equals(EXPECTED)


def test_json_keeps_late_keys_long_numbers_and_nested_values(tmp_path, caplog):
    lines = ['{"id": 12345678901234567890123, "at": null, "people": []}'] * 3000
    lines.append('{"id": 1, "at": {"x": NaN, "y": 1.50}, "wet": true, "tags": ["a", 2], "people": [{"injury": "K"}]}')
    (path := tmp_path / "t.jsonl").write_text("\n".join(lines))
    table = read_table(path)
    assert table["id"][0] == "12345678901234567890123"
    assert table.row(-1, named=True) == {"id": "1", "at.x": None, "at.y": "1.50", "wet": "true", "tags": "a; 2"}
    assert "left out the lists of records in people" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "no records"),
        ('{"a": 1}\n{"a": 2}\n{"a": ', "line 3, character 7 is not valid JSON"),
        ('[{"a": 1},\n{"a": 2}', "line 2"),
        ("[[1, 2]]", "record 1 is not an object"),
        ('{"crashes": [{"a": 1}], "units": [{"a": 1}]}', "several tables"),
        ("[" * 100_000, "nested more than"),
        (json.dumps([{f"k{index}": 1} for index in range(6000)]), "over the limit of 5,000"),
        ('[{"a": "\\ud800"}]', "half of a character"),
        ('[{"a": "' + "x" * 200_000 + '"}]', "Save it as JSON lines"),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_json_is_refused(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(json_records, "MAX_DOCUMENT_BYTES", 150_000)
    (path := tmp_path / "t.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_table(path)


def saved_by(writer, path):
    if writer == "sas7bdat":  # Written from RECORDS by ReadStat's command, as pyreadstat cannot.
        path.write_bytes(gzip.decompress(Path(__file__).with_name("two_records.sas7bdat.gz").read_bytes()))
    else:
        getattr(pyreadstat, f"write_{writer}")(pd.DataFrame(RECORDS), str(path))
    return path


@pytest.mark.parametrize("writer", ["sas7bdat", "xport", "dta", "sav"])
@pytest.mark.parametrize("block_cells", [4, 1000])
def test_sas_stata_and_spss_give_their_records(tmp_path, monkeypatch, writer, block_cells):
    monkeypatch.setattr(statistical, "_BLOCK_CELLS", block_cells)
    path = saved_by(writer, tmp_path / "t")
    assert read_table(path).equals(EXPECTED)
    assert read_table(path, columns=["TEXT", "id"]).row(0) == ("Peña Road", "007")


@pytest.mark.parametrize("writer", ["sas7bdat", "xport", "dta", "sav"])
def test_a_statistical_file_that_is_cut_short_or_too_large_is_refused(tmp_path, monkeypatch, writer):
    path = saved_by(writer, tmp_path / "t")
    (short := tmp_path / "short").write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 1])
    with pytest.raises(InputError, match="short"):
        read_table(short)
    monkeypatch.setattr(statistical, "MAX_CELLS", 7)
    with pytest.raises(InputError, match="limit of 7 cells"):
        read_table(path)


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels_are_labels_and_dates_are_dates(tmp_path, write):
    frame = pd.DataFrame({"max_sev": [1, 2, 3] * 2, "sky": [1, 2] * 3, "day": [date(2021, 3, 14)] * 6})
    labels = {"max_sev": {1: "Fatal", 2: "Possible injury", 3: "PDO"}, "sky": {1: "Clear", 2: "Rain"}}
    write(frame, str(tmp_path / "t"), variable_value_labels=labels)
    table = read_table(tmp_path / "t", typed=True)
    data = plan_records(table, load_config())[0].data
    assert (data.fields, data.labels) == (["sky"], {"sky": {"1": "Clear", "2": "Rain"}})
    assert (data.severity_map["1"], table["day"][0]) == ("Fatal", "2021-03-14")


def test_parquets_rarer_types_keep_their_values(tmp_path):
    india = timezone(timedelta(hours=5, minutes=30))
    times = [datetime(2021, 3, 14, 16, 23, tzinfo=india), datetime(2021, 3, 15, tzinfo=india)]
    columns = {
        "wide": pyarrow.array(
            [Decimal("12345678901234567890123456789012345678901.5"), None], pyarrow.decimal256(50, 1)
        ),
        "zoned": pyarrow.array(times, pyarrow.timestamp("us", "+05:30")),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "t")
    zoned = ["2021-03-14 16:23:00+05:30", "2021-03-15 00:00:00+05:30"]
    assert read_table(tmp_path / "t").rows() == [
        ("12345678901234567890123456789012345678901.5", zoned[0]),
        (None, zoned[1]),
    ]
    assert read_table(pd.DataFrame({"zoned": times * 10}))["zoned"].to_list() == zoned * 10
    old = pyarrow.table([[datetime(9999, 12, 31)], [1]], names=["end", "end"])
    pyarrow.parquet.write_table(old, tmp_path / "t", use_deprecated_int96_timestamps=True)
    assert read_table(tmp_path / "t").to_dicts() == [{"end": "9999-12-31", "end (2)": "1"}]


def test_a_sqlite_file_is_one_table_or_several(tmp_path):
    path = tmp_path / "a #1?.db"
    with closing(sqlite3.connect(path)) as database:
        FRAME.assign(speed=[35, None]).to_sql('../cra"sh', database, index=False)
        assert read_table(path).equals(EXPECTED)
        pd.DataFrame({"id": ["8", "8", "007"], "age": [20, 30, 40]}).to_sql("notes", database, index=False)
    joined, _ = join_tables(path, load_config({"data": {"id": "id"}}))
    assert (joined.table["text"][0], len(joined.details["notes"]), joined.inputs) == ("Peña Road", 3, [(path, 5)])
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="cannot be read as SQLite"):
        read_table(path)
