"""Sobol's indices against functions whose indices are known."""

import numpy as np
import pytest
from scipy.stats import qmc

from brstudy.analysis.effects import effects_of, near_best
from brstudy.analysis.surrogate import Axis, Surrogate


def ishigami(u):
    x = np.pi * (2 * u - 1)
    return np.sin(x[:, 0]) + 7 * np.sin(x[:, 1]) ** 2 + 0.1 * x[:, 2] ** 4 * np.sin(x[:, 0])


def g_function(u):
    a = np.array([0, 1, 4.5, 9])
    return np.prod((abs(4 * u - 2) + a) / (1 + a), axis=1)


def fitted(u, scores):
    return Surrogate([Axis(48, True)] * u.shape[1], (48 * u).astype(int), scores)


def bounds(draws):
    return np.percentile(draws, [2.5, 97.5], axis=0)


@pytest.mark.parametrize(
    ("function", "main", "total", "strongest"),
    [
        (ishigami, [0.314, 0.442, 0, 0], [0.558, 0.442, 0.244, 0], (0, 2)),
        (g_function, [0.716, 0.179, 0.024, 0.007], [0.787, 0.242, 0.034, 0.010], (0, 1)),
    ],
)
def test_the_known_indices_are_recovered(function, main, total, strongest):
    u = qmc.Sobol(4, rng=0).random(128)
    effects = effects_of(fitted(u, function(u)))
    assert np.median(effects.main, axis=0) == pytest.approx(main, abs=0.04)
    assert np.median(effects.total, axis=0) == pytest.approx(total, abs=0.04)
    assert (
        max(effects.interactions, key=lambda pair: np.median(effects.interactions[pair]))
        == strongest
    )


def test_the_intervals_of_few_trials_are_wide_enough_to_hold_the_truth():
    rng, truth, is_held = np.random.default_rng(0), np.array([0.558, 0.442, 0.244]), []
    for _ in range(6):
        u = rng.random((12, 3))
        low, high = bounds(effects_of(fitted(u, ishigami(u))).total)
        is_held += list((low <= truth) & (truth <= high))
    assert np.mean(is_held) > 0.85


def test_noise_is_credited_to_no_setting():
    rng = np.random.default_rng(0)
    effects = effects_of(fitted(rng.random((60, 4)), rng.normal(size=60)))
    assert bounds(effects.total)[0].max() < 0.02 and np.median(effects.noise) > 0.7


def test_the_values_near_the_best_are_those_of_the_true_function():
    levels = np.random.default_rng(0).integers([48, 3], size=(80, 2))
    scores = -(((levels[:, 0] - 20) / 8.5) ** 2) - np.array([0, 5, 0.5])[levels[:, 1]]
    surrogate = Surrogate([Axis(48, True), Axis(3, False)], levels, scores)
    stretch, choices = near_best(surrogate, int(scores.argmax()), sign=1, tolerance=1)
    assert (stretch[0], stretch[-1]) == pytest.approx((12, 28), abs=1) and choices == [0, 2]
