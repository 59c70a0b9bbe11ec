"""A new group's risk is the mean over its prior, which a grid gives."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, softmax
from support.checks import repeated

import pymc_discpost as dp

GRID = np.linspace(-9, 9, 1801)
Y, SITE, X = np.arange(6) % 2, np.arange(6) % 3, np.arange(6.0)
SITES = ["Oslo", "Lima", "Pune"]


def build(effects):
    with pm.Model(coords={"site": SITES}) as model:
        c = pm.Bernoulli("c", 0.5, observed=Y)
        pm.Normal("x", 2 * c + effects()[pm.Data("code", SITE)], observed=X)
    return dp.discriminative(model, "c")


def risk(log_prior):
    """Of a row with x = 2."""
    return softmax(log_prior) @ expit(2 * (1 - GRID))


def predicted(model, point, **data):
    data = {"x": [2.0], "code": [3]} | data
    return dp.predict_proba(model, point, data, new_groups=True).values[:, 1]


def test_a_point_estimate_is_averaged_over_the_prior():
    model = build(lambda: pm.Normal("u", 0, 1.5, dims="site"))
    found = predicted(model, {"u": np.zeros(3)}, x=[2.0] * 3, code=[3, 4, 9001])
    np.testing.assert_allclose(found, risk(stats.norm.logpdf(GRID, 0, 1.5)), atol=0.03)


@pytest.mark.parametrize("is_centred", [True, False])
@pytest.mark.parametrize(("region", "mean", "sd"), [(1, 1.5, 0.5), (2, 0.0, 1.3)])
def test_a_new_site_in_a_known_or_a_new_region(is_centred, region, mean, sd):
    def effects():
        centre = (1.2 * pm.Normal("z", shape=2))[pm.Data("region", [0, 0, 1])]
        if is_centred:
            return pm.Normal("u", centre, 0.5, dims="site")
        return centre + pm.Normal("u", 0, 0.5, dims="site")

    found = predicted(build(effects), {"z": [-1, 1.25], "u": np.zeros(3)}, region=[0, 0, 1, region])
    np.testing.assert_allclose(found, risk(stats.norm.logpdf(GRID, mean, sd)), atol=0.03)


def test_a_transform_bounds_a_new_groups_effect():
    log = pm.distributions.transforms.log
    model = build(lambda: pm.Normal("u", dims="site", default_transform=log, initval=np.ones(3)))
    expected = risk(np.where(GRID > 0, stats.norm.logpdf(GRID), -np.inf))
    np.testing.assert_allclose(predicted(model, {"u": np.ones(3)}), expected, atol=0.02)


def test_a_prior_that_cannot_be_drawn_from_is_refused():
    def shrunk():
        u = pm.Normal("u", 0, 10, dims="site")
        pm.Potential("shrink", -(u**2).sum())
        return u

    def ordered():
        transform = pm.distributions.transforms.ordered
        return pm.Normal("u", dims="site", transform=transform, initval=np.arange(3.0))

    for effects, cause in [(shrunk, 'Potential "shrink"'), (ordered, "ties the groups")]:
        with pytest.raises(dp.ModelError, match=cause):
            predicted(build(effects), {"u": np.arange(3.0)})


def test_sites_go_by_name_and_so_does_what_is_known_of_them():
    def effects():
        return pm.Normal("u", pm.Data("size", [0.1, 0.2, 0.3], dims="site"), 1e-9, dims="site")

    model, trace = build(effects), repeated({"u": [0.5, -1.0, 0.0]})
    sizes = pd.Series({"Accra": -2.0, "Pune": 0.3, "Quito": 1.5, "Oslo": 0.1, "Lima": 0.2})
    found = predicted(model, trace, x=[2.0] * 3, code=["Quito", "Lima", "Accra"], size=sizes)
    np.testing.assert_allclose(found, expit(2 * (1 - np.array([1.5, -1.0, -2.0]))), atol=1e-6)
    known = dp.predict_proba(model, trace, {"x": [2.0], "code": pd.Series(["Lima"])})
    assert known.values[0, 1] == pytest.approx(found[1])
    with pytest.raises(dp.DataError, match=r"'Quito'.*new_groups=True"):
        dp.predict_proba(model, trace, {"x": [2.0], "code": ["Quito"]})
