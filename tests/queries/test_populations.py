"""Other prevalences, new groups, and weights on the rows."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from support import labelled, visits
from support.checks import likelihood, trace_of
from support.labelled import CLASSES, MU, NEW, PI, POINT, ROWS, SD, Y, probabilities

import pymc_discpost as dp

SHARES = np.array([0.7, 0.1, 0.2])


def rescaled(before):
    return softmax(np.log(probabilities(NEW) * SHARES / before), axis=1)


@pytest.mark.parametrize("given", [SHARES, dict(zip(CLASSES[::-1], SHARES[::-1], strict=True))])
@pytest.mark.parametrize(("weight", "before"), [(0, np.bincount(Y)), (1, PI)])
def test_a_given_prevalence(given, weight, before):
    model = dp.discriminative(labelled.model(), "c", generative_weight=weight)
    found = dp.predict_proba(model, POINT, {"x": NEW}, prevalence=given)
    np.testing.assert_allclose(found, rescaled(before))


def test_an_estimated_prevalence_is_the_likeliest(rng):
    x = rng.normal(MU[rng.choice(3, 400, p=SHARES)], SD)
    model = dp.generative(labelled.model(), "c")
    found = dp.predict_proba(model, POINT, {"x": x}, prevalence="estimate")
    np.testing.assert_allclose(found.attrs["prevalence"], SHARES, atol=0.08)
    np.testing.assert_allclose(found.mean("row"), found.attrs["prevalence"], atol=1e-6)


@pytest.mark.parametrize("given", [[0.5, 0.5], [0.5, 0.6, 0.2], {"mild": 1}, "guess"])
def test_a_bad_prevalence(given):
    with pytest.raises(dp.DataError, match="prevalence"):
        dp.predict_proba(labelled.model(), POINT, target="c", prevalence=given)


def sites(form):
    with pm.Model() as model:
        c, tau = pm.Bernoulli("c", 0.5, observed=np.arange(6) % 2), pm.HalfNormal("tau")
        site = pm.Data("site", np.arange(6) % 3)
        if form == "two levels":
            effect = pm.Normal("z", 0, 0.6 * tau, shape=3)[site]
            effect += pm.Normal("w", 0, 0.8 * tau, shape=2)[pm.Data("ward", np.arange(6) // 3)]
        else:
            z = pm.Normal("z", 0, tau if form == "centred" else 1, shape=3)
            effect = (z if form == "centred" else tau * z)[site]
        pm.Normal("x", 2 * c + effect, observed=np.arange(6.0))
    return dp.discriminative(model, "c")


@pytest.mark.parametrize("form", ["centred", "non-centred", "two levels"])
def test_a_new_group_is_drawn_from_its_prior_once_for_its_rows(form):
    draws = {
        "tau": np.full((1, 2000), 1.5),
        "z": np.zeros((1, 2000, 3)),
        "w": np.zeros((1, 2000, 2)),
    }
    data = {"x": np.full(4, 2.5), "site": [0, 3, 3, 7]}
    data |= {"ward": [0, 2, 2, 5]} if form == "two levels" else {}
    model, trace = sites(form), trace_of(**draws)
    with pytest.raises(dp.DataError, match="new_groups=True"):
        dp.predict_proba(model, trace, data)
    risks = dp.predict_proba(model, trace, data, new_groups=True, keep_draws=True).values[0, ..., 1]
    effects = 1.5 - stats.logistic.ppf(risks) / 2
    np.testing.assert_allclose(effects[:, 0], 0, atol=1e-9)
    np.testing.assert_array_equal(effects[:, 1], effects[:, 2])
    np.testing.assert_allclose(np.cov(effects[:, 2:].T), 1.5**2 * np.eye(2), atol=0.25)


def test_groups_that_the_prior_ties_together_are_refused():
    with pm.Model() as model:
        c, site = pm.Bernoulli("c", 0.5, observed=[0, 1]), pm.Data("site", [0, 2])
        pm.Normal("x", c + pm.ZeroSumNormal("z", shape=3)[site], observed=[0.0, 1.0])
    with pytest.raises(dp.ModelError, match="ties the groups"):
        data = {"x": [0.0], "site": [3]}
        dp.predict_proba(model, {"z": np.zeros(3)}, data, target="c", new_groups=True)


def test_weights_are_powers_of_each_rows_likelihood():
    weights, joint = np.array([0, 1, 2, 0.5, 3, 1, 1]), labelled.log_joint()
    terms = joint[range(7), Y] - 0.7 * logsumexp(joint, axis=1)
    by_name = pd.Series(weights, ROWS).sort_index()
    model = dp.discriminative(labelled.model(), "c", generative_weight=0.3, weights=by_name)
    assert likelihood(model, POINT) == pytest.approx(weights @ terms)
    long = dp.generative(visits.model(), "c", weights=weights[:5])
    expected = weights[:5] @ visits.log_joint()[range(5), visits.Y]
    assert likelihood(long, visits.POINT) == pytest.approx(expected)


@pytest.mark.parametrize("weights", [np.ones(6), -np.ones(7), np.zeros(7), np.full(7, np.nan)])
def test_bad_weights(weights):
    with pytest.raises(dp.DataError, match="weights"):
        dp.discriminative(labelled.model(), "c", weights=weights)
