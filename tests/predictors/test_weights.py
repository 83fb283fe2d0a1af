import numpy as np
import polars as pl
import pytest

from triage.config.loading import load_config
from triage.predictors.protocol import Examples, Inputs, Training
from triage.predictors.registry import build
from triage.probability import softmax


def examples(kind, truth, weight):
    ids = pl.Series(np.arange(len(truth))).cast(pl.String)
    inputs = Inputs(ids, pl.DataFrame({"kind": kind}), pl.Series([""] * len(truth)))
    return Examples(inputs, truth, weight / weight.mean())


def survey(seed):
    """Both kinds are injured equally often, but the survey takes only a third of the uninjured cars."""
    random = np.random.default_rng(seed)
    kind, truth = random.choice(["car", "van"], 6000), random.choice(3, 6000, p=[0.6, 0.3, 0.1])
    weight = np.where((kind == "car") & (truth == 0), 3.0, 1.0)
    is_sampled = random.random(6000) < 1 / weight
    return examples(kind[is_sampled], truth[is_sampled], weight[is_sampled])


@pytest.mark.parametrize("name", ["ordinal", "catboost", "field_trees", "wide_trees"])
@pytest.mark.parametrize(("weighted", "gap"), [(True, 0), (False, 0.6 - 1 / 3)])
def test_a_weighted_fit_does_not_learn_how_the_survey_sampled(name, weighted, gap):
    predictor = build(name, load_config())
    predictor.fit(Training(survey(0), survey(1), weighted=weighted))
    car, van = softmax(predictor.predict(examples(["car", "van"], np.zeros(2), np.ones(2)).inputs).logits)[:, 0]
    assert van - car == pytest.approx(gap, abs=0.05)


@pytest.mark.parametrize("spread", [0, 0.5, 2, 6])
def test_half_the_records_stay_effective_however_unequal_the_weights(spread):
    given = examples(["car"] * 2000, np.zeros(2000, dtype=int), np.random.default_rng(0).lognormal(0, spread, 2000))
    weight = Training(given, given, weighted=True).row_weights(given)
    assert weight.sum() ** 2 / (weight**2).sum() >= 1000
    assert np.allclose(weight, given.weight) == (spread <= 0.5)


def test_weights_that_follow_only_the_level_change_no_fit():
    truth = np.arange(300) % 3
    given = examples(["car"] * 300, truth, np.array([20.0, 5.0, 1.0])[truth])
    assert Training(given, given, weighted=True).row_weights(given) == pytest.approx(np.ones(300))
