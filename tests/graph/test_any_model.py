"""Many distributions and idioms, against PyMC's own logp with every label set to each class."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import expit, softmax
from support.checks import conditional, likelihood, mostly_slow, trace_of

import pymc_discpost as dp

rng = np.random.default_rng(0)
N = 6
Y, X, A = np.arange(N) % 3, rng.normal(size=(N, 4)), rng.uniform(0.5, 2, (3, 4))
POSITIVE, COUNTS, GROUP = np.exp(X), rng.poisson(1.5, (N, 4)), np.array([0, 0, 1, 1, 1, 0])


def normal(mean, x=X):
    return pm.Normal("x", mean, observed=x)


def autoregression(a):
    def step(previous, rho):
        return previous * rho + 1

    start, rho = pt.zeros_like(a[:, 0]), a[:, 1] / 3
    return pytensor.scan(step, None, [start], [rho], n_steps=4, return_updates=False).T


FEATURES = {
    "StudentT": lambda a, c: pm.StudentT("x", nu=a[c] + 2, mu=a[c], observed=X),
    "Gamma": lambda a, c: pm.Gamma("x", mu=a[c], sigma=1, observed=POSITIVE),
    "Weibull": lambda a, c: pm.Weibull("x", a[c], 1, observed=POSITIVE),
    "SkewNormal": lambda a, c: pm.SkewNormal("x", alpha=a[c], observed=X),
    "VonMises": lambda a, c: pm.VonMises("x", 0, a[c], observed=X),
    "TruncatedNormal": lambda a, c: pm.TruncatedNormal("x", a[c], lower=0, observed=POSITIVE),
    "Truncated": lambda a, c: pm.Truncated("x", pm.Laplace.dist(a[c], 1), -3, observed=X),
    "NegativeBinomial": lambda a, c: pm.NegativeBinomial("x", mu=a[c], alpha=2, observed=COUNTS),
    "Hurdle": lambda a, c: pm.HurdlePoisson("x", 0.6, a[c], observed=COUNTS),
    "Binomial": lambda a, c: pm.Binomial("x", COUNTS + 2, logit_p=a[c], observed=COUNTS),
    "OrderedLogistic": lambda a, c: pm.OrderedLogistic(
        "x", a[c, 0], [0, 1], observed=COUNTS[:, 0] % 3
    ),
    "OrderedProbit": lambda a, c: pm.OrderedProbit("x", a[c, 0], [0, 1], observed=COUNTS[:, 0] % 3),
    "Dirichlet": lambda a, c: pm.Dirichlet("x", a[c], observed=softmax(X, axis=1)),
    "NormalMixture": lambda a, c: pm.NormalMixture("x", np.ones(4) / 4, a[c], 1, observed=X[:, 0]),
    "AR": lambda a, c: pm.AR("x", a[c, :1] / 3, init_dist=pm.Normal.dist(), observed=X),
    "CustomDist dist=": lambda a, c: pm.CustomDist(
        "x", a[c], dist=lambda m, size: pt.exp(pm.Normal.dist(m, size=size)), observed=POSITIVE
    ),
    "low-rank MvNormal": lambda a, c: pm.MvNormal("x", a[c], tau=a.T @ a + np.eye(4), observed=X),
    "stack and pick": lambda a, c: normal(pt.stack([a[k] * X for k in range(3)])[c, np.arange(N)]),
    "take_along_axis": lambda a, c: normal(
        pt.take_along_axis(X @ a.T, c[:, None], 1)[:, 0], X[:, 0]
    ),
    "einsum": lambda a, c: normal(pt.einsum("nd,nd->n", a[c], POSITIVE), X[:, 0]),
    "set_subtensor": lambda a, c: normal(a[c][:, 1].set(0.0)),
    "concatenate": lambda a, c: normal(pt.concatenate([a[c, :2], a[2 - c, 2:]], axis=1)),
    "cumsum in a row": lambda a, c: normal(a[c].cumsum(axis=1)),
    "tile and repeat": lambda a, c: normal(
        pt.tile(a[c, :2], (1, 2)) + pt.repeat(a[c, 2:], 2, axis=1)
    ),
    "groups": lambda a, c: normal(a[c, GROUP], X[:, 0]),
    "class as a number": lambda a, c: normal(a[0, 0] * c**2 + pt.gt(c, 0), X[:, 0]),
    "scan": lambda a, c: normal(autoregression(a[c])),
    "flattened": lambda a, c: normal(a[c].ravel(), X.ravel()),
    "long form": lambda a, c: normal(a[c[np.repeat(np.arange(N), 4)], 0], X.ravel()),
    "summed Potential": lambda a, c: pm.Potential(
        "x", -0.5 * ((X - a[c]) ** 2).sum() - pt.log(a[c]).sum()
    ),
}


def build(name, labels):
    with pm.Model() as model:
        FEATURES[name](
            pm.HalfNormal("a", shape=(3, 4)), pm.Categorical("c", [0.2, 0.3, 0.5], observed=labels)
        )
    return model


def test_an_open_bound_with_gaps_keeps_the_gradient_finite():
    with pm.Model() as model:
        mean = pm.HalfNormal("a", shape=(3, 4))[pm.Categorical("c", [0.2, 0.3, 0.5], observed=Y)]
        pm.TruncatedNormal("x", mean, lower=0, observed=np.where(X < 1, POSITIVE, np.nan))
    _, gradient = likelihood(dp.discriminative(model, "c"), {"a": A}, gradient=True)
    assert np.isfinite(gradient["a"]).all()


def test_saturated_probabilities_are_not_taken_for_coupled_rows():
    with pm.Model() as model:
        log_odds = pm.HalfNormal("a") * pm.Data("w", np.linspace(-60, 60, 400))
        pm.Bernoulli("c", logit_p=log_odds, observed=np.arange(400) % 2)
    expected = expit(np.linspace(-60, 60, 400))
    np.testing.assert_allclose(dp.predict_proba(model, {"a": 1.0})[:, 1], expected)


@pytest.mark.parametrize("name", mostly_slow(FEATURES, every=3))
def test_against_pymcs_own_logp(name):
    columns = []
    for k in range(3):
        model = build(name, np.full(N, k))
        if name == "summed Potential":
            cells = -0.5 * (X - A[k]) ** 2 - np.log(A[k])
        else:
            [cells] = model.compile_logp([model["x"]], sum=False)({"a_log__": np.log(A)})
        columns.append(np.log([0.2, 0.3, 0.5][k]) + cells.reshape(N, -1).sum(axis=1))
    joint, rewritten = np.transpose(columns), dp.discriminative(build(name, Y), "c")
    predicted = dp.predict_proba(rewritten, trace_of(a=np.tile(A, (1, 2, 1, 1))))
    np.testing.assert_allclose(predicted, softmax(joint, axis=1), atol=1e-8)
    value, gradient = likelihood(rewritten, {"a": A}, gradient=True)
    assert value == pytest.approx(conditional(joint, Y))
    assert np.isfinite(gradient["a"]).all()
