"""The misreporting study in words, tables and charts. Terms stay out of the report: a name can rank among them."""

import altair as alt
import polars as pl

from triage.report.page import Block, Chart, Column, Fraction, Note, PageSection, Table
from triage.studies.misreporting.config import Config, Linkage
from triage.studies.protocol import Figure, Figures, Tables
from triage.studies.wording import KABCO, OF_THIS_SAMPLE, figure_table, odds_ratio_blocks, reviewer_agreement, spoken


def answer(figures: Figures, config: Config, year: int) -> list[str]:
    paragraphs, topics = [], {name.replace("_", " "): _of(name, figures) for name in config.topics}
    if topics:
        *first, last = (f"the {name} box in {_roughly(own['missed_in_all'])}" for name, own in topics.items())
        boxes = f"{', '.join(first)} and {last}" if first else last
        test = any("hidden" in own for own in topics.values())
        lead = f"In {year}, with some ticks hidden as a test," if test else f"In {year},"
        paragraphs = [
            f"{lead} the narratives of this sample show that a tick is missing from {boxes}.",
            *(_against_ticked(name, own) for name, own in topics.items()),
            "Each count is a floor: it omits what the narrative does not say"
            + ("." if config.review.below_cutoff else ", and what the model did not find."),
        ]
    if own := _of("linkage", figures):
        positive = (own["both"].value or 0) + (own["hospital_only"].value or 0)
        paragraphs.append(
            f"Over all years, hospitals recorded alcohol in {positive:,} linked drivers. Police missed "
            f"{own['hospital_only'].value:,} of {positive:,}"
            + (f", or {spoken(own['missed_share'], '.1%')}." if positive else ".")
        )
    return paragraphs


def _roughly(missed: Figure) -> str:
    crashes = "1 crash" if round(missed.value or 0) == 1 else f"{missed.value:,.0f} crashes"
    return crashes if missed.low == missed.high else f"about {crashes}"


def _against_ticked(name: str, own: Figures) -> str:
    missed = spoken(own["missed_in_all"], ",.0f", "95% interval ")
    text = f"{name.capitalize()}: {missed} missed and {own['flagged'].value:,} ticked."
    if own["flagged"].value:
        text += (
            f" The misses are {spoken(own['missed_in_all_share'], '.1%')} of all known cases, and would add "
            f"{spoken(own['missed_in_all_per_flagged'], '.1%')} to the ticked ones."
        )
    text += f" Reviewers confirmed {own['confirmed'].value:,} of {own['reviewed'].value:,} candidates that they read"
    if "recall" in own:
        confirmed, read = own["confirmed_below_cutoff"].value, own["reviewed_below_cutoff"].value
        text += f", and {confirmed:,} of {read:,} other unticked crashes"
    text += "."
    if "hidden" in own:
        text += (
            f" The search found {own['hidden_among_candidates'].value:,} of the {own['hidden'].value:,} hidden ticks."
        )
    return text


def definitions(config: Config) -> list[str]:
    found = (
        ["A candidate is an unticked crash whose narrative reads like those of ticked ones."] if config.topics else []
    )
    if any(
        "sev" in f"{name} {factor.column}".lower() or "O" in factor.groups
        for name, factor in config.data.factors.items()
    ):
        found.append(KABCO)
    return [*found, OF_THIS_SAMPLE]


def sections(figures: Figures, tables: Tables, config: Config) -> list[PageSection]:
    return [
        *(
            PageSection(name.replace("_", " ").capitalize(), _topic(name, _of(name, figures), tables))
            for name in config.topics
        ),
        PageSection(
            "Hospital linkage",
            _linkage(_of("linkage", figures), tables["linkage"], config.linkage) if "linkage" in tables else [],
        ),
        PageSection("Reviews", [reviewer_agreement(figures, tables)] if config.topics else []),
    ]


def _of(name: str, figures: Figures) -> dict[str, Figure]:
    return {key.partition(".")[2]: figure for key, figure in figures.items() if key.startswith(f"{name}.")}


def _topic(name: str, figures: Figures, tables: Tables) -> list[Block]:
    labels = {
        "trained_on": "Earlier crashes that trained the model",
        "flagged": "Ticked",
        "not_searched": "Box unknown, or unticked with too short a narrative",
        "searched": "Unticked and searched",
        "candidates": "Candidates: at or over the cut-off",
        "reviewed": "Read, with a yes or a no",
        "confirmed": "Confirmed",
        "missed": "Missed among the candidates",
    }
    if figures["unsure"].value:
        labels["missed_if_unsure_is_no"] = "The same, if every unsure answer is a no"
    if "recall" in figures:
        labels |= {
            "reviewed_below_cutoff": "Read under the cut-off, with a yes or a no",
            "confirmed_below_cutoff": "Confirmed under the cut-off",
            "missed_below_cutoff": "Missed under the cut-off",
            "missed_in_all": "Missed in all",
        }
    tuning = tables[f"{name}_tuning"]
    best, filters = tuning.row(0, named=True), [key for key in tuning.columns if key.startswith("min_")]
    curve = tuning.filter(True, *(pl.col(key) == best[key] for key in filters))
    curve = curve.unpivot(["precision", "recall"], index="cutoff").drop_nulls()
    chart = alt.Chart(curve).mark_line(point=True)
    chart = chart.encode(
        alt.X("cutoff:O", title="Cut-off").axis(labelAngle=0),
        alt.Y("value:Q", title=None, axis=alt.Axis(format="%"), scale=alt.Scale(domain=[0, 1])),
        alt.Color("variable:N", title=None),
        alt.StrokeDash("variable:N", title=None),
    )
    kept = ""
    if filters:
        kept = (
            f" A term counts if it is in {best['min_narratives']} narratives or more, and at least "
            f"{best['min_probability']:.0%} of those are ticked."
        )
    blocks: list[Block] = [figure_table(f"{name}_count", "From crashes to misses", figures, labels, ",.0f")]
    if (recall := figures.get("recall")) and recall.value is not None:
        blocks.append(f"The candidates hold {spoken(recall, '.0%')} of the misses that narratives show.")
    blocks += [
        f"The cut-off is {best['cutoff']:g}, with an F-score of {best['f_score']:.2f} out of 1 on the held-out "
        f"crashes that chose it. That joins precision, the share of candidates that were ticked, and recall, the share "
        f"of ticked crashes that were candidates.{kept} Scores rank crashes; they are not calibrated probabilities.",
        Chart(f"{name}_tuning", "How well the model finds ticked boxes in held-out crashes", chart),
    ]
    if (regression := tables.get(f"{name}_regression")) is not None:
        blocks += odds_ratio_blocks(f"{name}_regression", "Odds that the box is missed, not ticked", regression)
    if (profile := tables.get(f"{name}_profile")) is not None:
        profile = profile.with_columns(pl.col("missed", "flagged").sum().over("factor").name.prefix("all_"))
        columns = [Column("factor", "Factor"), Column("level", "Level")]
        for key, label in {"missed": "Confirmed misses", "flagged": "Ticked"}.items():
            share = Column(f"{key}_share", "Share", ".1%", fraction=Fraction(key, f"all_{key}"))
            columns += [Column(key, label), Column(f"all_{key}", "Out of"), share]
        columns.append(Column("ratio", "Ratio of shares", ".2f", fraction=Fraction("missed_share", "flagged_share")))
        blocks.append(Table(f"{name}_profile", "Where misses are over-represented", profile, columns, folded=True))
    return blocks


def _linkage(figures: Figures, funnel: pl.DataFrame, options: Linkage) -> list[Block]:
    cells = {
        "both": "Both",
        "hospital_only": "Hospital only: the misses",
        "police_only": "Police only",
        "neither": "Neither",
    }
    bars = pl.DataFrame({"source": cells[key], "drivers": figures[key].value} for key in cells if key != "neither")
    chart = alt.Chart(bars, height=90, width=170).mark_bar()
    chart = chart.encode(alt.X("drivers:Q", title="Drivers"), alt.Y("source:N", title=None, sort=None))
    return [
        Chart("linkage_sources", "Linked drivers with alcohol, by who recorded it", chart),
        figure_table("linkage_cells", "Who recorded alcohol", figures, cells, ",.0f"),
        f"The misses would add {spoken(figures['missed_per_flagged'], '.1%')} to the drivers that police flagged. The "
        f"sources' kappa is {spoken(figures['kappa'], '.2f')}. Were they independent, which is doubtful, capture and "
        f"recapture would put the drivers with alcohol at {spoken(figures['chapman'], ',.0f')}.",
        _codes_used(options),
        Note("Police-only drivers are not over-reports: hospitals do not test or code everyone."),
        Table("linkage", "From people to linked drivers", funnel, [Column("step", "Step"), Column("count", "Count")]),
    ]


def _codes_used(options: Linkage) -> str:
    added = {"F10.20": options.dependence, "F10.92": options.intoxication, "R78.0": options.blood_alcohol}
    extra = ", ".join(code for code, is_counted in added.items() if is_counted)
    alcohol = f"the published method's codes and also {extra}" if extra else "the published method's codes"
    if options.injuries == "any":
        return f"Alcohol means {alcohol}. An injury visit may be a later encounter, or for an allergy (T78)."
    return f"Alcohol means {alcohol}. An injury visit is a first encounter, and not for an allergy (T78)."
