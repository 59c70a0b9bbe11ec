"""PyMC's model transforms work before the rewrite and after it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.model.transform import optimization
from pymc.model.transform.conditioning import change_value_transforms
from scipy.special import log_softmax
from support import grid
from support.checks import conditional, likelihood, repeated
from support.labelled import MU, NEW, PI, POINT, SD, X, Y, log_joint, model, probabilities

import pymc_discpost as dp
from pymc_discpost.compat.traces import pointwise_elpd

HALF_MISSING = np.where(np.arange(X.size).reshape(X.shape) % 3 == 0, X, np.nan)
HALF_MISSING[:2] = X[:2]
TRANSFORMS = {
    "copy": lambda m: m.copy(),
    "freeze": lambda m: optimization.freeze_dims_and_data(m),
    "do": lambda m: pm.do(m, {"log_sd": np.log(SD)}),
    "observe": lambda m: pm.observe(m, {"log_sd": np.log(SD)}),
    "change": lambda m: change_value_transforms(m, {"pi": None}),
}
if hasattr(optimization, "freeze_model"):
    TRANSFORMS["freeze_model"] = optimization.freeze_model


def free_part(rewritten):
    return {rv.name: POINT[rv.name] for rv in rewritten.free_RVs}


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("x", [X, HALF_MISSING], ids=["containers", "gaps"])
def test_before_the_rewrite(name, x):
    rewritten = dp.discriminative(TRANSFORMS[name](model(x, containers=x is X)), "c")
    point = free_part(rewritten)
    assert likelihood(rewritten, point) == pytest.approx(conditional(log_joint(x), Y))
    np.testing.assert_allclose(dp.predict_proba(rewritten, point, {"x": NEW}), probabilities(NEW))


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("as_potential", [False, True])
def test_after_the_rewrite(name, as_potential):
    rewritten = TRANSFORMS[name](dp.discriminative(model(), "c", as_potential=as_potential))
    point = free_part(rewritten)
    np.testing.assert_allclose(dp.predict_proba(rewritten, point, {"x": NEW}), probabilities(NEW))
    trace = repeated(point)
    expected = conditional(log_joint(), Y)
    assert np.log(dp.loo(rewritten, trace).probabilities.values[range(7), Y]).sum() == (
        pytest.approx(expected)
    )


@pytest.mark.parametrize("name", TRANSFORMS)
def test_refits_follow_a_transform(name):
    with pm.Model() as plain:
        c = pm.Bernoulli("c", pm.math.sigmoid(pm.Normal("log_sd", shape=4)[0]), observed=grid.Y)
        pm.Normal("x", pm.Dirichlet("pi", np.ones(2))[c], observed=pm.Data("cells", grid.X))
    rewritten = TRANSFORMS[name](dp.discriminative(plain, "c"))
    found = dp.conditional_ml(rewritten, prior=True, restarts=1)
    assert set(found.point) >= {rv.name for rv in rewritten.free_RVs}
    held_out = dp.kfold(rewritten, folds=2, draws=5, tune=5, chains=1, max_treedepth=1)
    np.testing.assert_allclose(held_out.probabilities.sum("class"), np.ones(len(grid.Y)))


def test_do_on_a_deterministic_or_on_data_after_the_rewrite():
    changed = pm.do(dp.discriminative(model(), "c"), {"sd": 2 * SD, "cells": X[::-1].copy()})
    assert likelihood(changed, POINT) == pytest.approx(
        conditional(log_joint(X[::-1], sd=2 * SD), Y)
    )
    np.testing.assert_allclose(dp.predict_proba(changed, POINT), probabilities(X[::-1], sd=2 * SD))


def test_observe_gives_other_labels():
    labels = Y[::-1].astype("int32")
    changed = pm.observe(dp.discriminative(model(), "c"), {"c": labels})
    trace = repeated(POINT)
    assert likelihood(changed, POINT) == pytest.approx(conditional(log_joint(), labels))
    own = log_softmax(log_joint(), axis=1)[range(7), labels]
    np.testing.assert_allclose(pointwise_elpd(dp.loo(changed, trace)), own)


def test_a_copy_keeps_the_last_op_of_a_deterministic():
    rewritten = dp.discriminative(model().copy(), "c")
    np.testing.assert_allclose(rewritten["sd"].eval({rewritten["log_sd"]: np.log(SD)}), SD)


@pytest.mark.parametrize(
    "add",
    [
        lambda mu: pm.Potential("pin", -1e4 * pt.sum((mu - 1) ** 2)),
        lambda mu: pm.Normal("side", mu, 0.01, observed=np.ones(2)),
    ],
)
def test_what_is_added_afterwards_counts_in_a_refit(add):
    with dp.discriminative(grid.model(), "c") as rewritten:
        add(rewritten["mu"])
    found = dp.conditional_ml(rewritten, prior=True, restarts=1)
    np.testing.assert_allclose(found.point["mu"], 1, atol=0.01)


def test_the_map_honours_total_size():
    def fitted(repeats, total_size):
        with pm.Model() as plain:
            y, x = np.tile(grid.Y, repeats), np.tile(grid.X, repeats)
            c = pm.Bernoulli("c", 0.5, observed=y, total_size=total_size)
            pm.Normal("x", pm.Normal("mu", shape=2)[c], observed=x, total_size=total_size)
        return dp.conditional_ml(dp.discriminative(plain, "c"), prior=True, restarts=1).point["mu"]

    np.testing.assert_allclose(fitted(1, 5 * len(grid.Y)), fitted(5, None), atol=1e-3)


def test_a_named_model_takes_short_names():
    rewritten = dp.discriminative(model(name="study"), "c")
    point = {"study::pi": PI, "study::mu": MU, "study::log_sd": np.log(SD)}
    for name in ("x", "cells", "study::x"):
        found = dp.predict_proba(rewritten, point, {name: NEW})
        np.testing.assert_allclose(found, probabilities(NEW))
