import numpy as np
import polars as pl
import pytest
from scipy.optimize import approx_fprime
from scipy.special import gammaln
from threadpoolctl import threadpool_limits

from triage import InputError
from triage.studies.carriers.demo import simulate
from triage.studies.carriers.model import Grid, Items, Patterns, adequate_grid, fit_items, log_likelihood, posteriors
from triage.studies.carriers.rates import inspection_rate, rank_correlation
from triage.studies.carriers.scores import score_carriers


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1, "blas"):
        yield


def covered(scores, name, truth):
    return ((scores[f"{name}_low"].to_numpy() <= truth) & (truth <= scores[f"{name}_high"].to_numpy())).mean()


def test_lsat6_gives_the_results_of_ltm(data_dir):
    answers = pl.read_csv(data_dir / "studies/lsat6.csv").to_numpy()
    patterns = Patterns.merge(answers, np.ones_like(answers))
    fit = fit_items(patterns, list("12345"), "none")
    assert len(patterns.trials) == 30
    assert fit.log_likelihood == pytest.approx(-2466.653, abs=0.01)
    assert fit.items.alpha == pytest.approx([0.825, 0.723, 0.890, 0.689, 0.657], abs=0.003)
    assert fit.items.beta == pytest.approx([2.773, 0.990, 0.249, 1.285, 2.054], abs=0.003)
    assert -fit.items.beta / fit.items.alpha == pytest.approx([-3.360, -1.370, -0.280, -1.866, -3.124], abs=0.01)
    scores = score_carriers(patterns, Items.known(fit.items.alpha, fit.items.beta), fit.grid)
    for right, expected in {0: (-1.897, 0.801), 5: (0.646, 0.859)}.items():
        assert scores.filter(answers.sum(axis=1) == right).select("score", "sd").row(0) == pytest.approx(
            expected, abs=0.002
        )


def test_little_evidence_shrinks_a_score_and_none_leaves_the_prior():
    counts = np.array([[0, 1], [1, 1], [2, 10], [20, 100], [200, 1000], [0, 0]])
    scores = score_carriers(Patterns.merge(counts[:, :1], counts[:, 1:]), Items.known([1], [-2]), Grid())
    assert scores["score"].to_list() == pytest.approx([-0.137, 0.745, 0.288, 0.560, 0.608, 0], abs=0.002)
    assert scores["sd"].to_list() == pytest.approx([0.951, 0.927, 0.662, 0.247, 0.079, 1], abs=0.002)
    assert scores.select("score_low", "score_high", "p_above").row(-1) == pytest.approx(
        (-1.96, 1.96, 0.1587), abs=0.001
    )


def test_the_inspection_rate_tells_a_mean_of_ratios_from_a_ratio_of_sums():
    rates = inspection_rate(np.array([10, 30]), np.array([2.0, 18.0]))
    assert [figure.value for figure in rates.values()] == pytest.approx([3.333, 2.0, 2.05], abs=0.001)


def test_the_inspection_rate_and_rank_correlation_cover():
    random, exposure, hits = np.random.default_rng(0), np.full(10, 4.0), []
    for _ in range(300):
        rate = inspection_rate(random.poisson(1.8 * exposure), exposure)["inspection_rate"]
        rho = rank_correlation(*random.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 100).T)
        hits.append([rate.low < 1.8 < rate.high, rho.low < 6 / np.pi * np.arcsin(0.15) < rho.high])
    assert np.mean(hits, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)
    assert rank_correlation(np.arange(9.0), np.zeros(9)).value is None


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_gradient_is_that_of_the_likelihood(family):
    fleets = simulate(0, 40, 3, family)
    patterns = Patterns.merge(fleets.violations, fleets.trials, family)

    def at(point):
        return log_likelihood(patterns, Items.known(np.exp(point[:3]), point[3:]), Grid().nodes)

    point = np.array([0.1, -0.2, 0.3, -5, -6, -7])
    assert at(point)[1] == pytest.approx(approx_fprime(point, lambda p: at(p)[0], 1e-7), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_intervals_cover_when_items_are_known(seed):
    fleets = simulate(seed)
    patterns = Patterns.merge(fleets.violations, fleets.trials)
    scores = score_carriers(patterns, fleets.items, adequate_grid(patterns, fleets.items, Grid()))
    assert 0.93 <= (np.abs(scores["score"].to_numpy() - fleets.theta) < 1.96 * scores["sd"].to_numpy()).mean() <= 0.97
    assert 0.93 <= covered(scores, "score", fleets.theta) <= 0.97


def test_a_coarse_grid_fails_to_cover_and_is_refined():
    fleets, coarse = simulate(0), Grid(spacing=0.5)
    patterns = Patterns.merge(fleets.violations, fleets.trials)
    mass = np.vstack([mass for _, mass, _ in posteriors(patterns, fleets.items, coarse.nodes)])[patterns.of_carrier]
    mean = mass @ coarse.nodes
    assert ((mean - fleets.theta) ** 2 < 1.96**2 * (mass @ coarse.nodes**2 - mean**2)).mean() < 0.7
    grid = adequate_grid(patterns, fleets.items, coarse)
    assert grid.spacing < score_carriers(patterns, fleets.items, grid)["sd"].min()


def test_the_grid_widens_for_a_carrier_beyond_its_edge():
    patterns, items = Patterns.merge(np.array([[500]]), np.array([[1000]])), Items.known([1], [-8])
    assert score_carriers(patterns, items, adequate_grid(patterns, items, Grid()))["score"][0] == pytest.approx(
        7.968, abs=0.002
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_scores_ranks_and_items_cover_when_items_are_estimated(family):
    hits = []
    for seed in range(20):
        fleets = simulate(seed, 200, 8, family)
        patterns = Patterns.merge(fleets.violations, fleets.trials, family)
        fit = fit_items(patterns, list("abcdefgh"))
        scores = score_carriers(patterns, fit.items, fit.grid)
        error = np.r_[np.log(fit.items.alpha / fleets.items.alpha), fit.items.beta - fleets.items.beta]
        items = (np.abs(error) < 1.96 * np.linalg.norm(fit.items.root, axis=1)).mean()
        ranks = covered(scores, "rank", (-fleets.theta).argsort().argsort() + 1)
        hits.append([covered(scores, "score", fleets.theta), ranks, items])
    assert np.mean(hits, axis=0) == pytest.approx([0.95, 0.95, 0.95], abs=0.03)


def test_the_edstan_prior_pulls_discrimination_up():
    fleets = simulate(1, 60, 4)
    patterns = Patterns.merge(fleets.violations, fleets.trials)
    assert (fit_items(patterns, "abcd", "edstan").items.alpha > fit_items(patterns, "abcd").items.alpha).all()


def test_unidentified_items_are_named_instead_of_estimated():
    found = np.random.default_rng(0).integers(0, 2, (200, 2))
    with pytest.raises(InputError, match="not identified: no carrier has a repeated inspection"):
        fit_items(Patterns.merge(found, np.ones_like(found)), "ab")
    with pytest.raises(InputError, match='"b" is found in every inspection'):
        fit_items(Patterns.merge(found | [0, 1], np.ones_like(found)), "ab")
    fleets = simulate(0, 200, 3)
    contrary = np.column_stack([fleets.violations, fleets.theta < 0])
    patterns = Patterns.merge(contrary, np.column_stack([fleets.trials, np.ones(200)]))
    with pytest.raises(InputError, match='discrimination of "d"'):
        fit_items(patterns, "abcd", "none")


def test_the_real_file_has_its_patterns_and_binomial_coefficients(data_dir):
    table = pl.read_csv(data_dir / "studies/fmcsa_sms_2016_carriers.csv.gz", infer_schema_length=None)
    found = table.select(pl.selectors.ends_with("_w_viol")).to_numpy()
    trials = table.select("driver_insp_total", "vehicle_insp_total").to_numpy()[:, [0, 0, 0, 0, 1]]
    patterns = Patterns.merge(found, trials)
    assert (len(patterns.of_carrier), len(patterns.trials)) == (184_998, 14_777)
    y, n = patterns.violations, patterns.trials
    constant = patterns.frequency @ (gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)).sum(axis=1)
    assert constant == pytest.approx(293_372.58, abs=0.01)
    items = Items.known([0.617, 0.760, 1.356, 1.222, 1.403], [-2.404, -3.417, -2.825, -7.171, 1.078])
    for grid in (Grid(), Grid(spacing=0.025)):
        assert log_likelihood(patterns, items, grid.nodes)[0] == pytest.approx(-781_728.42, abs=0.05)
