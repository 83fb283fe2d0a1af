"""Figures and odds ratios as the counting studies show them."""

from collections.abc import Mapping

import polars as pl

from triage.report.page import Block, Chart, Column, Table, show
from triage.severity.scale import KNOWN_SCALES
from triage.studies.intervals import interval_chart
from triage.studies.protocol import Figure, Figures, Tables

FIRTH = (
    "Some level of a factor has only one outcome, which would make the odds of {} infinite or zero. "
    "Firth's penalty keeps them finite."
)
OF_THIS_SAMPLE = (
    "These figures are of this sample, with each record counted once. If it was drawn with survey weights, as CISS "
    "and NASS-CDS are, they do not describe all crashes."
)
KABCO = f"Severities are {KNOWN_SCALES['kabco'].describe()}. BC joins B and C, and KA joins K and A."
_ODDS = (
    "An odds ratio above 1 means higher odds. The coefficient is its logarithm, and z is that over its standard error."
)
VIF = "A variance inflation (VIF) above 5 means that a term overlaps with others."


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
        Column("against", "Compared with"),
        Column("odds_ratio", "Odds ratio", ",.2f"),
        Column("coefficient", "Coefficient"),
        Column("se", "Standard error"),
        Column("z", "z", ".2f"),
        Column("p", "p-value", ".2g"),
        Column("vif", "VIF", ".2f"),
    ]
    columns = [column for column in columns if column.key in table.columns]
    if slopes.is_empty():
        return []
    chart = interval_chart(slopes, "term", "odds_ratio", "Odds ratio", ratios=True)
    note = f"{_ODDS} {VIF}" if "vif" in table.columns else _ODDS
    return [Chart(f"{name}_odds", caption, chart), Table(name, caption, slopes, columns, note)]


def reviewer_agreement(figures: Figures, tables: Tables) -> str:
    simulated = tables["codings"]["simulated"]
    by = ""
    if simulated.any():
        by = " by simulated reviewers" if simulated.all() else ", some by simulated reviewers"
    if not figures["coded_twice"].value:
        return "No record was coded twice, so the coders' agreement is not known."
    return (
        f"{spoken(figures['coded_twice'], ',.0f')} records were coded twice{by}. Cohen's kappa, before disputes "
        f"were settled, is {spoken(figures['kappa'], '.2f')}."
    )
