"""Figures and odds ratios as the counting studies show them."""

from collections.abc import Mapping

import polars as pl

from triage.report.page import Block, Chart, Column, Table, show
from triage.studies.intervals import interval_chart
from triage.studies.protocol import Figure, Figures, Tables

FIRTH = (
    "Some level of a factor has only one outcome, which would make the odds of {} infinite or zero. "
    "Firth's penalty keeps them finite."
)


def spoken(figure: Figure, form: str, label: str = "") -> str:
    """Such as "482 (442 to 518)"."""
    value, low, high = (show(end, form) for end in figure)
    return value if figure.low is None or figure.low == figure.high else f"{value} ({label}{low} to {high})"


def figure_table(name: str, caption: str, figures: Figures, labels: Mapping[str, str], form: str) -> Table:
    schema = {"label": pl.String} | dict.fromkeys(["value", "value_low", "value_high"], pl.Float64)
    rows = pl.DataFrame([(label, *figures[key]) for key, label in labels.items()], schema, orient="row")
    exact = pl.col("value_low") == pl.col("value_high")
    rows = rows.with_columns(pl.when(~exact).then(end).alias(end) for end in ("value_low", "value_high"))
    return Table(name, caption, rows, [Column("label", "Figure"), Column("value", "Value", form)])


def odds_ratio_blocks(name: str, caption: str, table: pl.DataFrame) -> list[Block]:
    slopes = table.filter(pl.col("term") != "intercept")
    columns = [
        Column("term", "Term"),
        Column("against", "Against"),
        Column("odds_ratio", "Odds ratio", ",.2f"),
        Column("coefficient", "Coefficient"),
        Column("se", "SE"),
        Column("z", "z", ".2f"),
        Column("p", "p", ".2g"),
        Column("vif", "VIF", ".2f"),
    ]
    columns = [column for column in columns if column.key in table.columns]
    chart = interval_chart(slopes, "term", "odds_ratio", "Odds ratio", ratios=True)
    return [Chart(f"{name}_odds", caption, chart), Table(name, caption, slopes, columns)] if len(slopes) else []


def reviewer_agreement(figures: Figures, tables: Tables) -> str:
    simulated = tables["codings"]["simulated"]
    by = " by simulated reviewers" if simulated.all() else ", some by simulated reviewers" if simulated.any() else ""
    if not figures["coded_twice"].value:
        return "No record was coded twice, so the coders' agreement is not known."
    return (
        f"{spoken(figures['coded_twice'], ',.0f')} records were coded twice{by}. Cohen's kappa, before disputes "
        f"were settled, is {spoken(figures['kappa'], '.2f')}."
    )
