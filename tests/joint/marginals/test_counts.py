"""Count latents of which a small fraction is seen. Thinning gives the margin in closed form."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import softmax

import pymc_discpost as dp

Y = np.array([0, 1, 1, 0])
X = np.array([0, 1, 4, 2])
P = np.array([0.15, 0.7])
FRACTION = 0.002


def negative_binomial(x, mean, alpha):
    return stats.nbinom.pmf(x, alpha, alpha / (alpha + mean))


def thinned(x, masses):
    return stats.binom.pmf(x, np.arange(len(masses)), FRACTION) @ masses


K = np.arange(4000)
LATENTS = {
    "a spike at zero, far from a narrow peak": (
        lambda p: pm.ZeroInflatedPoisson("n", p, 900),
        lambda x, p: (1 - p) * (x == 0) + p * stats.poisson.pmf(x, 900 * FRACTION),
    ),
    "a pole at zero and a long tail": (
        lambda p: pm.NegativeBinomial("n", mu=2000, alpha=p),
        lambda x, p: negative_binomial(x, 2000 * FRACTION, p),
    ),
    "a hurdle": (
        lambda p: pm.HurdlePoisson("n", p, 700),
        lambda x, p: (1 - p) * (x == 0) + p * stats.poisson.pmf(x, 700 * FRACTION),
    ),
    "a shape, which is no bound": (
        lambda p: pm.Truncated("n", pm.Binomial.dist(25, p), lower=2, shape=4),
        lambda x, p: thinned(x, stats.binom.pmf(K, 25, p) * (K >= 2) / stats.binom.sf(1, 25, p)),
    ),
    "bounds that follow the class": (
        lambda p: pm.DiscreteUniform("n", pt.floor(40 * p + 0.5), 60),
        lambda x, p: thinned(x, stats.randint.pmf(K, round(40 * p), 61)),
    ),
}


@pytest.mark.filterwarnings("error::pymc_discpost.IntegrationWarning")
@pytest.mark.parametrize("name", LATENTS)
def test_against_the_closed_form(name):
    latent, margin = LATENTS[name]
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, shape=2)[pm.Bernoulli("c", 0.5, observed=Y)]
        pm.Binomial("x", latent(p), FRACTION, observed=X)
    expected = softmax(np.log([[margin(x, p) for p in P] for x in X]), axis=1)
    found = dp.predict_proba(model, {"p": P}, target="c", order=128)
    np.testing.assert_allclose(found, expected, atol=2e-4)
