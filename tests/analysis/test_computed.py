"""Covariates that the model computes across the entries of its data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import softmax
from support.checks import conditional, likelihood

import pymc_discpost as dp

Y = np.array([0, 1, 1, 0])
MU = np.array([-0.5, 1.0])


def visits(rows, count, seed):
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.append(np.arange(rows), rng.integers(rows, size=count - rows)))
    first = np.array([np.flatnonzero(who == i)[0] for i in who])
    return {"who": who, "first": first, "when": rng.random(count), "x": rng.normal(size=count)}


def means(data):
    return pd.Series(data["when"]).groupby(data["who"]).transform("mean").to_numpy()


def centred(who, when, first):
    return when - pt.zeros(4)[who].inc(when)[who] / pt.zeros(4)[who].inc(1.0)[who]


TRAINING = visits(4, 9, 0)
TIMES = {
    "since the first visit, in the training data's units": (
        lambda who, when, first: (when - when[first]) / when.std(),
        lambda d: (d["when"] - d["when"][d["first"]]) / TRAINING["when"].std(),
    ),
    "centred by sums": (centred, lambda d: d["when"] - means(d)),
    "centred by a matrix": (
        lambda who, when, first: (
            when - pt.eq(who[:, None], who) @ when / pt.eq(who[:, None], who).sum(1)
        ),
        lambda d: d["when"] - means(d),
    ),
}


def rewritten(mean):
    with pm.Model() as model:
        who, when, first = (pm.Data(name, TRAINING[name]) for name in ("who", "when", "first"))
        slope = pm.Normal("mu", shape=2)[pm.Bernoulli("c", 0.5, observed=Y)[who]]
        pm.Normal("x", mean(slope, who, when, first), observed=TRAINING["x"])
    return dp.discriminative(model, "c")


def log_joint(data, time):
    joint = np.zeros((data["who"].max() + 1, 2))
    np.add.at(joint, data["who"], stats.norm.logpdf(data["x"][:, None], time[:, None] * MU))
    return joint


@pytest.mark.parametrize("name", TIMES)
def test_it_is_computed_again_for_new_rows_and_after_set_data(name):
    graph, time = TIMES[name]
    model = rewritten(lambda slope, *data: slope * graph(*data))
    new = visits(6, 13, 1)
    given = {key: new[key] for key in new if key != "first" or "first" in name}
    found = dp.predict_proba(model, {"mu": MU}, given)
    np.testing.assert_allclose(found, softmax(log_joint(new, time(new)), axis=1))
    changed = visits(4, 9, 2) | {"x": TRAINING["x"]}
    pm.set_data({key: changed[key] for key in ("who", "when", "first")}, model)
    expected = conditional(log_joint(changed, time(changed)), Y)
    assert likelihood(model, {"mu": MU}) == pytest.approx(expected)


def test_data_that_are_mixed_with_a_parameter_first_cannot_be_replaced():
    def mean(slope, who, when, first):
        return slope * (when - (pm.Normal("b") * when)[first])

    model = rewritten(mean)
    point = {"mu": MU, "b": 1.0}
    time = TRAINING["when"] - TRAINING["when"][TRAINING["first"]]
    np.testing.assert_allclose(
        dp.predict_proba(model, point), softmax(log_joint(TRAINING, time), 1)
    )
    with pytest.raises(dp.DataError, match="Index the data first"):
        dp.predict_proba(model, point, visits(4, 9, 1))


def test_a_row_reads_the_covariate_of_another():
    data = {"age": np.array([0.3, -1.0, 0.8, 2.0]), "partner": np.array([1, 0, 3, 2])}
    with pm.Model() as model:
        age = pm.Data("age", data["age"])
        gap = age - age[pm.Data("partner", data["partner"])]
        pm.Bernoulli("c", logit_p=pm.Normal("b") * gap, observed=Y)
    found = dp.predict_proba(model, {"b": 1.0}, {"age": [0.0, 1.0, 3.0], "partner": [2, 2, 1]})
    np.testing.assert_allclose(found[:, 1], stats.logistic.cdf([-3, -2, 2]))
    with pytest.raises(dp.DataError, match="cannot be computed"):
        dp.predict_proba(model, {"b": 1.0}, {"age": [0.0, 1.0], "partner": [2, 0]})
