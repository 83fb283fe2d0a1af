"""Stages B and C: score the hits and the audited non-hits, and have people check a sample of both."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.errors import InputError
from triage.studies.presence import learn_presence
from triage.studies.protocol import Workspace
from triage.studies.reviewing import Ask, Reviews, review
from triage.studies.surveillance.config import Config
from triage.studies.surveillance.screen import DETAIL, ScreenedCrashes, sentences_with
from triage.studies.surveillance.validation import EDGES, STRATA, THRESHOLD, allocate, stratum_of

TRAINING, FLAGGED, NEAR = "training", "flagged non-hit", "near-threshold non-hit"
# The audit reads on while over this share of a band's lower half are cases.
RUNNING_DRY = 0.05


@dataclass(frozen=True)
class Labelled:
    hits: pl.DataFrame
    """With `p`, `positive` and `stratum`, and no text. A training record's `p` is its label."""
    audited: pl.DataFrame
    """Likewise; `stratum` is null under the bands that people sampled."""
    reviews: dict[str, Reviews]
    """By queue. Records have `stratum`, `inclusion` and `label`."""


def label(screened: ScreenedCrashes, config: Config, work: Workspace) -> Labelled:
    hits, audited, reviews = screened.hits.with_columns(known=pl.lit(None, pl.Boolean)), screened.audited, {}
    if not config.classifier.column:
        first = hits.head(config.classifier.training).with_columns(stratum=pl.lit(TRAINING), inclusion=1.0)
        reviews = review(work, {"training": _ask(first, config)}, config.reuse)
        # The classifier decides who is sampled next, so it learns from labels that a late second coding cannot change.
        taught, settled = (
            labels.extend_constant(None, len(hits) - len(first))
            for labels in (reviews["training"].first_labels, reviews["training"].records["label"])
        )
        hits, audited = _classify(hits.with_columns(known=taught), screened, config)
        hits = hits.with_columns(p=pl.when(taught.is_not_null()).then(settled.cast(pl.Float64)).fill_null(pl.col("p")))

    # What the classifier was taught cannot validate it, so those records are simply counted.
    p, band = pl.col("p"), pl.Series(STRATA).gather(stratum_of(hits["p"].to_numpy()))
    hits = hits.with_columns(
        stratum=pl.when(pl.col("known").is_null()).then(band).otherwise(pl.lit(TRAINING)), positive=p > THRESHOLD
    )
    flagged = p > THRESHOLD
    if not config.classifier.column:  # The audit's own classifier ranks, but knows nothing of how common misses are.
        flagged |= p.rank("ordinal", descending=True) <= config.audit.reviews
    audited = audited.with_columns(stratum=pl.when(flagged).then(pl.lit(FLAGGED)).when(p > EDGES[0]).then(pl.lit(NEAR)))
    taken = allocate(np.array([(hits["stratum"] == name).sum() for name in STRATA]), config.review.sample)
    sample = [_sample(hits, name, int(count), config.seed) for name, count in zip(STRATA, taken, strict=True)]
    for name, count in {FLAGGED: config.audit.reviews, NEAR: config.audit.near_threshold}.items():
        sample.append(_sample(audited, name, count, config.seed))
    reviews |= review(work, {"validation": _ask(pl.concat(sample, how="diagonal"), config)}, config.reuse)
    if not config.classifier.column:
        audited, further = _read_on(audited, reviews["validation"], config, work)
        reviews |= further

    details = (
        pl.when("positive").then(name).otherwise(pl.lit("none")).alias(name)
        for name in hits.columns
        if name.startswith(DETAIL)
    )
    private = ("narrative", "truth", "known")
    return Labelled(
        hits.with_columns(details).drop(private, strict=False), audited.drop(private, strict=False), reviews
    )


def _classify(hits: pl.DataFrame, screened: ScreenedCrashes, config: Config) -> tuple[pl.DataFrame, pl.DataFrame]:
    options, taught = config.classifier, hits.drop_nulls("known")
    if not taught["known"].any():
        raise InputError(
            f"Empty stratum: reviewers found no case among {len(taught):,} training hits, so no classifier can be "
            "trained. Sharpen attribute.terms, raise classifier.training, or give classifier.column."
        )

    terms, text = config.attribute.screen, pl.col("narrative")
    lessons, focused = (part.select(sentences_with(terms, text)).to_series() for part in (taught, hits))
    p = learn_presence(lessons, taught["known"].to_numpy(), options.predictor, options.options, config.seed)
    hits = hits.with_columns(p=pl.col("known").cast(pl.Float64).fill_null(pl.Series(p(focused))))

    # A non-hit has no term to go by, so its classifier learns from cases with their terms taken out. The background
    # hides a few real cases, which a lightly shrunk regression would learn by heart as negatives.
    cases = taught.filter("known").select(terms.replace(text, " ")).to_series()
    texts = pl.concat([cases, screened.background["narrative"]])
    p = learn_presence(texts, np.arange(len(texts)) < len(cases), "narrative", {"c": 1.0}, config.seed)
    return hits, screened.audited.with_columns(p=p(screened.audited["narrative"]))


def _read_on(
    audited: pl.DataFrame, latest: Reviews, config: Config, work: Workspace
) -> tuple[pl.DataFrame, dict[str, Reviews]]:
    """Sample ever wider bands down the ranking until cases run dry. One band alone would cap the misses at its size."""
    band, reviews, stratum = FLAGGED, dict[str, Reviews](), pl.col("stratum")
    while audited["stratum"].has_nulls():
        read = audited.join(latest.records.filter(stratum=band).drop_nulls("label"), "record_id").sort("p", "record_id")
        lower = read["label"].head((len(read) + 1) // 2)
        if lower.sum() <= RUNNING_DRY * len(lower):
            break
        number = len(reviews) + 2
        band, queue = f"non-hit, band {number}", f"audit-{number}"
        place = pl.when(stratum.is_null()).then("p").rank("ordinal", descending=True)
        audited = audited.with_columns(stratum.fill_null(pl.when(place <= 3 * stratum.count()).then(pl.lit(band))))
        sample = _sample(audited, band, config.audit.reviews, config.seed)
        reviews |= review(work, {queue: _ask(sample, config)}, config.reuse)
        latest = reviews[queue]
    return audited, reviews


def _sample(records: pl.DataFrame, stratum: str, most: int, seed: int) -> pl.DataFrame:
    members = records.filter(stratum=stratum)
    chosen = members[np.random.default_rng(seed).permutation(len(members))[:most]]
    return chosen.with_columns(inclusion=len(chosen) / max(len(members), 1))


def _ask(records: pl.DataFrame, config: Config) -> Ask:
    kept = records.select(pl.col("^(record_id|narrative|truth|stratum|inclusion)$"))
    simulated = config.review.simulated
    slips = simulated.slips if simulated else None
    return Ask(config.attribute.asked, config.attribute.criteria, kept, config.review.twice, slips)
