"""The surveillance study in words, tables and charts. Only aggregates appear."""

import altair as alt
import polars as pl

from triage.report.page import Block, Chart, Column, Fraction, Note, PageSection, Table
from triage.severity import DEFAULT_SCALE
from triage.studies.protocol import Figure, Figures, Tables
from triage.studies.surveillance.config import Config
from triage.studies.wording import OF_THIS_SAMPLE, figure_table, odds_ratio_blocks, reviewer_agreement, spoken

HIDDEN = "hidden"


def answer(figures: Figures, tables: Tables, config: Config, unit: str) -> list[str]:
    years = tables["years"]["year"].to_list()
    period = f"In {years[0]}" if len(years) == 1 else f"From {years[0]} to {years[-1]}"
    read = (tables["years"]["hits"] + tables["years"]["non_hits"]).sum()
    rate = (
        f"The rate is {spoken(figures['rate'], '.2f')} per 1,000 {unit}: an estimated "
        f"{figures['eligible_cases'].value:,.1f} cases among {figures['denominator'].value:,}."
    )
    if ratio := figures.get("yearly_rate_ratio"):
        rate += f" {_trend(ratio, [year for year in years if year in config.unusual_years])}"
    paragraphs = [
        f"{period}, about {spoken(figures['total'], ',.0f', '95% interval ')} of {read:,} crash narratives "
        f"in this sample describe {config.attribute.name}.",
        rate,
        f"The search terms find {spoken(figures['screen_recall'], '.1%')} of the cases, as far as an audit of the "
        "other narratives can tell. This counts what was written down, not all that happened.",
    ]
    if "completeness" in figures:
        paragraphs[-1] += f" Narratives record {spoken(figures['completeness'], '.1%')} of the cases to be expected."
    return paragraphs


def _trend(yearly_ratio: Figure, unusual_years: list[int]) -> str:
    change = Figure(*(None if end is None else end - 1 for end in yearly_ratio))
    verdict = "shows no clear trend"
    if (change.low or 0) > 0:
        verdict = "rises"
    elif (change.high or 0) < 0:
        verdict = "falls"
    left_out = f", leaving out {', '.join(map(str, unusual_years))}" if unusual_years else ""
    return f"It {verdict}: {spoken(change, '+.1%')} a year{left_out}."


def definitions(config: Config) -> list[str]:
    grades = [f"Crashes are graded {DEFAULT_SCALE.describe()}."] if config.data.severity else []
    return [*grades, OF_THIS_SAMPLE]


def sections(figures: Figures, tables: Tables, config: Config, unit: str) -> list[PageSection]:
    years = tables["years"]
    by_year = [
        Column("year", "Year", ""),
        Column("hits", "Hits"),
        Column("positives", "Positives"),
        Column("cases", "All cases", ",.1f"),
        Column("eligible_cases", f"Cases among {unit}", ",.1f"),
        Column("denominator", _capitalised(unit)),
        Column("rate", "Cases per 1,000", ".2f", fraction=Fraction("eligible_cases", "denominator", 1000)),
    ]
    if (years["eligible_share"] == 1).all():
        by_year = [column for column in by_year if column.key != "cases"]
    totals = {
        "positives": "Hits that the classifier calls positive",
        "sum_of_probabilities": "Hits, each counted by its chance of being a case",
        "among_hits": "Cases among hits, corrected",
        "missed_by_screen": "Cases that the terms missed",
        "total": "Total",
        "total_plug_in": "Cross-check: the total if the error rates were known exactly",
        "total_cross_check": "Cross-check: the total from the share that reviewers confirmed at each score",
    }
    counts: list[Block] = [
        "A hit is a narrative with a search term, and a positive is a hit that the classifier takes for a case. Cases "
        "are the positives corrected for its errors, plus those that the terms missed. Brackets hold 95% intervals.",
        _yearly(years, "cases", "Cases", "Corrected cases a year, with 95% intervals"),
        _yearly(years, "rate", "Per 1,000", f"Cases per 1,000 {unit}"),
        Table("years", "By year", years, by_year),
        figure_table("totals", "All years", figures, totals, ",.0f"),
    ]
    return [
        PageSection("How many", counts),
        PageSection("Completeness", _completeness(tables["completeness"]) if "completeness" in tables else []),
        PageSection("Details", _details(tables["details"], config.suppress_below) if "details" in tables else []),
        PageSection(
            "Where", _counties(tables["counties"], config.suppress_below, unit) if "counties" in tables else []
        ),
        PageSection("Who gets documented", _documentation(figures, tables) if "documentation" in tables else []),
        PageSection("Severity", _severity(tables) if "severity" in tables else []),
        PageSection("The screen", _screen(figures, tables, config)),
        PageSection("The classifier", _classifier(figures, tables)),
    ]


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _yearly(years: pl.DataFrame, value: str, title: str, caption: str, form: str = "~r") -> Chart:
    base = alt.Chart(years.select("year", pl.col(f"^{value}(_low|_high)?$")))
    base = base.encode(alt.X("year:O", title=None).axis(labelAngle=0, labelOverlap=True))
    axis = alt.Axis(title=title, format=form)
    band = base.mark_rule().encode(alt.Y(f"{value}_low:Q", axis=axis), y2=f"{value}_high")
    return Chart(f"{value}_by_year", caption, band + base.mark_line(point=True).encode(alt.Y(f"{value}:Q", axis=axis)))


def _completeness(table: pl.DataFrame) -> list[Block]:
    losses = [name for name in table.columns if name.startswith("with_losses_")]
    columns = [
        Column("year", "Year", ""),
        Column("denominator", "Could be a case"),
        Column("prevalence", "Share expected to be one", ".2%"),
        Column("age_adjustment", "Adjusted for age by"),
        Column("expected", "Expected cases", ",.1f"),
        Column("documented", "Documented cases", ",.1f"),
        Column("completeness", "Share documented", ".1%", fraction=Fraction("documented", "expected")),
        *(Column(name, f"If pregnancy losses add {name.rpartition('_')[2]}", ".1%") for name in losses),
    ]
    return [
        "The expectation assumes that the attribute does not change the risk of a crash.",
        _yearly(table, "completeness", "Documented", "The share of expected cases that narratives record", "%"),
        Table("completeness", "Documented against expected cases", table, columns),
    ]


def _hidden(table: pl.DataFrame, below: int, *columns: str) -> pl.DataFrame:
    """Small counts go; so does the next smallest, where the total would give a lone one away."""
    small = pl.col("cases").is_between(1, below - 1)
    hide = small | ((small.sum() == 1) & (pl.col("cases").replace(0, None).rank("ordinal") == 2).fill_null(False))
    shown = ~(hide.over("detail") if "detail" in table.columns else hide)
    return table.with_columns(pl.when(shown).then(name).alias(name) for name in ("cases", *columns))


def _details(table: pl.DataFrame, below: int) -> list[Block]:
    columns = [Column("detail", "Question"), Column("answer", "Answer"), Column("cases", "Positives", missing=HIDDEN)]
    note = "Nobody has checked these answers, and their counts are not corrected."
    return [Table("details", "What the positives say", _hidden(table, below), columns, note)]


def _counties(table: pl.DataFrame, below: int, unit: str) -> list[Block]:
    table = _hidden(table, below, "denominator", "rate", "own_weight")
    columns = [
        Column("county", "Area"),
        Column("cases", "Positives", missing=HIDDEN),
        Column("denominator", _capitalised(unit), missing=HIDDEN),
        Column("rate", "Per 1,000", ".2f", HIDDEN, Fraction("cases", "denominator", 1000)),
        Column("smoothed", "Per 1,000, smoothed", ".2f"),
        Column("own_weight", "Weight on own data", ".0%", HIDDEN),
    ]
    chart = alt.Chart(table.select("rate", "smoothed", "denominator").drop_nulls()).mark_point()
    chart = chart.encode(alt.X("rate:Q", title="As counted"), alt.Y("smoothed:Q", title="Smoothed"))
    note = f"Counts from 1 to {below - 1} are hidden, and the next smallest if there is only one." if below > 1 else ""
    return [
        "Small areas are drawn towards the overall rate. These rates count the classifier's positives, uncorrected.",
        Chart("county_rates", "Each area's rate per 1,000, before and after smoothing", chart),
        Table("counties", "Areas, highest first", table, columns, note, len(table) > 15),
    ]


def _documentation(figures: Figures, tables: Tables) -> list[Block]:
    return [
        "These odds are of having the attribute and its being recorded, not of an officer's recording it. On its own "
        f"{spoken(figures['documentation_rows'], ',.0f')} rows the model ranks a case above a non-case "
        f"{spoken(figures['documentation_auc'], '.0%')} of the time (its AUC).",
        *odds_ratio_blocks("documentation", "Odds of being a documented case", tables["documentation"]),
    ]


def _severity(tables: Tables) -> list[Block]:
    grid = tables["bias_grid"]
    ratios = grid["odds_ratio"].drop_nulls().sort()
    shares = sorted(set(grid["documented_other"]))
    heat = (
        alt.Chart(grid.drop_nulls())
        .mark_rect()
        .encode(
            alt.X("documented_other:O", title="Share documented in other crashes")
            .scale(domain=shares)
            .axis(labelAngle=0, format=".0%", labelFontSize=11, labelOverlap=True),
            alt.Y("documented_serious:O", title="Share documented in KA crashes")
            .scale(domain=shares[::-1])
            .axis(format=".0%"),
            alt.Color("odds_ratio:Q", title="Odds ratio")
            .scale(type="log", domain=[0.05, 1, 20], range=["#0b5cad", "#f4f4f4", "#c4560c"], clamp=True)
            .legend(values=[0.05, 1, 20], format="~g"),
        )
    )
    verdict = "so the direction of any link is not known" if ratios[0] < 1 < ratios[-1] else "all on one side of 1"
    return [
        *odds_ratio_blocks("severity", "Odds of a worse crash, for documented cases", tables["severity"]),
        Note(
            "Officers may record the attribute more often when a crash is serious. Over the shares tried, the odds "
            f"ratio for KA runs from {ratios[0]:.2g} to {ratios[-1]:,.2f}, {verdict}."
        ),
        Chart("bias_grid", "The odds ratio for KA if only these shares are documented; blank is impossible", heat),
    ]


def _screen(figures: Figures, tables: Tables, config: Config) -> list[Block]:
    share = Column("positive_share", "Share positive", ".1%", fraction=Fraction("positives", "hits"))
    years, yields = tables["years"], [Column("hits", "Hits"), Column("positives", "Positives"), share]
    terms = [Column("term", "Term"), Column("core", "Core term"), *yields, Column("sole", "Hits with no other term")]
    bands = [
        Column("band", "Band of scores"),
        Column("flagged", "Non-hits"),
        Column("reviewed", "Read"),
        Column("confirmed", "Cases"),
    ]
    test = figures.get("audit_homogeneity_p")
    pooled = f"Years are pooled. A test of their being alike gives p = {test.value:.2g}." if test else ""
    return [
        Table(
            "funnel",
            "Crashes by narrative",
            tables["funnel"],
            [Column("status", "Narrative"), Column("crashes", "Crashes")],
        ),
        Table("terms", "What each term finds", tables["terms"], terms, folded=len(tables["terms"]) > 10),
        Table("term_kinds", "Core and everyday terms", tables["term_kinds"], [Column("kind", "Found by"), *yields]),
        f"The audit scored {years['audited'].sum():,} random non-hits, and reviewers read the likeliest. These bands "
        f"are assumed to hold {config.audit.sensitivity:.0%} of the cases among them; if fewer, more were missed.",
        Table("audit", "Cases that the terms missed, in the audit", tables["audit"], bands, pooled),
    ]


def _classifier(figures: Figures, tables: Tables) -> list[Block]:
    labels = {
        "sensitivity": "Sensitivity: the share of cases that it finds",
        "specificity": "Specificity: the share of non-cases that it rejects",
        "sensitivity_worst_case": "Sensitivity, if every unsure label is an error",
        "specificity_worst_case": "Specificity, likewise",
    }
    strata = [
        Column("stratum", "Chance of being a case (p)"),
        Column("size", "Hits"),
        *(Column(name, name.title()) for name in ("yes", "no", "unsure")),
    ]
    plan = [Column("reviews", "Reviews"), Column("margin", "Margin, in cases", ",.0f")]
    return [
        figure_table("accuracy", "Accuracy among hits, weighted", figures, labels, ".3f"),
        Table("strata", "Reviews by score", tables["strata"], strata, "Hits that trained the classifier are not here."),
        reviewer_agreement(figures, tables),
        Table("review_plan", "What a larger sample would buy", tables["review_plan"], plan, "For hits only, at 95%."),
    ]
