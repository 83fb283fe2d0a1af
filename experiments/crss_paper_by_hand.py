"""The study of crss_paper.py written with scikit-learn, SHAP and MAPIE, as the baseline of research_speed.py.

Usage: python experiments/crss_paper_by_hand.py FOLDER_OF_TABLES TRIALS

In place of the default predictor it pools two boosted models of like size. It picks its columns by hand, and has no
screen, policies, report or sealed record.
"""

import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import shap
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, early_stopping
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split

COUNTS = ["PEDS", "PERNOTMVIT", "VE_TOTAL", "VE_FORMS", "PVH_INVL", "PERMVIT", "HOUR"]
CODES = ["REGION", "URBANICITY", "MONTH", "DAY_WEEK", "HARM_EV", "MAN_COLL", "RELJCT1", "RELJCT2", "TYP_INT"]
CODES += ["REL_ROAD", "WRK_ZONE", "LGT_COND", "WEATHER", "SCH_BUS", "INT_HWY", "ALCOHOL"]
PERSON_CODES = ["VPICMAKENAME", "VPICBODYCLASSNAME", "sex_imname", "seat_posname", "rest_usename", "air_bagname"]
PERSON_CODES += ["ejectionname", "peralch_imname", "drugsname", "impact1name"]
RESAMPLES, SHUFFLES, EXPLAINED = 1000, 4, 2000


class Pool(ClassifierMixin, BaseEstimator):
    def fit(self, X: np.ndarray, y: np.ndarray, validation: tuple[np.ndarray, np.ndarray]) -> "Pool":
        self.leafwise = LGBMClassifier(
            n_estimators=500, learning_rate=0.05, num_leaves=24, colsample_bytree=0.25, reg_lambda=20, verbose=-1
        ).fit(X, y, eval_set=[validation], callbacks=[early_stopping(40, verbose=False)])
        self.ranks = CatBoostRegressor(300, 0.1, 5, verbose=0, allow_writing_files=False)
        self.ranks.fit(X, y, eval_set=validation, early_stopping_rounds=40)
        self.pool = LogisticRegression().fit(self.scores(validation[0]), validation[1])
        self.classes_ = self.pool.classes_
        return self

    def scores(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([self.leafwise.predict(X, raw_score=True), self.ranks.predict(X)])

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.pool.predict_proba(self.scores(X))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


def read(folder: Path) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    crashes, people = (pd.read_csv(next(folder.glob(f"{name}.*")), low_memory=False) for name in ("accident", "person"))
    crashes = crashes[crashes["MAX_SEV"] <= 4].set_index("CASENUM")
    counts = pd.get_dummies(people[PERSON_CODES], prefix_sep="=").groupby(people["CASENUM"]).sum()
    ages = people.groupby("CASENUM")["age_im"].agg(["min", "mean", "max"]).add_prefix("age=")
    codes = pd.get_dummies(crashes[CODES].astype(str), prefix_sep="=")
    fields = crashes[COUNTS].join([codes, counts.loc[:, counts.sum() >= 20].join(ages).add_prefix("person.")])
    return fields.astype("float32"), np.array([0, 1, 1, 2, 2])[crashes["MAX_SEV"]], crashes["WEIGHT"].to_numpy()


def fit(X: np.ndarray, train: np.ndarray, validation: np.ndarray, params: dict) -> dict:
    return {
        "pooled": Pool().fit(X[train], y[train], (X[validation], y[validation])),
        "lightgbm": lightgbm(X, train, validation, params),
    }


def lightgbm(X: np.ndarray, train: np.ndarray, validation: np.ndarray, params: dict) -> CalibratedClassifierCV:
    model = FrozenEstimator(LGBMClassifier(verbose=-1, **params).fit(X[train], y[train]))
    return CalibratedClassifierCV(model, method="temperature").fit(X[validation], y[validation], weight[validation])


def tuned(train: np.ndarray, validation: np.ndarray, trials: int) -> dict:
    def loss(trial: optuna.Trial) -> float:
        if trial.number:
            trial.suggest_float("learning_rate", 0.1 / 3, 0.3, log=True)
            trial.suggest_int("num_leaves", 4, 64, log=True)
            trial.suggest_int("min_child_samples", 5, 200, log=True)
            trial.suggest_float("min_child_weight", 0.001, 50, log=True)
            trial.suggest_float("colsample_bytree", 0.2, 1)
            trial.suggest_float("reg_lambda", 0.1, 100, log=True)
        probabilities = lightgbm(X, train, validation, trial.params).predict_proba(X[validation])
        return log_loss(y[validation], probabilities, sample_weight=weight[validation])

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=4))
    study.optimize(loss, trials)
    return study.best_params


def losses(probabilities: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return -np.log(probabilities[np.arange(len(rows)), y[rows]])


def interval(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    drawn = random.integers(len(rows), size=(RESAMPLES, len(rows)))
    return np.quantile(np.average(values[drawn], axis=1, weights=weight[rows][drawn]), [0.025, 0.975])


def explain(models: dict, rows: np.ndarray) -> None:
    for trees in (models["pooled"].leafwise, models["pooled"].ranks, models["lightgbm"].estimator.estimator):
        print("mean |SHAP|", np.abs(shap.TreeExplainer(trees).shap_values(X[rows])).mean())
    sources = fields.columns.str.partition("=").get_level_values(0)
    for name, model in models.items():
        intact = losses(model.predict_proba(X[rows]), rows)
        for source in sources.unique():
            shuffled = [np.where(sources == source, X[random.permutation(rows)], X[rows]) for _ in range(SHUFFLES)]
            rise = np.mean([losses(model.predict_proba(each), rows) for each in shuffled], axis=0) - intact
            print("importance", name, source, interval(rise, rows))


optuna.logging.set_verbosity(optuna.logging.ERROR)
fields, y, weight = read(Path(sys.argv[1]))
X, random, everyone = fields.to_numpy(), np.random.default_rng(0), np.arange(len(y))
no_people = X[:, ~fields.columns.str.startswith("person.")]
found: dict[tuple[str, str], np.ndarray] = {}
sets = np.zeros((len(y), 3), dtype=bool)
for fold, (rest, test) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)):
    train, held_out = train_test_split(rest, test_size=0.25, stratify=y[rest], random_state=0)
    validation, guarantee = train_test_split(held_out, test_size=0.5, stratify=y[held_out], random_state=0)
    params = tuned(train, validation, int(sys.argv[2]))
    variants = {"no people": (no_people, train), "quarter": (X, train[: len(train) // 4]), "whole": (X, train)}
    for variant, (matrix, rows) in variants.items():
        models = fit(matrix, rows, validation, params)
        for name, model in models.items():
            found.setdefault((variant, name), np.zeros((len(y), 3)))[test] = model.predict_proba(matrix[test])
    for level in range(3):
        own = guarantee[y[guarantee] == level]
        mapie = SplitConformalClassifier(models["pooled"], 0.9).conformalize(X[own], y[own])
        sets[test, level] = mapie.predict_set(X[test])[1][:, level, 0]
    if fold == 0:
        explain(models, test[:EXPLAINED])

for (variant, name), probabilities in found.items():
    rival = found["whole", "pooled" if variant == "whole" else name]
    print(variant, name, interval(losses(probabilities, everyone) - losses(rival, everyone), everyone))
    print(f1_score(y, probabilities.argmax(axis=1), average="macro", sample_weight=weight))
    for cut in (1, 2):
        given = y >= cut, probabilities[:, cut:].sum(axis=1)
        print(roc_auc_score(*given, sample_weight=weight), average_precision_score(*given, sample_weight=weight))
print("coverage", [sets[y == level, level].mean() for level in range(3)])
