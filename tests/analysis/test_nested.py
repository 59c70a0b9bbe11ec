"""Replicates within visits within patients, and visits that are spread by their counts."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from support.checks import PYTHON, assert_matches

import pymc_discpost as dp

Y = np.array([0, 1, 1, 0])
MU = np.array([-0.5, 1.0])
# Patient 2 has no visit, and visit 3 no replicate.
WHO = np.array([3, 0, 1, 3, 0, 3])
VISIT = np.array([5, 0, 1, 0, 2, 4, 1, 5, 0])
X = np.array([0.4, -0.2, 1.3, 1.0, 0.3, -0.9, np.nan, 0.7, 1.9])
NEW = {"who": np.array([1, 0, 1]), "visit": np.array([2, 2, 0, 1, 2]), "x": X[:5]}


def gaussian_joint(who, visit, x):
    joint = np.full((who.max() + 1, 2), np.log(0.5))
    for row in np.unique(who[visit]):
        seen = (who[visit] == row) & ~np.isnan(x)
        covariance = 0.49 + 0.16 * (visit[seen, None] == visit[seen]) + 0.09 * np.eye(seen.sum())
        joint[row] += [stats.multivariate_normal(cov=covariance).logpdf(x[seen] - mu) for mu in MU]
    return joint


def three_levels(mean):
    with pm.Model() as model:
        level = pm.Normal(
            "level", pm.Normal("mu", shape=2)[pm.Bernoulli("c", 0.5, observed=Y)], 0.7
        )
        pm.Normal("x", mean(level, pm.Data("who", WHO), pm.Data("visit", VISIT)), 0.3, observed=X)
    return model


def day(mean):
    return pm.Normal("day", mean, 0.4)


MEANS = {
    "centred": lambda level, who, visit: day(level[who])[visit],
    "non-centred": lambda level, who, visit: (level[who] + day(np.zeros(6)))[visit],
    "by an index of an index": lambda level, who, visit: (
        level[who[visit]] + day(0 * level[who])[visit]
    ),
}


def check(name, mode=PYTHON):
    joint = gaussian_joint(WHO, VISIT, X)
    return assert_matches(three_levels(MEANS[name]), {"mu": MU}, joint, Y, mode=mode)


@pytest.mark.parametrize("name", MEANS)
def test_an_effect_of_each_visit(name):
    found = dp.predict_proba(check(name), {"mu": MU}, NEW)
    np.testing.assert_allclose(found, softmax(gaussian_joint(**NEW), axis=1))


@pytest.mark.slow
def test_three_levels_compile():
    check("centred", None)


def test_an_index_that_skips_the_visits_must_agree_with_them():
    model = three_levels(
        lambda level, who, visit: level[pm.Data("patient", WHO[VISIT])] + day(0 * level[who])[visit]
    )
    patient = NEW["who"][NEW["visit"]]
    found = dp.predict_proba(model, {"mu": MU}, NEW | {"patient": patient}, target="c")
    np.testing.assert_allclose(found, softmax(gaussian_joint(**NEW), axis=1))
    with pytest.raises(dp.DataError, match="levels must agree"):
        dp.predict_proba(model, {"mu": MU}, NEW | {"patient": 1 - patient}, target="c")


def test_each_visit_has_a_sum_of_its_own():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2)[pm.Bernoulli("c", 0.5, observed=Y)]
        flare = pm.Bernoulli("flare", logit_p=mu[WHO])
        pm.Normal("x", flare[VISIT], observed=X)
    cells = np.zeros((len(WHO), 1, 2))
    np.add.at(cells, VISIT, np.nan_to_num(stats.norm.logpdf(X[:, None, None], [0, 1])))
    joint = np.full((4, 2), np.log(0.5))
    np.add.at(joint, WHO, logsumexp(cells + stats.logistic.logcdf(MU[:, None] * [-1, 1]), axis=-1))
    assert_matches(model, {"mu": MU}, joint, Y)


def test_new_rows_bring_their_own_counts_to_repeat():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2)[pm.Bernoulli("c", 0.5, observed=Y)]
        pm.Normal("x", pt.repeat(mu, pm.Data("visits", [2, 3, 0, 4])), observed=X)
    data = {"visits": [0, 2, 1], "x": X[:3]}
    cells = stats.norm.logpdf(X[:3, None], MU)
    expected = softmax([[0, 0], cells[:2].sum(axis=0), cells[2]], axis=1)
    np.testing.assert_allclose(dp.predict_proba(model, {"mu": MU}, data, target="c"), expected)
    with pytest.raises(dp.DataError, match="3 values"):
        dp.predict_proba(model, {"mu": MU}, data | {"visits": [1, 2, 1]}, target="c")
