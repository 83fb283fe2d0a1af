import json

import numpy as np
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from skops import io
from xgboost import XGBClassifier

import triage
from triage.checks.replay import replay
from triage.config.estimators import construct, describe
from triage.config.loading import load_config
from triage.predictors.scikit import storing

BY_COLUMN = make_column_transformer(
    (TfidfVectorizer(), "narrative"), (OneHotEncoder(handle_unknown="ignore"), ["light"])
)
CLASSIFIERS = {
    "lightgbm": LGBMClassifier(n_estimators=10, n_jobs=1),
    "xgboost": XGBClassifier(n_estimators=10, max_depth=2, n_jobs=1),
    "forest": RandomForestClassifier(10, min_samples_leaf=5, class_weight={0: 1, 1: 1, 2: 2}),
    "boosting": HistGradientBoostingClassifier(max_iter=3, max_depth=2),
    "dense": GaussianNB(var_smoothing=0.1),
    "margin": LinearSVC(C=0.05),
    "counts": make_pipeline(SelectKBest(chi2, k=50), MultinomialNB()),
    "text": make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression()),
    "frame": make_pipeline(BY_COLUMN, LogisticRegression()),
}


@pytest.fixture(scope="module")
def run(quick_run, crashes):
    return quick_run(crashes, predictors=list(CLASSIFIERS.items())[::-1], settings=["redacted"])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_is_rebuilt_from_its_description(name):
    rebuilt = construct(json.loads(json.dumps(describe(CLASSIFIERS[name]))))
    assert repr(rebuilt) == repr(CLASSIFIERS[name])


@pytest.mark.slow
def test_each_classifier_learns_and_the_run_replays(run):
    for (name,), rows in run.predictions.group_by("predictor"):
        severe, mildest = (rows.filter(truth=level)["p_KA"].mean() for level in ("KA", "O"))
        assert severe > mildest, name
    assert {"models", "refit"} <= set(replay(run, refit=True).passed)


@pytest.mark.slow
def test_a_stored_run_imports_only_what_the_caller_names(run, crashes):
    with pytest.raises(triage.InputError, match=r'trust=\["lightgbm.LGBMClassifier"\]'):
        triage.load(run.path).score(crashes[:5])
    trusted = triage.load(run.path, trust=["lightgbm.LGBMClassifier"])
    assert trusted.score(crashes[:5]).equals(run.score(crashes[:5]))
    with pytest.raises(triage.InputError, match=r"sklearn\.feature_selection\.chi2"):
        triage.load(run.path, trust=["sklearn.pipeline.Pipeline"]).pipeline(0, "redacted", ["counts"])
    forest = triage.load(run.path, trust=["sklearn.ensemble.RandomForestClassifier"])
    assert list(forest.pipeline(0, "redacted", ["forest"]).predictors) == ["forest"]


def test_a_saved_file_may_not_bring_in_a_function_that_nobody_named(tmp_path):
    io.dump(make_pipeline(FunctionTransformer(json.dumps), GaussianNB()), tmp_path / storing.SKOPS)
    named = ["sklearn.naive_bayes.GaussianNB"]
    with pytest.raises(triage.InputError, match=r"--trust json\.dumps"):
        storing.load(GaussianNB(), tmp_path, named, named)


def test_objects_and_import_paths_are_named_after_their_classes():
    config = load_config({"predictors": ["pooled", LogisticRegression(C=2), "sklearn.linear_model.LogisticRegression"]})
    assert config.predictors == ["pooled", "LogisticRegression", "LogisticRegression-2"]
    assert config.models["LogisticRegression"]["params"] == {"C": 2}


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        ("sklearn.ensemble.NoSuchForest", "cannot be imported"),
        (LinearRegression(), "no predict_proba"),
        (LogisticRegression(C=-1), "could not be fitted"),
        (LogisticRegression(random_state=np.random.RandomState(0)), "cannot record"),
        (make_pipeline(FunctionTransformer(lambda x: x), GaussianNB()), "top level"),
    ],
)
def test_an_unusable_classifier_is_explained(quick_run, crashes, classifier, message):
    with pytest.raises(triage.InputError, match=message):
        quick_run(crashes.select(pl.exclude("narrative")), None, predictors=[classifier])
