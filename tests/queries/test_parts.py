"""Contributions add up, and information is that of a fine grid, where features are not simple."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import entr, logit

import pymc_discpost as dp

Y, X = np.array([0, 1, 1, 0]), np.array([-0.7, 1.1, 0.2, 0.6])
MU = np.array([-0.4, 0.8])


def test_a_parent_of_the_class_has_a_part():
    with pm.Model() as model:
        c = pm.Bernoulli("c", logit_p=1.5 * pm.Normal("age", observed=X[::-1]), observed=Y)
        pm.Normal("x", pm.Normal("mu", shape=2)[c], observed=X)
    found = dp.contributions(model, {"mu": MU}, {"age": [1.0, np.nan], "x": [0.3, 1]}, target="c")
    np.testing.assert_allclose(found, [[1.5, 0.12], [0, 0.96]], atol=1e-4)
    np.testing.assert_allclose(found["baseline"], 0, atol=1e-4)


@pytest.mark.parametrize("is_shared", [False, True])
def test_each_marker_of_long_data_has_a_part(is_shared, rng):
    patient, markers = np.array([0, 0, 1, 3, 3, 3]), rng.normal(size=(6, 2))
    with pm.Model(coords={"marker": ["bili", "albumin"], "visit": range(6)}) as model:
        mean = pm.Normal("mu", shape=(2, 2))[pm.Bernoulli("c", 0.4, observed=Y)]
        level = mean + pm.Normal("u", shape=(4, 1 if is_shared else 2))
        pm.Normal(
            "x", level[pm.Data("patient", patient)], observed=markers, dims=("visit", "marker")
        )
    model, point = dp.generative(model, "c"), {"mu": np.c_[MU, -MU]}

    def odds(hidden):
        return logit(dp.predict_proba(model, point, hide={"x": hidden}).values[:, 1])

    found = dp.contributions(model, point)
    whole = odds(False)
    np.testing.assert_allclose(found.sel(feature="x[bili]"), whole - odds([True, False]), atol=1e-9)
    np.testing.assert_allclose(found.sum("feature") + found["baseline"], whole)
    np.testing.assert_allclose(found["baseline"], logit(0.4))
    assert (abs(found.drop_sel(feature=["x[bili]", "x[albumin]"])) > 1e-6).any() == is_shared


def test_the_default_pair_is_the_last_class_against_the_first():
    with pm.Model() as model:
        c = pm.Categorical("c", [0.2, 0.3, 0.5], observed=[0, 1, 2, 0])
        pm.Normal("x", pm.Normal("b") * c, observed=X)
    found = dp.contributions(model, {"b": 1.0}, target="c")
    assert found.attrs["between"] == [2, 0]
    np.testing.assert_allclose(found[:, 0], 2 * X - 2)


def u_shaped(c):
    pm.Beta("x", pm.HalfNormal("p", shape=2)[c], 0.4, observed=stats.logistic.cdf(X))
    edges = stats.logistic.cdf(np.linspace(-35, 35, 7001))
    return [0.3, 3.0], np.diff(stats.beta.cdf(edges, [[0.3], [3.0]], 0.4))


def spike_at_zero(c):
    psi = pm.Beta("p", 1, 1, shape=2)[c]
    pm.ZeroInflatedPoisson("x", psi=psi, mu=300, observed=[0, 290, 310, 0])
    k, psi = np.arange(600), np.array([[0.3], [0.9]])
    return psi[:, 0], psi * stats.poisson.pmf(k, 300) + (1 - psi) * (k == 0)


@pytest.mark.parametrize("feature", [u_shaped, spike_at_zero])
def test_the_value_of_a_measurement_that_no_coarse_grid_fits(feature):
    with pm.Model() as model:
        point, masses = feature(pm.Bernoulli("c", 0.5, observed=Y))
    masses = masses / masses.sum()
    expected = entr(masses.sum(0)).sum() + entr(masses.sum(1)).sum() - entr(masses).sum()
    found = dp.value_of_information(model, {"p": point}, {"x": [np.nan]}, target="c")
    assert found.item() == pytest.approx(expected, abs=0.008)


def test_a_feature_that_rules_out_a_class():
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.2, observed=[0, 1])
        pm.Binomial("k", 2 + 3 * c, 0.5, observed=[1, 4])
        pm.Normal("x", pm.Normal("b") * c, observed=[0.0, 2.0])
    found = dp.contributions(model, {"b": 1.0}, target="c")
    np.testing.assert_allclose(found, [[np.log(5 / 16), -0.5], [np.inf, 1.5]])
    np.testing.assert_allclose(found.baseline, np.log(0.25))
