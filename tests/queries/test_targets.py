"""Targets without classes, against sums over a very fine grid."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit, log_softmax, logsumexp
from support import labelled
from support.checks import assert_gradient, likelihood, repeated, with_gaps

import pymc_discpost as dp
from pymc_discpost.compat.traces import make_trace

T, B = np.array([0.4, 1.3, 0.1, 2.2]), {"b": 1.2}


def precise_instrument():
    x = 1.2 * T + [0.01, -0.02, 0.0, 0.015]
    with pm.Model() as model:
        t = pm.Normal("t", 1, observed=T)
        pm.Logistic("x", pm.Normal("b") * t, 0.006, observed=x)
    return model, lambda t: stats.norm.logpdf(t, 1) + stats.logistic.logpdf(x, 1.2 * t, 0.006)


def positive_with_binary_features():
    x, onsets = np.array([[0, 0, 0], [1, np.nan, 0], [0, 0, 1], [1, 1, 1]]), np.array([0.5, 1, 2])
    with pm.Model() as model:
        t = pm.Gamma("t", 2, 1.5, observed=T)
        pm.Bernoulli("x", logit_p=3 * pm.Normal("b") * (t[:, None] - onsets), observed=x)

    def density(t):
        cells = np.log(expit((2 * x - 1) * 3.6 * (t[..., None] - onsets)))
        return stats.gamma.logpdf(t, 2, scale=1 / 1.5) + np.nansum(cells, axis=-1)

    return model, density


def two_modes():
    x = 1.2 * T**2 + 0.05
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("b") * pm.Normal("t", 0.5, observed=T) ** 2, 0.1, observed=x)
    return model, lambda t: stats.norm.logpdf(t, 0.5) + stats.norm.logpdf(x, 1.2 * t**2, 0.1)


def long_data_with_a_latent_and_a_covariate():
    row, x, w = np.array([3, 0, 0, 1]), np.array([2.0, 0.3, 0.9, 1.1]), np.array([0, 1, -1, 2.0])
    with pm.Model() as model:
        t = pm.Normal("t", pm.Data("w", w), observed=T)
        pm.Normal("x", pm.Normal("u", pm.Normal("b") * t, 0.5)[pm.Data("i", row)], observed=x)

    def density(t):
        counts, sums = np.bincount(row), np.bincount(row, x)
        errors = stats.norm.logpdf(
            sums / np.maximum(counts, 1), 1.2 * t, np.sqrt(0.25 + 1 / np.maximum(counts, 1))
        )
        within = np.array([stats.norm.logpdf(0.6, 0, 2**0.5), 0, 0, 0])
        return stats.norm.logpdf(t, w) + (counts > 0) * errors + within

    return model, density


@pytest.mark.parametrize(
    "case",
    [
        precise_instrument,
        positive_with_binary_features,
        two_modes,
        long_data_with_a_latent_and_a_covariate,
    ],
)
def test_the_conditional_the_margin_and_draws(case):
    plain, density = case()
    grid, step = np.linspace(-8, 14, 220_001, retstep=True)
    on_grid, weights = density(grid[:, None]), np.array([1, 2, 0.5, 1])
    margin = logsumexp(on_grid, axis=0) + np.log(step)
    model = dp.discriminative(plain, "t", generative_weight=0.5, weights=weights)
    np.testing.assert_allclose(dp.log_predictive(model, B, None, T), density(T) - margin, atol=1e-3)
    assert likelihood(model, B) == pytest.approx(weights @ (density(T) - margin / 2), abs=1e-3)
    assert_gradient(model, B, 1e-3)
    drawn = dp.predict(model, repeated(B, 2000), random_seed=0).values.reshape(-1, 4)
    for own, cdf in zip(
        drawn.T, np.exp(log_softmax(on_grid, axis=0)).cumsum(axis=0).T, strict=True
    ):
        assert stats.kstest(np.interp(own, grid, cdf), "uniform").statistic < 0.05


@pytest.mark.filterwarnings("ignore:These results are approximate")
def test_monte_carlo_serves_a_target_too():
    plain, density = positive_with_binary_features()
    margin = logsumexp(density(np.arange(0.005, 20, 0.01)[:, None]), axis=0) + np.log(0.01)
    model = dp.discriminative(plain, "t", integration="monte_carlo")
    np.testing.assert_allclose(dp.log_predictive(model, B, None, T), density(T) - margin, atol=0.15)
    assert likelihood(model, B) == pytest.approx(np.sum(density(T) - margin), abs=0.3)


def test_an_unbounded_count_with_an_unlabelled_row():
    t, x = np.array([31, np.nan, 48]), np.array([9, 12, 20])
    with pm.Model() as model:
        pm.Binomial("x", pm.Poisson("t", pm.Gamma("rate", 40, 1), observed=t), 0.3, observed=x)
    unseen = stats.poisson.logpmf(t - x, 0.7 * 40)
    assert likelihood(dp.discriminative(model, "t"), {"rate": 40}) == pytest.approx(
        np.nansum(unseen)
    )
    both = np.nansum(unseen) + stats.poisson.logpmf(x, 12).sum()
    assert likelihood(dp.generative(model, "t"), {"rate": 40}) == pytest.approx(both)


@pytest.fixture
def linear(rng):
    """The linear Gaussian family, a point, and the normal conditional there."""
    t = rng.normal(3, 2, 8)
    x = with_gaps(rng.normal(t[:, None] * [1, -2, 0.5]), 0.3, rng)
    point = {"location": 0.1, "spread": 1.1, "intercept": np.zeros(3)}
    point |= {"slope": np.array([0.8, -0.9, 0.4]), "sigma": np.array([0.5, 0.4, 0.9])}
    z, gain = (x - np.nanmean(x, 0)) / np.nanstd(x, 0), point["slope"] / point["sigma"] ** 2
    precision = 1.1**-2 + ~np.isnan(x) @ (gain * point["slope"])
    mean = (0.1 / 1.1**2 + np.nan_to_num(z) @ gain) / precision
    oracle = stats.norm(t.mean() + t.std() * mean, t.std() / np.sqrt(precision))
    return dp.families.linear_gaussian(x, t), point, t, oracle


def test_the_linear_family_is_in_closed_form(linear):
    plain, point, t, oracle = linear
    model = dp.discriminative(plain, "t")
    assert "closed form" in str(dp.explain(model))
    assert likelihood(model, point) == pytest.approx(oracle.logpdf(t).sum())
    assert_gradient(model, point)
    draws = repeated(point, 600).posterior
    draws = {k: (("chain", "draw", "feature")[: x.ndim], x.values) for k, x in draws.items()}
    coords = {"chain": [0, 1], "draw": range(300), "feature": list(plain.coords["feature"])}
    trace = make_trace({"posterior": xr.Dataset(draws, coords)})
    drawn = pm.sample_posterior_predictive(trace, model, random_seed=0, progressbar=False)
    quantiles = oracle.cdf(drawn.posterior_predictive["t"]).ravel()
    assert stats.kstest(quantiles, "uniform").statistic < 0.03


def test_validation_and_saving(linear, tmp_path):
    plain, point, t, oracle = linear
    model, trace = dp.discriminative(plain, "t"), repeated(point, 60)
    fits = {"conditional": (model, trace), "coupled": dp.loo(dp.generative(plain, "t"), trace)}
    scores = dp.compare(fits).filter(regex="^elpd(_loo)?$")
    np.testing.assert_allclose(scores, oracle.logpdf(t).sum())
    short = {"draws": 5, "tune": 5, "chains": 2}
    assert "t" in dp.coupled(plain, "t", scale=0.5).named_vars
    with pm.do(model, point) as fixed:
        pm.Normal("unused")
    folds = {name: dp.kfold(fixed, folds=2, max_treedepth=1, **short) for name in "ab"}
    np.testing.assert_allclose(dp.compare(folds).filter(regex="^elpd(_loo|_kfold)?$"), scores)
    with pytest.raises(dp.DataError, match="log_predictive"):
        dp.report(folds["a"].probabilities, t)
    dp.save(tmp_path / "fit.nc", model, trace)
    found = dp.log_predictive(*dp.load(tmp_path / "fit.nc", plain), None, t)
    np.testing.assert_allclose(found, oracle.logpdf(t))


@pytest.mark.parametrize("query", [dp.predict_proba, dp.contributions, dp.value_of_information])
def test_what_needs_classes_names_the_function_to_use(linear, query):
    with pytest.raises(dp.ModelError, match="log_predictive"):
        query(dp.generative(linear[0], "t"), linear[1])


def test_classes_are_targets_too():
    model, shares = dp.discriminative(labelled.model(), "c"), labelled.probabilities()
    found = dp.log_predictive(model, labelled.POINT, None, np.array(labelled.CLASSES)[labelled.Y])
    np.testing.assert_allclose(found, np.log(shares[range(7), labelled.Y]))
    drawn = dp.predict(model, repeated(labelled.POINT, 2000), random_seed=0).values.reshape(
        -1, 7, 1
    )
    np.testing.assert_allclose((drawn == range(3)).mean(axis=0), shares, atol=0.04)
