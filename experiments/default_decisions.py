"""Whether the default's decisions are useful, against no model and against a fitted published recipe.

    default_decisions.py test  [SEEDS [TABLE ...]]   the figures and each condition, as means over seeds
    default_decisions.py flags [SEEDS [TABLE ...]]   what each FLAG_FROM would do, on validation and guarantee rows

Fitting takes nearly all the time, so runs and the baseline's probabilities are kept in the temporary folder, under
triage-default-decisions. Delete its `run` folders after changing the product.
"""

import importlib.util
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import polars as pl
from sklearn.model_selection import train_test_split
from timing import baseline_script, data_file, timed

import triage
from triage.decision.forecasts import published
from triage.decision.policies import DEFERRED, Graded, Policy
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import level_indices

KA = DEFAULT_SCALE.severe
CACHE = Path(tempfile.gettempdir()) / "triage-default-decisions"
REVIEWED = (0.1, 0.3)
HELD_OUT = ("validation", "guarantee")
RARE_KA = ("South Australia", "CRSS", "CISS 3%", "CISS 3% by weight")  # Under 7% of crashes.
CISS_LEVELS = {"O": 0, "C": 1, "B": 1, "A": 2, "K": 2}
# Neither changes a probability: only the strictest leakage setting scores.
QUICKER = {"settings": ["redacted"], "tracking.enabled": False}
BY_PART = {"split.by": "column", "split.column": "part"}


@dataclass(frozen=True)
class Trial:
    """Both systems after learning from the same rows."""

    run: triage.Run
    records: pl.DataFrame
    """The test records, as a user would give them to `score`."""
    baseline: pl.DataFrame
    """For each of them, `truth`, `weight` and the published recipe's probabilities."""


def cached_run(folder: Path, config: str | None, table: pl.DataFrame, overrides: dict[str, Any]) -> triage.Run:
    if not (folder / "run").exists():
        triage.run(config, data=table, out=folder / "run", overrides=QUICKER | BY_PART | overrides)
    return triage.load(folder / "run")


def expert_recipe() -> ModuleType:
    spec = importlib.util.spec_from_file_location("expert_recipe", baseline_script().with_name("expert_recipe.py"))
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def fit_published_only(reference: ModuleType, name: str, folder: Path, seed: int) -> None:
    """The reference fits the published model first. Its two others go unused here, so they get that answer again."""
    fit, answers = reference.boosted, []

    def fit_once(*arguments: Any) -> np.ndarray:
        if not answers:
            answers.append(fit(*arguments))
        return answers[0]

    with mock.patch.object(reference, "boosted", fit_once):
        reference.prepare(reference.AGENCIES[name], data_file(f"agencies/{name}"), folder, seed)


def agency_trial(name: str, folder: Path, seed: int) -> Trial:
    """The crash table's honest columns, as the agency wrote them. The run infers their types."""
    reference = expert_recipe()
    agency = reference.AGENCIES[name]
    if not (folder / "baselines.csv").exists():
        fit_published_only(reference, name, folder, seed)
    target = agency.target[1]
    honest = [*agency.categories[agency.crash].split("|"), *agency.numbers[agency.crash], agency.clock]
    columns = [column for column in (agency.key, target, agency.weight, *honest) if column]
    table = pl.concat(
        pl.read_csv(folder / part / f"{agency.crash}.csv", infer_schema=False).select(*columns, part=pl.lit(part))
        for part in ("train", "test")
    ).filter(pl.col(target).is_in(list(agency.classes)))
    roles = {
        "data.preset": "none",
        "data.id": agency.key,
        "data.target": target,
        "data.weight": agency.weight,
        "data.severity_map": {code: DEFAULT_SCALE.levels[level] for code, level in agency.classes.items()},
    }
    baseline = pl.read_csv(folder / "baselines.csv", schema_overrides={"record_id": pl.String})
    baseline = baseline.rename(
        {f"published_{level}": column for level, column in enumerate(DEFAULT_SCALE.probability_columns)}
    )
    records = table.filter(part="test")
    assert records[agency.key].to_list() == baseline["record_id"].to_list()
    return Trial(cached_run(folder, None, table, roles | {"seed": seed}), records, baseline)


def thinned(truth: np.ndarray, mix: np.ndarray, seed: int) -> np.ndarray:
    """The rows of the largest sample, without replacement, that has this mix of classes."""
    random, size = np.random.default_rng(seed), (np.bincount(truth) / mix).min()
    drawn = [random.permutation(np.flatnonzero(truth == level))[: round(size * mix[level])] for level in range(3)]
    return np.sort(np.concatenate(drawn))


def ciss_trial(shares: tuple[float, float, float] | None, folder: Path, seed: int, by_weight: bool = False) -> Trial:
    """Both learn from a sample with these class shares. Every other row tests them, weighted to the same shares.

    `by_weight` drops no row, and gives the run survey weights that make the shares, as a stratified sample has.
    """
    ciss = pl.read_csv(data_file("ciss_2017_2021.csv"), infer_schema=False)
    ciss = ciss.filter(pl.col("severity").is_in(list(CISS_LEVELS)))
    truth = ciss["severity"].replace_strict(CISS_LEVELS).to_numpy()
    mix = np.array(shares) if shares else np.bincount(truth) / len(truth)
    sample = np.arange(len(ciss)) if by_weight else thinned(truth, mix, seed)
    # The rows that plain_recipe.py learns from with this seed.
    train, rest = train_test_split(sample, test_size=0.3, stratify=truth[sample], random_state=seed)
    validation, _ = train_test_split(rest, test_size=0.5, stratify=truth[rest], random_state=seed)
    tested = ~np.isin(np.arange(len(ciss)), np.r_[train, validation])
    records = ciss.filter(tested)
    if not (folder / "baseline.csv").exists():
        ciss[sample].write_csv(folder / "sample.csv")
        records.write_csv(folder / "test.csv")
        timed(sys.executable, baseline_script(), "fit", "sample.csv", "model.joblib", seed, cwd=folder)
        timed(sys.executable, baseline_script(), "score", "model.joblib", "test.csv", "baseline.csv", cwd=folder)
    weight = (mix / np.bincount(truth[tested]))[truth[tested]]
    baseline = pl.read_csv(folder / "baseline.csv").with_columns(truth=truth[tested], weight=weight)
    table = ciss.with_columns(part=np.where(tested, "test", "train"))[sample]
    overrides: dict[str, Any] = {"seed": seed}
    if by_weight:
        table = table.with_columns(sampling_weight=(len(truth) * mix / np.bincount(truth))[truth])
        overrides["data.weight"] = "sampling_weight"
    return Trial(cached_run(folder, "ciss", table, overrides), records, baseline)


TABLES: dict[str, Callable[[Path, int], Trial]] = {
    "South Australia": partial(agency_trial, "south_australia"),
    "CRSS": partial(agency_trial, "crss"),
    "CISS 28%": partial(ciss_trial, None),
    "CISS 10%": partial(ciss_trial, (0.58, 0.32, 0.10)),
    "CISS 3%": partial(ciss_trial, (0.70, 0.27, 0.03)),
    "CISS 3% by weight": partial(ciss_trial, (0.70, 0.27, 0.03), by_weight=True),
}


def cached_trial(table: str, seed: int) -> Trial:
    folder = CACHE / f"{table.replace('%', '').replace(' ', '-')}-{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    return TABLES[table](folder, seed)


def measure(sample: Graded, action: np.ndarray, cost: np.ndarray) -> dict[str, float]:
    """Shares of the weight. Cost and accuracy are over automatic grades; misses are over all KA crashes."""
    counts = np.zeros((DEFAULT_SCALE.size, DEFAULT_SCALE.size + 1))
    np.add.at(counts, (sample.truth, action), sample.weight / sample.weight.sum())
    kept = counts[:, :DEFERRED]
    commonest = counts.sum(axis=1).argmax()
    return {
        "reviewed": counts[:, DEFERRED].sum(),
        "flagged": kept[:, KA].sum(),
        "flagged_rightly": kept[KA, KA],
        "missed": kept[KA, :KA].sum() / counts[KA].sum(),
        "graded_o": kept[KA, 0] / counts[KA].sum(),
        "accuracy": kept.trace() / kept.sum(),
        "cost": (kept * cost).sum() / kept.sum(),
        "commonest_cost": kept.sum(axis=1) @ cost[:, commonest] / kept.sum(),
        # Reviews spent at random leave the class mix as it was.
        "no_model_cost": counts.sum(axis=1) @ cost[:, commonest],
        "ka": counts[KA].sum(),
    }


def figures(trial: Trial, reviewed: float) -> dict[str, float]:
    """Ours is what `score` decides, by a threshold from validation rows. The published rule reviews exactly as many."""
    scored = trial.run.score(trial.records, coverage=1 - reviewed)
    truth, weight = trial.baseline["truth"].to_numpy(), trial.baseline["weight"].to_numpy()
    ours, theirs = (
        Graded(side.select(DEFAULT_SCALE.probability_columns).to_numpy(), truth, weight)
        for side in (scored, trial.baseline)
    )
    policy = trial.run.default_point.policy
    cost, by_confidence = np.array(policy.cost), Policy(name="confidence", cost=policy.cost)
    default = measure(
        ours, np.where(scored["deferred"], DEFERRED, level_indices(scored["decision"], DEFAULT_SCALE)), cost
    )
    rival = measure(theirs, by_confidence.ranked_actions(theirs, 1 - default["reviewed"]), cost)
    to_review = rival["reviewed"] + rival["flagged"] - default["flagged"]
    matched = measure(ours, policy.ranked_actions(ours, 1 - to_review), cost)
    sides = {"default": default, "published": rival, "matched": matched}
    return {f"{side} {name}": value for side, found in sides.items() for name, value in found.items()}


def conditions(table: str, reviewed: float, found: dict[str, float]) -> list[tuple[str, float, bool]]:
    """Each condition, the figure that it tests, and whether it holds."""
    cost = found["default cost"]
    ceilings = [
        ("cost / no model's", cost / found["default no_model_cost"], 0.9),
        ("cost / the commonest grade's on the same records", cost / found["default commonest_cost"], 1.0),
        ("cost / the published rule's", cost / found["published cost"], 1.0),
        ("misses / its misses, at equal reviewed or flagged", found["matched missed"] / found["published missed"], 1.0),
    ]
    if reviewed == 0.3 and table in RARE_KA:
        ceilings.append(("cost / the published rule's, as KA is rare", cost / found["published cost"], 0.6))
    if reviewed == 0.3 and table == "CISS 28%":
        ceilings.append(
            ("misses / its misses, at equal review", found["default missed"] / found["published missed"], 0.75)
        )
    right = precision(found, "default")
    return [
        *((f"{name} <= {ceiling}", value, value <= ceiling) for name, value, ceiling in ceilings),
        ("flags right >= 0.35, or on under 1% of records", right, right >= 0.35 or found["default flagged"] < 0.01),
    ]


def precision(found: dict[str, float], side: str) -> float:
    flagged = found[f"{side} flagged"]
    return found[f"{side} flagged_rightly"] / flagged if flagged else np.nan


def show_test(table: str, trials: list[Trial], reviewed: float) -> bool:
    """Print the means over seeds and the conditions on them, and return whether all hold."""
    seeds = pl.DataFrame([figures(trial, reviewed) for trial in trials])
    mean = seeds.mean().row(0, named=True)
    print(f"\n{table}, {mean['default ka']:.1%} KA, aiming at {reviewed:.0%} reviewed")
    print(f"  No model costs {mean['default no_model_cost']:.3f}.", end=" ")
    print(f"The commonest grade costs {mean['default commonest_cost']:.3f} on the records that the default keeps.")
    names = ("reviewed", "flagged", "missed", "graded_o", "accuracy", "cost")
    print(" " * 11, *(f"{name:>9}" for name in (*names, "right")))
    for side in ("published", "default", "matched"):
        print(f"  {side:9}", *(f"{mean[f'{side} {name}']:9.3f}" for name in names), f"{precision(mean, side):9.3f}")
    overall = conditions(table, reviewed, mean)
    by_seed = [conditions(table, reviewed, found) for found in seeds.iter_rows(named=True)]
    for (name, value, holds), *each in zip(overall, *by_seed, strict=True):
        passed = sum(held for _, _, held in each)
        print(f"  {'pass' if holds else 'FAIL'}  {value:.3f}  {name}  (holds in {passed} of {len(trials)} seeds)")
    return all(holds for _, _, holds in overall)


def show_flags(table: str, trials: list[Trial]) -> None:
    """Which records a FLAG_FROM would lift: those that least expected cost grades lower, by their chance of KA."""
    samples = [t.run.forecast(t.run.key).graded(part) for t in trials for part in HELD_OUT]
    probabilities = np.concatenate([sample.probabilities for sample in samples])
    severe = np.concatenate([sample.truth == KA for sample in samples])
    weight = np.concatenate([sample.weight for sample in samples])
    by_cost = Policy(name="expected_cost", cost=trials[0].run.plan.decision.cost).decide(probabilities)[0] == KA
    bands = {"flagged by cost": by_cost}
    for low, high in pairwise((0.25, 0.3, 1 / 3, 0.35, 0.375, 0.4, 0.5)):
        inside = (low <= probabilities[:, KA]) & (probabilities[:, KA] < high)
        bands[f"lifted, {low:.3f} to {high:.3f}"] = inside & ~by_cost
    print(f"\n{table}\n{'':26} records  share  right")
    for name, rows in bands.items():
        right = np.average(severe[rows], weights=weight[rows]) if rows.any() else np.nan
        print(f"  {name:24} {rows.sum():7}  {np.average(rows, weights=weight):.3f}  {right:.3f}")


def held_out_figures(run: triage.Run, flag_from: float, reviewed: float) -> np.ndarray:
    """(ours, theirs) by (cost, missed KA). The fitted baseline learnt from these rows, so the run's stand-in serves."""
    keys = (run.key, run.key._replace(predictor=run.plan.decision.baseline))
    forecasts, cost = {key: run.forecast(key) for key in keys}, run.plan.decision.cost
    lifting, by_confidence = (
        Policy(name="cautious", cost=cost, flag_from=flag_from),
        Policy(name="confidence", cost=cost),
    )
    found = []
    for part in HELD_OUT:
        sides = [
            (lifting, forecasts[run.key].graded(part)),
            (by_confidence, published(forecasts, run.key, run.plan, part)),
        ]
        measured = [measure(rows, rule.ranked_actions(rows, 1 - reviewed), np.array(cost)) for rule, rows in sides]
        found.append([[side["cost"], side["missed"]] for side in measured])
    return np.mean(found, axis=0)


def show_candidates(trials: list[Trial]) -> None:
    print("  As multiples of the published rule's:")
    for reviewed, flag_from in product(REVIEWED, (1 / 3, 0.35, 0.375, 0.4)):
        ours, theirs = np.mean([held_out_figures(trial.run, flag_from, reviewed) for trial in trials], axis=0)
        cost, missed = ours / theirs
        print(f"  {reviewed:.0%} reviewed, FLAG_FROM {flag_from:.3f}: cost {cost:.3f}, missed KA {missed:.3f}")


def main(stage: str, seeds: str = "3", *tables: str) -> None:
    held = []
    for table in tables or TABLES:
        trials = [cached_trial(table, seed) for seed in range(int(seeds))]
        if stage == "flags":
            show_flags(table, trials)
            show_candidates(trials)
        else:
            held += [show_test(table, trials, reviewed) for reviewed in REVIEWED]
    if not all(held):
        sys.exit("\nA condition does not hold.")


if __name__ == "__main__":
    main(*sys.argv[1:])
