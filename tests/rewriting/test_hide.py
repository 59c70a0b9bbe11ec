"""A row's term is the mean of its terms as it is and under each way of hiding."""

import warnings

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp
from support import labelled, visits
from support.checks import PYTHON, assert_gradient, likelihood, repeated
from support.labelled import POINT, X, Y

import pymc_discpost as dp
from pymc_discpost.queries.row_terms import fitted_terms
from pymc_discpost.rewriting.record import rewrite_of

WAYS = [np.array([True, False, False, True]), np.eye(7, 4, dtype=bool)]
HIDE = [{"x": way} for way in WAYS]


def terms(weight, x=X, y=Y, ways=WAYS):
    joints = [labelled.log_joint(np.where(way, np.nan, x)) for way in [False, *ways]]
    return np.mean([j[range(len(y)), y] + (weight - 1) * logsumexp(j, axis=1) for j in joints], 0)


@pytest.mark.parametrize("mode", [PYTHON, pytest.param(None, marks=pytest.mark.slow)])
def test_the_likelihood_with_weights_and_a_margin(mode):
    weights = np.arange(7.0)
    options = {"generative_weight": 0.3, "weights": weights, "hide": HIDE}
    model = dp.discriminative(labelled.model(), "c", **options)
    assert likelihood(model, POINT, mode=mode) == pytest.approx(weights @ terms(0.3))
    np.testing.assert_allclose(fitted_terms(rewrite_of(model), POINT)[0], weights * terms(0.3))
    np.testing.assert_allclose(dp.predict_proba(model, POINT), labelled.probabilities())


def test_later_visits():
    hide = [{"x": until < visits.TIME} for until in (0.2, 1.0)]
    model = dp.generative(visits.model(), "c", hide=hide)
    shortened = [np.where(until < visits.TIME, np.nan, visits.X) for until in (np.inf, 0.2, 1.0)]
    expected = np.mean([visits.log_joint(x=x)[range(5), visits.Y] for x in shortened], axis=0)
    assert likelihood(model, visits.POINT) == pytest.approx(expected.sum())
    some = np.array([4, 1])
    found = fitted_terms(rewrite_of(model), visits.POINT, some)
    np.testing.assert_allclose(found[0], expected[some])


def test_a_continuous_target():
    t, x = X[:, 0], X[:, 1]
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("b") * pm.Normal("t", observed=t), observed=x)
    model = dp.discriminative(model, "t", hide=[{"x": True}])
    expected = (stats.norm.logpdf(t, x / 2, 0.5**0.5) + stats.norm.logpdf(t)) / 2
    assert likelihood(model, {"b": 1.0}) == pytest.approx(expected.sum())
    assert_gradient(model, {"b": 1.0})
    assert pm.draw(model["t"], random_seed=0).shape == (7,)


def test_the_targets_draws_are_of_the_rows_as_they_are():
    model = pm.do(dp.discriminative(labelled.model(), "c", hide=[{"x": True}]), POINT)
    drawn = pm.draw(model["c"], 400, random_seed=0)
    frequencies = (drawn[..., None] == np.arange(3)).mean(axis=0)
    np.testing.assert_allclose(frequencies, labelled.probabilities(), atol=0.09)


def test_a_mask_of_columns_follows_new_rows_and_one_of_cells_cannot():
    new = {"cells": labelled.NEW, "y": Y[:5]}
    model = dp.discriminative(labelled.model(), "c", hide=HIDE[:1])
    pm.set_data(new, model, coords={"row": list("vwxyz")})
    assert likelihood(model, POINT) == pytest.approx(terms(0, labelled.NEW, Y[:5], WAYS[:1]).sum())
    model = dp.discriminative(labelled.model(), "c", hide=HIDE)
    pm.set_data(new, model, coords={"row": list("vwxyz")})
    with pytest.raises(dp.DataError, match="masks"):
        likelihood(model, POINT)


def test_the_masks_are_saved(tmp_path):
    model = dp.coupled(labelled.model(), "c", scale=0.1, hide=HIDE)
    point = POINT | {f"{name}_margin": values for name, values in POINT.items()}
    assert dp.loo(model, repeated(point)).n_data_points == 7
    dp.save(tmp_path / "fit.nc", dp.discriminative(labelled.model(), "c", hide=HIDE), POINT)
    again, _ = dp.load(tmp_path / "fit.nc", labelled.model())
    assert likelihood(again, POINT) == pytest.approx(terms(0).sum())


def test_far_fewer_visits_than_in_training_draw_a_warning():
    patient, time = np.repeat(range(4), 5), np.tile(np.arange(5.0), 4)
    plain = visits.model(patient, time, np.cos(time + patient), visits.Y[:4])
    first = {"patient": [0], "time": [0.0], "x": [0.3]}
    with pytest.warns(dp.DataWarning, match="show 1 cells.*showed 5.*hide="):
        dp.predict_proba(dp.discriminative(plain, "c"), visits.POINT, first)
    prepared = dp.discriminative(plain, "c", hide=[{"x": time > 0}])
    with warnings.catch_warnings(action="error"):
        dp.predict_proba(prepared, visits.POINT, first)
