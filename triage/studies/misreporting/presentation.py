"""The misreporting study in words, tables and charts. Terms stay out of the report: a name can rank among them."""

import altair as alt
import polars as pl

from triage.report.page import Block, Chart, Column, Note, PageSection, Table
from triage.studies.misreporting.config import Config
from triage.studies.protocol import Figure, Figures, Tables
from triage.studies.wording import figure_table, odds_ratio_blocks, reviewer_agreement, spoken


def answer(figures: Figures, config: Config, year: int) -> list[str]:
    paragraphs, topics = [], {name.replace("_", " "): _of(name, figures) for name in config.topics}
    if topics:
        *first, last = (f"the {name} box in {_roughly(own['missed'])}" for name, own in topics.items())
        boxes = f"{', '.join(first)} and {last}" if first else last
        test = any("hidden" in own for own in topics.values())
        lead = f"In {year}, with some ticks hidden as a test," if test else f"In {year},"
        paragraphs = [
            f"{lead} narratives show that a tick is missing from {boxes}.",
            *(_against_ticked(name, own) for name, own in topics.items()),
            "Each count is a floor: it omits what the narrative does not say and the model did not find.",
        ]
    if own := _of("linkage", figures):
        positive = (own["both"].value or 0) + (own["hospital_only"].value or 0)
        paragraphs.append(
            f"Over all years, hospitals recorded alcohol in {positive:,} linked drivers. Police missed "
            f"{own['hospital_only'].value:,}" + (f", or {spoken(own['missed_share'], '.1%')}." if positive else ".")
        )
    return paragraphs


def _roughly(missed: Figure) -> str:
    crashes = "1 crash" if round(missed.value or 0) == 1 else f"{missed.value:,.0f} crashes"
    return crashes if missed.low == missed.high else f"about {crashes}"


def _against_ticked(name: str, own: Figures) -> str:
    missed = spoken(own["missed"], ",.0f", "95% interval ")
    text = f"{name.capitalize()}: {missed} missed and {own['flagged'].value:,} ticked."
    if own["flagged"].value:
        text += (
            f" The misses are {spoken(own['missed_share'], '.1%')} of all known cases, and would add "
            f"{spoken(own['missed_per_flagged'], '.1%')} to the ticked ones."
        )
    if "hidden" in own:
        text += (
            f" The search found {own['hidden_among_candidates'].value:,} of the {own['hidden'].value:,} hidden ticks."
        )
    return text


def sections(figures: Figures, tables: Tables, config: Config) -> list[PageSection]:
    return [
        *(
            PageSection(name.replace("_", " ").capitalize(), _topic(name, _of(name, figures), tables))
            for name in config.topics
        ),
        PageSection(
            "Hospital linkage", _linkage(_of("linkage", figures), tables["linkage"]) if "linkage" in tables else []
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
        "missed": "Missed",
    }
    if figures["unsure"].value:
        labels["missed_if_unsure_is_no"] = "Missed, if every unsure answer is a no"
    if "recall" in figures:
        labels["missed_below_cutoff"] = "Also missed, under the cut-off"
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
    kept = f" Terms need p ≥ {best['min_probability']:g} and {best['min_narratives']} narratives." if filters else ""
    blocks: list[Block] = [figure_table(f"{name}_count", "From crashes to misses", figures, labels, ",.0f")]
    if (recall := figures.get("recall")) and recall.value is not None:
        blocks.append(f"The candidates hold {spoken(recall, '.0%')} of the misses that narratives show.")
    blocks += [
        f"The cut-off is {best['cutoff']:g}, with an F-score of {best['f_score']:.2f} on the held-out crashes that "
        f"chose it.{kept} Scores rank crashes; they are not calibrated probabilities.",
        Chart(f"{name}_tuning", "How well the model finds ticked boxes in held-out crashes", chart),
    ]
    if (regression := tables.get(f"{name}_regression")) is not None:
        blocks += odds_ratio_blocks(f"{name}_regression", "Odds that the box is missed, not ticked", regression)
    if (profile := tables.get(f"{name}_profile")) is not None:
        shares = [Column("missed_share", "Of misses", ".1%"), Column("flagged_share", "Of ticked", ".1%")]
        columns = [Column("factor", "Factor"), Column("level", "Level"), *shares, Column("ratio", "Ratio", ".2f")]
        blocks.append(Table(f"{name}_profile", "Where misses are over-represented", profile, columns, folded=True))
    return blocks


def _linkage(figures: Figures, funnel: pl.DataFrame) -> list[Block]:
    cells = {
        "both": "Both",
        "hospital_only": "Hospital only: the misses",
        "police_only": "Police only",
        "neither": "Neither",
    }
    bars = pl.DataFrame(
        {"source": list(cells.values())[:3], "drivers": [figures[key].value for key in list(cells)[:3]]}
    )
    chart = (
        alt.Chart(bars).mark_bar().encode(alt.X("drivers:Q", title="Drivers"), alt.Y("source:N", title=None, sort=None))
    )
    return [
        Chart("linkage_sources", "Linked drivers with alcohol, by who recorded it", chart.properties(height=90)),
        figure_table("linkage_cells", "Who recorded alcohol", figures, cells, ",.0f"),
        f"The misses would add {spoken(figures['missed_per_flagged'], '.1%')} to the drivers that police flagged. The "
        f"sources' kappa is {spoken(figures['kappa'], '.2f')}. Were they independent, which is doubtful, capture and "
        f"recapture would put the drivers with alcohol at {spoken(figures['chapman'], ',.0f')}.",
        Note("Police-only drivers are not over-reports: hospitals do not test or code everyone."),
        Table("linkage", "From people to linked drivers", funnel, [Column("step", "Step"), Column("count", "Count")]),
    ]
