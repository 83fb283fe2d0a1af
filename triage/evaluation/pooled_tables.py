"""The tables that take the test records of every split together."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from triage.config.plan import Plan
from triage.decision.forecasts import Forecast, Key, fit_forecasts
from triage.decision.sets import ConformalSets, calibration_part
from triage.evaluation.bootstrap import rate_intervals
from triage.evaluation.discrimination import discrimination
from triage.evaluation.frontier import Row
from triage.evaluation.leads import leads
from triage.evaluation.metrics import ratio
from triage.evaluation.pooling import PooledTests
from triage.evaluation.results import COMPARED, Measured

VARIANT_FIGURES = ("log_loss", "macro_f1", "accuracy", "ka_recall", "cost")


def pooled_tables(forecasts: Mapping[Key, Forecast], plan: Plan, variants: pl.DataFrame | None) -> dict[str, list[Row]]:
    """`variants` holds the logits of ablations and learning curves."""
    tests = PooledTests.of(forecasts, plan)
    measured = {name: tests.measure(own) for name, own in tests.forecasts.items()}
    tables = {
        "leads": list(leads(measured, tests.evaluator, tests.rows["unit"].n_unique())),
        "discrimination": [
            {"predictor": name} | tests.evaluator.checked(row, own.sample.weight)
            for name, own in measured.items()
            for row in discrimination(own.sample, tests.evaluator.resamples, plan.scale)
        ],
        "sets": list(_set_coverage(tests, measured[plan.scoring_predictor], plan)),
    }
    if plan.split.repeats > 1:
        counts = {"splits": plan.split.repeats, "records": len(tests.rows)}
        tables["pooled"] = [{"predictor": name} | counts | own.intervals(COMPARED) for name, own in measured.items()]
    if variants is not None:
        rows = list(_variants(variants, tests, measured, plan))
        tables["ablations"] = [row for row in rows if row["without"] is not None]
        tables["learning_curve"] = _with_whole([row for row in rows if row["without"] is None], measured)
    return tables


def _set_coverage(tests: PooledTests, measured: Measured, plan: Plan) -> Iterator[Row]:
    """How often the set holds the true level, for each level. Each split has its own thresholds."""
    own, confidence = tests.forecasts[plan.scoring_predictor], plan.evaluation.set_confidence
    members = np.vstack([ConformalSets.of(one, confidence).members(one.graded("test").probabilities) for one in own])
    truth, weight, size = measured.sample.truth, measured.sample.weight, plan.scale.size
    covered = members[np.arange(len(truth)), truth]
    weights, covers, sizes = tests.evaluator.resamples.totals(
        (truth, weight, size), (truth, weight * covered, size), (truth, weight * members.sum(axis=1), size)
    )
    for index, level in enumerate(plan.scale.levels):
        draws, records = ratio(covers, weights)[:, index], int((truth == index).sum())
        row: Row = (
            {"predictor": plan.scoring_predictor, "level": level, "confidence": confidence}
            | {"calibrated_on": calibration_part(own[0]), "records": records, "covered": float(draws[0])}
            | dict(zip(("covered_low", "covered_high"), rate_intervals(draws, records).tolist(), strict=True))
            | {"mean_size": float(ratio(sizes, weights)[0, index])}
        )
        yield tests.evaluator.checked(row, weight)


def _variants(logits: pl.DataFrame, tests: PooledTests, measured: Mapping[str, Measured], plan: Plan) -> Iterator[Row]:
    """Each variant is calibrated by itself, and paired with the whole predictor on the same test records."""
    for (without, share, name), rows in logits.partition_by("without", "share", "predictor", as_dict=True).items():
        if name not in measured or rows["split"].n_unique() < plan.split.repeats:
            continue
        held_out = pl.concat(forecast.rows for forecast in tests.forecasts[name])
        labels = held_out.select("split", "record_id", "unit", "truth", "weight")
        labelled = labels.join(rows, on=["split", "record_id"], maintain_order="left")
        own = tests.measure(list(fit_forecasts(labelled, plan)[0].values()))
        row: Row = {"predictor": name, "without": without, "share": share}
        row |= {"trained_on": round(rows.unique("split")["trained_on"].to_numpy().mean())}
        row |= own.intervals(VARIANT_FIGURES)
        changes = tests.evaluator.difference_cells(own, measured[name], "_change")
        yield row | {key: value for key, value in changes.items() if key.startswith(VARIANT_FIGURES)}


def _with_whole(curve: list[Row], measured: Mapping[str, Measured]) -> list[Row]:
    """A learning curve ends with the run's own fit."""
    names = dict.fromkeys(row["predictor"] for row in curve)
    whole = [{"predictor": name, "share": 1.0} | measured[name].intervals(VARIANT_FIGURES) for name in names]
    return sorted([*curve, *whole], key=lambda row: (row["predictor"], row["share"]))
