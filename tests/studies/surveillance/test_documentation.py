import numpy as np
import pytest

from triage.errors import InputError
from triage.studies.surveillance.documentation import bias_grid, fit_case_control, fit_ordinal

NAMES = ["intercept", "documented"]
CELLS = np.array([[1, 1], [1, 0], [1, 1], [1, 0]], dtype=float)
SERIOUS = np.array([True, True, False, False])


def test_sampling_controls_shifts_the_intercept_by_the_log_of_their_share():
    fit = fit_case_control(NAMES, CELLS, SERIOUS.astype(float), 250_000 / 1_952_548)
    assert fit.coefficients == pytest.approx([-2.0554, 0], abs=5e-5)


def test_the_bias_grid_matches_the_worked_example():
    grid = bias_grid(NAMES, CELLS, SERIOUS, np.array([40, 24_960, 1000, 999_000]))
    ratios = {(serious, other): ratio for serious, other, ratio, _ in grid.rows()}
    assert len(ratios) == 81
    found = [ratios[pair] for pair in [(1, 1), (0.1, 0.1), (0.2, 0.05), (0.05, 0.2)]]
    assert found == pytest.approx([1.6010, 1.6098, 0.3952, 6.5785], abs=5e-5)


def test_more_cases_than_people_is_marked_impossible_and_no_cases_is_refused():
    grid = bias_grid(NAMES, CELLS, SERIOUS, np.array([10, 90, 10, 9990]))
    assert set(grid.filter("impossible")["documented_serious"]) == {0.02, 0.05, 0.1}
    assert grid.filter("impossible")["odds_ratio"].count() == 0
    with pytest.raises(InputError, match="Empty stratum"):
        bias_grid(NAMES, CELLS, SERIOUS, np.array([0, 90, 10, 9990]))


def ordered(random, rows):
    x = np.c_[np.ones(rows), random.random(rows) < 0.3, random.normal(40, 10, rows)]
    return x, np.searchsorted([1, 3], x @ [0, 0.8, 0.02] + random.logistic(size=rows))


@pytest.mark.slow
def test_the_ordinal_logit_is_statsmodels_with_weights_for_copies():
    models = pytest.importorskip("statsmodels.miscmodels.ordinal_model")
    random = np.random.default_rng(0)
    (x, level), copies = ordered(random, 300), random.integers(1, 4, 300)
    ours = fit_ordinal([*NAMES, "age"], x, level, copies, np.arange(300))
    theirs = models.OrderedModel(level.repeat(copies), x[:, 1:].repeat(copies, axis=0), distr="logit")
    assert ours.coefficients == pytest.approx(theirs.fit(method="newton", disp=0).params[:2], abs=1e-4)


def test_the_ordinal_interval_covers_and_separation_is_refused():
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        table = fit_ordinal([*NAMES, "age"], *ordered(random, 600), np.ones(600), np.arange(600) % 30).table()
        covered.append(table["odds_ratio_low"][0] <= np.exp(0.8) <= table["odds_ratio_high"][0])
    print(f"coverage, ordinal odds ratio: {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.98
    x, level = ordered(random, 200)
    with pytest.raises(InputError, match="did not converge"):
        fit_ordinal([*NAMES, "age"], x, np.where(x[:, 1] == 1, 2, level), np.ones(200), np.arange(200))
