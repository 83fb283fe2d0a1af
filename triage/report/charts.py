"""The run report's charts, as plain Vega-Lite."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from triage.report.drawing import COLOURS, DASHES
from triage.report.page import Column

Spec = dict[str, Any]

_SHAPES = ["circle", "square", "triangle-up", "diamond", "cross"]


def curves(frame: pl.DataFrame, x: Column, y: Column, series: Sequence[str], marker: float | None = None) -> Spec:
    """A line for each value of the column `series`. The dial's script moves the `marker`."""
    unit = {"domain": [0, 1]} if x.key == "coverage" else {}
    encoding = {"x": _axis(x, **unit), "y": _axis(y)} | _series(series, "strokeDash", DASHES)
    layers: list[Spec] = [
        {"data": _data(frame, x.key, y.key, "series"), "mark": {"type": "line", "strokeWidth": 2}, "encoding": encoding}
    ]
    if marker is not None:
        rule = {"mark": {"type": "rule", "color": "#1c2530", "strokeWidth": 1.5}, "encoding": {"x": encoding["x"]}}
        layers.append({"name": "dial", "data": {"values": [{x.key: marker}]}} | rule)
    return {"layer": layers}


def reliability(frame: pl.DataFrame, series: Sequence[str], stated: str, observed: str) -> Spec:
    x, y = Column("stated", stated, ".0%"), Column("observed", observed, ".0%")
    position = {"x": _axis(x, domain=[0, 1]), "y": _axis(y, domain=[0, 1])}
    size = {"field": "records", "type": "quantitative", "legend": None, "scale": {"range": [12, 220]}}
    diagonal = {"values": [{"stated": end, "observed": end} for end in (0, 1)]}
    marks = _series(series, "shape", _SHAPES)
    return {
        "data": _data(frame, "stated", "observed", "records", "series"),
        "encoding": position,
        "layer": [
            {"data": diagonal, "mark": {"type": "line", "color": "#8a939e", "strokeWidth": 1, "strokeDash": [3, 3]}},
            {"mark": {"type": "line", "strokeWidth": 1}, "encoding": {"color": marks["color"]}},
            {"mark": {"type": "point", "filled": True, "opacity": 0.85}, "encoding": marks | {"size": size}},
        ],
    }


def intervals(frame: pl.DataFrame, rows: str, x: Column, series: Sequence[str]) -> Spec:
    """A point and its interval for each row and series."""
    marks = _series(series, "shape", _SHAPES)
    low, high = f"{x.key}_low", f"{x.key}_high"
    return {
        "data": _data(frame, rows, x.key, low, high, "series"),
        "height": {"step": 8},
        "encoding": {
            "y": {"field": rows, "type": "nominal", "sort": None, "title": None},
            "yOffset": {"field": "series", "type": "nominal", "sort": list(series)},
            "color": marks["color"],
        },
        "layer": [
            {"mark": "rule", "encoding": {"x": _axis(x, zero=False) | {"field": low}, "x2": {"field": high}}},
            {
                "mark": {"type": "point", "filled": True, "opacity": 1, "size": 50},
                "encoding": {"x": _axis(x, zero=False), "shape": marks["shape"]},
            },
        ],
    }


def _data(frame: pl.DataFrame, *names: str) -> Spec:
    return {"values": frame.select(names).to_dicts()}


def _axis(column: Column, **scale: Any) -> Spec:
    axis = {"format": "~%" if "%" in (column.form or "") else "~f"}
    return {"field": column.key, "type": "quantitative", "title": column.label, "axis": axis, "scale": scale}


def _series(names: Sequence[str], channel: str, styles: Sequence[Any]) -> Spec:
    """Colour, and a second channel for those who cannot see it."""
    field = {"field": "series", "type": "nominal", "title": None, "legend": {"columns": 2 if len(names) > 3 else 3}}
    return {
        name: field | {"scale": {"domain": list(names), "range": list(values)}}
        for name, values in [("color", COLOURS), (channel, styles)]
    }
