"""How much each input matters on test rows, which way it pushes, and the narrative's strongest phrases."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from triage.config.plan import Plan
from triage.data.labels import with_meanings
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import Key
from triage.evaluation.analysis import figure_table
from triage.evaluation.bootstrap import interval
from triage.evaluation.metrics import ratio
from triage.evaluation.results import Evaluator
from triage.predictors.contributions import NARRATIVE, Contributions
from triage.predictors.protocol import Inputs
from triage.predictors.vocabulary import Vocabulary
from triage.probability import to_logits
from triage.research.shap_values import Explainer, sample
from triage.scoring.pipeline import Pipeline
from triage.severity.grading import level_indices

FEWEST_RECORDS = 20
"""A value or phrase that fewer records hold is never named: it could point to a person, and its figure is noise."""
TABLES = ("importance", "phrases")
SHUFFLES = 4
PERMUTATIONS = 4
PHRASES_EACH_WAY = 10
CLEAR_CORRELATION = 0.3

Row = dict[str, Any]


def explained_predictors(plan: Plan) -> list[str]:
    return list(dict.fromkeys([plan.scoring_predictor, *plan.importance.predictors]))


def importance_tables(
    pipeline: Pipeline,
    parts: Mapping[str, pl.DataFrame],
    predictions: pl.DataFrame,
    calibrators: Mapping[Key, Calibrator],
) -> dict[str, pl.DataFrame]:
    """The tables `importance` and `phrases`, where there is anything to put in them."""
    explainer, plan = Explainer.of(pipeline, parts["train"], predictions), pipeline.plan
    rows: dict[str, list[Row]] = {name: [] for name in TABLES}
    for name in explained_predictors(plan):
        answered = explainer.held_out.filter(predictor=name).filter(pl.col("failure").is_null())
        records = parts["test"].join(answered, on="record_id", how="semi", maintain_order="left")
        records = sample(records, plan.importance.records, plan.seed)
        if len(records) < 2:
            continue
        inputs = pipeline.inputs(records)
        for (member,), own in explainer.held_out.partition_by("predictor", as_dict=True).items():
            stored = records.select("record_id").join(own, on="record_id", maintain_order="left")
            inputs.upstream[member] = stored.select(plan.scale.logit_columns).to_numpy()
        found = explainer.contributions(name, inputs, PERMUTATIONS)
        calibrator = calibrators[Key(0, pipeline.control.setting, name)]
        pushes = _pushes(found, calibrator, plan)
        about = {"predictor": name}
        rows["importance"] += (
            about | row for row in _importance(explainer, found, pushes, inputs, records, calibrator)
        )
        if NARRATIVE in pushes and plan.data.narrative:
            rows["phrases"] += (about | row for row in _phrases(pushes[NARRATIVE], inputs))
    return {name: figure_table(table, plan) for name, table in rows.items() if table}


def _pushes(found: Contributions, calibrator: Calibrator, plan: Plan) -> dict[str, np.ndarray]:
    """Each input's contribution to the calibrated log odds of a severe crash."""

    def log_odds(logits: np.ndarray) -> np.ndarray:
        milder, severe = np.split(calibrator.probabilities(logits), [plan.scale.severe], axis=1)
        return to_logits(severe.sum(axis=1, keepdims=True)) - to_logits(milder.sum(axis=1, keepdims=True))

    return {name: values[:, 0] for name, values in found.through(log_odds).by_input.items()}


def _importance(
    explainer: Explainer,
    found: Contributions,
    pushes: Mapping[str, np.ndarray],
    inputs: Inputs,
    records: pl.DataFrame,
    calibrator: Calibrator,
) -> list[Row]:
    """The rise in log loss when each record is given another's SHAP value for the input.

    For an additive model this is permutation importance. An input that tells nothing of severity scores 0 on average,
    however much the model leans on it, which the mean size of its SHAP values would not.
    """
    plan = explainer.pipeline.plan
    truth, weight = level_indices(records["truth"], plan.scale), records["weight"].to_numpy()
    evaluator, total = Evaluator.of(records, plan), found.total
    random = np.random.default_rng(plan.seed)
    donors = random.choice(len(records), (SHUFFLES, len(records)), p=weight / weight.sum())

    def loss(logits: np.ndarray) -> np.ndarray:
        return -to_logits(calibrator.probabilities(logits)[..., np.arange(len(truth)), truth])

    by_column, intact = explainer.by_column(found), loss(total)
    rises = [loss(total - values + values[donors]).mean(axis=0) - intact for values in by_column.values()]
    weights, *sums = evaluator.resamples.totals((0, weight, 1), *((0, weight * rise, 1) for rise in rises))
    rows = []
    for column, summed in zip(by_column, sums, strict=True):
        draws = ratio(summed, weights)[:, 0]
        own = [name for name in pushes if plan.source_of(name) == column]
        strongest = max(own, key=lambda name: pushes[name].std())
        direction = None
        if strongest in inputs.fields:
            direction = _direction(inputs.fields[strongest], pushes[strongest], plan.data.labels.get(strongest))
        low, high = interval(draws)
        rows.append(
            {"input": column}
            | evaluator.checked({"importance": float(draws[0]), "importance_low": low, "importance_high": high}, weight)
            | {"mean_abs_shap": float(np.average(np.abs(sum(pushes[name] for name in own)), weights=weight))}
            | {"direction": f"{strongest}: {direction}" if direction and strongest != column else direction}
            | {"records": len(records)}
        )
    return sorted(rows, key=lambda row: -round(row["importance"], 9))


def _direction(values: pl.Series, push: np.ndarray, labels: Mapping[str, str] | None) -> str | None:
    if push.std() < 1e-9:
        return None
    table = pl.DataFrame({"value": values, "push": push})
    if values.dtype.is_numeric():
        if (values != 0).sum() < FEWEST_RECORDS:  # A summary that counts a category has that category in its name.
            return None
        correlation = table.drop_nulls().select(pl.corr("value", "push", method="spearman").fill_nan(0)).item() or 0
        if abs(correlation) < CLEAR_CORRELATION:
            return "no one direction"
        return "higher is more severe" if correlation > 0 else "higher is less severe"
    table = table.with_columns(value=with_meanings(values, labels))
    means = table.group_by(pl.col("value").fill_null("(blank)")).agg(pl.col("push").mean().round(9), pl.len())
    common = means.filter(pl.col("len") >= FEWEST_RECORDS).sort("push", "value")["value"]
    return f'most severe for "{common[-1]}", least for "{common[0]}"' if len(common) > 1 else None


def _phrases(push: np.ndarray, inputs: Inputs) -> Iterator[Row]:
    """The words and pairs whose records get the most, and the least, from their narratives."""
    vocabulary = Vocabulary.fit(inputs, FEWEST_RECORDS)
    if not len(vocabulary.idf) or push.std() < 1e-9:
        return
    holds = vocabulary.transform(inputs).astype(bool).astype(np.float64)
    having = holds.sum(axis=0)
    lacking = len(push) - having
    effect = (push - push.mean()) @ holds * (1 / having + 1 / np.maximum(lacking, 1))
    # The correlation, which unlike the effect does not favour phrases that are rare.
    strength = np.where(lacking >= FEWEST_RECORDS, effect * np.sqrt(having * lacking), 0).round(6)
    for sign in (1, -1):
        used: set[str] = set()
        shown = 0
        for column in np.argsort(-sign * strength, kind="stable"):
            if shown == PHRASES_EACH_WAY or sign * strength[column] <= 0:
                break
            phrase = vocabulary.name(column)
            if used.isdisjoint(phrase.split()):
                used, shown = used | set(phrase.split()), shown + 1
                yield {"phrase": phrase, "effect": float(effect[column]), "records": int(having[column])}
