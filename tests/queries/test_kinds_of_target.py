"""Bounds on both sides do not make a target a list of classes."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.special import logsumexp
from support.checks import repeated

import pymc_discpost as dp


def test_a_continuous_score_with_a_floor_and_a_ceiling_that_is_recorded_in_whole_numbers():
    scores = np.array([0.0, 2.0, 3.0, 5.0])
    x = np.array([0.3, 1.1, 3.4, 4.2])
    with pm.Model() as model:
        score = pm.Censored("score", pm.Normal.dist(pm.Normal("mu"), 2), 0, 5, observed=scores)
        pm.Normal("x", score, 0.4, observed=x)
    prior = stats.norm(2.5, 2)
    ends = prior.cdf(0) * stats.norm.pdf(x, 0, 0.4) + prior.sf(5) * stats.norm.pdf(x, 5, 0.4)
    inside = [quad(lambda t, v=v: prior.pdf(t) * stats.norm.pdf(v, t, 0.4), 0, 5)[0] for v in x]
    at_score = np.array([prior.cdf(0), prior.pdf(2), prior.pdf(3), prior.sf(5)])
    expected = np.log(at_score * stats.norm.pdf(x, scores, 0.4) / (ends + inside))
    found = dp.log_predictive(model, {"mu": 2.5}, {"x": x}, scores, target="score")
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_count_with_more_values_than_there_can_be_classes():
    counts = np.array([5950, 6100])
    x = np.array([59.0, 61.5])
    with pm.Model() as model:
        k = pm.Binomial("k", 20_000, pm.Beta("p", 1, 1), observed=counts)
        pm.Normal("x", k / 100, 0.5, observed=x)
    values = np.arange(20_001)[:, None]
    joint = stats.binom.logpmf(values, 20_000, 0.3) + stats.norm.logpdf(x, values / 100, 0.5)
    expected = joint[counts, [0, 1]] - logsumexp(joint, axis=0)
    found = dp.log_predictive(model, {"p": 0.3}, {"x": x}, counts, target="k")
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("upper", [np.inf, 6.0])
def test_a_count_stays_a_count_when_it_is_censored_at_floats(upper):
    counts = np.array([1, 2, 4])
    x = np.array([0.7, 2.4, 3.6])
    with pm.Model() as model:
        k = pm.Censored("k", pm.Poisson.dist(pm.Gamma("mu", 2, 1)), 1.0, upper, observed=counts)
        pm.Normal("x", k, 0.3, observed=x)
    masses = np.bincount(
        np.clip(np.arange(60), 1, upper).astype(int), stats.poisson.pmf(range(60), 2)
    )
    joint = masses[:, None] * stats.norm.pdf(x, np.arange(len(masses))[:, None], 0.3)
    found = dp.log_predictive(model, {"mu": 2.0}, {"x": x}, counts, target="k")
    np.testing.assert_allclose(np.exp(found), joint[counts, range(3)] / joint.sum(axis=0))


def test_the_gaps_of_a_truncated_count_are_whole_numbers():
    with pm.Model() as model:
        c = pm.Bernoulli("c", pm.Beta("p", 1, 1), observed=[0, 1, 1])
        counts = pm.Geometric.dist(0.3 + 0.2 * c)
        pm.Truncated("x", counts, 2, 4, observed=np.ma.masked_equal([2, 0, 3], 0))
    filled = dp.impute(model, repeated({"p": 0.5}, 200), target="c", random_seed=0)["x"]
    assert set(np.unique(filled)) == {2, 3, 4}
