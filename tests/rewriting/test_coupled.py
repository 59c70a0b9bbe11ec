"""The coupled prior of section 6."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp
from support import grid
from support.checks import conditional

import pymc_discpost as dp
from pymc_discpost.fitting.nuts import Nuts


@pytest.mark.parametrize("scale", [0.05, 3.0])
def test_the_density_is_the_prior_the_tie_the_conditional_and_the_margin(scale):
    y = np.where(np.arange(24) < 8, grid.Y, -1)
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma", shape=2)
        c = pm.Bernoulli("c", np.float64(0.5), observed=np.ma.masked_equal(y, -1))
        pm.Normal("x", 0, sigma[c], observed=grid.X)
    tied = dp.coupled(model, "c", scale=scale)
    [copy] = tied.replace_rvs_by_values([tied["sigma_margin"]])
    evaluate = tied.compile_fn([tied.logp(), copy], inputs=tied.value_vars)
    offsets = []
    for free, tie in np.random.default_rng(0).normal(0, 0.5, (3, 2, 2)):
        logp, other = evaluate({"sigma_log__": free, "sigma_tie": tie})
        joint, other_joint = (
            np.log(0.5) + stats.norm.logpdf(grid.X[:, None], 0, s) for s in (np.exp(free), other)
        )
        prior = (
            stats.halfnorm.logpdf(np.exp(free))
            + free
            + stats.norm.logpdf(np.log(other), free, scale)
        )
        offsets.append(
            logp - prior.sum() - conditional(joint, y) - logsumexp(other_joint, axis=1).sum()
        )
    # The change of variables from θ′ to the free variable is linear, so it adds a constant.
    np.testing.assert_allclose(offsets, 2 * np.log(min(scale, 1)), atol=1e-9)


def test_a_discrete_parameter_or_a_bad_scale_is_refused():
    with pm.Model() as model:
        pm.Normal(
            "x", pm.Bernoulli("on", 0.5) * pm.Bernoulli("c", 0.5, observed=grid.Y), observed=grid.X
        )
    with pytest.raises(dp.ModelError, match='"on" is discrete'):
        dp.coupled(model, "c", scale=1)
    with pytest.raises(dp.ModelError, match="positive, finite"):
        dp.coupled(grid.model(), "c", scale=0)


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "weight"), [(1e-3, 1.0), (100.0, 0.0)])
def test_the_limits_are_the_two_posteriors(scale, weight):
    draws = Nuts(2000, chains=2)(dp.coupled(grid.model(), "c", scale=scale), 0).posterior["mu"]
    gap, mass = np.diff(draws).ravel(), grid.posterior(weight)
    mean = mass @ np.diff(grid.GRID).ravel()
    assert gap.mean() == pytest.approx(mean, abs=0.05)
    assert gap.std() == pytest.approx(
        np.sqrt(mass @ (np.diff(grid.GRID).ravel() - mean) ** 2), rel=0.1
    )
