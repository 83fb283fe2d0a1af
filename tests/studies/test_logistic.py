import numpy as np
import polars as pl
import pytest
from scipy import special

from triage.errors import InputError
from triage.studies.logistic import design, fit_logit, variance_inflation


@pytest.mark.slow
def test_clustered_errors_and_inflation_are_statsmodels():
    api = pytest.importorskip("statsmodels.api")
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    random = np.random.default_rng(0)
    x, clusters = np.c_[np.ones(500), random.normal(size=(500, 2)) @ [[1, 0.5], [0, 1]] + 2000], np.arange(500) % 12
    outcome = (random.random(500) < special.expit(x[:, 1] - 2000)).astype(float)
    ours = fit_logit("abc", x, outcome, clusters=clusters).table()
    theirs = api.Logit(outcome, x).fit(disp=0, cov_type="cluster", cov_kwds={"groups": clusters})
    assert ours["coefficient"].to_numpy() == pytest.approx(theirs.params, rel=1e-5)
    assert ours["se"].to_numpy() == pytest.approx(theirs.bse, rel=1e-4)
    assert variance_inflation(x)[1] == pytest.approx(variance_inflation_factor(x, 1))


def test_separation_gives_firths_estimate_which_adds_a_half_to_each_cell():
    names, x = design(pl.DataFrame({"light": ["dark"] * 20 + ["day"] * 6}))
    fit = fit_logit(names, x, np.r_[np.ones(5), np.zeros(15), np.ones(6)])
    assert fit.firth
    assert fit.table()["odds_ratio"][1] == pytest.approx((6.5 / 0.5) / (5.5 / 15.5))


def test_a_number_that_separates_gets_a_finite_estimate():
    fit = fit_logit("ab", np.c_[np.ones(40), np.arange(40)], (np.arange(40) > 19).astype(float))
    assert fit.firth
    assert 0 < fit.coefficients[1] < 5


def test_unidentified_models_name_the_term():
    names, x = design(pl.DataFrame({"road": ["rural", "urban"] * 5, "town": ["no", "yes"] * 5}))
    with pytest.raises(InputError, match=r'not identified: "town: yes"'):
        fit_logit(names, x, np.arange(10) // 5)
    with pytest.raises(InputError, match="one group is empty"):
        fit_logit(names[:2], x[:, :2], np.ones(10))


def test_clustered_intervals_cover():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        county, x = random.integers(0, 30, 1500), np.c_[np.ones(1500), random.random(1500) < 0.4]
        outcome = random.random(1500) < special.expit(x @ [-2, 0.7])
        table = fit_logit("ab", x, outcome.astype(float), clusters=county).table()
        covered.append(table["odds_ratio_low"][1] <= np.exp(0.7) <= table["odds_ratio_high"][1])
    print(f"coverage, logistic odds ratio: {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.98
