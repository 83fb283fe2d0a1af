from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import special
from scipy.optimize import approx_fprime
from threadpoolctl import threadpool_limits

from triage.errors import InputError
from triage.studies.design import Covariate, code, variance_inflation
from triage.studies.factors.comparison import compare
from triage.studies.factors.effects import marginal_effects, waic
from triage.studies.factors.estimation import Sampler, bayes, maximum_likelihood
from triage.studies.factors.model import Likelihood, Model, Rows

LEVELS = ("minor", "severe", "fatal")
FIXED = Model(("x1", "x2", "x3"), LEVELS)
RANDOM = replace(FIXED, random=(1,), widening=(2,))
SHORT = Sampler(chains=2, warmup=150, draws=600)


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1, "blas"):
        yield


def simulate(seed, size, sigma=1.0, delta=0.4, shift=0.0):
    """Draws every crash's own effects, as the model describes them."""
    random = np.random.default_rng(seed)
    x = np.column_stack([random.normal(size=size), random.random((size, 2)) < [0.5, 0.3]])
    latent = x @ [0.8, 0.5, -0.4] + sigma * random.normal(size=size) * x[:, 1] + random.normal(size=size) + shift
    return Rows(x, (latent > 0.8).astype(int) + (latent > 0.8 + np.exp(-0.3 + delta * x[:, 2])), np.ones(size))


def counted(*counts):
    return Rows(np.zeros((len(counts), 0)), np.arange(len(counts)), np.array(counts, float))


def of(fit, kind, column="estimate"):
    return fit.estimates.filter(kind=kind)[column].to_list()


def inside(table, name, truth):
    return (table[f"{name}_low"].to_numpy() < truth) & (truth < table[f"{name}_high"].to_numpy())


@pytest.fixture(scope="module")
def housing(data_dir):
    table = pl.read_csv(data_dir / "studies/housing.csv")
    count = table["Freq"].to_numpy()
    design = code(table.select("Infl", "Type", "Cont"), count, {"Infl": "Low", "Type": "Tower", "Cont": "Low"})
    level = table["Sat"].replace_strict({"Low": 0, "Medium": 1, "High": 2}).to_numpy()
    return Model(design.terms, LEVELS), Rows(design.x, level, count)


# Infl High and Medium; Type Apartment, Atrium and Terrace; Cont High; then the thresholds.
POLR = [0.7829, 0.3464, -0.3475, -0.2179, -0.6642, 0.2224, -0.2998, 0.4267]


def test_the_published_class_counts_give_their_thresholds():
    fit = maximum_likelihood(Model((), LEVELS), counted(15_357, 1_615, 904))
    assert of(fit, "threshold") == pytest.approx([1.0762, 1.6393], abs=1e-4)
    assert fit.mode.value == pytest.approx(-8913.083, abs=0.001)


def test_housing_agrees_with_polr(housing):
    fit = maximum_likelihood(*housing)
    assert fit.estimates["estimate"][:8].to_list() == pytest.approx(POLR, abs=1e-4)
    assert of(fit, "coefficient", "sd") == pytest.approx([0.0764, 0.0641, 0.0723, 0.0948, 0.0918, 0.0581], abs=1e-4)
    assert -2 * fit.mode.value == pytest.approx(3479.689, abs=0.001)


@pytest.mark.slow
def test_the_housing_posterior_lies_near_polr_and_waic_near_aic(housing):
    fit = bayes(*housing, Sampler())
    assert fit.estimates["estimate"][:8].to_list() == pytest.approx(POLR, abs=0.02)
    assert fit.chains.shape[:2] == (4, 1000)
    assert waic(fit, housing[1]) == pytest.approx(3479.689 + 2 * 8, abs=1.5)


def test_the_logit_link_gives_the_drug_study_odds():
    x = np.eye(4)[:, 1:].repeat(2, axis=0)
    rows = Rows(x, np.tile([1, 0], 4), np.array([3, 21, 6, 23, 3, 12, 16, 84]))
    fit = maximum_likelihood(Model(("B", "C", "O"), ("no", "yes"), "logit"), rows)
    assert fit.estimates["estimate"].to_list() == pytest.approx([0.602, 0.560, 0.288, 1.946], abs=0.001)
    assert fit.estimates["sd"].to_list() == pytest.approx([0.769, 0.893, 0.675, 0.617], abs=0.001)


def test_per_crash_effects_are_integrated_out():
    model, rows = (
        Model(("x",), LEVELS, random=(0,), widening=(0,), random_gaps=True),
        replace(counted(1, 1, 1), x=np.ones((3, 1))),
    )
    point, expected = np.array([0.5, 1, -0.5, 0, 0.8, 0.4]), [0.651892, 0.159634, 0.188474]
    assert model.probabilities(point, rows)[0] == pytest.approx(expected, abs=1e-6)
    assert np.exp(Likelihood(model, rows).each(point)) == pytest.approx(expected, abs=1e-6)
    plain = Model(("x",), LEVELS).probabilities(point[:3], rows)
    assert model.probabilities(point * [1, 1, 1, 0, 0, 0], rows) == pytest.approx(plain, abs=1e-14)


@pytest.mark.parametrize(("sd", "conditional"), [(1, 3710), (5, 1520), (39, 226)])
def test_a_per_crash_intercept_flatters_conditional_waic_but_not_ours(sd, conditional):
    rows = replace(counted(3425, 360, 202), x=np.ones((3, 1)))
    cuts = special.ndtri(rows.count.cumsum()[:2] / rows.count.sum()) * np.hypot(1, sd)
    point = np.array([0, cuts[0], np.log(cuts[1] - cuts[0]), sd])
    assert -2 * Likelihood(Model(("one",), LEVELS, random=(0,)), rows)(point)[0] == pytest.approx(3977.1, abs=0.05)
    z = np.linspace(-7, 7, 20_001)
    given = Rows(np.tile(sd * z, 3)[:, None], np.arange(3).repeat(len(z)), None)
    each = Likelihood(Model(("own",), LEVELS), given).each(np.r_[1, point[1:3]]).reshape(3, -1)
    weight = special.softmax(each - z**2 / 2, axis=1)
    variance = (weight * each**2).sum(axis=1) - (weight * each).sum(axis=1) ** 2
    assert -2 * rows.count @ (np.log((weight * np.exp(each)).sum(axis=1)) - variance) == pytest.approx(
        conditional, rel=0.02
    )


@pytest.mark.parametrize(
    ("mainline", "sd", "scaled"), [(19.83, 39.03, 0.508), (14.37, 16.74, 0.857), (2.76, 8.90, 0.308)]
)
def test_the_published_coefficients_shrink_to_a_probit_scale(mainline, sd, scaled):
    model, rows = Model(("one",), ("minor", "worse"), random=(0,)), replace(counted(1), x=np.ones((1, 1)))
    assert special.ndtri(model.probabilities(np.array([mainline, 0, sd]), rows)[0, 1]) == pytest.approx(
        scaled, abs=0.001
    )


@pytest.mark.parametrize("link", ["probit", "logit"])
@pytest.mark.parametrize("levels", ["abc", "abcd", "abcde"])
def test_the_gradient_is_that_of_the_density(levels, link):
    random = np.random.default_rng(len(levels))
    model = Model(FIXED.terms, tuple(levels), link, (0, 1), (1, 2), True, ("p", "q"))
    rows = Rows(random.normal(size=(30, 3)), np.arange(30) % len(levels), random.integers(1, 4, 30), np.arange(30) % 2)
    likelihood, point = Likelihood(model, rows), random.normal(0, 0.4, len(model.names))
    numeric = approx_fprime(point, lambda p: likelihood.posterior(p)[0], 1e-7)
    assert likelihood.posterior(point)[1] == pytest.approx(numeric, abs=1e-4)
    assert np.exp(likelihood.each(point)) == pytest.approx(model.probabilities(point, rows)[np.arange(30), rows.level])


def test_the_far_tails_keep_their_likelihood():
    rows = Rows(np.array([[50.0], [-50.0]]), np.array([0, 2]), np.ones(2))
    value, gradient = Likelihood(Model(("x",), LEVELS), rows)(np.array([1.0, 0, 0]))
    assert value == pytest.approx(special.log_ndtr(-50) + special.log_ndtr(-51))
    assert gradient[0] == pytest.approx(-50 * 101, rel=0.001)


def test_maximum_likelihood_recovers_random_parameters():
    fit = maximum_likelihood(RANDOM, simulate(0, 20_000))
    assert of(fit, "coefficient SD") == pytest.approx([1], abs=0.2)
    found = [*of(fit, "coefficient"), of(fit, "threshold")[0], *of(fit, "log gap"), *of(fit, "gap shift")]
    assert found == pytest.approx([0.8, 0.5, -0.4, 0.8, -0.3, 0.4], abs=0.12)


@pytest.mark.slow
def test_maximum_likelihood_intervals_cover():
    truth = [0.8, 0.5, -0.4, 0.8, 0.8 + np.exp(-0.3), -0.3, 0.4, 1]
    fits = [maximum_likelihood(RANDOM, simulate(seed, 1500)) for seed in range(100)]
    assert np.mean([inside(fit.estimates, "estimate", truth) for fit in fits]) == pytest.approx(0.95, abs=0.025)


@pytest.mark.slow
def test_posterior_intervals_cover_parameters_and_effects():
    truth, parameters, effects = np.array([0.8, 0.5, -0.4, 0.8, -0.3]), [], []
    for seed in range(30):
        rows = simulate(seed, 300, sigma=0, delta=0)
        fit = bayes(FIXED, rows, SHORT, seed)
        parameters.append(inside(fit.estimates, "estimate", np.insert(truth, 4, 0.8 + np.exp(-0.3))))
        raised = FIXED.probabilities(truth, replace(rows, x=rows.x + np.eye(3)[0])) - FIXED.probabilities(truth, rows)
        effects.append(inside(marginal_effects(fit, rows, [Covariate("x1", (0,))])[0], "effect", raised.mean(axis=0)))
    assert np.mean(parameters) == pytest.approx(0.95, abs=0.04)
    assert np.mean(effects) == pytest.approx(0.95, abs=0.06)


@pytest.mark.slow
def test_sampling_recovers_random_parameters_and_cluster_intercepts():
    cluster, intercepts = np.arange(900) % 10, np.linspace(-0.8, 0.8, 10)
    rows = replace(simulate(0, 900, shift=intercepts[cluster]), cluster=cluster)
    fit = bayes(replace(RANDOM, clusters=tuple("abcdefghij")), rows, Sampler(warmup=300, draws=700))
    assert inside(fit.estimates.filter(pl.col("kind").str.ends_with("SD")), "estimate", [1, intercepts.std()]).all()
    assert inside(fit.estimates.filter(kind="cluster"), "estimate", intercepts).mean() >= 0.9


@pytest.mark.slow
def test_a_short_run_fails_by_name_and_a_seed_repeats():
    rows = counted(300, 100, 50)
    with pytest.raises(InputError, match=r"did not converge.*effective sample size"):
        bayes(Model((), LEVELS), rows, Sampler(chains=2, warmup=50, draws=50))
    assert np.array_equal(*(bayes(Model((), LEVELS), rows, SHORT, 0).chains for _ in range(2)))


@pytest.mark.parametrize(("sigma", "kept"), [(0, ()), (2, ("random",))])
def test_a_richer_model_is_kept_only_if_it_clearly_wins(sigma, kept):
    rows = simulate(1, 4000, sigma, delta=0)
    chosen, table = compare(lambda extras: (RANDOM if extras else FIXED, rows), ["random"], [], np.arange(4000) % 2)
    assert chosen == kept
    assert table["kept"].to_list() == [False, not kept, bool(kept)]


def test_unidentified_models_are_named_instead_of_estimated():
    rows = simulate(0, 500)
    alone = replace(rows, x=rows.x[:, [1]])
    with pytest.raises(InputError, match=r'not identified.*coefficient SD of "x2"'):
        bayes(Model(("x2",), LEVELS, random=(0,), widening=(0,)), alone, SHORT)
    with pytest.raises(InputError, match=r"not identified.*gap SD"):
        bayes(Model((), LEVELS, random_gaps=True), counted(5, 5, 5), SHORT)
    with pytest.raises(InputError, match='No crash has the severity "severe"'):
        bayes(Model((), LEVELS), counted(5, 0, 5), SHORT)
    separating = np.column_stack([rows.x[:, :2], (rows.level == 2) & (np.arange(500) < 60)])
    with pytest.raises(InputError, match='do not settle the coefficient of "x3"'):
        maximum_likelihood(FIXED, replace(rows, x=separating))


def test_variance_inflation_is_that_of_regression_and_aliases_are_refused():
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    a, b, c = np.random.default_rng(0).normal(size=(3, 100))
    design = code(pl.DataFrame({"a": a, "b": a + 0.3 * b, "c": c}), np.ones(100))
    expected = [variance_inflation_factor(np.column_stack([design.x, np.ones(100)]), k) for k in range(3)]
    assert variance_inflation(design, np.ones(100)) == pytest.approx(expected)
    with pytest.raises(InputError, match='"a", "b" are aliased'):
        variance_inflation(code(pl.DataFrame({"a": a, "b": 2 * a + 1, "c": c}), np.ones(100)), np.ones(100))
