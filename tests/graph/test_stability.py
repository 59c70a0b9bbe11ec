"""Values and gradients at the extremes."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from scipy import stats
from scipy.special import softmax
from support.checks import assert_matches, conditional, likelihood

import pymc_discpost as dp

Y = np.arange(8) % 2
NOISE = np.random.default_rng(0).normal(size=8)
REWRITING = Mode(linker="py", optimizer="fast_run")
LOCATIONS = {
    "Normal": (lambda m, x: pm.Normal("x", m, 1, observed=x), stats.norm),
    "Laplace": (lambda m, x: pm.Laplace("x", m, 1, observed=x), stats.laplace),
    "Logistic": (lambda m, x: pm.Logistic("x", m, 1, observed=x), stats.logistic),
    "Gumbel": (lambda m, x: pm.Gumbel("x", m, 1, observed=x), stats.gumbel_r),
}


def check(feature, point, cells, tolerance=1e-7):
    with pm.Model() as model:
        feature(pm.Normal("mu", shape=np.shape(point))[pm.Bernoulli("c", 0.5, observed=Y)])
    assert_matches(model, {"mu": point}, np.log(0.5) + cells, Y, tolerance, REWRITING)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", LOCATIONS)
def test_a_class_a_thousand_deviations_away(name):
    (feature, oracle), mu = LOCATIONS[name], np.array([0.0, 1000.0])
    x = mu[Y] + NOISE
    check(lambda m: feature(m, x), mu, oracle.logpdf(x[:, None], mu))


@pytest.mark.parametrize("mu", [[1e7, 1e7 + 1], [0, 1e7]])
def test_features_near_ten_million(mu):
    mu = np.array(mu, float)
    x = mu[Y] + NOISE
    check(lambda m: pm.Normal("x", m, 1, observed=x), mu, stats.norm.logpdf(x[:, None], mu))


def test_ten_thousand_features(rng):
    mu, x = 0.01 * rng.normal(size=(2, 10_000)), rng.normal(size=(8, 10_000))
    x[x > 2] = np.nan
    cells = np.nansum(stats.norm.logpdf(x[:, None], mu), axis=-1)
    check(lambda m: pm.Normal("x", m, 1, observed=x), mu, cells, 1e-6)


@pytest.mark.parametrize("covariate", [False, True])
@pytest.mark.parametrize("distribution", [pm.Bernoulli, pm.Poisson, pm.Categorical])
def test_structural_zeros(distribution, covariate):
    x, p = Y * (NOISE > 0), np.array([0.0, 0.4])
    with pm.Model() as model:
        chance = (pm.Beta("p", 1, 1) * np.array([0, 1]))[pm.Bernoulli("c", 0.5, observed=Y)]
        chance = chance * pm.Data("w", np.ones(8)) if covariate else chance
        shares = pt.stack([1 - chance, chance], axis=-1)
        distribution("x", shares if distribution is pm.Categorical else chance, observed=x)
    oracle = stats.poisson if distribution is pm.Poisson else stats.bernoulli
    assert_matches(model, {"p": 0.4}, np.log(0.5) + oracle.logpmf(x[:, None], p), Y)


def test_a_support_that_depends_on_the_class():
    x, upper = np.abs(NOISE) / 3 + Y, np.array([1.0, 3.0])
    cells = stats.uniform.logpdf(x[:, None], 0, upper)
    check(lambda m: pm.Uniform("x", 0, pt.exp(m), observed=x), np.log(upper), cells)


@pytest.mark.parametrize("w", [np.ones(8), np.linspace(0.1, 1.2, 8)])
def test_a_check_that_fails_under_another_class_never_gives_a_positive_logp(w):
    labels, slope = np.zeros(8, int), np.array([1.0, -1.0])
    with pm.Model() as model:
        sigma = 0.5 + pm.Normal("b", shape=2)[pm.Bernoulli("c", 0.5, observed=labels)] * w
        pm.Normal("x", 0, sigma, observed=NOISE)
    joint = np.nan_to_num(
        stats.norm.logpdf(NOISE[:, None], 0, 0.5 + slope * w[:, None]), nan=-np.inf
    )
    rewritten = dp.discriminative(model, "c")
    assert likelihood(rewritten, {"b": slope}) == pytest.approx(conditional(joint, labels))
    np.testing.assert_allclose(dp.predict_proba(rewritten, {"b": slope}), softmax(joint, axis=1))
    assert likelihood(rewritten, {"b": -slope}) == -np.inf
