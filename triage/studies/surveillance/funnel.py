"""The tables that follow the narratives from the screen, through the reviews, to each year's cases."""

import polars as pl

from triage.data.terms import TermList
from triage.studies.surveillance import population
from triage.studies.surveillance.config import Config
from triage.studies.surveillance.counting import Count, per_year
from triage.studies.surveillance.labelling import FLAGGED, Labelled
from triage.studies.surveillance.screen import DETAIL
from triage.studies.surveillance.validation import STRATA


def funnel_tables(crashes: pl.DataFrame, labelled: Labelled, found: Count, config: Config) -> dict[str, pl.DataFrame]:
    hits, years, validation = labelled.hits, found.years, found.validation
    core = pl.Series(TermList.parse(config.attribute.terms).terms, dtype=pl.String).implode()
    matches = hits.select("positive", term="terms", sole=pl.col("terms").list.len() == 1).explode("term")
    counted = {"hits": pl.len(), "positives": pl.sum("positive"), "positive_share": pl.mean("positive")}
    yields = matches.group_by("term").agg(**counted, sole=pl.sum("sole"))
    terms = pl.DataFrame({"term": config.attribute.screen.terms}).with_columns(core=pl.col("term").is_in(core))
    kind = pl.when(pl.col("terms").list.eval(pl.element().is_in(core)).list.any()).then(pl.lit("core term"))
    kinds = hits.group_by(kind=kind.otherwise(pl.lit("everyday terms only")))
    reviews = [config.review.sample * times for times in (1, 2, 4, 8)]
    tables = {
        "funnel": crashes.group_by("status").len("crashes").sort("status").cast({"status": pl.String}),
        "terms": terms.join(yields, "term", "left", maintain_order="left").with_columns(
            pl.col("hits", "positives", "sole").fill_null(0)
        ),
        "term_kinds": kinds.agg(**counted).sort("kind"),
        "hits": hits.with_columns(pl.col("terms").list.join("; ")).sort("record_id"),
        "strata": pl.DataFrame({"stratum": STRATA} | vars(validation)),
        "audit": pl.DataFrame([{"band": band} | vars(audit) for band, audit in found.audits.items()]),
        "review_plan": pl.DataFrame({"reviews": reviews, "margin": [validation.margin(size) for size in reviews]}),
        "years": pl.DataFrame(
            {
                "year": years,
                "hits": per_year(hits, years),
                "non_hits": per_year(crashes.filter(status="non-hit"), years),
                "audited": per_year(labelled.audited, years),
                "flagged": per_year(labelled.audited.filter(stratum=FLAGGED), years),
                "positives": per_year(hits.filter("positive"), years),
                "sum_of_probabilities": per_year(hits, years, hits["p"]),
                "plug_in": found.plug_in.cases,
            }
            | population.with_interval("cases", found.draws.cases)
        ),
    }
    if names := list(config.attribute.details):
        answers = hits.filter("positive").select(**{name: DETAIL + name for name in names})
        answers = pl.concat(
            pl.DataFrame({"answer": column}).with_columns(detail=pl.lit(column.name)) for column in answers
        )
        tables["details"] = answers.group_by("detail", "answer").len("cases").sort("detail", "answer")
    return tables
