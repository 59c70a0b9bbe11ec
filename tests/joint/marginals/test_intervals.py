"""Latents with atoms, bounds and several parts, against SciPy's quadrature."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import Interval, log, ordered
from scipy import stats
from scipy.integrate import quad
from support.checks import PYTHON, assert_matches

import pymc_discpost as dp

Y = np.array([0, 1, 1, 0])
X = np.array([0.05, 1.7, 0.6, -0.3])
MU = np.array([0.7, 1.6])
NOISE = 0.4


def model_with(latent):
    with pm.Model() as model:
        mu = pm.HalfNormal("mu", shape=2)[pm.Bernoulli("c", 0.5, observed=Y)]
        pm.Normal("x", latent(mu), NOISE, observed=X)
    return model


def seen(x, z):
    return stats.norm.pdf(x, z, NOISE)


def over(x, distribution, lower, upper):
    return quad(lambda z: distribution.pdf(z) * seen(x, z), lower, upper)[0]


def censored(x, distribution, lower, upper):
    atoms = distribution.cdf(lower) * seen(x, lower) + distribution.sf(upper) * seen(x, upper)
    return atoms + over(x, distribution, lower, upper)


LATENTS = {
    "hurdle": (
        lambda mu: pm.HurdleGamma("z", psi=mu / 2, alpha=mu, beta=1),
        lambda x, mu: (1 - mu / 2) * seen(x, 0) + mu / 2 * over(x, stats.gamma(mu), 0, 9),
    ),
    "censored without an inverse CDF": (
        lambda mu: pm.Censored("z", pm.ExGaussian.dist(mu, sigma=1, nu=0.5), 0.2, 1.5),
        lambda x, mu: censored(x, stats.exponnorm(0.5, mu), 0.2, 1.5),
    ),
    "angle": (
        lambda mu: pm.VonMises("z", 2 * mu - 0.3, 0.8),
        lambda x, mu: over(x, stats.vonmises(0.8, 2 * mu - 0.3), -np.pi, np.pi),
    ),
    "spike and slab": (
        lambda mu: pm.Mixture("z", [0.3, 0.7], [pm.DiracDelta.dist(0.0), pm.Normal.dist(mu)]),
        lambda x, mu: 0.3 * seen(x, 0) + 0.7 * over(x, stats.norm(mu), -9, 9),
    ),
    "a narrow component": (
        lambda mu: pm.NormalMixture("z", [0.4, 0.6], pt.stack([mu, -mu], 1), [1e-4, 2]),
        lambda x, mu: 0.4 * seen(x, mu) + 0.6 * over(x, stats.norm(-mu, 2), -9, 9),
    ),
    "truncated above only": (
        lambda mu: pm.Truncated("z", pm.Exponential.dist(mu), upper=2, shape=4),
        lambda x, mu: over(x, stats.truncexpon(2 * mu, scale=1 / mu), 0, 2),
    ),
}


def check(name, mode=PYTHON):
    latent, density = LATENTS[name]
    joint = np.log([[0.5 * density(x, mu) for mu in MU] for x in X])
    assert_matches(model_with(latent), {"mu": MU}, joint, Y, 1e-3, mode)


@pytest.mark.parametrize("name", LATENTS)
@pytest.mark.filterwarnings("ignore:No safe default transform")
def test_against_quadrature(name):
    check(name)


@pytest.mark.slow
def test_a_hurdle_compiles():
    check("hurdle", None)


def test_the_mass_between_an_unread_latents_bounds_is_evidence():
    lower = np.array([0.0, -np.inf, 1.0, -np.inf])
    upper = np.array([np.inf, 0.5, 3.0, np.inf])

    def latent(mu):
        pm.Normal(
            "z", mu, transform=Interval(bounds_fn=lambda *_: (lower, upper)), initval=[1, 0, 2, 0]
        )
        return mu

    mass = stats.norm.cdf(upper[:, None], MU) - stats.norm.cdf(lower[:, None], MU)
    joint = np.log(0.5 * mass * seen(X[:, None], MU))
    assert_matches(model_with(latent), {"mu": MU}, joint, Y, 1e-4)


def test_an_unread_latent_with_an_ordering_is_refused():
    def latent(mu):
        pm.Normal("z", mu[:, None] * [0, 1], transform=ordered)
        return mu

    with pytest.raises(dp.ModelError, match="changes its support"):
        dp.discriminative(model_with(latent), "c")


def test_a_transform_that_cuts_nothing_off_leaves_an_unread_latent_out():
    model = model_with(lambda mu: (pm.Exponential("z", mu, default_transform=log), mu)[1])
    assert "z" not in dp.integration_error(model, {"mu": MU}, target="c").orders


def test_a_density_that_holds_half_the_mass_draws_a_warning():
    def half(value, mu):
        return pm.logp(pm.Logistic.dist(mu), value) + np.log(0.5)

    model = model_with(lambda mu: pm.CustomDist("z", mu, logp=half))
    with pytest.warns(dp.IntegrationWarning, match='"z" hold a prior mass of 0.5 '):
        dp.discriminative(model, "c")
