import csv
import io
import re
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from triage.errors import InputError
from triage.report import paper
from triage.report.page import Chart, Column, Page, PageSection, Table
from triage.report.publish import publish

PIECES = [*"\\`*_<>|&~$#!{}^%[]():-", "<b>", "[a](b)", "![a](b)", "&amp;", "\\input{x}", "\n", "http://a.example", "a"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map(lambda pieces: f"{''.join(pieces)}z")
RATES = Table(
    "rates",
    "Rates",
    pl.DataFrame({"kind": ["a", "b"], "x": [0.123456, None], "x_low": [0.1, None], "x_high": [0.2, None], "y": 1}),
    [Column("kind", "Kind"), Column("x", "Rate", ".1%")],
)
POINTS = Chart("points", "Points", {"data": {"values": [{}]}, "mark": "point"})


def table_of(text):
    return Table("t", text, pl.DataFrame({"a": [text]}), [Column("a", text)])


def page_of(*blocks):
    return Page("Title", "Answer", [PageSection("PageSection", blocks)], synthetic=True)


@given(TEXTS)
def test_markdown_renders_any_text_as_itself(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(paper.markdown(table_of(text)))
    caption, *cells = (token.children for token in tokens if token.type == "inline")
    for parts in cells:
        assert [(part.type, part.content) for part in parts] == [("text", " ".join(text.split()))]
    assert len(cells) == 2
    assert [part.type for part in caption if part.type != "text"] == ["strong_open", "strong_close"]


@given(TEXTS)
def test_latex_gets_no_command_or_special_character_from_text(text):
    cell = paper.latex(table_of(text)).split("\\midrule\n")[1].split(" \\\\\n\\bottomrule")[0]
    escapes = r"\\[&%$#_{}]|\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\{[\[\]*`]?\}"
    assert not set(re.sub(escapes, "", cell)) & set("\\&%$#_{}~^<>|[]*\n")


@pytest.mark.parametrize("text", ["=1+1", "@SUM(A1)", "+cmd", "-2+3"])
def test_a_formula_stays_text_in_csv(text):
    header, row = csv.reader(io.StringIO(paper.csv(Table("t", "", pl.DataFrame({text: [text]})))))
    assert header[0] == row[0] == f"'{text}"


def test_every_form_holds_the_same_figures_and_the_synthetic_mark():
    files = paper.paper_files(page_of(RATES, POINTS))
    assert files["tables/rates.csv"] == b"kind,x,x_low,x_high,synthetic\na,0.123456,0.1,0.2,true\nb,,,,true\n"
    assert b"| a | 12.3% [10.0%, 20.0%] |\n| b | undefined |" in files["tables/rates.md"]
    assert rb"a & 12.3\% {[}10.0\%, 20.0\%{]} \\" in files["tables/rates.tex"]
    assert b"Synthetic data" in files["tables/rates.md"] and b"Synthetic data" in files["tables/rates.tex"]
    assert "Synthetic data" in ElementTree.fromstring(files["figures/points.svg"]).itertext()
    assert files["figures/points.pdf"].startswith(b"%PDF")


def test_writing_again_replaces_the_earlier_output_and_nothing_else(tmp_path):
    publish(page_of(RATES, POINTS), tmp_path)
    (tmp_path / "tables/mine.tex").write_text("mine")
    written = publish(page_of(RATES), tmp_path)
    left = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {*written, tmp_path / "tables/mine.tex", tmp_path / "contents.txt"}


@pytest.mark.parametrize("name", ["tables/rates.tex", "contents.txt"])
def test_someone_elses_file_is_never_overwritten(tmp_path, name):
    (tmp_path / "tables").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="triage did not write it"):
        publish(page_of(RATES), tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_an_edited_index_removes_nothing_outside_its_folder(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    publish(page_of(RATES), tmp_path / "out")
    with (tmp_path / "out/contents.txt").open("a") as index:
        index.write(f"../mine.txt\n{tmp_path / 'mine.txt'}\n")
    publish(page_of(RATES), tmp_path / "out")
    assert (tmp_path / "mine.txt").exists()
