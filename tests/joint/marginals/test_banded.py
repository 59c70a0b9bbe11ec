"""Gaussian chains, against the dense covariance of the whole row."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats
from support.chains import LABELS
from support.checks import PYTHON, assert_matches, repeated, with_gaps

import pymc_discpost as dp
from pymc_discpost.fitting.density import Density

STEPS = 50
POINT = {"step": np.array([0.3, 0.5])}
RHO = np.array([[0.6, 0.3], [0.9, -0.2]])


def series(share=0.2, shape=(4, STEPS)):
    rng = np.random.default_rng(0)
    return with_gaps(rng.normal(size=shape), share, rng)


def covariance_of(rho, step):
    """Of an autoregression whose first values are standard Normal."""
    innovations = np.eye(STEPS)
    for lag, coefficient in enumerate(rho, 1):
        later = np.arange(len(rho), STEPS)
        innovations[later, later - lag] = -coefficient
    root = np.linalg.inv(innovations) * np.where(np.arange(STEPS) < len(rho), 1, step)
    return root @ root.T


def log_joint(x, covariances, means=(0, 0)):
    def logp(row, mean, covariance):
        seen = ~np.isnan(row)
        return stats.multivariate_normal.logpdf((row - mean)[seen], cov=covariance[seen][:, seen])

    pairs = list(zip(means, covariances, strict=True))
    return np.log(0.5) + np.array([[logp(row, *pair) for pair in pairs] for row in x])


def level(order, name="level", **given):
    c = pm.Bernoulli("c", 0.5, observed=LABELS)
    step = pm.HalfNormal("step", shape=2)[c]
    given |= {"init_dist": pm.Normal.dist(), "shape": (4, STEPS)}
    if order == 0:
        return pm.GaussianRandomWalk(name, 0, step, **given)
    return pm.AR(name, pm.math.constant(RHO[:, :order])[c], step, ar_order=order, **given)


def covariances(order):
    return [covariance_of(RHO[k, :order] if order else [1], POINT["step"][k]) for k in (0, 1)]


def state_space(x, order):
    with pm.Model() as model:
        pm.Normal("x", level(order), 0.8, observed=x)
    return model, np.array(covariances(order)) + 0.64 * np.eye(STEPS)


@pytest.mark.parametrize("order", [0, 2], ids=["walk", "autoregression"])
def test_a_level_that_is_read_with_noise(order):
    model, expected = state_space(series(), order)
    assert_matches(model, POINT, log_joint(series(), expected), LABELS)


def test_a_rows_own_intercept_and_slope_beside_the_chain():
    x, time = series(), np.linspace(0, 1, STEPS)
    with pm.Model() as model:
        chain = level(1)
        line = pm.Normal("line", model["c"][:, None], [2.0, 1.0], shape=(4, 2))
        pm.Normal("x", chain + line[:, :1] + line[:, 1:] * time, 0.8, observed=x)
    expected = np.array(covariances(1)) + 4 + np.outer(time, time) + 0.64 * np.eye(STEPS)
    blend = assert_matches(model, POINT, log_joint(x, expected, [0, 1 + time]), LABELS)
    draws = dp.infer(blend, repeated(POINT, 3000), "line", random_seed=0)[:, :, 1, 0]
    seen = ~np.isnan(x[1])
    gain = np.linalg.solve(expected[0][seen][:, seen], np.full(seen.sum(), 4))
    assert draws.mean() == pytest.approx(gain @ x[1, seen], abs=0.03)
    assert draws.var() == pytest.approx(4 - 4 * gain.sum(), rel=0.1)


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_a_series_that_is_observed_with_gaps(share):
    with pm.Model() as model:
        level(1, "x", observed=pm.Data("series", np.zeros((4, STEPS))))
    model["series"].set_value(series(share))
    assert_matches(model, POINT, log_joint(series(share), covariances(1)), LABELS)


def test_draws_of_the_level_have_the_smoothers_mean_and_covariance():
    x = series()
    model, noisy = state_space(x, 2)
    draws = dp.infer(model, repeated(POINT, 6000), "level", target="c", random_seed=0)
    draws, seen, prior = (
        draws.values[:, :, 1].reshape(-1, STEPS),
        ~np.isnan(x[1]),
        covariances(2)[0],
    )
    gain = np.linalg.solve(noisy[0][seen][:, seen], prior[seen]).T
    np.testing.assert_allclose(draws.mean(axis=0), gain @ x[1, seen], atol=0.04)
    np.testing.assert_allclose(np.cov(draws.T), prior - gain @ prior[seen], atol=0.04)


def test_a_long_cumulative_sum_is_refused_with_the_remedy():
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=LABELS)
        walk = pm.Normal("moves", c[:, None], shape=(4, 5000)).cumsum(axis=1)
        pm.Normal("x", walk, observed=np.zeros((4, 5000)))
    with pytest.raises(dp.ModelError, match=r"5,000 cells.*GaussianRandomWalk"):
        dp.discriminative(model, "c")


@pytest.mark.slow
@pytest.mark.every_version
def test_compiled():
    model, expected = state_space(series(), 2)
    assert_matches(model, POINT, log_joint(series(), expected), LABELS, mode="FAST_RUN")


@pytest.mark.slow
@pytest.mark.every_version
def test_on_jax_as_the_samplers_compile_it(rng):
    """Both fix the number of rows first. A bare `mode="JAX"` would trace it, and then refuse."""
    from pymc.sampling.jax import get_jaxified_logp

    model = dp.discriminative(state_space(series(), 2)[0], "c", generative_weight=0.5)
    with pytensor.config.change_flags(mode=PYTHON, cxx=""):
        reference = Density(model)
        point = model.initial_point()
        expected = model.compile_logp()(point)
    position = reference.jittered_start(rng)
    for found, wanted in zip(
        Density(model, backend="jax")(position), reference(position), strict=True
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-8)
    for_numpyro = get_jaxified_logp(model)([point[x.name] for x in model.value_vars])
    assert for_numpyro == pytest.approx(expected)
