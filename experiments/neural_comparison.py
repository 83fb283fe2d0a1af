"""Every predictor on one CISS subsample, what lower precision costs, and whether a neural member helps `best`.

python experiments/neural_comparison.py compare RUN      fits everything and keeps the run
python experiments/neural_comparison.py precision RUN    scores that run's records on each path
python experiments/neural_comparison.py recipe RUN       `best` with and without each encoder, on 2017 to 2020
"""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from neural_speed import log_loss
from timing import data_file

import triage
from triage.audit import layout
from triage.decision.calibration import Calibrator
from triage.decision.policies import Graded
from triage.predictors.neural.hardware import INTEGER_PRECISIONS, FastPath
from triage.predictors.protocol import Examples, Training
from triage.predictors.registry import BUILT_IN, build
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import level_indices

MEMBERS = ["ordinal", "stacked_trees", "word_trees"]
NEURAL = ["embedding", "encoder", "llm"]
SUBSAMPLE = {"train": (2017, 2019, 1600), "validation": (2020, 2020, 400), "test": (2021, 2021, 400)}
LLM_RECORDS = 200


def fit(out: Path, parts: dict[str, tuple[int, int, int]], listed: list[str], added: Sequence[str], **keys: Any) -> Any:
    table = pl.read_csv(data_file("ciss_2017_2021.csv"), infer_schema=False).filter(pl.col("severity") != "Unknown")
    table = table.unique("narrative", keep="first", maintain_order=True).sample(fraction=1, shuffle=True, seed=0)
    chosen = []
    for part, (since, until, size) in parts.items():
        chosen.append(
            table.filter(pl.col("year").cast(int).is_between(since, until))[:size].with_columns(part=pl.lit(part))
        )
        table = table.join(chosen[-1], on="crash_id", how="anti", maintain_order="left")
    pools = {f"pooled_{name}": {"kind": "pooled", "members": [*MEMBERS, name]} for name in added}
    overrides = {
        "split.by": "column",
        "split.column": "part",
        "tracking.enabled": False,
        "decision.predictor": "pooled",
    }
    overrides |= {
        "models": pools | {"encoder": {"epochs": 2}},
        "settings": ["redacted"],
        "predictors": [*listed, *pools],
    }
    return triage.run("ciss", data=pl.concat(chosen), out=out, overrides=overrides, **keys)


def missed_at_cost(sample: Graded, cost: np.ndarray, budgets: np.ndarray) -> np.ndarray:
    """The least share of KA missed within each mean cost, as the penalty on a missed KA rises. All are decided."""
    points = []
    for penalty in np.r_[0, np.geomspace(0.1, 50, 80)]:
        decision = (sample.probabilities @ (cost + penalty * np.outer([0, 0, 1], [1, 1, 0]))).argmin(axis=1)
        points.append((cost[sample.truth, decision].mean(), (decision[sample.truth == 2] != 2).mean()))
    spent, missed = np.array(sorted(points)).T
    return np.interp(budgets, spent, np.minimum.accumulate(missed))


def print_gains(run: Any, part: str) -> None:
    """Missed KA with a neural member less that without, averaged over costs 2% to 10% above the plain pool's least."""
    cost, random = np.array(run.plan.decision.cost), np.random.default_rng(0)
    names = [name for name in run.plan.predictors if name.startswith("pooled")]
    samples = {name: run.forecast(run.key._replace(predictor=name)).graded(part) for name in names}
    plain = samples.pop("pooled")
    draws = [np.arange(len(plain.truth)), *random.integers(len(plain.truth), size=(300, len(plain.truth)))]
    for name, sample in samples.items():
        gains = []
        for rows in draws:
            pair = [Graded(s.probabilities[rows], s.truth[rows], s.weight[rows]) for s in (sample, plain)]
            least = cost[pair[1].truth, (pair[1].probabilities @ cost).argmin(axis=1)].mean()
            gains.append(
                np.subtract(*(missed_at_cost(s, cost, least * np.linspace(1.02, 1.1, 5)) for s in pair)).mean()
            )
        losses = [log_loss(np.log(s.probabilities), s.truth) for s in (sample, plain)]
        low, high = np.percentile(gains[1:], [2.5, 97.5])
        print(
            f"{name}, {part}: missed KA {gains[0]:+.3f} [{low:+.3f}, {high:+.3f}], log loss {np.subtract(*losses):+.4f}"
        )


def compare(out: Path) -> None:
    listed = [name for name in [*BUILT_IN, "ordered_probit"] if name != "distilbert"]
    run = triage.load(out) if out.exists() else fit(out, SUBSAMPLE, listed, NEURAL)
    for row in run.results.filter(calibration="scaled", policy="expected_cost", coverage=1.0).iter_rows(named=True):
        cells = (
            f"{row[name]:.3f} [{row[name + '_low']:.3f}, {row[name + '_high']:.3f}]"
            for name in ("log_loss", "macro_f1", "cost", "missed_ka")
        )
        print(f"| `{row['predictor']}` | {' | '.join(cells)} | {row['failures']} |")
    print(run.findings.parts, *run.findings.notes, sep="\n")


def precision(out: Path) -> None:
    """Calibration is fitted on each path's own logits, as a run would fit it."""
    run = triage.load(out)
    held_out = run.predictions.filter(predictor="pooled").select("record_id")
    for name in NEURAL:
        pipeline = run.pipeline(0, run.key.setting, [name])
        records = held_out.join(run.folder.read_table(layout.DATA), on="record_id", maintain_order="left")
        records, predictor = records[:LLM_RECORDS] if name == "llm" else records, pipeline.predictors[name]
        truth, stored = (
            level_indices(records["truth"], DEFAULT_SCALE),
            run.predictions.filter(predictor=name).select(DEFAULT_SCALE.logit_columns),
        )
        paths = {predictor.provenance()["precision"]: stored.to_numpy()[: len(records)]}
        for other in {"float32", "bfloat16", *([] if name == "llm" else INTEGER_PRECISIONS)} - set(paths):
            inputs = pipeline.inputs(records)
            if name == "llm":
                predictor = build(name, run.plan.model_copy(update={"models": {name: {"precision": other}}}))
                predictor.fit(Training(*[Examples(inputs, truth, np.ones(len(truth)))] * 2))
            else:
                predictor.path = FastPath.choose(other)
                predictor._prepare(predictor.network.tokenise(inputs.narrative.to_list())[0])
            paths[other] = predictor.predict(inputs).logits
        for path, logits in paths.items():
            scaled = Calibrator.fit(run.plan.calibration, logits, truth).probabilities(logits)
            raw, calibrated = log_loss(logits, truth), log_loss(np.log(scaled), truth)
            print(f"{name:10} {path:9} {len(truth)} records: raw {raw:.4f}, calibrated {calibrated:.4f}")


def recipe(out: Path) -> None:
    """The rows called test here come from 2020, so 2021 plays no part in the choice."""
    parts = {"train": (2017, 2019, 10_000), "validation": (2020, 2020, 1000), "test": (2020, 2020, 10_000)}
    run = triage.load(out) if out.exists() else fit(out, parts, ["pooled"], ["embedding", "encoder"], recipe="best")
    print(run.findings.parts)
    for part in ("validation", "test"):
        print_gains(run, part)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    {"compare": compare, "precision": precision, "recipe": recipe}[sys.argv[1]](Path(sys.argv[2]))
