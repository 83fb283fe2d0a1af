import numpy as np
import pytest

from triage.probability import softmax
from triage.scoring.drift import class_mix, grid_counts

PRIOR = np.array([0.3, 0.42, 0.28])
MEANS = np.array([-1.0, 0.0, 1.2])


def forecasts(rng, shares, records):
    """The exact posterior under PRIOR, for records drawn with other class shares."""
    signal = rng.normal(MEANS[rng.choice(3, records, p=shares)])
    return softmax(np.log(PRIOR) - (signal[:, None] - MEANS) ** 2 / 2)


@pytest.mark.parametrize("shares", [PRIOR, [0.6, 0.35, 0.05], [0.1, 0.2, 0.7]])
def test_the_class_mix_is_recovered_where_averaging_probabilities_fails(shares):
    rng = np.random.default_rng(0)
    reference, scored = forecasts(rng, PRIOR, 100_000), forecasts(rng, shares, 100_000)
    estimated = [share.estimated for share in class_mix(grid_counts(scored), grid_counts(reference), 100_000)]
    assert estimated == pytest.approx(shares, abs=0.025)
    assert shares is PRIOR or np.abs(scored.mean(axis=0) - shares).max() > 0.1


def test_the_intervals_hold_the_true_shares():
    rng, shares, held = np.random.default_rng(1), [0.5, 0.35, 0.15], []
    for _ in range(60):
        mix = class_mix(grid_counts(forecasts(rng, shares, 3000)), grid_counts(forecasts(rng, PRIOR, 2000)), 2000)
        held += [found.low <= share <= found.high for found, share in zip(mix, shares, strict=True)]
    assert np.mean(held) >= 0.9


def test_a_model_that_knows_nothing_says_nothing():
    grid = grid_counts(np.tile(PRIOR, (500, 1)))
    assert [(share.low, share.high) for share in class_mix(grid, grid, 500)] == [(0, 1)] * 3
