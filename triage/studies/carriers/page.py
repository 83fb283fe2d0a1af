"""The carriers study in words, tables and charts."""

import math

import altair as alt
import polars as pl

from triage.report.page import Block, Chart, Column, Facts, Fraction, Note, PageSection, Table, show
from triage.studies.carriers.config import Config
from triage.studies.intervals import interval_chart
from triage.studies.protocol import Figures, Tables

LIKELY = 0.9
_NAMED, _LISTED, _CURVES, _POINTS = 5, 20, 6, 1000
_NAMES = {
    "all": "all carriers",
    "well_inspected": "well inspected",
    "score": "score",
    "raw_rate": "raw violation rate",
    "crash_rate": "crash rate",
}


def answer(figures: Figures, tables: Tables, config: Config) -> list[str]:
    total, likely, worse, better = (
        int(figures[name].value or 0) for name in ("carriers", "above_threshold", "above_average", "below_average")
    )
    headline = f"Of {total:,} carriers, {likely:,} very likely have a high risk score."
    if len(named := _surest(tables["carriers"].filter(pl.col("p_above") >= LIKELY)).head(_NAMED)):
        headline += (
            f" The evidence is strongest for {', '.join(named['carrier_id'])}, with {_span(named['inspections'])} "
            f"inspections each. Their true ranks could be anywhere from {min(named['rank_low']):,} to "
            f"{max(named['rank_high']):,}."
        )
    paragraphs = [
        headline,
        f"A score of 0 is average and a higher one is less safe. High means above {config.threshold:g}, and very "
        f"likely means a chance of {LIKELY:.0%} or more.",
        f"{worse:,} are clearly worse than average and {better:,} clearly better; the inspections of the other "
        f"{total - worse - better:,} cannot tell. A score is a priority for review, not a finding of fault.",
    ]
    score, raw = (figures.get(f"spearman_{name}_crash_rate_well_inspected") for name in ("score", "raw_rate"))
    if score and raw and score.value is not None:
        paragraphs.append(
            f"Among carriers with {config.well_inspected} inspections or more, the rank correlation with "
            f"{_crash_rate(config)} is {score.value:.2f} [{score.low:.2f}, {score.high:.2f}] for the score and "
            f"{show(raw.value, '.2f')} for the raw violation rate."
        )
    return paragraphs


def sections(figures: Figures, tables: Tables, config: Config) -> list[PageSection]:
    scored = tables["carriers"].drop_nulls("score")
    fit = {
        "Model": config.model,
        "Items": "frozen from an earlier study" if config.frozen.path else f"converged; prior: {config.prior}",
        "Log-likelihood, without constants": figures["log_likelihood"].value,
        "Grid points": show(figures["grid_points"].value, ",.0f"),
        "Grid spacing": show(figures["grid_spacing"].value, ".4f"),
        "Smallest score SD": show(figures["smallest_sd"].value, ".4f"),
        "Median score SD": figures["median_sd"].value,
    }
    return [
        PageSection("Carriers to look at first", _carriers(scored, config)),
        PageSection("Which violations mark an unsafe carrier", _items(tables, config)),
        PageSection("Scores, raw rates and crashes", _comparisons(scored, tables["associations"], config)),
        PageSection("Inspection rate", _inspection_rate(figures)),
        PageSection("The fit", [Facts(fit)]),
    ]


def _crash_rate(config: Config) -> str:
    return "crashes per 100,000 miles" if config.data.miles else "crashes per inspection"


def _rate(config: Config) -> str:
    return "Share of inspections that find it" if config.model == "binomial" else "Violations per 100,000 miles"


def _raw_rate(config: Config) -> str:
    """Over all items, so an inspection, or a mile, counts once for each."""
    return (
        "Share of item checks with a violation"
        if config.model == "binomial"
        else "Violations per item and 100,000 miles"
    )


def _counts(config: Config, trials: str, rate: str, label: str) -> list[Column]:
    is_binomial = config.model == "binomial"
    return [
        Column("violations", "Violations"),
        Column("trials", trials, ",.0f" if is_binomial else ",.1f"),
        Column(rate, label, ".2%" if is_binomial else ".4f", fraction=Fraction("violations", "trials")),
    ]


def _span(counts: pl.Series) -> str:
    least, most = min(counts), max(counts)
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _surest(carriers: pl.DataFrame) -> pl.DataFrame:
    """By the low end of the score, which counts thin evidence against a carrier's place."""
    return carriers.sort("score_low", "carrier_id", descending=[True, False])


def _carriers(scored: pl.DataFrame, config: Config) -> list[Block]:
    top = _surest(scored).head(_LISTED)
    trials = "Item checks" if config.model == "binomial" else "Items × 100,000 miles"
    columns = [
        Column("carrier_id", "Carrier"),
        Column("rank", "Likely rank (1 is least safe)"),
        Column("score", "Score", ".2f"),
        Column("p_above", f"Chance above {config.threshold:g}", ".0%"),
        Column("inspections", "Inspections"),
        *_counts(config, trials, "raw_rate", _raw_rate(config)),
    ]
    bins = scored.group_by((pl.col("score") * 4).floor() / 4).len().with_columns(end=pl.col("score") + 0.25)
    spread = alt.Chart(bins.sort("score")).mark_bar()
    spread = spread.encode(alt.X("score:Q", title="Score", bin="binned"), alt.Y("len:Q", title="Carriers"), x2="end")
    note = (
        "In order of the low end of the score's 95% interval. An item is a kind of violation, and an item check is "
        "one inspection that could have found one item. Every carrier is in tables/carriers.csv."
    )
    return [
        Chart(
            "top_scores",
            "The most surely high scores, with 95% intervals",
            interval_chart(top, "carrier_id", "score", "Score"),
        ),
        Chart("spread", "All scores. A carrier with few inspections stays near 0", spread),
        Table("top", "The most surely high scores", top, columns, note),
    ]


def _items(tables: Tables, config: Config) -> list[Block]:
    is_binomial, betas = config.model == "binomial", pl.col("beta", "beta_low", "beta_high")
    at_average = betas.exp() / (1 + betas.exp()) if is_binomial else betas.exp()
    top = tables["items"].head(_LISTED).with_columns(at_average.name.replace("beta", "at_average"))
    curves = tables["curves"].filter(pl.col("item").is_in(top["item"].head(_CURVES).to_list()))
    lines = alt.Chart(curves).mark_line()
    lines = lines.encode(
        alt.X("score:Q", title="Score"),
        alt.Y("rate:Q", title=_rate(config), scale=alt.Scale(type="log")),
        alt.Color("item:N", title=None),
        alt.StrokeDash("item:N", title=None),
    )
    columns = [
        Column("item", "Violation"),
        Column("alpha", "Discrimination", ".2f"),
        Column("at_average", "Modelled rate at an average score", ".3%" if is_binomial else ".4f"),
        *_counts(config, "Inspections" if is_binomial else "100,000 miles", "observed_rate", "Observed rate"),
        Column("carriers", "Carriers found with it"),
    ]
    return [
        "Discrimination is how steeply a violation grows with the score. The steeper, the more it says of a carrier.",
        Chart("curves", "The most discriminating violations against the score", lines),
        Chart(
            "discrimination",
            "Discrimination, with 95% intervals",
            interval_chart(top, "item", "alpha", "Discrimination"),
        ),
        Table("items", "The most discriminating violations", top, columns),
    ]


def _comparisons(scored: pl.DataFrame, associations: pl.DataFrame, config: Config) -> list[Block]:
    points = scored.select("score", "raw_rate").gather_every(math.ceil(len(scored) / _POINTS))
    scatter = alt.Chart(points).mark_circle(size=14, opacity=0.4)
    scatter = scatter.encode(alt.X("raw_rate:Q", title=_raw_rate(config)), alt.Y("score:Q", title="Score"))
    labels = {"among": "Among", "measure": "Ranked by", "against": "And by", "carriers": "Carriers"}
    columns = [*(Column(*pair) for pair in labels.items()), Column("spearman", "Correlation, from −1 to 1")]
    named = associations.with_columns(pl.col(pl.String).replace(_NAMES))
    blocks: list[Block] = [
        Chart("raw_rate", f"Score against raw rate, for {len(points):,} carriers taken evenly by rank", scatter),
        Table("associations", "Rank correlations", named, columns),
    ]
    if config.data.crashes:
        note = f"The crash rate is {_crash_rate(config)}. Crashes of the same period do not test prediction."
        blocks.append(Note(note))
    return blocks


def _inspection_rate(figures: Figures) -> list[Block]:
    if not (rate := figures.get("inspection_rate")):
        return []
    return [
        f"Carriers with known mileage have {rate.value:.3f} [{rate.low:.3f}, {rate.high:.3f}] inspections per 100,000 "
        f"miles in all. The mean of their own rates is {figures['inspection_rate_mean_of_ratios'].value:.3f}."
    ]
