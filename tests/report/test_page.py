from html.parser import HTMLParser

import altair as alt
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.report.drawing import draw
from triage.report.page import SYNTHETIC, Bullets, Chart, Column, Command, Facts, Note, Page, PageSection, Table

PIECES = ["<script>", "</script>", "<!--", "</td>", '"', "'", "&lt;", "{{ 7 * 7 }}", "<img src=x>", "a", "</title>"]


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.structure, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.structure.append((tag, [name for name, _ in attributes]))
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def page_of(text, *more):
    table = Table("table", text, pl.DataFrame({text: [text]}), note=text)
    blocks = [text, Note(text), Bullets([text]), Facts({text: text}), Command(text), table, *more]
    return Page(text, text, [PageSection(text, blocks)], subtitle=text)


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join))
def test_any_text_stays_text(text):
    parsed = Parsed(page_of(text).html())
    assert parsed.structure == Parsed(page_of("plain").html()).structure
    assert parsed.text.count(text) >= 13


def test_markup_in_a_chart_stays_text():
    def chart(text):
        frame = pl.DataFrame({"kind": [text], "rate": [0.5]})
        return Chart("chart", text, alt.Chart(frame, title=text).mark_bar().encode(y="kind", x="rate", color="kind"))

    marked, plain = (Parsed(page_of("x", chart(text)).html()) for text in ('"><script>1</script>', "plain"))
    assert marked.structure == plain.structure
    assert marked.text.count('"><script>1</script>') == 4


def test_a_chart_cannot_load_data_from_an_address():
    spec = {"data": {"url": "http://127.0.0.1:9/rates.json"}, "mark": "point"}
    with pytest.raises(ValueError, match="not allowed"):
        draw(spec)


def test_two_clipped_charts_keep_their_own_clips():
    spec = {"data": {"values": [{}]}, "mark": {"type": "point", "clip": True}}
    parsed = Parsed(page_of("x", Chart("one", "", spec), Chart("two", "", spec)).html())
    ids = [value for name, value in parsed.attributes if name == "id"]
    clips = [value for name, value in parsed.attributes if name == "clip-path"]
    assert len(ids) == len(set(ids))
    assert len(set(clips)) == 2 and all(clip[len("url(#") : -1] in ids for clip in clips)


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        ({"x": 0.25, "x_low": 0.1, "x_high": 0.4}, "25.0% [10.0%, 40.0%]"),
        ({"x": 0.0, "x_low": None, "x_high": None}, "0.0%"),
        ({"x": None}, "undefined"),
        ({"x": float("nan"), "x_low": 0.1, "x_high": 0.4}, "undefined"),
    ],
)
def test_a_figure_shows_its_interval_and_an_undefined_one_says_so(row, shown):
    assert str(Column("x", "X", ".1%").cell(row)) == shown


def test_only_a_synthetic_page_is_marked():
    assert SYNTHETIC in Page("t", "a", [], synthetic=True).html()
    assert SYNTHETIC not in Page("t", "a", []).html()


def test_a_notebook_gets_the_whole_page_in_a_sandbox():
    page = page_of('"><b>')
    attributes = dict(Parsed(page._repr_html_()).attributes)
    assert attributes["srcdoc"] == page.html()
    assert attributes["sandbox"] == "allow-scripts"
