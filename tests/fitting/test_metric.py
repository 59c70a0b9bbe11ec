"""Which metric tuning chooses, from exact draws of posteriors whose shape is known."""

import numpy as np

from pymc_discpost.fitting.metric import (
    MOST_DENSE,
    Metric,
    diagonal_metric,
    suits,
    whitening_metric,
)


def normal_draws(rng, covariance, count=200):
    positions = rng.multivariate_normal(np.zeros(len(covariance)), covariance, count)
    return positions + 7, -np.linalg.solve(covariance, positions.T).T


def test_a_correlated_normal_is_whitened(rng):
    scales = np.geomspace(0.01, 100, 5)
    covariance = (0.9 + 0.1 * np.eye(5)) * np.outer(scales, scales)
    positions, gradients = normal_draws(rng, covariance)
    metric = whitening_metric(positions, gradients, Metric.identity(5))
    np.testing.assert_allclose(metric.factor @ metric.factor.T, covariance, rtol=0.05)
    np.testing.assert_allclose(metric.restore(metric.whiten(positions)), positions)
    assert suits(metric, *normal_draws(rng, 1.2 * covariance))
    assert not suits(metric, *normal_draws(rng, covariance + np.diag([1, 0, 0, 0, 0])))


def test_a_funnel_is_not_whitened(rng):
    v = rng.normal(0, 1.5, (300, 1))
    x = rng.normal(0, np.exp(v / 2), (300, 5))
    by_v = -v / 1.5**2 - 2.5 + (x**2).sum(axis=1, keepdims=True) * np.exp(-v) / 2
    assert whitening_metric(np.c_[v, x], np.c_[by_v, -x * np.exp(-v)], Metric.identity(6)) is None


def test_too_many_parameters_are_only_scaled(rng):
    scales = np.geomspace(0.01, 100, MOST_DENSE + 1)
    draws = (*normal_draws(rng, np.diag(scales**2), 30), Metric.identity(scales.size))
    assert whitening_metric(*draws) is None
    np.testing.assert_allclose(diagonal_metric(*draws).factor, scales)


def test_a_chain_that_has_not_moved_keeps_its_scales():
    before = Metric.diagonal(np.zeros(2), np.array([2.0, 3.0]))
    stuck = np.full((21, 2), 0.1)
    np.testing.assert_array_equal(diagonal_metric(stuck, 3 * stuck, before).scales, [2, 3])
    assert whitening_metric(stuck, 3 * stuck, before) is None
