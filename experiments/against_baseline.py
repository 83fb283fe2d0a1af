"""A recipe against plain_recipe.py on CISS, on the same rows and at equal achieved coverage.

    against_baseline.py tune  [KEY=VALUE ...]    four splits of 2017-2020; all choices were made on these
    against_baseline.py final [KEY=VALUE ...]    ten splits of the whole file, then 2021 after earlier years

The baseline's probabilities are kept in the temporary folder, as fitting it takes most of the time.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import train_test_split
from timing import baseline_script, data_file, timed

import triage
from triage.config_loading import parse_assignments
from triage.data.records import class_indices
from triage.decision.forecasts import PROBABILITIES
from triage.decision.policies import DEFERRED, Graded, Policy
from triage.evaluation.bootstrap import across_splits, interval
from triage.evaluation.results import Bench

LEVELS = {"O": 0, "C": 1, "B": 1, "A": 2, "K": 2}
AT_COVERAGE = ("achieved_coverage", "cost", "missed_ka", "ka_as_o", "false_ka", "macro_f1")
ON_ALL_ROWS = ("log_loss", "ece")
CACHE = Path(tempfile.gettempdir()) / "triage-baseline"


def deal(table: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that the baseline learns from with this seed, and those that it tests on."""
    level = table["severity"].replace_strict(LEVELS).to_numpy()
    train, rest = train_test_split(np.arange(len(table)), test_size=0.3, stratify=level, random_state=seed)
    validation, test = train_test_split(rest, test_size=0.5, stratify=level[rest], random_state=seed)
    return table[np.r_[train, validation]], table[test]


def baseline(name: str, table: pl.DataFrame, test: pl.DataFrame, seed: int) -> pl.DataFrame:
    CACHE.mkdir(exist_ok=True)
    if not (scored := CACHE / f"{name}-{seed}.csv").exists():
        with tempfile.TemporaryDirectory() as folder:
            table.write_csv(f"{folder}/table.csv")
            test.write_csv(f"{folder}/test.csv")
            timed(sys.executable, baseline_script(), "fit", "table.csv", "model.joblib", seed, cwd=folder)
            timed(sys.executable, baseline_script(), "score", "model.joblib", "test.csv", scored, cwd=folder)
    return pl.read_csv(scored, schema_overrides={"record_id": pl.String})


def trial(learn: pl.DataFrame, test: pl.DataFrame, theirs: pl.DataFrame, overrides: dict) -> dict[str, np.ndarray]:
    """Each figure's (ours, baseline) draws. Our validation and guarantee rows come out of the same `learn` rows."""
    table = pl.concat([learn.with_columns(part=pl.lit("train")), test.with_columns(part=pl.lit("test"))])
    stated = {"settings": ["redacted"], "split.by": "column", "split.column": "part", "tracking.enabled": False}
    with tempfile.TemporaryDirectory() as folder:
        run = triage.run("ciss", data=table, out=f"{folder}/run", overrides=stated | overrides)
        forecast, policy, config = run.forecast(run.key), run.default_point.policy, run.config
    rows, ours = forecast.part("test"), forecast.graded("test")
    theirs = rows.select("record_id").join(theirs, on="record_id", maintain_order="left")
    published = Graded(theirs.select(PROBABILITIES).to_numpy(), class_indices(rows["truth"]), ours.weight)
    bench, by_confidence, action = (
        Bench.of(rows, config),
        Policy(name="confidence", cost=policy.cost),
        policy.actions(ours.probabilities),
    )
    rival_action = by_confidence.ranked_actions(published, float(np.mean(action != DEFERRED)))
    deferring = [bench.measure(ours, action), bench.measure(published, rival_action)]
    whole = [bench.measure(sample, by_confidence.actions(sample.probabilities)) for sample in (ours, published)]
    print(f"penalty {policy.penalty:.2f}", file=sys.stderr)
    pairs = dict.fromkeys(AT_COVERAGE, deferring) | dict.fromkeys(ON_ALL_ROWS, whole)
    return {name: np.array([side.figures[name] for side in pair]) for name, pair in pairs.items()}


def show(title: str, trials: list[dict[str, np.ndarray]]) -> None:
    print(f"\n{title}\n{'':18}  ours  baseline  ratio  difference [95% interval]")
    for name in trials[0]:
        ours, theirs = np.array([figures[name][:, 0] for figures in trials]).T
        if len(trials) > 1:
            _, low, high = across_splits(ours - theirs, 15 / 85)
        else:
            low, high = interval(np.subtract(*trials[0][name]))
        mine, rival = ours.mean(), theirs.mean()
        print(f"{name:18} {mine:.4f}  {rival:.4f}  {mine / rival:6.3f}  {mine - rival:+.4f} [{low:+.4f}, {high:+.4f}]")


def main(stage: str, overrides: dict) -> None:
    ciss = pl.read_csv(data_file("ciss_2017_2021.csv"), infer_schema=False).filter(
        pl.col("severity").is_in(list(LEVELS))
    )
    earlier, latest = ciss.filter(pl.col("year") < "2021"), ciss.filter(year="2021")
    table, splits = {"tune": (earlier, 4), "final": (ciss, 10)}[stage]
    trials = []
    for seed in range(splits):
        learn, test = deal(table, seed)
        trials.append(trial(learn, test, baseline(stage, table, test, seed), overrides | {"seed": seed}))
    show(f"Mean of {splits} splits", trials)
    if stage == "final":
        show("2021", [trial(deal(earlier, 0)[0], latest, baseline("2021", earlier, latest, 0), overrides)])


if __name__ == "__main__":
    main(sys.argv[1], parse_assignments(sys.argv[2:]))
