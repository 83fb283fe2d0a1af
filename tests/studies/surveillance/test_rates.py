import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

from triage.errors import InputError
from triage.studies.surveillance.rates import age_adjustment, point_prevalence, smooth
from triage.studies.surveillance.trend import fit_trends

YEARS = np.arange(2017, 2026)


def test_prevalence_follows_from_fertility():
    assert (point_prevalence(64.9), point_prevalence(60.2)) == pytest.approx((0.049923, 0.046308), abs=5e-7)
    assert age_adjustment(np.array([1, 3]), np.array([20, 100]), 64) == 1.25


def test_scottish_lip_cancer_is_smoothed_as_published(data_dir):
    table = pl.read_csv(data_dir / "studies/scotland_lip.csv")
    cases, expected, at = table["cases"].to_numpy(), table["expected"].to_numpy(), table["county"].to_list().index
    fit, skye = smooth(cases, expected), at("skye-lochalsh")
    weight = fit.own_weight[skye]
    precision = expected[skye] * (1 - weight) / weight
    prior = fit.rate * precision, precision
    assert (fit.rate, fit.variance, *prior) == pytest.approx((0.999627, 0.8027, 1.244866, 1.245331), abs=5e-7)
    assert (fit.smoothed[skye], fit.low[skye], fit.high[skye]) == pytest.approx((3.8728, 1.8767, 6.5799), abs=5e-5)
    assert fit.smoothed[[at("glasgow"), at("annandale")]] == pytest.approx([0.3251, 0.4088], abs=5e-5)
    likeliest = optimize.minimize(
        lambda prior: -stats.nbinom.logpmf(cases, prior[0], prior[1] / (prior[1] + expected)).sum(),
        prior,
        method="Nelder-Mead",
        tol=1e-8,
    )
    assert likeliest.x == pytest.approx([1.87949, 1.32167], abs=5e-5)


def test_areas_that_vary_no_more_than_chance_share_one_rate():
    fit = smooth(np.array([10, 21, 29]), np.array([1.0, 2, 3]))
    assert fit.smoothed.tolist() == [10, 10, 10]
    assert not fit.own_weight.any()
    with pytest.raises(InputError, match="exposure in every area"):
        smooth(np.array([1, 2]), np.array([1.0, 0]))


def test_county_intervals_cover():
    random, covered = np.random.default_rng(0), []
    for _ in range(100):
        exposure, rate = random.lognormal(1.5, 1, 254), random.gamma(5, 1.3 / 5, 254)
        fit = smooth(random.poisson(exposure * rate), exposure)
        covered.append((fit.low <= rate) & (rate <= fit.high))
    print(f"coverage, county rates: {np.mean(covered):.3f}")
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.slow
def test_the_trend_is_statsmodels_negative_binomial_or_else_poisson():
    models = pytest.importorskip("statsmodels.discrete.discrete_model")
    exposure, x = np.linspace(4e5, 5e5, 9), np.c_[np.ones(9), YEARS - 2021]
    counts = np.array([[520, 430, 560, 470, 390, 480, 400, 455, 340], np.rint(exposure * 1e-3 * 0.97 ** x[:, 1])])
    ours = fit_trends(counts, exposure, YEARS)
    spread = models.NegativeBinomial(counts[0], x, exposure=exposure).fit(disp=0, maxiter=200)
    even = models.Poisson(counts[1], x, exposure=exposure).fit(disp=0)
    assert ours.slope == pytest.approx([spread.params[1], even.params[1]], rel=1e-3)
    assert ours.error == pytest.approx([spread.bse[1], even.bse[1]], rel=5e-3)
    assert ours.dispersion == pytest.approx([spread.params[2], 0], rel=5e-3)


def test_an_unusual_year_does_not_move_the_trend():
    counts = np.tile(np.rint(500 * 0.97 ** (YEARS - 2017)), (2, 1))
    counts[1, YEARS == 2020] = 0
    assert np.exp(fit_trends(counts, np.ones(9), YEARS, [2020]).slope) == pytest.approx([0.97, 0.97], abs=5e-4)
    with pytest.raises(InputError, match="not identified"):
        fit_trends(counts[:, 1:4], np.ones(3), YEARS[1:4], [2020])


@pytest.mark.parametrize("dispersion", [1e-9, 0.002, 0.02])
def test_the_trends_interval_covers(dispersion):
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        counts = random.poisson(500 * 0.97 ** (YEARS - 2017) * random.gamma(1 / dispersion, dispersion, 9))
        draws = random.binomial(np.rint(counts / 0.78).astype(int), 0.78, (200, 9))
        low, high = np.percentile(fit_trends(draws, np.ones(9), YEARS, [2020]).draw_ratios(random), [2.5, 97.5])
        covered.append(low <= 0.97 <= high)
    print(f"coverage, trend, dispersion {dispersion}: {np.mean(covered):.3f}")
    assert np.mean(covered) >= 0.92
