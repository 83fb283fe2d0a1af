"""From scores and reviews to each year's cases, with the draws that every later interval reuses."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.studies.protocol import Figure
from triage.studies.surveillance.config import Config
from triage.studies.surveillance.correction import Audit, Funnel, Totals, correct, draw_totals, jeffreys, summarise
from triage.studies.surveillance.labelling import FLAGGED, NEAR, TRAINING, Labelled
from triage.studies.surveillance.validation import FEWEST_REVIEWS, POSITIVE, STRATA, Validation, accuracy


@dataclass(frozen=True)
class Count:
    years: np.ndarray
    validation: Validation
    audits: dict[str, Audit]
    """By band of non-hits."""
    plug_in: Totals
    draws: Totals
    by_strata: bool
    """The reviews hold too few of one class for Rogan-Gladen, so each band's confirmed share was used."""
    figures: dict[str, Figure]


def per_year(records: pl.DataFrame, years: np.ndarray, weights: pl.Series | None = None) -> np.ndarray:
    known = records["year"].to_numpy()
    return np.bincount(np.searchsorted(years, known), None if weights is None else weights.to_numpy(), len(years))


def figure(draws: np.ndarray) -> Figure:
    return Figure(*summarise(draws).tolist()) if np.isfinite(draws).all() else Figure(None)


def correct_strata(
    hits: np.ndarray,
    non_hits: np.ndarray,
    validation: Validation,
    audits: list[Audit],
    draws: int,
    random: np.random.Generator,
) -> tuple[Totals, Totals, tuple[np.ndarray, np.ndarray] | None]:
    """The plug-in totals, their draws, and the accuracy drawn if Rogan-Gladen applies. `hits` is (years, strata)."""
    funnel = Funnel(hits.sum(axis=1), hits @ POSITIVE, non_hits)
    rate, rates = sum(audit.rate for audit in audits), np.sum([audit.draw_rates(draws, random) for audit in audits], 0)
    if (
        min(validation.yes.sum(), validation.no.sum()) >= FEWEST_REVIEWS
        and validation.size[POSITIVE].any()
        and validation.size[~POSITIVE].any()
    ):
        sensitivity, specificity = map(float, accuracy(*validation.cells(validation.cases)))
        plug_in = correct(funnel, sensitivity, specificity, rate)
        drawn = validation.resample_accuracy(draws, random)
        return plug_in, draw_totals(funnel, *drawn, rates, random), drawn
    shares = jeffreys(validation.yes, validation.yes + validation.no, (draws, 1, len(STRATA)), random)
    cases, expected = (
        random.binomial(hits, shares).sum(axis=2),
        hits @ (validation.cases / np.maximum(validation.size, 1)),
    )
    return Totals(expected, non_hits * rate, expected < 0), Totals(cases, np.outer(rates, non_hits), cases < 0), None


def count(crashes: pl.DataFrame, labelled: Labelled, config: Config, random: np.random.Generator) -> Count:
    years = crashes.filter(pl.col("status").is_in(["hit", "non-hit"]))["year"].unique().sort().to_numpy()
    reviews = pl.concat(each.records.select("stratum", "label") for each in labelled.reviews.values())
    audited = labelled.audited

    def answers(stratum: str) -> list[int]:
        labels = reviews.filter(stratum=stratum)["label"]
        return [int(labels.sum()), int((~labels).sum()), labels.null_count()]

    def audit(stratum: str) -> Audit:
        yes, no, _ = answers(stratum)
        return Audit(len(audited), len(audited.filter(stratum=stratum)), yes + no, yes, config.audit.sensitivity)

    hits = np.column_stack([per_year(labelled.hits.filter(stratum=name), years) for name in STRATA])
    validation = Validation(hits.sum(axis=0), *np.array([answers(name) for name in STRATA]).T)
    bands = audited.drop_nulls("stratum").sort("p", descending=True)["stratum"].unique(maintain_order=True)
    audits = {band: audit(band) for band in [FLAGGED, *bands] if band != NEAR or sum(answers(NEAR)[:2])}
    non_hits = per_year(crashes.filter(status="non-hit"), years)
    *totals, drawn = correct_strata(hits, non_hits, validation, list(audits.values()), config.draws, random)
    known = per_year(labelled.hits.filter("positive", stratum=TRAINING), years)
    plug_in, draws = (Totals(each.among_hits + known, each.missed, each.clipped) for each in totals)

    found, missed = draws.among_hits.sum(axis=1), draws.missed.sum(axis=1)
    figures = {
        "total": figure(found + missed),
        "total_plug_in": Figure(plug_in.cases.sum()),
        "total_cross_check": figure(validation.draw_cases(config.draws, random).sum(axis=1) + known.sum() + missed),
        "positives": Figure(int(labelled.hits["positive"].sum())),
        "sum_of_probabilities": Figure(float(labelled.hits["p"].sum())),
        "among_hits": figure(found),
        "missed_by_screen": figure(missed),
        "screen_recall": figure(found / np.where(found + missed > 0, found + missed, np.nan)),
    }
    seen, worst = (accuracy(*each.cells(each.cases)) for each in (validation, validation.worst_case()))
    for at, name in enumerate(["sensitivity", "specificity"]):
        figures[name] = Figure(float(seen[at]), *(figure(drawn[at])[1:] if drawn else ()))
        figures[f"{name}_worst_case"] = Figure(float(worst[at]))
    return Count(years, validation, audits, plug_in, draws, drawn is None, figures)
