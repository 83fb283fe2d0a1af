"""The default on four agencies' own tables, against the published recipe and an analyst who knows each schema.

    agency_tables.py figures [SEEDS [AGENCY ...]]   log loss, missed KA and cost with 30% reviewed, as means over seeds
    agency_tables.py speed   [AGENCY]               `triage run` beside expert_recipe.py, on STATS19 unless named

The run is told only the target, its codes, the key and CRSS's weight, and uses no preset. It gets the 70% of crashes
that the baselines learn from, and deals its own four parts from them. Runs and baselines are kept in the temporary
folder, under triage-agency-tables. Delete its `run` folders after changing the product.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from default_decisions import expert_recipe
from timing import TRIAGE, baseline_script, data_file, timed

import triage
from triage.decision.policies import DEFERRED, Graded
from triage.severity.grading import level_indices

CACHE = Path(tempfile.gettempdir()) / "triage-agency-tables"
REVIEWED = 0.3
REFERENCE = expert_recipe()
HALVED = {"missed": ("south_australia", "crss", "ciss"), "cost": ("south_australia", "crss")}


def stated(name: str) -> dict[str, Any]:
    agency = REFERENCE.AGENCIES[name]
    levels = ("slight", "serious", "fatal") if name == "stats19" else ("O", "BC", "KA")
    codes = {code: levels[level] for code, level in agency.classes.items()}
    if "0" in codes:
        codes |= dict.fromkeys("5689", "unknown")
    data = {"preset": "none", "id": agency.key, "target": agency.target[1], "weight": agency.weight}
    keys = {f"data.{key}": value for key, value in (data | {"severity_map": codes}).items() if value}
    return keys | ({"scale": "stats19"} if name == "stats19" else {})


def trial(name: str, seed: int) -> list[dict[str, Any]]:
    """Each side's figures on the same test crashes."""
    folder, agency = CACHE / f"{name}-{seed}", REFERENCE.AGENCIES[name]
    if not (folder / "baselines.csv").exists():
        REFERENCE.prepare(agency, data_file(f"agencies/{name}"), folder, seed)
    if not (folder / "run").exists():
        # Neither the other leakage settings nor the predictors kept for comparison change a probability.
        quicker = {"settings": ["redacted"], "predictors": ["pooled"], "tracking.enabled": False, "seed": seed}
        triage.run(data=folder / "train", out=folder / "run", overrides=stated(name) | quicker)
    run, base = triage.load(folder / "run"), pd.read_csv(folder / "baselines.csv", dtype={"record_id": str})
    scored = run.score(folder / "test", coverage=1 - REVIEWED)
    scored = pl.DataFrame({"record_id": base.record_id.to_list()}).join(scored, "record_id", maintain_order="left")
    p, grade = scored.select(run.scale.probability_columns).to_numpy(), level_indices(scored["decision"], run.scale)
    sample = Graded(p, base.truth.to_numpy(), base.weight.to_numpy())
    exactly = run.default_point.policy.ranked_actions(sample, 1 - REVIEWED) == DEFERRED
    sides = {
        "published": REFERENCE.published_figures(base, REVIEWED, agency.severe_from),
        "joined": REFERENCE.published_figures(base, REVIEWED, agency.severe_from, "joined"),
        "expert": REFERENCE.expert_figures(base, REVIEWED, agency.severe_from),
        "default": REFERENCE.figures(base, p, grade, exactly, agency.severe_from),
        "as scored": REFERENCE.figures(base, p, grade, scored["deferred"].to_numpy(), agency.severe_from),
    }
    return [{"agency": name, "seed": seed, "side": side, **found} for side, found in sides.items()]


def figures(seeds: str = "3", *names: str) -> None:
    rows = [row for name in names or REFERENCE.AGENCIES for seed in range(int(seeds)) for row in trial(name, seed)]
    found = pd.DataFrame(rows)
    print(found.pivot(index=["agency", "seed"], columns="side", values="log_loss").round(4), end="\n\n")
    means = found.drop(columns="seed").groupby(["agency", "side"], sort=False).mean()
    print(means.round(3).to_string())
    for figure, agencies in HALVED.items():
        if set(agencies) <= set(found.agency):
            mean = means.loc[list(agencies), figure].groupby("side").mean()
            ratios = ", ".join(f"{side} {mean[side]:.3f} ({mean[side] / mean['published']:.3f})" for side in mean.index)
            print(f"\nMean {figure} over {', '.join(agencies)}, and its share of the published recipe's: {ratios}")


def speed(name: str = "stats19") -> None:
    assignments = [part for key, value in stated(name).items() for part in ("--set", f"{key}={json.dumps(value)}")]
    with tempfile.TemporaryDirectory() as folder:
        ours = timed(*TRIAGE, "run", "--data", data_file(f"agencies/{name}"), *assignments, cwd=folder)
        print(f"triage run: {ours.seconds:.1f} s, {ours.peak_mb:,.0f} MB", flush=True)
        theirs = timed(sys.executable, baseline_script().with_name("expert_recipe.py"), name, folder)
    print(f"expert_recipe.py: {theirs.seconds:.1f} s. The ratio is {ours.seconds / theirs.seconds:.2f}.")


if __name__ == "__main__":
    {"figures": figures, "speed": speed}[sys.argv[1]](*sys.argv[2:])
