"""What carries labels is matched by label, so no order and no route changes an answer."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from support import labelled
from support.checks import likelihood, with_gaps
from support.labelled import CLASSES, FEATURES, NEW, POINT, POSTERIOR, ROWS, probabilities

import pymc_discpost as dp
from pymc_discpost.compat.traces import make_trace

FRAME = pd.DataFrame(NEW, index=list("vwxyz"), columns=FEATURES)


@pytest.fixture(scope="module")
def model():
    return dp.discriminative(labelled.model(), "c")


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_a_trace_or_of_new_rows_changes_an_answer(model, seed):
    rng = np.random.default_rng(seed)
    trace = POSTERIOR.isel(kind=rng.permutation(3), feature=rng.permutation(4))
    trace = trace.transpose(*rng.permutation(list(trace.dims)))
    frame = FRAME.iloc[rng.permutation(5), rng.permutation(4)]
    cube = xr.DataArray(frame, dims=("row", "feature"))
    for data in ({"x": frame}, {"cells": frame}, {"x": cube.T}, xr.Dataset({"x": cube})):
        found = dp.predict_proba(model, trace, data)
        assert list(found["class"].values) == CLASSES
        np.testing.assert_allclose(found.sel(row=list("vwxyz")), probabilities(NEW))


@pytest.mark.parametrize("seed", range(3))
def test_no_order_of_the_training_data_changes_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    x, (rows, columns, classes) = with_gaps(labelled.X, 0.3, rng), map(rng.permutation, (7, 4, 3))
    point = {
        "pi": POINT["pi"][classes],
        "mu": POINT["mu"][classes][:, columns],
        "log_sd": POINT["log_sd"][columns],
    }
    y = np.argsort(classes)[labelled.Y[rows]]
    permuted = labelled.model(x[rows][:, columns], y, containers=False).copy()
    by_set_data = dp.generative(labelled.model(), "c")
    pm.set_data({"cells": x}, by_set_data)
    expected = labelled.log_joint(x)[range(7), labelled.Y].sum()
    assert likelihood(dp.generative(permuted, "c"), point) == pytest.approx(expected)
    assert likelihood(by_set_data, POINT) == pytest.approx(expected)


@pytest.mark.parametrize(
    "part",
    [
        lambda trace: trace.mean(("chain", "draw")),
        lambda trace: trace.sel(chain=1),
        lambda trace: az.extract(make_trace({"posterior": trace})),
    ],
)
def test_parts_and_summaries_of_a_trace(model, part):
    found = dp.predict_proba(model, part(POSTERIOR.sortby("kind")))
    assert list(found["row"].values) == ROWS
    np.testing.assert_allclose(found, probabilities())


def test_labels_that_do_not_match_are_refused(model):
    with pytest.raises(dp.DataError, match="'mild' is missing"):
        dp.predict_proba(model, POSTERIOR.assign_coords(kind=list("abc")))
    with pytest.raises(dp.DataError, match="'q' is missing"):
        dp.predict_proba(model, POSTERIOR, {"x": FRAME.rename(columns={"q": "t"})})


def test_integer_column_names_are_names():
    with pm.Model(coords={"row": [0, 1], "year": [2021, 2020]}) as plain:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1])
        mean = c[:, None] * pm.Normal("mu", dims="year")
        pm.Normal("x", mean, observed=np.eye(2), dims=("row", "year"))
    frame = pd.DataFrame({2020: [5.0], 2021: [0.5]})
    found = dp.predict_proba(plain, {"mu": [1, 0]}, {"x": frame}, target="c")
    np.testing.assert_allclose(found, [[0.5, 0.5]])


def test_series_are_matched_by_their_index():
    with pm.Model() as plain:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        pm.Normal("x", pm.Normal("b") * c * pm.Data("w", [2.0, 1, 3]), observed=[0.0, 1, 2])
    data = {"x": pd.Series({"a": 1.0, "b": 2.0}), "w": pd.Series({"b": 4.0, "a": 2.0})}
    np.testing.assert_allclose(dp.predict_proba(plain, {"b": 1}, data, target="c"), 0.5)
    with pytest.raises(dp.DataError, match="cannot be matched"):
        dp.predict_proba(plain, {"b": 1}, data | {"w": data["w"].rename({"a": "c"})}, target="c")
