"""Figures and odds ratios as the counting studies show them."""

from collections.abc import Mapping

import altair as alt
import polars as pl

from triage.report.frame import Block, Chart, Column, Table, show
from triage.studies.protocol import Figure


def spoken(figure: Figure, form: str, label: str = "") -> str:
    """Such as "482 (442 to 518)"."""
    value, low, high = (show(end, form) for end in figure)
    return value if figure.low is None or figure.low == figure.high else f"{value} ({label}{low} to {high})"


def figure_table(name: str, caption: str, figures: Mapping[str, Figure], labels: Mapping[str, str], form: str) -> Table:
    schema = {"label": pl.String} | dict.fromkeys(["value", "value_low", "value_high"], pl.Float64)
    rows = pl.DataFrame([(label, *figures[key]) for key, label in labels.items()], schema, orient="row")
    return Table(name, caption, rows, [Column("label", "Figure"), Column("value", "Value", form)])


def odds_ratio_blocks(name: str, caption: str, table: pl.DataFrame) -> list[Block]:
    slopes = table.filter(pl.col("term") != "intercept")
    columns = [Column("term", "Term"), Column("odds_ratio", "Odds ratio", ".2f"), Column("coefficient", "Coefficient")]
    columns += [Column("se", "SE"), Column("z", "z", ".2f"), Column("p", "p")]
    columns += [Column("vif", "VIF", ".2f")] * ("vif" in table.columns)
    rows = alt.Chart(slopes).encode(alt.Y("term:N", title=None, sort=slopes["term"].to_list()))
    scale = {
        "scale": alt.Scale(type="log", nice=False, padding=12),
        "axis": alt.Axis(title="Odds ratio", format="~g", grid=False),
    }
    chart = alt.layer(
        rows.mark_rule().encode(alt.X("odds_ratio_low:Q", **scale), x2="odds_ratio_high"),
        rows.mark_point(filled=True, opacity=1).encode(alt.X("odds_ratio:Q", **scale)),
        alt.Chart(pl.DataFrame({"one": [1]})).mark_rule(strokeDash=[3, 3]).encode(alt.X("one:Q", **scale)),
    ).properties(height=max(80, 18 * len(slopes)))
    return [Chart(f"{name}_odds", caption, chart), Table(name, caption, slopes, columns)] if len(slopes) else []


def reviewer_agreement(figures: Mapping[str, Figure]) -> str:
    if not figures["coded_twice"].value:
        return "No record was coded twice, so the coders' agreement is not known."
    return (
        f"{spoken(figures['coded_twice'], ',.0f')} records were coded twice. Cohen's kappa, before disputes were "
        f"settled, is {spoken(figures['kappa'], '.2f')}."
    )
