"""Normal latents and gaps that enter affinely are integrated exactly, at any dimension."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support.checks import assert_matches, with_gaps

import pymc_discpost as dp

Y, MU = np.arange(5) % 2, np.array([-0.5, 1.0])


def class_mean():
    return pm.Normal("mu", shape=2)[pm.Bernoulli("c", 0.5, observed=Y)]


def assert_closed_form(model, x, mean, covariance, **point):
    def density(row, mu):
        seen = ~np.isnan(row)
        normal = stats.multivariate_normal((mu * mean)[seen], covariance[seen][:, seen])
        return normal.logpdf(row[seen])

    joint = np.log(0.5) + np.array([[density(row, mu) for mu in MU] for row in x])
    blend = assert_matches(model, {"mu": MU} | point, joint, Y, 1e-8)
    assert "closed form" in str(dp.explain(blend))
    assert not dp.integration_error(blend, {"mu": MU} | point).orders


@pytest.mark.parametrize(("factors", "columns"), [(2, 6), (12, 4)])
def test_a_factor_model_with_gaps(factors, columns, rng):
    x = with_gaps(rng.normal(size=(5, columns)), 0.1, rng)
    loadings = rng.normal(size=(factors, columns))
    with pm.Model() as model:
        z = pm.Normal("z", class_mean()[:, None], shape=(5, factors))
        pm.Normal("x", z @ pm.Normal("w", shape=loadings.shape), 0.05, observed=x)
    covariance = loadings.T @ loadings + 0.05**2 * np.eye(columns)
    assert_closed_form(model, x, loadings.sum(axis=0), covariance, w=loadings)


def test_a_chain_of_latents_under_correlated_noise(rng):
    x, noise = with_gaps(rng.normal(size=(5, 3)), 0.1, rng), 0.5 * np.eye(3) + 0.2
    with pm.Model() as model:
        truth = pm.Normal("truth", 2 * pm.Normal("level", class_mean(), 0.5)[:, None], shape=(5, 3))
        pm.MvNormal("x", truth, noise, observed=x)
    assert_closed_form(model, x, np.full(3, 2), 1 + np.eye(3) + noise)


def test_an_autoregression_with_gaps(rng):
    x = with_gaps(rng.normal(size=(5, 6)), 0.25, rng)
    with pm.Model() as model:
        start = pm.Normal.dist(class_mean()[:, None])
        pm.AR("x", [0.6], init_dist=start, observed=x)
    lags = np.subtract.outer(np.arange(6), np.arange(6))
    root = np.tril(0.6 ** abs(lags))
    assert_closed_form(model, x, root[:, 0], root @ root.T)
