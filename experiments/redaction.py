"""What each leakage setting leaves on SGO, and what redaction costs on CISS.

redaction.py sgo | ciss
"""

import sys
import tempfile

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from timing import baseline_script, data_file

import triage
from triage.config import Leakage
from triage.leakage.control import MASK, fit_control
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import grade

STRENGTHS = (1, 10, 100)


def labelled(name: str) -> tuple[pl.Series, np.ndarray]:
    table = pl.read_csv(data_file(name), infer_schema=False)
    truth = grade(table["severity"], DEFAULT_SCALE, name)
    return table["narrative"].fill_null("").filter(truth.is_not_null()), truth.drop_nulls().to_numpy().astype(np.int64)


def controlled(setting: str, text: pl.Series, truth: np.ndarray, train: np.ndarray) -> pl.Series:
    if setting != "baseline's masking":
        return fit_control(setting, text[train], truth[train], Leakage()).apply(text)
    sys.path.append(str(baseline_script().parent))
    import plain_recipe

    terms = plain_recipe.SEEDS + plain_recipe.mine_phrases(text[train], truth[train])
    return pl.Series(plain_recipe.mask(text.to_pandas(), terms))


def letters(text: pl.Series) -> int:
    return int(text.str.replace_all(MASK, "", literal=True).str.count_matches(r"\w").sum())


def sgo() -> None:
    """Terms are mined, and the model refitted, within each of five folds. The best of three ridges counts."""
    written, truth = labelled("sgo_incidents.csv")
    shouted = written.str.to_uppercase().str.replace_all(r"[^\w]+", " ")
    for form, text in {"as written": written, "upper case, no punctuation": shouted}.items():
        for setting in ("full", "baseline's masking", "masked", "redacted"):
            aucs, kept = [], 0
            for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(truth, truth):
                read = controlled(setting, text, truth, train)
                features = (
                    TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(read[train]).transform(read)
                )
                models = (LogisticRegression(C=c, class_weight="balanced", solver="liblinear") for c in STRENGTHS)
                scores = (
                    model.fit(features[train], truth[train] > 0).decision_function(features[test]) for model in models
                )
                aucs.append([roc_auc_score(truth[test] > 0, score) for score in scores])
                kept += letters(read[test])
            auc = np.mean(aucs, axis=0).max()
            print(f"{form}, {setting}: AUC {auc:.3f}, {kept / letters(text):.1%} of letters kept")


def ciss() -> None:
    """The default recipe's log loss under `redacted`, less that under `full`, on the same test rows."""
    overrides = {"settings": ["full", "redacted"], "split.repeats": 3, "tracking.enabled": False}
    with tempfile.TemporaryDirectory() as folder:
        run = triage.run("ciss", data=data_file("ciss_2017_2021.csv"), out=f"{folder}/run", overrides=overrides)
        scoring = {"predictor": run.key.predictor, "calibration": "scaled", "policy": "confidence", "coverage": 1}
        for row in run.table("summary").filter(setting="redacted", **scoring).to_dicts():
            low, high = row["log_loss_vs_full_low"], row["log_loss_vs_full_high"]
            print(f"Log loss {row['log_loss']:.4f}, {row['log_loss_vs_full']:+.4f} [{low:+.4f}, {high:+.4f}] on full")


if __name__ == "__main__":
    {"sgo": sgo, "ciss": ciss}[sys.argv[1]]()
