import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from triage.errors import InputError
from triage.estimator import TriageClassifier
from triage.severity import DEFAULT_SCALE

# The checks make labels up, so they are told what those mean.
CHECK_LABELS = {-1: "O", 0: "O", 1: "BC", 2: "KA", 3: "KA", "one": "O", "two": "KA", "three": "BC"}


# The prior on class biases reads a weight as a survey's, worth less than that many copies of the record.
WEIGHTS_AS_COPIES = {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}
# It asserts that `predict` gives the most probable class, which is what deciding by cost departs from.
MOST_PROBABLE = {"check_classifiers_train"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "inapplicable"),
    [({"policy": "confidence", "calibration": "temperature"}, set()), ({}, WEIGHTS_AS_COPIES | MOST_PROBABLE)],
)
def test_scikit_learns_checks_pass_where_they_apply(options, inapplicable):
    checks = check_estimator(TriageClassifier(cv=2, severity_map=CHECK_LABELS, **options), on_fail=None, on_skip=None)
    assert len(checks) > 50
    assert {check["check_name"] for check in checks if check["status"] == "failed"} == inapplicable


def sample(records, seed):
    random = np.random.default_rng(seed)
    level = random.choice(3, records, p=[0.5, 0.35, 0.15])
    return random.normal(size=(records, 3)) + level[:, None] * [0.9, 0.4, 0], level


X, LEVEL = sample(3000, 0)
NEW, NEW_LEVEL = sample(3000, 1)
NAMES = np.array(DEFAULT_SCALE.levels)


@pytest.mark.parametrize(
    ("labels", "meaning"),
    [(DEFAULT_SCALE.levels, None), (["No injury", "Minor", "Fatal"], None), ([5, 3, 1], {5: "O", 3: "B", 1: "K"})],
)
def test_costs_follow_severity_however_the_labels_sort(labels, meaning):
    labels, plain = np.array(labels), TriageClassifier().fit(X, LEVEL)
    model = TriageClassifier(severity_map=meaning).fit(X, labels[LEVEL])
    assert model.classes_.tolist() == sorted(labels)
    np.testing.assert_allclose(model.predict_proba(NEW), plain.predict_proba(NEW)[:, np.argsort(labels)], atol=1e-4)
    assert (model.predict(NEW) == labels[plain.predict(NEW)]).mean() > 0.999


def test_a_decision_has_the_least_expected_cost():
    cost = np.array([[0, 1, 2], [4, 0, 1], [20, 9, 0]])
    model = TriageClassifier(cost=cost, policy="expected_cost").fit(X, NAMES[LEVEL])
    table = model.decide(NEW)
    expected = NAMES[(table.select("p_O", "p_BC", "p_KA").to_numpy() @ cost).argmin(axis=1)]
    assert table["decision"].to_list() == model.predict(NEW).tolist() == expected.tolist()
    assert table["deferred"].to_list() == model.defer(NEW).tolist()


@pytest.mark.parametrize("inner", [RandomForestClassifier(20, random_state=0), LinearSVC(), KNeighborsClassifier(25)])
def test_calibration_and_coverage_hold_on_new_records(inner):
    model = TriageClassifier(inner).fit(X, LEVEL)
    assert log_loss(NEW_LEVEL, model.predict_proba(NEW)) < log_loss(NEW_LEVEL, [[0.5, 0.35, 0.15]] * len(NEW))
    assert model.defer(NEW).mean() == pytest.approx(0.3, abs=0.05)


def test_the_cautious_policy_misses_fewer_severe_crashes():
    def missed(policy, penalty=None):
        model = TriageClassifier(policy=policy, penalty=penalty).fit(X, LEVEL)
        return ((model.predict(NEW) < 2) & ~model.defer(NEW))[NEW_LEVEL == 2].mean()

    assert missed("cautious") < 0.75 * missed("confidence")
    assert missed("cautious", penalty=10) < missed("confidence") / 2


@pytest.mark.parametrize("inner", [make_pipeline(StandardScaler(), LogisticRegression()), KNeighborsClassifier(50)])
def test_weights_make_probabilities_describe_the_weighted_population(inner):
    weight = np.array([10, 3, 1])
    model = TriageClassifier(inner).fit(X, LEVEL, sample_weight=weight[LEVEL])
    shares = np.bincount(LEVEL, weight[LEVEL]) / weight[LEVEL].sum()
    np.testing.assert_allclose(np.average(model.predict_proba(NEW), 0, weight[NEW_LEVEL]), shares, atol=0.02)


def test_five_kabco_labels_are_kept_and_share_their_class():
    letters = np.array([["O", "O"], ["B", "C"], ["K", "A"]])[LEVEL, np.arange(len(LEVEL)) % 2]
    model = TriageClassifier().fit(X, letters)
    assert model.classes_.tolist() == list("ABCKO")
    np.testing.assert_allclose(model.predict_proba(NEW)[:, [0, 3]].sum(axis=1), model.decide(NEW)["p_KA"])
    assert (np.isin(model.predict(NEW), ["K", "A"]) == (model.decide(NEW)["decision"] == "KA").to_numpy()).all()


@pytest.mark.parametrize("absent", range(3))
def test_a_class_with_no_label_is_never_decided(absent):
    model = TriageClassifier().fit(X[absent != LEVEL], NAMES[LEVEL[absent != LEVEL]])
    assert set(model.predict(NEW)) == set(DEFAULT_SCALE.levels) - {DEFAULT_SCALE.levels[absent]}
    assert model.decide(NEW)["decision"].to_list() == model.predict(NEW).tolist()


def test_frames_and_text_pass_through_a_grid_search(crashes):
    table = crashes.filter(pl.col("severity").is_in(list("KABCO"))).select("narrative", "severity").fill_null("")
    inner = make_pipeline(make_column_transformer((TfidfVectorizer(), "narrative")), LogisticRegression())
    grid = {"estimator__logisticregression__C": [1e-4, 3.0]}
    search = GridSearchCV(TriageClassifier(inner, cv=2), grid, cv=2, scoring="neg_log_loss", error_score="raise")
    frame = table.to_pandas().set_index(pd.RangeIndex(7, 7 + len(table)))
    best = search.fit(frame[["narrative"]], frame["severity"]).best_estimator_
    from_polars = clone(best).fit(table.select("narrative"), table["severity"]).decide(table.select("narrative"))
    pd.testing.assert_frame_equal(best.decide(frame[["narrative"]]), from_polars.to_pandas().set_index(frame.index))
    assert best.feature_names_in_.tolist() == ["narrative"]


def test_a_frozen_classifier_is_only_calibrated():
    trained = LogisticRegression(class_weight={"KA": 9}).fit(X, NAMES[LEVEL])
    before = trained.coef_.copy()
    model = TriageClassifier(FrozenEstimator(trained)).fit(NEW, NAMES[NEW_LEVEL])
    np.testing.assert_array_equal(trained.coef_, before)
    assert model.decide(X)["p_KA"].mean() == pytest.approx(0.15, abs=0.02)


def test_copies_in_one_group_do_not_make_a_model_look_sure():
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(300), 4))
    model = TriageClassifier(KNeighborsClassifier(1)).fit(X[rows], LEVEL[rows], groups=rows)
    assert model.predict_proba(NEW).max() < 0.8


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, [1, 2, 3], "severity_map"),
        ({}, ["O", "KA", "Unknown"], "unknown severity"),
        ({}, ["K", "A", "A"], "one class"),
        ({"coverage": 70}, DEFAULT_SCALE.levels, "coverage"),
        ({"cost": [[0, 1], [1, 0]]}, DEFAULT_SCALE.levels, "needs 3 rows"),
        ({"calibration": "isotonic"}, DEFAULT_SCALE.levels, "calibration"),
    ],
)
def test_what_cannot_be_known_is_refused(options, labels, message):
    with pytest.raises(InputError, match=message):
        TriageClassifier(DummyClassifier(), **options).fit(X, np.array(labels)[LEVEL])
