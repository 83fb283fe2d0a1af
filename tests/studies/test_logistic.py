import numpy as np
import polars as pl
import pytest
from scipy import special

from triage.errors import InputError
from triage.studies.logistic import Logit, design, fit_logit, odds_table, with_intercept


@pytest.mark.slow
def test_clustered_errors_are_statsmodels():
    api = pytest.importorskip("statsmodels.api")
    random = np.random.default_rng(0)
    x, clusters = np.c_[np.ones(500), random.normal(size=(500, 2)) @ [[1, 0.5], [0, 1]] + 2000], np.arange(500) % 12
    outcome = (random.random(500) < special.expit(x[:, 1] - 2000)).astype(float)
    ours = fit_logit("abc", x, outcome, clusters=clusters).table()
    theirs = api.Logit(outcome, x).fit(disp=0, cov_type="cluster", cov_kwds={"groups": clusters})
    assert ours["coefficient"].to_numpy() == pytest.approx(theirs.params, rel=1e-5)
    assert ours["se"].to_numpy() == pytest.approx(theirs.bse, rel=1e-4)


def test_separation_gives_firths_estimate_which_adds_a_half_to_each_cell():
    names, x = with_intercept(design(pl.DataFrame({"light": ["dark"] * 20 + ["day"] * 6})))
    fit = fit_logit(names, x, np.r_[np.ones(5), np.zeros(15), np.ones(6)])
    assert fit.firth
    assert fit.table()["odds_ratio"][1] == pytest.approx((6.5 / 0.5) / (5.5 / 15.5))


def test_a_number_that_separates_gets_a_finite_estimate():
    fit = fit_logit("ab", np.c_[np.ones(40), np.arange(40)], (np.arange(40) > 19).astype(float))
    assert fit.firth
    assert 0 < fit.coefficients[1] < 5


def test_unidentified_models_name_the_term():
    names, x = with_intercept(design(pl.DataFrame({"road": ["rural", "urban"] * 5, "town": ["no", "yes"] * 5})))
    with pytest.raises(InputError, match=r'not identified: "town: yes"'):
        fit_logit(names, x, np.arange(10) // 5)
    with pytest.raises(InputError, match="one group is empty"):
        fit_logit(names[:2], x[:, :2], np.ones(10))
    with pytest.raises(InputError, match='"lanes" never varies'):
        design(pl.DataFrame({"lanes": [2.0, 2.0]}))


def test_each_term_says_what_it_is_set_against():
    factors = {"light": ["day", "day", "dark", None] * 4, "wet": ["n", "y"] * 6 + ["y", "n"] * 2, "age": range(16)}
    coded = design(pl.DataFrame(factors), {"light": "dark", "wet": "absent", "unused": "x"})
    table = odds_table(fit_logit(*with_intercept(coded), np.arange(16) % 3 == 0), coded)
    assert table.select("term", "against").rows()[1:] == [
        ("light: day", "dark"),
        ("light: unknown", "dark"),
        ("wet: yes", "no"),
        ("age", "a value lower by 1"),
    ]
    assert coded.x[:, -1].tolist() == list(range(16))


def test_the_published_alcohol_coefficients_give_their_odds_ratio_and_p():
    table = Logit(["daylight", "urban"], np.array([2.046, 0.423]), np.diag([0.261, 0.222]) ** 2).table()
    assert (round(table["odds_ratio"][0], 1), round(table["p"][1], 3)) == (7.7, 0.057)


def test_clustered_intervals_cover():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        county, x = random.integers(0, 30, 1500), np.c_[np.ones(1500), random.random(1500) < 0.4]
        outcome = random.random(1500) < special.expit(x @ [-2, 0.7])
        table = fit_logit("ab", x, outcome.astype(float), clusters=county).table()
        covered.append(table["odds_ratio_low"][1] <= np.exp(0.7) <= table["odds_ratio_high"][1])
    print(f"coverage, logistic odds ratio: {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.98
