"""What the screen withholds from four agencies' own tables, and what gets through when names say nothing.

    python experiments/agency_screen.py [AGENCY ...]

The honest columns are those of expert_recipe.py. The gain is the fall in held-out log loss that boosted trees get
from the outcome columns that got through.
"""

import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from default_decisions import expert_recipe
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from timing import data_file

import triage
from triage.config.loading import load_config
from triage.data.records import model_fields
from triage.data.splits import HELD_OUT, parts_of
from triage.runs.planning import Planned, plan_run

KABCO = {"0": "O", "1": "C", "2": "B", "3": "A", "4": "K"} | dict.fromkeys("5689", "unknown")
STATED = {
    "south_australia": {"data.severity_map": {"1: PDO": "O", "2: MI": "B", "3: SI": "A", "4: Fatal": "K"}},
    "crss": {"data.severity_map": KABCO},
    "stats19": {"scale": "stats19", "data.severity_map": {"1": "fatal", "2": "serious", "3": "slight"}},
    "ciss": {"data.severity_map": KABCO},
}
# What each agency's manual says is recorded after the crash, or follows from the injuries.
OUTCOMES = {
    "south_australia": r"casualty\..*|Total (Cas|Fats|SI|MI)|units\.No Of Cas",
    "crss": r"(STRATUM|WEIGHT|MAX_?SEV|NUM_INJ|NO_INJ|person\.inj_sev).*",
    "stats19": r"Number_of_Casualties|Did_Police.*",
    "ciss": r"(\w+\.)?(CATEGORY|CASEWGT|[CV](AIS|ISS|INJ\w+|TREAT)|ALCINV|DRGINV|ALCTEST\w*|DRUGTEST)"
    r"|OCC\.(FETALMORT|MOBILITY|MORTALITY|TREATMENT|MEDFACILITY|WORKDAYS|INJ\w+|DEATH|IMPAIREDCOAG|PREGNANT|IMPLANTFUS"
    r"|\w+COND|SPINEDEGEN|OBESITY|COMORBOTH|CAUSE\d|MAIS|ISS|HOSP\w+|EMS\w+|GCS\w+)",
}
MOST_TRAINING_ROWS = 40_000
SHUFFLED_CRASHES = 3000


def settings(name: str, roles: dict[str, str | None]) -> dict[str, Any]:
    return STATED[name] | {"data.preset": "none"} | {f"data.{role}": column for role, column in roles.items() if column}


def moved_by_shuffling(tables: dict[str, pl.DataFrame], name: str, roles: dict[str, str | None], crash: str) -> int:
    """How many of a quick run's predictions change when the outcome columns are shuffled among the rows."""
    ids = tables[crash][str(roles["id"])].sample(SHUFFLED_CRASHES, seed=0)
    tables = {table: rows.filter(pl.col(ids.name).is_in(ids.implode())) for table, rows in tables.items()}
    shuffled = {
        table: rows.with_columns(
            pl.col(column).shuffle(seed=0)
            for column in rows.columns
            if column != ids.name
            and (
                column == roles["target"]
                or re.fullmatch(OUTCOMES[name], column if table == crash else f"{table}.{column}")
            )
        )
        for table, rows in tables.items()
    }
    quick = {"predictors": ["catboost"], "models.catboost.iterations": 30, "settings": ["redacted"]}
    quick |= {"tracking.enabled": False, "evaluation.resamples": 100}
    with tempfile.TemporaryDirectory() as folder:
        run = triage.run(data=tables, out=Path(folder) / "run", overrides=settings(name, roles) | quick)
        before, after = (run.score(each)[run.scale.probability_columns].to_numpy() for each in (tables, shuffled))
    return int((~np.isclose(before, after, rtol=0, atol=0, equal_nan=True)).any(axis=1).sum())


def planned(tables: dict[str, pl.DataFrame], name: str, roles: dict[str, str | None]) -> Planned:
    return plan_run(load_config(None, settings(name, roles)), tables)


def column_of(field: str, run: Planned) -> str:
    return run.plan.source_of(field) if field in run.plan.summaries else run.plan.data.reading(field).column


def held_out_loss(run: Planned, fields: list[str]) -> float:
    parts = parts_of(run.records, run.splits, 0)
    train = parts["train"].sample(min(MOST_TRAINING_ROWS, len(parts["train"])), seed=0)
    records = pl.concat([train, *(parts[part] for part in HELD_OUT)])
    features = model_fields(records, run.plan.data, fields).with_columns(pl.col(pl.String).rank("dense")).to_numpy()
    features, truth = features.astype(np.float32), records["truth"].cast(pl.String).to_numpy()
    model = HistGradientBoostingClassifier(max_iter=80, max_depth=4, max_bins=63, early_stopping=False)
    model.fit(features[: len(train)], truth[: len(train)])
    return float(log_loss(truth[len(train) :], model.predict_proba(features[len(train) :])))


def report(name: str, agency: Any) -> None:
    files = sorted(data_file(f"agencies/{name}").iterdir())
    tables = {file.name.partition(".")[0]: pl.read_csv(file, infer_schema=False) for file in files}
    roles = {"id": agency.key, "target": agency.target[1], "weight": agency.weight}
    honest = {
        column if table == agency.crash else f"{table}.{column}"
        for table, listed in agency.categories.items()
        for column in [*listed.split("|"), *agency.numbers.get(table, {})]
    }

    moved = moved_by_shuffling(tables, name, roles, agency.crash)
    print(f"{name}: shuffling the outcomes moved {moved} of {SHUFFLED_CRASHES:,} crashes' predictions.")

    names = sorted({*tables, *(column for table in tables.values() for column in table.columns)})
    bland = dict(zip(names, (f"c{number}" for number in np.random.default_rng(0).permutation(len(names))), strict=True))
    real = {new: old for old, new in bland.items()}
    renamed = {bland[table]: rows.rename(bland, strict=False) for table, rows in tables.items()}
    runs = {
        "as published": planned(tables, name, roles),
        "renamed": planned(renamed, name, {role: column and bland[column] for role, column in roles.items()}),
    }
    for title, run in runs.items():

        def spelt(column: str) -> str:
            return re.sub(r"\bc\d+\b", lambda match: real[match[0]], column).replace(" (rows)", ".(rows)")

        withheld = [spelt(found.column) for found in run.screened.caught]
        source = {field: spelt(column_of(field, run)) for field in run.screened.fields}
        clean = [field for field, column in source.items() if not re.fullmatch(OUTCOMES[name], column)]
        through = sorted({column for field, column in source.items() if field not in clean})
        print(f"{name}, {title}: {len(withheld)} columns withheld: {', '.join(withheld)}")
        print(f"  Withheld, though no known outcome: {[c for c in withheld if not re.fullmatch(OUTCOMES[name], c)]}")
        print(f"  The expert's columns that no model reads: {sorted(honest - set(source.values()))}")
        print(f"  Outcomes that got through: {through}")
        if through:
            print(f"  Their gain in log loss: {held_out_loss(run, clean) - held_out_loss(run, list(source)):.4f}")


if __name__ == "__main__":
    agencies = expert_recipe().AGENCIES
    for chosen in sys.argv[1:] or STATED:
        report(chosen, agencies[chosen])
