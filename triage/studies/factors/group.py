"""The whole method for one group of crashes: text, design, held-out comparison, the fit and its effects."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from triage.errors import InputError
from triage.studies.design import MAX_VIF, Design, code, variance_inflation
from triage.studies.factors.comparison import Features, compare
from triage.studies.factors.config import Config
from triage.studies.factors.crashes import MAX_CLUSTERS, Group
from triage.studies.factors.effects import marginal_effects, waic
from triage.studies.factors.estimation import Fit, bayes, maximum_likelihood, require_identified
from triage.studies.factors.model import Likelihood, Model, Rows
from triage.studies.factors.text import count_words, fit_topics, keywords
from triage.studies.inputs import categories

Tables = dict[str, pl.DataFrame]


@dataclass(frozen=True)
class Analysed:
    name: str
    numbers: dict[str, float]
    tables: Tables
    notes: list[str]


def analyse_group(group: Group, config: Config) -> Analysed:
    crashes, data, levels = group.crashes, config.data, config.levels
    level, count, held = (crashes[name].to_numpy() for name in ("level", "count", "held"))
    require_identified(Model((), levels), Rows(np.zeros((len(level), 0)), level, count))
    if min(held.sum(), (count - held).sum()) < 2:
        raise InputError(f"{held.sum():,} of {count.sum():,} crashes are held out. Change the section `holdout`.")
    clusters, cluster = _clusters(crashes, config)
    tables, shares = _read_narratives(group, config) if data.narrative else ({}, [])
    reference = {name: level for name, stated in data.reference.items() for level in categories(stated)}
    designs = {
        topics: code(group.fields.hstack(shares if topics else []), count, reference, data.units, data.min_level)
        for topics in {False, bool(shares)}
    }
    inflation = {topics: variance_inflation(design, count) for topics, design in sorted(designs.items())}

    def build(features: Features) -> tuple[Model, Rows]:
        design, random = designs["topics" in features], config.random
        model = Model(design.terms, levels, config.link, clusters=clusters)
        if "random" in features:
            coefficients, widening = design.columns(random.coefficients), design.columns(random.thresholds)
            model = replace(model, random=coefficients, widening=widening, random_gaps=random.gaps)
        require_identified(model, rows := Rows(design.x, level, count, cluster))
        return model, rows

    extras = [name for name, wanted in [("topics", shares), ("random", config.random.wanted)] if wanted]
    kept, tables["comparison"] = compare(build, extras, config.keep, held)
    (model, rows), design, vif = build(kept), designs["topics" in kept], inflation["topics" in kept]
    if config.method == "ml":
        fit = maximum_likelihood(model, rows, config.seed)
    else:
        fit = bayes(model, rows, config.sampler, config.seed)
        tables["draws"] = _draws(fit)
    tables["effects"], tables["probabilities"] = marginal_effects(fit, rows, design.covariates)
    tables["estimates"], tables["terms"] = fit.estimates, _terms(design, count, vif)
    tables["severities"] = pl.DataFrame({"severity": levels, "crashes": np.bincount(level, count).astype(np.int64)})

    coded = [covariate.name for covariate in design.covariates]
    notes = [f'"{name}" never varies, and is left out.' for name in group.fields.columns if name not in coded]
    if inflated := [
        f'"{term}" ({value:.1f})' for term, value in zip(design.terms, vif, strict=True) if value > MAX_VIF
    ]:
        notes.append(f"These terms overlap with others, with a VIF above {MAX_VIF}: {', '.join(inflated)}.")
    return Analysed(group.name, _numbers(fit, rows, tables["comparison"]), tables, notes)


def _clusters(crashes: pl.DataFrame, config: Config) -> tuple[tuple[str, ...], np.ndarray | None]:
    if config.data.cluster is None:
        return (), None
    names, cluster = np.unique(crashes["cluster"].to_numpy(), return_inverse=True)
    if len(names) < 2 or 2 * len(names) > crashes["count"].sum():
        raise InputError(
            f'The intercepts of "{config.data.cluster}" are not identified: it has {len(names):,} values among '
            f"{crashes['count'].sum():,} crashes. Name a road or county that has several crashes each."
        )
    if len(names) > MAX_CLUSTERS:
        raise InputError(f'"{config.data.cluster}" has over {MAX_CLUSTERS:,} values. Use larger clusters.')
    return tuple(names), cluster


def _read_narratives(group: Group, config: Config) -> tuple[Tables, list[pl.Series]]:
    """The tables of keywords and topics, and the shares of all topics but the largest."""
    text, training = config.text, (group.crashes["held"] == 0).to_numpy()
    words = count_words(group.crashes["narrative"], training, text.stop_words)
    if not len(words.names):
        raise InputError(
            "No word is in five training narratives and surely not a name. Check data.narrative or leave it out, or "
            "list words in text.safe_words."
        )
    themes = {word.lower(): theme for theme, members in text.themes.items() for word in members}
    theme = pl.col("word").replace_strict(themes, default=None, return_dtype=pl.String)
    tables = {"keywords": keywords(words, text.keywords).with_columns(theme=theme)}
    if not text.topics:
        return tables, []
    topics = fit_topics(words, training, text.topics, text.sample, config.seed)
    names = [f"topic {number} ({', '.join(top[:3])})" for number, top in enumerate(topics.words, 1)]
    leaders = [" ".join(top) for top in topics.words]
    tables["topics"] = pl.DataFrame({"topic": names, "share": topics.shares.mean(axis=0), "words": leaders})
    tables["coherence"] = pl.DataFrame(list(topics.coherence.items()), ["topics", "npmi"], orient="row")
    return tables, [pl.Series(name, share) for name, share in zip(names, topics.shares.T, strict=True)][1:]


def _terms(design: Design, count: np.ndarray, vif: np.ndarray) -> pl.DataFrame:
    rows = [
        (term, each.name, each.levels[0], None, None, int(count @ design.x[:, column]))
        if each.levels
        else (term, each.name, None, each.centre, each.unit, int(count.sum()))
        for each in design.covariates
        for term, column in zip(each.terms, each.columns, strict=True)
    ]
    schema = dict.fromkeys(["term", "covariate", "reference"], pl.String) | dict.fromkeys(
        ["centre", "unit"], pl.Float64
    )
    return pl.DataFrame(rows, schema | {"crashes": pl.Int64}, orient="row").with_columns(vif=vif)


def _draws(fit: Fit) -> pl.DataFrame:
    """Every tenth draw of the parameters that mixed worst, for trace plots."""
    assert fit.chains is not None
    worst = fit.estimates.with_row_index().bottom_k(4, by=["ess_bulk", "index"]).select("index", "kind", "term").rows()
    chain, draw = np.indices(fit.chains.shape[:2])[:, :, ::10].reshape(2, -1)
    where = pl.DataFrame({"chain": chain + 1, "draw": draw + 1})
    return pl.concat(
        where.with_columns(parameter=pl.lit(f"{kind}: {term}"), value=fit.chains[chain, draw, index])
        for index, kind, term in sorted(worst)
    )


def _numbers(fit: Fit, rows: Rows, comparison: pl.DataFrame) -> dict[str, float]:
    numbers = {
        "crashes": rows.count.sum(),
        "log_likelihood": Likelihood(fit.model, rows)(fit.mode.point)[0],
        "held_out_log_loss": comparison.filter("kept")["log_loss"][0],
        "held_out_log_loss_class_shares": comparison["log_loss"][0],
    }
    if fit.chains is not None:
        ess = fit.estimates.select("ess_bulk", "ess_tail").to_numpy()
        numbers |= {"waic": waic(fit, rows), "max_r_hat": fit.estimates["r_hat"].max(), "min_ess": ess.min()}
    return {name: float(number) for name, number in numbers.items()}
