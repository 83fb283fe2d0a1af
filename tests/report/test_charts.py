from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.report import charts
from triage.report.drawing import draw
from triage.report.page import Column
from triage.report.plot import HEIGHT, WIDTH, Axis


@given(st.lists(st.floats(-1e4, 1e4), max_size=4))
def test_an_axis_holds_its_values_between_a_few_ticks_that_say_where_they_are(values):
    values = [round(value, 6) for value in values]
    axis = Axis.covering(values, "")
    assert all(-1e-6 <= axis.share(value) <= 1 + 1e-6 for value in values)
    assert 2 <= len(axis.ticks) <= 8
    assert [float(label.replace("−", "-")) for label in axis.ticks.values()] == pytest.approx(list(axis.ticks))


def test_a_curve_passes_through_its_defined_points_in_order():
    frame = pl.DataFrame({"coverage": [1.0, 0.5, 0, 0.2], "cost": [0.6, 0.3, 0, float("nan")], "series": "ours"})
    svg = ElementTree.fromstring(draw(charts.curves(frame, Column("coverage", ""), Column("cost", ""), ["ours"])))
    drawn = [tuple(map(float, point.split(","))) for point in svg.find(".//{*}polyline").get("points").split()]
    assert drawn == [(0, HEIGHT), (WIDTH / 2, HEIGHT / 2), (WIDTH, 0)]


def test_a_users_name_for_an_input_stays_text():
    frame = pl.DataFrame({"input": ['"><b>\x01&'], "x": [0.5], "x_low": [None], "x_high": [None], "series": "a"})
    svg = draw(charts.intervals(frame, "input", Column("x", "X"), ["a"]), heading="Synthetic data")
    assert {'"><b> &', "Synthetic data"} <= set(ElementTree.fromstring(svg).itertext())
