"""Charts drawn as SVG, in one style: a `Plot`, or Vega-Lite for the kinds that studies need.

They are drawn as the page is made: it then needs no chart library, and prints and previews as it looks.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from triage.report.plot import COLOURS, DASHES, FAINT, FONT, GREY, HEIGHT, INK, WIDTH, Plot

_TEXT = {"labelFontSize": 12, "titleFontSize": 12, "labelColor": INK, "titleColor": INK}
_STYLE = {
    "font": FONT,
    "background": "white",
    "aria": False,  # The caption describes the chart; a label on every mark would drown it.
    "view": {"stroke": None, "continuousWidth": WIDTH, "continuousHeight": HEIGHT, "discreteWidth": WIDTH},
    "axis": _TEXT | {"gridColor": FAINT, "domainColor": GREY, "titleFontWeight": "normal", "titlePadding": 8},
    "axisQuantitative": {"tickCount": 5},
    "legend": _TEXT | {"orient": "top", "columns": 2, "labelLimit": 280, "symbolStrokeWidth": 2, "offset": 10},
    "header": _TEXT,
    "title": {"anchor": "start", "fontSize": 13, "color": INK},
    "mark": {"color": COLOURS[0]},
    "range": {"category": COLOURS, "strokeDash": DASHES},
}
_IDENTIFIERS = re.compile(r'(<(?:clipPath|linearGradient|radialGradient|pattern) id="|="url\(#)')


def draw(chart: Any, name: str = "", heading: str = "") -> str:
    """Draw a `Plot`, an Altair chart or a Vega-Lite mapping.

    `name` keeps the ids inside one drawing apart from another's on the same page.
    """
    if isinstance(chart, Plot):
        return replace(chart, heading=heading).svg()
    import vl_convert

    spec = dict(chart) if isinstance(chart, Mapping) else chart.to_dict()
    own_style = {key: value for key, value in spec.get("config", {}).items() if key != "view"}
    spec["config"] = _STYLE | own_style
    if heading:
        spec["title"] = {"text": heading, "subtitle": spec.get("title", "")}
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return _IDENTIFIERS.sub(r"\g<1>" + re.sub(r"\W", "-", name), svg)
