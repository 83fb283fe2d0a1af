"""How many wrong codes `recheck` finds, beside cleanlab: python experiments/recheck_comparison.py

On SGO, 15% of the injury rows are recoded O, and twice that many records are read. On CISS, the wrong codes are real:
crashes that police coded O or BC whose medical AIS is 3 or more. Its medical columns are withheld.
"""

import argparse

import numpy as np
import polars as pl
from cleanlab.rank import get_label_quality_scores
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from timing import data_file

import triage
from triage.data.reader import read_table
from triage.leakage.statements import Stated, worst_stated
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import grade, level_names


def coded_table(name: str) -> pl.DataFrame:
    table = read_table(data_file(name))
    levels = level_names(grade(table["severity"], DEFAULT_SCALE, name), DEFAULT_SCALE)
    return table.with_columns(severity=levels).drop_nulls("severity").with_row_index("row")


def by_recheck(table: pl.DataFrame) -> np.ndarray:
    ranked = triage.recheck(data=table, target="severity", text="narrative", id="row")
    return ranked["record_id"].cast(pl.Int64).to_numpy()


def by_cleanlab(table: pl.DataFrame) -> np.ndarray:
    labels = table["severity"].cast(pl.Enum(DEFAULT_SCALE.levels)).to_physical().to_numpy().astype(int)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(
        table["narrative"].fill_null("")
    )
    model, folds = LogisticRegression(C=10, max_iter=1000), StratifiedKFold(5, shuffle=True, random_state=0)
    probabilities = cross_val_predict(model, words, labels, cv=folds, method="predict_proba")
    return np.argsort(get_label_quality_scores(labels, probabilities), kind="stable")


def sgo(seeds: range) -> None:
    table, found = coded_table("sgo_incidents.csv").select("row", "severity", "narrative"), []
    injured = np.flatnonzero(table["severity"] != "O")
    states_injury = (worst_stated(table["narrative"])["stated"] >= Stated.INJURY).to_numpy()
    print(f"SGO: {states_injury[injured].sum()} of {len(injured)} injury rows have a narrative that states an injury.")
    for seed in seeds:
        recoded = np.random.default_rng(seed).choice(injured, round(0.15 * len(injured)), replace=False)
        noisy = table.with_columns(table["severity"].clone().scatter(np.sort(recoded), "O"))
        ours, theirs = by_recheck(noisy), by_cleanlab(noisy)
        is_coded_o = (noisy["severity"] == "O").to_numpy()
        orders = (ours, theirs, theirs[is_coded_o[theirs]], ours[is_coded_o[ours]])
        found.append([np.isin(recoded, order[: 2 * len(recoded)]).mean() for order in orders])
        print(f"  seed {seed}: " + ", ".join(f"{share:.1%}" for share in found[-1]), flush=True)
    ours, theirs, told, ours_told = np.mean(found, axis=0)
    print(f"SGO, {len(recoded)} recoded: recheck finds {ours:.1%}, and cleanlab {theirs:.1%}.")
    print(f"  Told to read only records coded O, recheck finds {ours_told:.1%}, and cleanlab {told:.1%}.")
    resampled = np.random.default_rng(0).choice(found, (2000, len(found))).mean(axis=1)
    low, high = np.quantile(resampled[:, 0] / resampled[:, 2], [0.025, 0.975])
    print(f"  Untold, recheck finds {ours / told:.2f} times the last, with a 95% interval of {low:.2f} to {high:.2f}.")


def ciss() -> None:
    table = coded_table("ciss_2017_2021.csv")
    ais = table["max_ais"].cast(pl.Int64, strict=False)
    is_lower = (table["severity"] != "KA").to_numpy()
    missed = np.flatnonzero(is_lower & ais.is_between(3, 6).fill_null(False).to_numpy())
    withheld = table.drop("max_ais", "treatment", "injured_count", "sampling_weight", "crash_id")
    print(f"CISS: {len(missed)} of {len(table):,} crashes are coded O or BC with AIS 3 or more.")
    later = missed[table["year"].cast(pl.Int64).to_numpy()[missed] >= 2020]
    for name, order in [("recheck", by_recheck(withheld)), ("cleanlab", by_cleanlab(withheld))]:
        for which, rows in [("them", missed), (f"the {len(later)} from 2020 on", later)]:
            shares = [np.isin(rows, order[:read]).mean() for read in (len(table) // 20, len(table) // 10)]
            print(f"  {name}: {shares[0]:.1%} of {which} in the first 5%, and {shares[1]:.1%} in the first 10%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", choices=["sgo", "ciss"])
    options = parser.parse_args()
    if options.only != "ciss":
        sgo(range(options.seeds))
    if options.only != "sgo":
        ciss()
