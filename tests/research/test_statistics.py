import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import average_precision_score, roc_auc_score

from triage import InputError
from triage.config.loading import load_config
from triage.config.plan import Plan
from triage.decision.policies import Graded
from triage.decision.sets import ConformalSets
from triage.evaluation.bootstrap import Resamples
from triage.evaluation.discrimination import discrimination
from triage.evaluation.leads import leads
from triage.evaluation.results import Evaluator
from triage.probability import softmax
from triage.severity import DEFAULT_SCALE, KNOWN_SCALES


def simulated(random, records, levels=3):
    logits = random.normal(size=(records, 1)) * np.arange(levels) + random.normal(size=(records, levels)) / 2
    probabilities = softmax(logits - np.arange(levels) * 0.6)
    truth = (probabilities.cumsum(axis=1) < random.random((records, 1))).sum(axis=1)
    return Graded(probabilities, truth, np.ones(records))


def simulated_leads(random, noises):
    answers = {"scale": DEFAULT_SCALE, "decision": {"cost": DEFAULT_SCALE.default_cost()}}
    plan, true = Plan.settled(load_config(), answers), simulated(random, 400)
    evaluator, measured = Evaluator(Resamples.draw(np.arange(400), 200, 0), plan), {}
    for name, noise in enumerate(noises):
        probabilities = softmax(np.log(true.probabilities) + noise * random.normal(size=(400, 3)))
        measured[str(name)] = evaluator.measure(Graded(probabilities, true.truth, true.weight), probabilities.argmax(1))
    return list(leads(measured, evaluator, 400))


@pytest.mark.slow
def test_among_equal_models_a_lead_is_rarely_called_real():
    random = np.random.default_rng(0)
    called = [any(row["beyond_chance"] for row in simulated_leads(random, [0.5] * 4)) for _ in range(150)]
    assert np.mean(called) <= 0.05


def test_a_real_lead_is_found_and_a_tie_is_not():
    rows = [row for row in simulated_leads(np.random.default_rng(0), [2, 0, 0]) if row["figure"] == "log_loss"]
    assert [(row["best"], row["other"], row["beyond_chance"]) for row in rows] == [("1", "2", False), ("1", "0", True)]


@pytest.mark.parametrize("scale", ["ka", "kabco"])
def test_areas_agree_with_scikit_learn_under_ties_and_weights(scale):
    random, scale = np.random.default_rng(1), KNOWN_SCALES[scale]
    drawn = simulated(random, 800, scale.size)
    sample = Graded((drawn.probabilities * 16).round() / 16, drawn.truth, random.uniform(1, 5, 800))
    rows = list(discrimination(sample, Resamples.draw(np.arange(800), 200, 0), scale))
    assert [row["at_least"] for row in rows] == list(scale.levels[1:])
    for cut, row in enumerate(rows, 1):
        given = sample.truth >= cut, sample.probabilities[:, cut:].sum(axis=1)
        for name, theirs in [("roc_auc", roc_auc_score), ("average_precision", average_precision_score)]:
            assert row[name] == pytest.approx(theirs(*given, sample_weight=sample.weight))
            assert row[f"{name}_low"] < row[name] < row[f"{name}_high"]


class GivenProbabilities(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


@pytest.mark.parametrize("scale", ["ka_bc_o", "kabco"])
@pytest.mark.filterwarnings("ignore:.*less labels")
def test_sets_cover_each_level_as_mapies_do_and_are_no_larger(scale):
    from mapie.classification import SplitConformalClassifier

    random, scale = np.random.default_rng(2), KNOWN_SCALES[scale]
    held_out, new = simulated(random, 4000, scale.size), simulated(random, 6000, scale.size)
    ours = ConformalSets.fit(held_out, 0.9, scale).members(new.probabilities)
    model, theirs = GivenProbabilities().fit(held_out.probabilities, held_out.truth), np.zeros_like(ours)
    for level in range(scale.size):
        own = held_out.truth == level
        mapie = SplitConformalClassifier(model, 0.9).conformalize(held_out.probabilities[own], held_out.truth[own])
        theirs[:, level] = mapie.predict_set(new.probabilities)[1][:, level, 0]
    filled = np.maximum.accumulate(theirs, axis=1) & np.maximum.accumulate(theirs[:, ::-1], axis=1)[:, ::-1]
    assert (ours <= filled).all()
    for level in range(scale.size):
        covered = ours[new.truth == level, level].mean()
        assert covered > 0.87 and covered == pytest.approx(filled[new.truth == level, level].mean(), abs=0.01)


def test_a_level_with_too_few_records_and_a_record_with_no_answer_rule_nothing_out():
    sample = Graded(np.tile([0.6, 0.3, 0.1], (103, 1)), np.repeat([0, 1, 2], [50, 50, 3]), np.ones(103))
    scored = pl.DataFrame([[0.1, 0.9, 0.0], [None] * 3], DEFAULT_SCALE.probability_columns, orient="row")
    found = ConformalSets.fit(sample, 0.9, DEFAULT_SCALE).added_to(scored)
    assert found.select("set_low", "set_high").rows() == [("BC", "KA"), ("O", "KA")]
    with pytest.raises(InputError, match="between 0 and 1"):
        ConformalSets.fit(sample, 90, DEFAULT_SCALE)
