"""A chart of estimates with their intervals."""

import altair as alt
import polars as pl

from triage.report.plot import WIDTH


def interval_chart(
    frame: pl.DataFrame, label: str, value: str, title: str, form: str = "~g", *, ratios: bool = False
) -> alt.LayerChart:
    """One row for each label, in the frame's order, from the columns VALUE, VALUE_low and VALUE_high.

    A dashed line marks no effect: 0, or 1 on the logarithmic scale of `ratios`.
    """
    points = frame.select(label, value, f"{value}_low", f"{value}_high").fill_nan(None)
    # Each label stands above its interval, so that a long one does not make the chart too wide for a phone.
    above = alt.Axis(
        labelAlign="left", labelPadding=-4, labelOffset=-9, labelLimit=WIDTH, ticks=False, domain=False, grid=True
    )
    rows = alt.Chart(points).encode(alt.Y(f"{label}:N", title=None, sort=points[label].to_list(), axis=above))
    scale = alt.Scale(type="log", nice=False, padding=12) if ratios else alt.Scale()

    def x(column: str) -> alt.X:
        return alt.X(f"{column}:Q", axis=alt.Axis(title=title, format=form, grid=not ratios), scale=scale)

    return alt.layer(
        rows.mark_rule().encode(x(f"{value}_low"), x2=f"{value}_high"),
        rows.mark_point(filled=True, opacity=1).encode(x(value)),
        alt.Chart(pl.DataFrame({"none": [int(ratios)]})).mark_rule(strokeDash=[3, 3]).encode(x("none")),
    ).properties(height=max(80, 28 * len(points)))
