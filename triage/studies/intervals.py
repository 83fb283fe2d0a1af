"""A chart of estimates with their intervals."""

import altair as alt
import polars as pl


def interval_chart(frame: pl.DataFrame, label: str, value: str, title: str, form: str = "~g") -> alt.LayerChart:
    """One row for each label, in the frame's order, from the columns VALUE, VALUE_low and VALUE_high."""
    points = frame.select(label, value, f"{value}_low", f"{value}_high").fill_nan(None)
    rows = alt.Chart(points).encode(alt.Y(f"{label}:N", title=None, sort=points[label].to_list()))
    axis = alt.Axis(title=title, format=form)
    return alt.layer(
        rows.mark_rule().encode(alt.X(f"{value}_low:Q", axis=axis), x2=f"{value}_high"),
        rows.mark_point(filled=True, opacity=1).encode(alt.X(f"{value}:Q", axis=axis)),
        alt.Chart(pl.DataFrame({"zero": [0]})).mark_rule(strokeDash=[3, 3]).encode(alt.X("zero:Q", axis=axis)),
    ).properties(height=max(80, 15 * len(points)))
