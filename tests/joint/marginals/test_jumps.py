"""Integrands that jump, against closed forms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from support.checks import PYTHON, assert_matches, likelihood, repeated
from support.random_models import container

import pymc_discpost as dp

pytestmark = pytest.mark.filterwarnings("error::pymc_discpost.IntegrationWarning")
LABELS = [0, 1, 1, 0]
MU = np.array([-0.4, 0.7])


def mean():
    return pm.Normal("mu", shape=2)[pm.Bernoulli("c", 0.5, observed=LABELS)]


@pytest.mark.parametrize("mode", [PYTHON, pytest.param(None, marks=pytest.mark.slow)])
def test_a_threshold_that_is_a_parameter(mode):
    y = np.array([0, 1, 0, 1])
    with pm.Model() as model:
        is_high = 2 * pm.Normal("z", mean()) - pm.Normal("cut") > 0.2
        pm.Bernoulli("y", pt.switch(is_high, 0.9, 0.2), observed=y)
    p = 0.2 + 0.7 * stats.norm.sf(0.4, MU)
    log_joint = np.log(stats.bernoulli.pmf(y[:, None], p) / 2)
    assert_matches(model, {"mu": MU, "cut": 0.6}, log_joint, LABELS, tolerance=1e-3, mode=mode)


def test_thresholds_for_each_of_two_columns():
    y = np.array([[0, 1], [3, 1], [2, 5], [1, 0]])
    with pm.Model() as model:
        z = pm.Normal("z", mean()[:, None], shape=(4, 2))
        pm.Poisson("y", 1 + (z > np.array([0.5, -1])) + 2 * (pt.exp(z) > 1), observed=y)
    edges = np.array([[-np.inf, 0, 0.5, np.inf], [-np.inf, -1, 0, np.inf]])
    masses = np.diff(stats.norm.cdf(edges, MU[:, None, None]))
    by_column = (masses * stats.poisson.pmf(y[:, None, :, None], [[1, 3, 4], [1, 2, 4]])).sum(-1)
    assert_matches(model, {"mu": MU}, np.log(by_column.prod(-1) / 2), LABELS, tolerance=1e-3)


@pytest.mark.parametrize("columns", [2, 6])
def test_a_target_that_is_the_end_of_a_support(columns):
    tops = np.array([1.5, 4.0, 2.2, 9.0])
    x = tops[:, None] * np.random.default_rng(0).random((4, columns))
    x[0, 1] = np.nan
    with pm.Model() as model:
        top = pm.Pareto("top", pm.HalfNormal("alpha"), 1, observed=tops)
        pm.Uniform("x", 0, top[:, None], observed=container("data", x))
    least = np.maximum(np.nanmax(x, axis=1), 1)
    expected = stats.pareto.logpdf(tops, 1.3 + np.isfinite(x).sum(axis=1), scale=least)
    model = dp.discriminative(model, "top")
    assert likelihood(model, {"alpha": 1.3}) == pytest.approx(expected.sum(), abs=2e-3)


def test_such_a_target_is_drawn_beyond_what_is_seen():
    with pm.Model() as model:
        top = pm.Gamma("top", 2, pm.HalfNormal("rate"), observed=[2.0, 3.0])
        pm.Uniform("x", 0, top, observed=[1.5, 0.5])
    trace = repeated({"rate": 1.0}, 1000)
    draws = dp.predict(model, trace, {"x": [4.0]}, target="top", random_seed=0)
    assert stats.kstest(draws.values.ravel(), stats.expon(4).cdf).pvalue > 0.001


def test_the_split_is_saved(tmp_path):
    with pm.Model() as model:
        pm.Bernoulli("y", pt.switch(pm.Normal("z", mean()) > 0.3, 0.9, 0.2), observed=[0, 1, 0, 1])
    rewritten = dp.discriminative(model, "c")
    dp.save(tmp_path / "fit.nc", rewritten, repeated({"mu": MU}, 2))
    loaded, _ = dp.load(tmp_path / "fit.nc", model)
    assert likelihood(loaded, {"mu": MU}) == pytest.approx(likelihood(rewritten, {"mu": MU}))


def test_a_narrow_support_far_from_the_prior_mean():
    y = np.array([130.0, 61.0, 155.0, 98.0])
    with pm.Model() as model:
        z = pm.Normal("z", 100 + 20 * mean(), 30)
        pm.Uniform("y", z - 0.5, z + 0.5, observed=y)
    masses = np.diff(stats.norm.cdf(y[:, None, None] + [-0.5, 0.5], 100 + 20 * MU[:, None], 30))
    assert_matches(model, {"mu": MU}, np.log(masses[..., 0] / 2), LABELS, tolerance=1e-3)


@pytest.mark.slow
@pytest.mark.python_linker
def test_a_gap_under_a_piecewise_linear_function():
    knots, heights = [0.0, 2.0, 4.0, 8.0], [0.2, 0.7, 0.5, 0.9]
    with pm.Model() as model:
        x = pm.Gamma("x", pm.HalfNormal("a"), 1, observed=[1.0, 3.0, 5.0, 2.5])
        pm.Bernoulli("c", pt.interp(x, knots, heights), observed=LABELS)
    grid = np.linspace(0, 30, 30_000)
    expected = np.average(np.interp(grid, knots, heights), weights=stats.gamma.pdf(grid, 3))
    found = dp.predict_proba(model, {"a": 3}, {"x": [np.nan, 3.0]}, target="c")
    np.testing.assert_allclose(found[:, 1], [expected, 0.6], atol=1e-3)
