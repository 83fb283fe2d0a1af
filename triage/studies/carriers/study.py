"""The carriers study: select, fit the items, score, rank, and compare with crashes."""

import logging

import numpy as np
import polars as pl

from triage.errors import InputError
from triage.studies.carriers import page
from triage.studies.carriers.config import Config
from triage.studies.carriers.demo import demo_table
from triage.studies.carriers.fleet import Fleet, columns_of, read_fleet, select
from triage.studies.carriers.model import Grid, ItemFit, Items, Patterns, adequate_grid, fit_items, log_likelihood
from triage.studies.carriers.rates import MILES, inspection_rate, rank_correlation
from triage.studies.carriers.scores import score_carriers
from triage.studies.mode import Z95
from triage.studies.protocol import Figure, Study, StudyResult, Workspace
from triage.studies.running import StudyRun
from triage.threads import one_blas_thread

log = logging.getLogger(__name__)


def conduct(config: Config, work: Workspace) -> StudyResult:
    source = demo_table(config.seed) if work.source is None else work.source
    fleet = read_fleet(work.read(source, columns=columns_of(config.data)), config.data, work.place)
    frozen = _frozen_items(config, work)
    fleet, notes = select(fleet, config, None if frozen is None else frozen["item"].to_list())
    violations, trials = fleet.evidence(config)
    seen = trials.sum(axis=1) > 0
    if not seen.any():
        needed = "an inspection and mileage" if config.model == "poisson" else "an inspection"
        raise InputError(f"{work.place}: no carrier has {needed}.")
    if not seen.all():
        notes.append(f"{(~seen).sum():,} carriers have no evidence, and get no score. That is not a clean record.")
    patterns = Patterns.merge(violations[seen], trials[seen], config.model)
    log.info("Scoring %s carriers on %s items.", f"{seen.sum():,}", len(fleet.items))
    with one_blas_thread():
        fit = fit_items(patterns, fleet.items, config.prior) if frozen is None else _refit_grid(patterns, frozen)
        scores = score_carriers(patterns, fit.items, fit.grid, config.threshold, config.seed)

    raw = {"violations": violations.sum(axis=1).astype(np.int64), "trials": trials.sum(axis=1)}
    carriers = fleet.carriers.with_columns(**raw).with_columns(raw_rate=pl.col("violations") / pl.col("trials"))
    scored = carriers.filter(seen).hstack(scores)
    tables = {
        "carriers": pl.concat([scored.sort("score_order", "carrier_id"), carriers.filter(~seen)], how="diagonal"),
        "items": _item_table(fleet, fit.items, violations, trials),
        "curves": _curves(fleet.items, fit.items, config),
        "associations": _associations(scored, config),
    }
    figures = _figures(fleet, scored, patterns, fit, tables["associations"])
    return StudyResult(
        page.answer(figures, tables, config), figures, tables, page.sections(figures, tables, config), notes
    )


def _frozen_items(config: Config, work: Workspace) -> pl.DataFrame | None:
    if config.frozen.path is None:
        return None
    earlier = StudyRun(config.frozen.path)
    stated = earlier.folder.manifest.config
    if (stated.get("study"), stated.get("model")) != ("carriers", config.model):
        raise InputError(f"frozen.path: {earlier.path.name} is not a carriers study with the {config.model} model.")
    if earlier.synthetic and not config.data.synthetic:
        raise InputError(f"frozen.path: {earlier.path.name} is synthetic, so its items cannot score real carriers.")
    work.folder.models["frozen_items"] = earlier.digest
    return earlier.table("items")


def _refit_grid(patterns: Patterns, frozen: pl.DataFrame) -> ItemFit:
    items = Items.known(frozen["alpha"].to_numpy(), frozen["beta"].to_numpy())
    grid = adequate_grid(patterns, items, Grid())
    return ItemFit(items, grid, log_likelihood(patterns, items, grid.nodes)[0])


def _item_table(fleet: Fleet, items: Items, violations: np.ndarray, trials: np.ndarray) -> pl.DataFrame:
    errors = np.linalg.norm(items.root, axis=1) if items.root.size else np.full(len(items.root), np.nan)
    log_alpha_se, beta_se = np.split(errors, 2)
    columns = {
        "item": fleet.items,
        "alpha": items.alpha,
        "alpha_low": items.alpha * np.exp(-Z95 * log_alpha_se),
        "alpha_high": items.alpha * np.exp(Z95 * log_alpha_se),
        "alpha_se": items.alpha * log_alpha_se,
        "beta": items.beta,
        "beta_low": items.beta - Z95 * beta_se,
        "beta_high": items.beta + Z95 * beta_se,
        "beta_se": beta_se,
        "difficulty": -items.beta / items.alpha,
        "violations": violations.sum(axis=0).astype(np.int64),
        "trials": trials.sum(axis=0),
        "observed_rate": pl.Series(violations.sum(axis=0)) / pl.Series(trials.sum(axis=0)),
        "carriers": (violations > 0).sum(axis=0),
    }
    return pl.DataFrame(columns).sort("alpha", "item", descending=[True, False])


def _curves(names: list[str], items: Items, config: Config) -> pl.DataFrame:
    scores = np.linspace(-3, 3, 25)
    rates = items.curves(scores, config.model)[0]
    return pl.DataFrame({"item": np.repeat(names, 25), "score": np.tile(scores, len(names)), "rate": rates.ravel()})


def _associations(scored: pl.DataFrame, config: Config) -> pl.DataFrame:
    exposure = pl.col("miles") / MILES if config.data.miles else pl.col("inspections")
    rated = scored.with_columns(crash_rate=pl.when(exposure > 0).then(pl.col("crashes") / exposure))
    pairs = [("score", "raw_rate")]
    if config.data.crashes:
        pairs += [("score", "crash_rate"), ("raw_rate", "crash_rate")]
    rows = []
    for among, least in {"all": 0, "well_inspected": config.well_inspected}.items():
        for pair in pairs:
            both = rated.filter(pl.col("inspections") >= least).select(pair).drop_nulls().to_numpy()
            rows.append((among, *pair, len(both), *rank_correlation(both[:, 0], both[:, 1])))
    schema = dict.fromkeys(["among", "measure", "against"], pl.String) | {"carriers": pl.Int64}
    ends = dict.fromkeys(["spearman", "spearman_low", "spearman_high"], pl.Float64)
    return pl.DataFrame(rows, schema=schema | ends, orient="row")


def _figures(
    fleet: Fleet, scored: pl.DataFrame, patterns: Patterns, fit: ItemFit, associations: pl.DataFrame
) -> dict[str, Figure]:
    sd = scored["sd"].to_numpy()
    numbers = {
        "carriers": len(scored),
        "items": len(fleet.items),
        "patterns": len(patterns.trials),
        "above_threshold": (scored["p_above"] >= page.LIKELY).sum(),
        "above_average": (scored["score_low"] > 0).sum(),
        "below_average": (scored["score_high"] < 0).sum(),
        "median_sd": np.median(sd),
        "smallest_sd": sd.min(),
        "grid_points": len(fit.grid.nodes),
        "grid_spacing": fit.grid.spacing,
        "grid_reach": fit.grid.reach,
        "log_likelihood": fit.log_likelihood,
    }
    figures = {name: Figure(float(number)) for name, number in numbers.items()}
    for among, measure, against, _, *spearman in associations.iter_rows():
        figures[f"spearman_{measure}_{against}_{among}"] = Figure(*spearman)
    if len(driven := fleet.carriers.drop_nulls("miles")):
        figures |= inspection_rate(driven["inspections"].to_numpy(), driven["miles"].to_numpy() / MILES)
    return figures


STUDY = Study("Which motor carriers should be looked at first?", Config, conduct)
