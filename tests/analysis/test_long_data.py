"""One line for each measurement, tied to its row by an index."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import log_softmax, softmax
from support import visits
from support.checks import assert_matches, conditional, likelihood, repeated
from support.visits import PATIENT, POINT, TIME, X, Y

import pymc_discpost as dp
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.rewriting.record import rewrite_of

HALF, MU = np.log(0.5), np.array([-0.5, 1.0])


@pytest.fixture(scope="module")
def model():
    return dp.discriminative(visits.model(), "c")


def by_row(index, cells):
    totals = np.zeros((len(Y), 2))
    np.add.at(totals, index, cells)
    return totals


@pytest.mark.parametrize("container", [pm.Data, lambda name, values: values])
def test_random_intercepts_and_slopes(container):
    blend = assert_matches(visits.model(container=container), POINT, visits.log_joint(), Y, 1e-9)
    assert "closed form" in str(dp.explain(blend))


def test_new_rows_bring_their_own_index(model, rng):
    patient = rng.permutation(np.repeat([0, 2, 3], [1, 12, 3]))
    time, x = rng.random(16), rng.normal(size=16)
    found = dp.predict_proba(model, POINT, {"patient": patient, "time": time, "x": x})
    np.testing.assert_allclose(found, softmax(visits.log_joint(patient, time, x), axis=1))


@pytest.mark.parametrize(
    ("patient", "message"), [([0, -1], "out of range"), ([0, 0.5], "must name a row")]
)
def test_an_index_that_names_no_row_is_refused(model, patient, message):
    with pytest.raises(dp.DataError, match=message):
        dp.predict_proba(model, POINT, {"patient": patient, "time": [0, 1], "x": [0, 1]})


def test_one_long_row_does_not_lengthen_the_others(model, rng):
    patient = np.append(np.arange(40), np.zeros(300, int))
    data = {"patient": patient, "time": rng.random(340), "x": rng.normal(0, 0.3, 340)}
    rewrite = rewrite_of(model)
    parts = build_joint(rewrite.analysis, rewrite.new_table(data), rewrite.integration).parts
    assert sum(x.size for part in parts for x in part.group.positions.values()) == len(patient)
    joint = visits.log_joint(*data.values())
    np.testing.assert_allclose(dp.predict_proba(model, POINT, data), softmax(joint, axis=1))
    assert_matches(visits.model(*data.values(), np.arange(40) % 2), POINT, joint, np.arange(40) % 2)


def test_each_variable_has_its_own_index_and_side_data_are_prior():
    other, counts, x = np.array([3, 3, 0]), np.array([2, 0, 5]), np.nan_to_num(X)
    with pm.Model() as plain:
        c, mu = pm.Bernoulli("c", 0.5, observed=Y), pm.Normal("mu", shape=2)
        pm.Normal("x", mu[c[PATIENT]], observed=x)
        pm.Poisson("events", pm.math.exp(mu[c])[other], observed=counts)
        pm.Normal("side", mu[0], observed=[0.1, 0.2, 0.3, 0.4])
    joint = HALF + by_row(PATIENT, stats.norm.logpdf(x[:, None], MU))
    joint += by_row(other, stats.poisson.logpmf(counts[:, None], np.exp(MU)))
    blend = assert_matches(plain, {"mu": MU}, joint, Y, prior_terms=["side"])
    assert "side" in [rv.name for rv in blend.observed_RVs]


def test_a_likelihood_that_is_split_by_censoring():
    time, is_seen = np.array([0.5, 2.0, 1.0, 3.0, 0.2]), np.array([1, 0, 1, 0, 1], bool)
    with pm.Model() as plain:
        rate = pm.math.exp(pm.Normal("mu", shape=2))[pm.Bernoulli("c", 0.5, observed=Y)]
        pm.Exponential("time", rate[is_seen], observed=time[is_seen])
        pm.Potential("censored", -rate[~is_seen] * time[~is_seen])
    assert_matches(plain, {"mu": MU}, HALF + is_seen[:, None] * MU - time[:, None] * np.exp(MU), Y)


def test_set_data_with_other_visits():
    rewritten, x = dp.discriminative(visits.model(), "c"), X.copy()
    pm.set_data({"patient": PATIENT[::-1], "time": TIME + 1}, rewritten)
    joint = visits.log_joint(PATIENT[::-1], TIME + 1, x)
    assert likelihood(rewritten, POINT) == pytest.approx(conditional(joint, Y))


def test_cross_validation_leaves_out_whole_rows(model):
    trace = repeated(POINT)
    expected = log_softmax(visits.log_joint(), axis=1)
    np.testing.assert_allclose(np.log(dp.loo(model, trace).probabilities), expected)
    fixed = pm.do(model, POINT)
    with fixed:
        pm.Normal("unused")
    held_out = dp.kfold(fixed, folds=2, draws=3, tune=3, chains=1, max_treedepth=1)
    np.testing.assert_allclose(np.log(held_out.probabilities), expected)
