"""Gaps in vectors."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax
from support.checks import assert_gradient, assert_matches, with_gaps
from support.zoo import CHOL, COV, LPI, MU, PI, X, Y

import pymc_discpost as dp

rng = np.random.default_rng(0)
GAPPY = with_gaps(X, 0.3, rng)
GAPPY[3] = np.nan


def label():
    return pm.Categorical("c", PI, observed=Y)


def margins(distribution, covariances, mu=MU):
    return np.array(
        [
            [
                distribution(m[seen], s[seen][:, seen]).logpdf(row[seen]) if seen.any() else 0.0
                for m, s in zip(mu, covariances, strict=True)
            ]
            for row, seen in zip(GAPPY, ~np.isnan(GAPPY), strict=True)
        ]
    )


@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("is_student", [True, False])
def test_exact_sub_matrices(is_student, is_shared):
    def build(x):
        with pm.Model() as model:
            c, mu, factor = label(), pm.Normal("mu", shape=(3, 4)), pm.Normal("l", shape=(3, 4, 4))
            cov = (factor @ factor.mT)[0 if is_shared else c]
            if is_student:
                pm.MvStudentT("x", nu=4, mu=mu[c], scale=cov, observed=x)
            else:
                pm.MvNormal("x", mu[c], cov, observed=x)
        return model

    oracle = (
        (lambda m, s: stats.multivariate_t(m, s, 4)) if is_student else stats.multivariate_normal
    )
    joint = LPI + margins(oracle, COV[[0, 0, 0]] if is_shared else COV)
    point = {"mu": MU, "l": CHOL}
    assert_matches(build(GAPPY), point, joint, Y)
    assert_gradient(dp.discriminative(build(GAPPY), "c"), point)
    later = dp.predict_proba(build(X), point, {"x": GAPPY}, target="c")
    np.testing.assert_allclose(later, softmax(joint, axis=1))


def test_a_mixture_of_mvnormals():
    with pm.Model() as model:
        mean = pm.Normal("mu", shape=(3, 4))[label()]
        components = [pm.MvNormal.dist(mean, COV[0]), pm.MvNormal.dist(-mean, COV[1])]
        pm.Mixture("x", [0.3, 0.7], components, observed=X)
    first, second = (
        margins(stats.multivariate_normal, COV[[i] * 3], m) for i, m in enumerate([MU, -MU])
    )
    expected = softmax(LPI + np.logaddexp(np.log(0.3) + first, np.log(0.7) + second), axis=1)
    np.testing.assert_allclose(
        dp.predict_proba(model, {"mu": MU}, {"x": GAPPY}, target="c"), expected
    )


@pytest.mark.parametrize(
    ("feature", "complete", "oracle"),
    [
        (
            lambda a, x: pm.Dirichlet("x", a, observed=x),
            [0.1, 0.2, 0.3, 0.4],
            stats.dirichlet.logpdf,
        ),
        (
            lambda a, x: pm.Multinomial("x", 10, a / a.sum(axis=1, keepdims=True), observed=x),
            [1, 2, 3, 4],
            lambda x, a: stats.multinomial.logpmf(x, 10, a / a.sum()),
        ),
        (
            lambda a, x: pm.DirichletMultinomial("x", 10, a, observed=x),
            [1, 2, 3, 4],
            lambda x, a: stats.dirichlet_multinomial.logpmf(x, a, 10),
        ),
    ],
)
def test_the_missing_parts_of_a_whole_are_lumped(feature, complete, oracle):
    a = np.exp(MU)
    with pm.Model() as model:
        feature(pm.HalfNormal("a", shape=(3, 4))[label()], np.tile(complete, (7, 1)))
    row = [complete[0], np.nan, complete[2], np.nan]
    lumping = np.array([[1, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 1]])
    expected = softmax(LPI + [oracle(complete @ lumping, own @ lumping) for own in a])
    np.testing.assert_allclose(
        dp.predict_proba(model, {"a": a}, {"x": [row]}, target="c")[0], expected
    )


def test_a_long_vector_without_a_margin_may_be_missing_whole_but_not_in_part():
    x = np.tile(X, 4)
    with pm.Model() as model:
        scale = pm.HalfNormal("s", shape=3)[label()]
        step = pm.Laplace.dist(0, scale)
        pm.RandomWalk("x", innovation_dist=step, init_dist=pm.Normal.dist(), observed=x)
    point = {"s": [0.5, 1, 2]}
    result = dp.predict_proba(model, point, {"x": [x[0], [np.nan] * 16]}, target="c")
    steps = stats.laplace.logpdf(np.diff(x[0])[:, None], 0, point["s"]).sum(axis=0)
    np.testing.assert_allclose(result, [softmax(LPI + steps), PI])
    with pytest.raises(dp.ModelError, match="gaps in part of a row"):
        dp.predict_proba(model, point, {"x": np.tile(GAPPY, 4)}, target="c")


def test_gaps_in_a_mixture_of_random_walks():
    x = np.array([[0.2, np.nan, 1.4], [np.nan, -0.5, np.nan], [0.1, 0.6, 0.3]])
    drifts = np.array([0.5, -0.4])
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        start = pm.Normal.dist(pm.Normal("b") * c, 1)
        walks = [pm.GaussianRandomWalk.dist(d, 0.7, init_dist=start, steps=2) for d in drifts]
        data = pm.Data("data", np.nan_to_num(x))
        data.set_value(x)
        pm.Mixture("x", [0.3, 0.7], walks, observed=data)
    steps = np.arange(3)
    covariance = 1 + 0.49 * np.minimum.outer(steps, steps)

    def density(row, k, drift):
        seen = ~np.isnan(row)
        mean = 0.8 * k + drift * steps
        return stats.multivariate_normal.pdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)])

    masses = np.array([[[density(row, k, d) for d in drifts] for k in (0, 1)] for row in x])
    assert_matches(model, {"b": 0.8}, np.log(masses @ [0.3, 0.7] / 2), [0, 1, 1])
