"""Point estimates."""

import numpy as np
import pymc as pm
import pytest
from sklearn.linear_model import LogisticRegression
from support import grid

import pymc_discpost as dp

Y = np.arange(40) % 2
X = np.random.default_rng(0).normal(Y[:, None] * [1.0, 0.5], [1.0, 2.0])


def gaussians(x, y=Y):
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", shape=(2, 2)), pm.HalfNormal("sigma", shape=2)
        pm.Normal("x", mu[pm.Bernoulli("c", pm.Beta("p", 1, 1), observed=y)], sigma, observed=x)
    return model


@pytest.mark.filterwarnings("error::RuntimeWarning:test_optimize")
def test_conditional_ml_of_gaussians_is_logistic_regression():
    estimate = dp.conditional_ml(gaussians(X), "c", restarts=2)
    expected = LogisticRegression(C=1e12, tol=1e-10).fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(
        dp.predict_proba(gaussians(X), estimate, target="c"), expected, atol=1e-5
    )
    assert estimate.converged
    assert not estimate.at_infinity
    assert estimate.objective == pytest.approx(np.log(expected[np.arange(40), Y]).sum())


def test_joint_ml_has_its_closed_form_and_no_jacobian():
    point = dp.conditional_ml(gaussians(X), "c", likelihood="joint", restarts=1).point
    means = np.array([X[k::2].mean(axis=0) for k in (0, 1)])
    np.testing.assert_allclose(point["mu"], means, atol=1e-6)
    np.testing.assert_allclose(point["sigma"], (X - means[Y]).std(axis=0), atol=1e-6)


def test_the_map_is_the_mode_on_a_grid():
    estimate = dp.conditional_ml(dp.discriminative(grid.model(), "c"), prior=True, restarts=1)
    np.testing.assert_allclose(
        estimate.point["mu"], grid.GRID[grid.posterior(0).argmax()], atol=0.07
    )


@pytest.mark.parametrize("separable_rows", [40, 6])
def test_an_optimum_at_infinity_is_named(separable_rows, rng):
    x = X.copy()
    x[:, 0] = np.where(np.arange(40) < separable_rows, (2 * Y - 1) * (1 + rng.random(40)), 0)
    model = dp.families.logistic_regression(x, Y)
    with pytest.warns(RuntimeWarning, match="infinity"):
        assert dp.conditional_ml(model, restarts=1).at_infinity
    assert not dp.conditional_ml(model, prior=True, restarts=1).at_infinity
