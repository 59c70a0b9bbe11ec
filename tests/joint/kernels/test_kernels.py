"""Each kernel equals the general path, in value and in gradient."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy.sparse
from support.checks import likelihood, with_gaps

import pymc_discpost as dp
from pymc_discpost.joint.kernels import KERNELS

FEATURES = {
    "Normal": (
        lambda a, b, x: pm.Normal("x", a, pt.exp(b), observed=x),
        lambda r, s: r.normal(50, size=s),
    ),
    "pooled Normal": (
        lambda a, b, x: pm.Normal("x", a, 2.1, observed=x),
        lambda r, s: r.normal(size=s),
    ),
    "MvNormal": (
        lambda a, b, x: pm.MvNormal(
            "x", a, b[..., None] * b[:, None] + np.eye(x.shape[1]), observed=x
        ),
        lambda r, s: r.normal(size=s),
    ),
    "Bernoulli": (
        lambda a, b, x: pm.Bernoulli("x", logit_p=a, observed=x),
        lambda r, s: r.integers(2, size=s),
    ),
    "Categorical": (
        lambda a, b, x: pm.Categorical("x", logit_p=pt.stack([a, b, a * b], axis=-1), observed=x),
        lambda r, s: r.integers(3, size=s),
    ),
    "Poisson": (
        lambda a, b, x: pm.Poisson("x", pt.exp(a), observed=x),
        lambda r, s: r.poisson(2, s),
    ),
    "Multinomial": (
        lambda a, b, x: pm.Multinomial(
            "x", x.sum(axis=1), pt.special.softmax(a, axis=-1), observed=x
        ),
        lambda r, s: r.poisson(2, s),
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", FEATURES)
def test_a_kernel_equals_the_general_path(name, seed, monkeypatch):
    rng, (feature, draw) = np.random.default_rng(seed), FEATURES[name]
    n, width, classes = rng.integers(3, 9), rng.integers(2, 5), rng.integers(2, 5)
    x, shape = draw(rng, (n, width)), (classes, 2, width)
    x = with_gaps(x, 0.3, rng) if seed and not name.startswith(("Mv", "Multi")) else x
    point = {"a": rng.normal(size=shape), "b": rng.normal(size=shape)}
    with pm.Model() as model:
        c = pm.DiscreteUniform("c", 0, classes - 1, observed=rng.integers(classes, size=n))
        z = pm.Bernoulli("z", 0.3, shape=(n,)) if seed == 2 else 0
        feature(pm.Normal("a", shape=shape)[c, z], pm.Normal("b", shape=shape)[c, z], x)

    def evaluate(path):
        rewritten = dp.discriminative(model, "c", generative_weight=0.5)
        assert path in str(dp.explain(rewritten))
        return likelihood(rewritten, point, gradient=True)

    value, gradient = evaluate("matrix product")
    for kind in list(KERNELS):
        monkeypatch.delitem(KERNELS, kind)
    expected_value, expected_gradient = evaluate("general path")
    assert value == pytest.approx(expected_value, rel=1e-10)
    for parameter, part in gradient.items():
        np.testing.assert_allclose(part, expected_gradient[parameter], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("topics", [1, 2])
def test_sparse_counts_equal_dense_ones(topics):
    rng = np.random.default_rng(0)
    counts, labels = rng.poisson(0.5, (9, 6)), np.arange(9) % 3
    point = {"pi": [0.2, 0.3, 0.5], "shares": rng.dirichlet([1, 1], 3)}
    point["beta"] = rng.dirichlet(np.ones(6), (3, 2) if topics == 2 else 3)
    dense, sparse = (
        dp.generative(dp.families.mixture_of_unigrams(x, labels, topics_per_class=topics), "c")
        for x in (counts, scipy.sparse.csr_array(counts))
    )
    (value, gradient), expected = (likelihood(m, point, gradient=True) for m in (sparse, dense))
    assert value == pytest.approx(expected[0])
    np.testing.assert_allclose(gradient["beta"], expected[1]["beta"])
    new = dp.predict_proba(dense, point, {"x": scipy.sparse.coo_array(counts)})
    np.testing.assert_allclose(new, dp.predict_proba(sparse, point))


@pytest.mark.slow
def test_sparse_counts_under_nutpie():
    labels = np.arange(20) % 2
    counts = scipy.sparse.csr_array(
        np.random.default_rng(0).poisson(np.array([[4, 1], [1, 4]])[labels])
    )
    model = dp.discriminative(dp.families.mixture_of_unigrams(counts, labels), "c")
    idata = pm.sample(100, tune=100, chains=1, model=model, nuts_sampler="nutpie", random_seed=0)
    assert dp.perplexity(dp.predict_proba(model, idata), labels) < 1.5


def test_sparse_counts_are_never_made_dense(monkeypatch):
    counts = scipy.sparse.random(30_000, 5_000, 1e-4, "csr", random_state=0, data_rvs=np.ones)
    monkeypatch.setattr(scipy.sparse.csr_matrix, "toarray", None)
    model = dp.discriminative(dp.families.mixture_of_unigrams(counts, np.arange(30_000) % 2), "c")
    point = {"pi": [0.5, 0.5], "beta": np.full((2, 5_000), 1 / 5_000)}
    assert likelihood(model, point) == pytest.approx(30_000 * np.log(0.5))
    np.testing.assert_allclose(dp.predict_proba(model, point, {"x": counts}), 0.5)
