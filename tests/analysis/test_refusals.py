"""What cannot be right is refused, with the cause and the remedy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from support.checks import assert_matches

import pymc_discpost as dp

rng = np.random.default_rng(0)
N = 30
Y, X, W = np.arange(N) % 3, rng.normal(size=N), rng.normal(size=N)


def model_with(feature, y=Y):
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=3)
        feature(mu, pm.Categorical("c", np.ones(3) / 3, observed=y() if callable(y) else y))
    return model


def normal(mean, x=X):
    return lambda mu, c: pm.Normal("x", mean(mu, c), 1, observed=x)


PLAIN = normal(lambda mu, c: mu[c])


@pytest.mark.parametrize(
    ("target", "message"),
    [("d", "no random variable"), ("mu", "not observed")],
)
def test_a_wrong_target(target, message):
    with pytest.raises(dp.ModelError, match=message):
        dp.discriminative(model_with(PLAIN), target)


def test_a_target_without_finite_support_has_no_class_probabilities():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("b") * pm.Poisson("c", 1, observed=Y), 1, observed=X)
    with pytest.raises(dp.ModelError, match="log_predictive"):
        dp.predict_proba(dp.discriminative(model, "c"), {"b": 1.0})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (Y + 1, "label 3 is out of range"),
        (Y - 1, "label -1 is out of range"),
        (lambda: pm.Data("y", Y + 0.7), "fractional"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(dp.DataError, match=message):
        dp.discriminative(model_with(PLAIN, labels), "c")


def test_an_infinite_feature():
    with pytest.raises(dp.DataError, match='"x" holds inf'):
        dp.discriminative(model_with(normal(lambda mu, c: mu[c], np.append(X[1:], np.inf))), "c")


@pytest.mark.parametrize(
    "feature",
    [
        normal(lambda mu, c: mu[c] + pm.Normal("b", shape=3)[Y]),
        normal(lambda mu, c: mu[c] + pm.Normal("b", shape=3)[pm.Data("y", Y)]),
        normal(lambda mu, c: mu[c] + np.eye(3)[Y] @ pm.Normal("b", shape=3)),
        normal(lambda mu, c: mu[c] + pm.Normal("b") * (Y == 1)),
        normal(lambda mu, c: mu[c] + np.array([0.3, -1.0, 2.0])[Y]),
        normal(lambda mu, c: mu[0]),
        lambda mu, c: pm.Potential("x", pm.logp(pm.Normal.dist(mu[Y], 1), X).sum()),
        lambda mu, c: (PLAIN(mu, c), pm.Potential("w", pm.logp(pm.Normal.dist(mu[Y], 1), W))),
        lambda mu, c: (PLAIN(mu, c), pm.Normal("w", mu[0], 1, observed=W[Y == 0])),
    ],
)
def test_labels_that_bypass_the_class_variable(feature):
    with pytest.raises(dp.ModelError, match=r"mu\[c\]"):
        dp.discriminative(model_with(feature), "c")


@pytest.mark.parametrize(
    "feature",
    [
        normal(lambda mu, c: mu[c][::-1]),
        normal(lambda mu, c: mu[c] - mu[c].max()),
        normal(lambda mu, c: mu[pt.sort(c)]),
        normal(lambda mu, c: mu[c] + pt.all(c > 0)),
        normal(lambda mu, c: mu[c] + pm.Normal("z", shape=N).cumsum()),
        normal(lambda mu, c: mu[c] + pm.Normal("g", c.mean())),
        lambda mu, c: (PLAIN(mu, c), pm.Potential("p", -(mu[c].sum() ** 2))),
    ],
)
def test_coupled_rows(feature):
    with pytest.raises(dp.ModelError, match="coupled"):
        dp.discriminative(model_with(feature), "c")


def test_latents_keeps_a_variable_with_an_entry_a_row_as_a_parameter():
    model = model_with(normal(lambda mu, c: mu[c] + pm.Normal("z", shape=N).cumsum()))
    joint = np.log(1 / 3) + stats.norm.logpdf((X - W.cumsum())[:, None], [0, 1, 2])
    assert_matches(model, {"mu": [0, 1, 2], "z": W}, joint, Y, latents=[])


@pytest.mark.parametrize(
    ("feature", "options", "message"),
    [
        (
            normal(
                lambda mu, c: (
                    mu[c] + pm.CustomDist("z", logp=lambda z: -abs(z), shape=N, dtype="int64")
                )
            ),
            {},
            "cannot be listed",
        ),
        (
            normal(lambda mu, c: mu[c] + pm.ZeroSumNormal("z", shape=(N, 3))[:, 0]),
            {},
            "no rule fits",
        ),
        (normal(lambda mu, c: pm.Normal("z", mu[c])), {"latents": []}, "cannot stay a global"),
        (PLAIN, {"latents": ["mu"]}, "global parameter"),
        (PLAIN, {"latents": ["z"]}, "no unobserved variable"),
        (PLAIN, {"generative_weight": 1.5}, "from 0 to 1"),
        (PLAIN, {"generative_weight": np.nan}, "from 0 to 1"),
        (PLAIN, {"order": 0}, "1 or more"),
        (PLAIN, {"integration": "exact"}, "quadrature"),
    ],
)
def test_what_cannot_be_removed_and_bad_options(feature, options, message):
    with pytest.raises(dp.ModelError, match=message):
        dp.discriminative(model_with(feature), "c", **options)


def test_a_model_that_was_rewritten_already():
    with pytest.raises(dp.ModelError, match="rewritten already"):
        dp.generative(dp.discriminative(model_with(PLAIN), "c"), "c")


def test_a_gradient_too_large_for_memory(monkeypatch):
    monkeypatch.setattr("pymc_discpost.memory._physical_limit", lambda: 1000)
    with pytest.raises(dp.ModelError, match=r"GB of memory.*Minibatch"):
        dp.discriminative(model_with(PLAIN), "c")
