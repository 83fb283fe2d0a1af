"""Vega-Lite charts drawn as SVG, in one style.

They are drawn as the page is made: it then needs no chart library, and prints and previews as it looks.
"""

import re
from collections.abc import Mapping
from typing import Any

WIDTH, HEIGHT = 290, 200
# After Okabe and Ito, whose colours stay apart under the common kinds of colour blindness.
COLOURS = ["#0b5cad", "#c4560c", "#00805f", "#5b6470", "#a8508a", "#3d9bd1", "#b58200", "#000000"]
DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [12, 4]]

_INK, _FAINT = "#1c2530", "#e6e9ed"
_TEXT = {"labelFontSize": 12, "titleFontSize": 12, "labelColor": _INK, "titleColor": _INK}
_STYLE = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "background": "white",
    "aria": False,  # The caption describes the chart; a label on every mark would drown it.
    "view": {"stroke": None, "continuousWidth": WIDTH, "continuousHeight": HEIGHT, "discreteWidth": WIDTH},
    "axis": _TEXT | {"gridColor": _FAINT, "domainColor": "#8a939e", "titleFontWeight": "normal", "titlePadding": 8},
    "axisQuantitative": {"tickCount": 5},
    "legend": _TEXT | {"orient": "top", "columns": 2, "labelLimit": 280, "symbolStrokeWidth": 2, "offset": 10},
    "header": _TEXT,
    "title": {"anchor": "start", "fontSize": 13, "color": _INK},
    "mark": {"color": COLOURS[0]},
    "range": {"category": COLOURS, "strokeDash": DASHES},
}
_IDENTIFIERS = re.compile(r'(<(?:clipPath|linearGradient|radialGradient|pattern) id="|="url\(#)')


def specification(chart: Any) -> dict[str, Any]:
    """The Vega-Lite for an Altair chart or a mapping."""
    spec = dict(chart) if isinstance(chart, Mapping) else chart.to_dict()
    own = {key: value for key, value in spec.get("config", {}).items() if key != "view"}
    return spec | {"config": _STYLE | own}


def draw(chart: Any, name: str = "") -> str:
    """`name` keeps the ids inside one drawing apart from another's on the same page."""
    import vl_convert

    svg = vl_convert.vegalite_to_svg(specification(chart), allowed_base_urls=[])
    return _IDENTIFIERS.sub(r"\g<1>" + re.sub(r"\W", "-", name), svg)
