"""Input past a limit is refused by the command, within a cap on its memory and processor time."""

import gzip
import re
import resource
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import polars as pl
import pytest
import xlsxwriter

from triage.config.loading import load_config
from triage.data.cells import MAX_CELL_CHARACTERS
from triage.data.header import MAX_COLUMNS
from triage.data.reader import read_table

MEMORY_BYTES, PROCESSOR_SECONDS = 1 << 30, 15
MEGABYTE = b"a" * 2**20
CAPPED = f"""
import os, resource
os.environ.update(POLARS_MAX_THREADS="2", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # Each stack counts.
resource.setrlimit({resource.RLIMIT_DATA}, ({MEMORY_BYTES},) * 2)
resource.setrlimit({resource.RLIMIT_CPU}, ({PROCESSOR_SECONDS},) * 2)
from triage.cli import main
main()
"""


def text(content):
    return lambda path: path.write_text(content())


def larger_than_memory(path):
    with path.open("wb") as file:
        file.truncate(2 * MEMORY_BYTES)  # Sparse, so it takes no disk.


def endless_cell(start, piece):
    """A gzip file may hold many members, so a few megabytes stand for 2 GB."""
    return lambda path: path.write_bytes(gzip.compress(b"id,narrative\n1," + start) + gzip.compress(piece) * 2048)


def long_parquet_row(path):
    pl.DataFrame({"severity": ["K"], "narrative": [(MEGABYTE * 20).decode()]}).write_parquet(path)


def workbook_without_a_range(path, row, column):
    with xlsxwriter.Workbook(stated := path.with_name("stated.xlsx")) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "severity"])
        sheet.write(row, column, "K")
    with zipfile.ZipFile(stated) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(rb"<dimension[^>]*>", b"", source.read(name)))


def expanding_archive(path, name="xl/sharedStrings.xml"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr(name, MEGABYTE)
        packed.filelist[0].file_size = 2 * MEMORY_BYTES  # Readers go by the directory, which is written last.


def zip_of(members, method=zipfile.ZIP_STORED, name="{}.csv"):
    def write(path):
        with zipfile.ZipFile(path, "w", method) as packed:
            for number in range(members):
                packed.writestr(name.format(number), "id\n1\n")

    return write


def endless_text(start, piece):
    return lambda path: path.write_bytes(gzip.compress(start) + gzip.compress(piece * (2**20 // len(piece))) * 2048)


def many_tables(path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript("BEGIN;" + "".join(f"CREATE TABLE t{n} (id);" for n in range(51)) + "COMMIT")


def huge_stata_file(path):
    with path.open("wb") as file:
        file.write(b"<stata_dta>")
        file.truncate(5 << 30)


COHORT = "cohort small.csv --out hits.csv --terms"
CASES = {
    "narrative": ("init t.csv", text(lambda: "id,narrative\n1,a\n2," + "a" * 2_000_000), "1,000,000 characters"),
    "line": ("init t.csv.gz", endless_cell(b"", MEGABYTE), "over the limit of 8 MB"),
    "open quote": ("init t.csv.gz", endless_cell(b'"', (b"a" * 1023 + b"\n") * 1024), "not closed"),
    "Parquet row": ("init t.parquet", long_parquet_row, "over the limit of 8 MB"),
    "columns": ("init t.csv", text(lambda: ",".join(f"c{n}" for n in range(100_000))), "limit of 5,000"),
    "sheet": ("init t.xlsx", lambda path: workbook_without_a_range(path, 1_000_000, 16_000), "50,000,000 cells"),
    "workbook": ("init t.xlsx", expanding_archive, "unpacks to over"),
    "export": ("verify run.zip", expanding_archive, "would expand"),
    "zip size": ("init t.zip", lambda path: expanding_archive(path, "t.csv"), "200 times its own size"),
    "zip tables": ("recheck --out s.csv --data t.zip", zip_of(1_001), "over 1,000 tables"),
    "zip entries": ("init t.zip", zip_of(30_000, name="{:0200}.jpg"), "more than 20,000 files"),
    "zip method": ("init t.zip", zip_of(1, zipfile.ZIP_BZIP2), "unusual way"),
    "JSON size": ("init t.json.gz", endless_text(b"[", b'{"a": 1},\n'), "limit of 100 MB"),
    "JSON line": ("init t.jsonl.gz", endless_text(b'{"a": 1}\n{"a": 2}\n{"a": "', b"a"), "limit of 8 MB"),
    "JSON nesting": ("init t.json", text(lambda: '{"a":' * 1_000_000), "more than 20 deep"),
    "JSON keys": ("init t.jsonl", text(lambda: "".join(f'{{"c{n}": 1}}\n' for n in range(100_000))), "limit of 5,000"),
    "Stata": ("init t.dta", huge_stata_file, "limit of 4 GB"),
    "SQLite": ("init t.sqlite", many_tables, "limit of 50"),
    "codebook": (
        "run --data small.csv --set data.codebook=t.csv.gz",
        endless_text(b"column,code,label\n", b"light,1,Dark\n"),
        "200,000 rows",
    ),
    "config size": ("run c.yaml", larger_than_memory, "1,000,000 bytes"),
    "config values": ("run c.yaml", text(lambda: "a: [" + "a," * 490_000 + "]"), "50,000 keys and values"),
    "config nesting": ("run c.yaml", text(lambda: "a: " + "[" * 900_000), "more than 20 deep"),
    "term file": (f"{COHORT} terms.txt", larger_than_memory, "1,000,000 bytes"),
    "terms": (f"{COHORT} terms.txt", text(lambda: "\n".join(f"w{n}" for n in range(100_000))), "3,000 words"),
    "one term": (f"{COHORT} terms.txt", text(lambda: "a " * 400_000), "12 words"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("command", "write", "message"), CASES.values(), ids=CASES)
def test_input_past_a_limit_is_refused_within_the_caps(tmp_path, command, write, message):
    arguments = command.split()
    (tmp_path / "small.csv").write_text("id,narrative\n1,Unit 1 struck a deer.\n")
    write(tmp_path / arguments[-1].rpartition("=")[2])
    done = subprocess.run([sys.executable, "-c", CAPPED, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert message in done.stderr


def test_a_table_at_the_limits_is_read(tmp_path):
    header = ",".join(f"c{n}" for n in range(MAX_COLUMNS))
    (path := tmp_path / "t.csv").write_text(f"{header}\n{'a' * MAX_CELL_CHARACTERS}{',1' * (MAX_COLUMNS - 1)}\n")
    table = read_table(path)
    assert (table.width, len(table[0, 0])) == (MAX_COLUMNS, MAX_CELL_CHARACTERS)


def test_a_workbook_that_states_no_range_is_read(tmp_path):
    workbook_without_a_range(tmp_path / "t.xlsx", 1, 1)
    assert read_table(tmp_path / "t.xlsx").rows() == [(None, "K")]


@pytest.mark.slow
def test_a_config_can_bin_every_column_of_the_widest_table(tmp_path):
    bins = "".join(f"    c{n}: [30, 50, 64]\n" for n in range(MAX_COLUMNS))
    (path := tmp_path / "c.yaml").write_text(f"data:\n  bins:\n{bins}")
    assert len(load_config(path).data.bins) == MAX_COLUMNS
