"""Discrete latents: chains, plates and the budget."""

from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from support.checks import assert_matches, with_gaps

import pymc_discpost as dp

rng = np.random.default_rng(0)
N = 6
Y, X = np.arange(N) % 2, rng.normal(size=(N, 50))
HALF = np.log(0.5)


def label():
    return pm.Bernoulli("c", 0.5, observed=Y)


def test_a_chain_of_twenty_steps():
    transitions = rng.dirichlet(np.ones(3), (2, 3))
    with pm.Model() as model:
        c, p, z = label(), pm.Dirichlet("p", np.ones((2, 3, 3))), None
        for t in range(20):
            z = pm.Categorical(f"z{t}", np.ones(3) / 3 if z is None else p[c, z], shape=N)
            pm.Normal(f"x{t}", z, 1, observed=X[:, t])
    emissions = stats.norm.pdf(X[:, :20, None, None], np.arange(3))
    forward = emissions[:, 0] / 3 * np.ones((2, 1))
    for t in range(1, 20):
        forward = np.einsum("nki,kij->nkj", forward, transitions) * emissions[:, t]
    predicted = dp.predict_proba(dp.discriminative(model, "c"), {"p": transitions})
    np.testing.assert_allclose(predicted, softmax(np.log(forward.sum(axis=-1)), axis=1))


@pytest.mark.parametrize("by_column", [False, True])
def test_an_indicator_for_each_cell(by_column):
    x, mu = with_gaps(X[:, : 25 if by_column else 50], 0.2, rng), np.array([-0.3, 0.4])
    with pm.Model() as model:
        mean, z = pm.Normal("mu", shape=2)[label()], pm.Bernoulli("z", 0.2, shape=x.shape)
        if by_column:
            for j in range(x.shape[1]):
                pm.Normal(f"x{j}", mean, 1 + 3 * z[:, j], observed=x[:, j])
        else:
            pm.Normal("x", mean[:, None], 1 + 3 * z, observed=x)
    cells = sum(w * stats.norm.pdf(x[..., None], mu, sd) for w, sd in [(0.8, 1), (0.2, 4)])
    predicted = dp.predict_proba(model, {"mu": mu}, target="c")
    np.testing.assert_allclose(predicted, softmax(np.nansum(np.log(cells), axis=1), axis=1))


def test_cells_nested_in_a_latent_of_the_row():
    x, p = X[:, :4], np.array([[0.2, 0.7], [0.5, 0.9]])
    with pm.Model() as model:
        chance = pm.Beta("p", 1, 1, shape=(2, 2))[label(), pm.Bernoulli("u", 0.3, shape=N)]
        pm.Normal("x", pm.Bernoulli("z", chance[:, None], shape=(N, 4)), 1, observed=x)
    off, on = (stats.norm.pdf(x[..., None, None], mean) for mean in (0, 1))
    joint = HALF + np.log(((1 - p) * off + p * on).prod(axis=1) @ [0.7, 0.3])
    assert_matches(model, {"p": p}, joint, Y)


def test_cells_that_act_together():
    w, states = rng.normal(size=(2, 3)), np.array(list(product([0, 1], repeat=3)))
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3, shape=(N, 3))
        pm.Normal("x", (z * pm.Normal("w", shape=(2, 3))[label()]).sum(axis=1), observed=X[:, 0])
    prior = stats.bernoulli.logpmf(states, 0.3).sum(axis=1)
    joint = HALF + logsumexp(prior + stats.norm.logpdf(X[:, :1, None], w @ states.T), axis=-1)
    assert_matches(model, {"w": w}, joint, Y)


def test_plates_that_cross():
    x = X[:, :6].reshape(N, 2, 3)
    with pm.Model() as model:
        u, v = pm.Bernoulli("u", 0.5, shape=(N, 2, 1)), pm.Bernoulli("v", 0.5, shape=(N, 1, 3))
        pm.Normal("x", pm.Normal("mu", shape=2)[label()][:, None, None] + u * v, observed=x)
    means = [
        np.outer(s[:2], s[2:]) + np.array([0, -1])[:, None, None] for s in product([0, 1], repeat=5)
    ]
    terms = [stats.norm.logpdf(x[:, None], mean).sum(axis=(2, 3)) for mean in means]
    assert_matches(model, {"mu": [0, -1]}, 6 * HALF + logsumexp(terms, axis=0), Y)


@pytest.mark.parametrize(
    ("latent", "pmf"),
    [
        (lambda: pm.Binomial("z", 4, 0.3, shape=N), stats.binom(4, 0.3).pmf),
        (lambda: pm.BetaBinomial("z", n=3, alpha=2, beta=1, shape=N), stats.betabinom(3, 2, 1).pmf),
        (lambda: pm.DiscreteUniform("z", -1, 2, shape=N), stats.randint(-1, 3).pmf),
        (
            lambda: pm.Truncated("z", pm.Poisson.dist(2), upper=4, shape=N),
            lambda z: stats.poisson.pmf(z, 2) * (z <= 4) / stats.poisson.cdf(4, 2),
        ),
    ],
)
def test_any_finite_support(latent, pmf):
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("b", shape=2)[label()] * latent(), observed=X[:, 0])
    z, b = np.arange(-2, 7), np.array([[0.5], [-0.2]])
    joint = HALF + np.log(stats.norm.pdf(X[:, :1, None], b * z) @ pmf(z))
    assert_matches(model, {"b": b[:, 0]}, joint, Y)


def test_gaps_in_many_parents_cost_only_those_of_one_row():
    x, w = (X[:, :30] > 0).astype(float), rng.normal(size=30)
    x[np.arange(30) % N, np.arange(30)] = np.nan
    with pm.Model() as model:
        features = pm.Bernoulli("x", 0.4, observed=x)
        pm.Bernoulli("c", logit_p=features @ pm.Normal("w", shape=30), observed=Y)
    joint = np.zeros((N, 2))
    for i, state in product(range(N), product([0, 1], repeat=5)):
        row = x[i].copy()
        row[np.isnan(row)] = state
        joint[i] += stats.bernoulli.pmf(row, 0.4).prod() * softmax([0, row @ w])
    assert_matches(model, {"w": w}, np.log(joint), Y)


def test_past_the_budget_the_size_is_given():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=(N, 30))
        pm.Normal("x", pm.Normal("mu", shape=2)[label()] + z.sum(axis=1), observed=X[:, 0])
    with pytest.raises(dp.ModelError, match=r"2,147,483,648 joint states.*1,000,000"):
        dp.discriminative(model, "c")


def test_a_latent_that_nothing_reads_is_dropped():
    with pm.Model() as model:
        mean = pm.Normal("mu", shape=2)[label()]
        pm.Normal("x", mean, observed=X[:, 0])
        pm.Poisson("replicate", pm.math.exp(mean))
    assert_matches(model, {"mu": [0, 1]}, HALF + stats.norm.logpdf(X[:, :1], [0, 1]), Y)


@pytest.mark.parametrize("rows", [slice(None), slice(1)])
def test_a_support_that_depends_on_the_class(rows):
    with pm.Model() as model:
        c = label()
        z = pm.Binomial("z", 2 + 5 * c, pm.Beta("p", 1, 1))
        pm.Normal("x", z, 3, observed=X[:, 0])
    x = X[rows, 0]
    counts = np.arange(8)
    joint = stats.binom.pmf(counts, [[2], [7]], 0.6) * stats.norm.pdf(x[:, None, None], counts, 3)
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    found = dp.predict_proba(model, {"p": 0.6}, {"x": x}, target="c")
    np.testing.assert_allclose(found, joint.sum(axis=2))
    found = dp.infer(model, {"p": 0.6}, "z", {"x": x}, target="c")
    np.testing.assert_allclose(found, joint.sum(axis=1))


@pytest.mark.parametrize(
    ("total", "oracle"),
    [
        (lambda **given: pm.Poisson("n", 4, **given), stats.poisson(4)),
        (lambda **given: pm.Binomial("n", 12, 0.3, **given), stats.binom(12, 0.3)),
    ],
)
def test_a_support_that_depends_on_a_gap(total, oracle):
    with pm.Model() as model:
        z = pm.Binomial("z", total(observed=Y + 1), pm.Beta("p", 1, 1, shape=2)[label()])
        pm.Normal("x", z, 1, observed=X[:, 0])
    counts = np.arange(40)
    thinned = stats.binom.pmf(counts[:, None], counts, [[[0.3]], [[0.8]]]) @ oracle.pmf(counts)
    masses = thinned @ stats.norm.pdf(5, counts)
    found = dp.predict_proba(model, {"p": [0.3, 0.8]}, {"n": [np.nan], "x": [5]}, target="c")
    np.testing.assert_allclose(found[0], masses / masses.sum(), atol=1e-6)


def test_classes_that_depend_on_an_unbounded_gap_are_refused():
    with pm.Model() as model:
        pm.Binomial("k", pm.Poisson("n", 4, observed=Y + 2), pm.Beta("p", 1, 1), observed=Y)
    found = dp.predict_proba(model, {"p": 0.3}, {"n": [5]}, target="k")
    np.testing.assert_allclose(found[0], stats.binom.pmf(range(6), 5, 0.3))
    with pytest.raises(dp.DataError, match="depend on a variable that has gaps"):
        dp.predict_proba(model, {"p": 0.3}, {"n": [5, np.nan]}, target="k")
