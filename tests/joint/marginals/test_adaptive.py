"""Nodes that follow each row's posterior, against sums over a very fine grid."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from support.checks import assert_matches

import pymc_discpost as dp

Y, MU, HALF = np.arange(4) % 2, np.array([0.3, 1.0]), np.log(0.5)
pytestmark = pytest.mark.filterwarnings("error::pymc_discpost.IntegrationWarning")


def class_mean():
    return pm.Normal("mu", shape=2)[pm.Bernoulli("c", 0.5, observed=Y)]


def on_grid(log_density, low, high):
    """L, from a function of z whose result has the axes (z, rows, classes)."""
    z, step = np.linspace(low, high, 100_001, retstep=True)
    return HALF + logsumexp(log_density(z[:, None, None]), axis=0) + np.log(step)


def large_counts():
    x = np.array([0, 40, 3000, 250_000])
    with pm.Model() as model:
        pm.Poisson("x", 100 * pm.math.exp(pm.Normal("z", class_mean(), 3)), observed=x)

    def density(z):
        return stats.norm.logpdf(z, MU, 3) + stats.poisson.logpmf(x[:, None], 100 * np.exp(z))

    return model, on_grid(density, -20, 10)


def a_sharp_likelihood_with_heavy_tails():
    x = np.array([-1.0, 0.2, 0.9, 3.0])
    with pm.Model() as model:
        pm.StudentT("x", nu=4, mu=pm.Normal("z", class_mean()), sigma=0.02, observed=x)

    def density(z):
        return stats.norm.logpdf(z, MU) + stats.t.logpdf(x[:, None], 4, z, 0.02)

    return model, on_grid(density, -7, 8)


def a_bounded_latent():
    x = np.array([0, 120, 499, 500])
    with pm.Model() as model:
        pm.Binomial("x", 500, pm.Beta("z", class_mean(), 2), observed=x)
    return model, HALF + stats.betabinom.logpmf(x[:, None], 500, MU, 2)


def a_skewed_latent():
    x = np.array([0, 1, 9, 300])
    with pm.Model() as model:
        pm.Poisson("x", 5 * pm.Gamma("z", 2 * class_mean(), 1), observed=x)
    return model, HALF + stats.nbinom.logpmf(x[:, None], 2 * MU, 1 / 6)


def a_frailty_behind_censored_times():
    times = np.array([0.05, 0.6, 1, 1])
    with pm.Model() as model:
        lifetime = pm.Weibull.dist(1.5, pm.math.exp(-pm.Normal("z", class_mean())))
        pm.Censored("x", lifetime, None, 1, observed=times)

    def density(z):
        own, t = stats.weibull_min(1.5, scale=np.exp(-z)), times[:, None]
        return stats.norm.logpdf(z, MU) + np.where(t < 1, own.logpdf(t), own.logsf(t))

    return model, on_grid(density, -8, 8)


def two_modes():
    x = np.array([0.01, 0.5, 2.0, 6.0])
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("z", class_mean()) ** 2, 0.1, observed=x)

    def density(z):
        return stats.norm.logpdf(z, MU) + stats.norm.logpdf(x[:, None], z**2, 0.1)

    return model, on_grid(density, -6, 6)


def an_unbounded_count():
    x = np.array([0, 3, 40, 75])
    with pm.Model() as model:
        pm.Binomial("x", pm.Poisson("z", 200 * class_mean()), 0.3, observed=x)
    return model, HALF + stats.poisson.logpmf(x[:, None], 60 * MU)


@pytest.mark.parametrize(
    "case",
    [
        large_counts,
        a_sharp_likelihood_with_heavy_tails,
        a_bounded_latent,
        a_skewed_latent,
        a_frailty_behind_censored_times,
        two_modes,
        an_unbounded_count,
    ],
)
def test_one_latent(case):
    model, joint = case()
    assert_matches(model, {"mu": MU}, joint, Y, 1e-3)


def logistic_visits(rng):
    """A random intercept and slope behind binary visits."""
    patient, time = np.repeat(range(4), [1, 3, 8, 5]), rng.uniform(-1, 1, 17)
    x = rng.integers(2, size=17)
    with pm.Model() as model:
        u, v = pm.Normal("u", class_mean()), pm.Normal("v", shape=4)
        pm.Bernoulli("x", logit_p=u[patient] + v[patient] * time, observed=x)
    u, v = (z.reshape(-1, 1) for z in np.meshgrid(*2 * [np.linspace(-8, 8, 161)]))
    cells = np.log(expit((2 * x - 1) * (u + v * time))) @ np.eye(4)[patient]
    prior = stats.norm.logpdf(u, MU) + stats.norm.logpdf(v) + np.log(0.01)
    return model, HALF + logsumexp(cells[..., None] + prior[:, None], axis=0)


def test_two_effects_behind_long_binary_data(rng):
    model, joint = logistic_visits(rng)
    assert "adaptive" in str(dp.explain(assert_matches(model, {"mu": MU}, joint, Y, 1e-4)))


def test_one_node_is_laplaces_method_and_its_error_is_reported(rng):
    model, joint = logistic_visits(rng)
    with pytest.warns(dp.IntegrationWarning, match="Raise the order"):
        coarse = dp.discriminative(model, "c", order=1, generative_weight=1)
    assert "Laplace" in str(dp.explain(coarse))
    with pytest.warns(dp.IntegrationWarning, match="for these rows"):
        found = dp.predict_proba(coarse, {"mu": MU})
    error = np.abs(found.values - softmax(joint, axis=1)).max()
    measured = dp.integration_error(coarse, {"mu": MU})
    assert not measured.ok
    assert error < 0.02
    assert measured.probability == pytest.approx(error, rel=0.3)
