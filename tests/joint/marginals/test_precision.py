"""Predictions for gappy Gaussians, by corrections to the precision, against SciPy."""

import warnings

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy.special import softmax
from scipy.stats import multivariate_normal

import pymc_discpost as dp
from pymc_discpost.joint.marginals import precision

DRAWS, CLASSES, COLUMNS = 3, 2, 5


def model_with(covariances):
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=(CLASSES, COLUMNS))
        roots = pm.Normal("root", np.eye(COLUMNS), shape=(covariances, COLUMNS, COLUMNS))
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        squares = roots @ roots.mT
        covariance = squares[c] if covariances > 1 else squares[0]
        pm.MvNormal("x", mu[c], covariance, observed=np.eye(3, COLUMNS))
    return dp.discriminative(model, "c")


def by_scipy(mu, roots, x):
    roots, seen = np.broadcast_to(roots, (CLASSES, COLUMNS, COLUMNS)), ~np.isnan(x)
    if not seen.any():
        return np.full(CLASSES, 1 / CLASSES)
    margins = [(m[seen], r[seen] @ r[seen].T) for m, r in zip(mu, roots, strict=True)]
    return softmax([multivariate_normal(*margin).logpdf(x[seen]) for margin in margins])


@pytest.mark.parametrize("covariances", [1, CLASSES])
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("twin_columns", [False, True])
def test_any_pattern_of_gaps_gives_the_exact_margin(
    covariances, rows, twin_columns, rng, monkeypatch
):
    monkeypatch.setattr(precision, "_CHUNK_CELLS", 500)
    mu = rng.normal(size=(DRAWS, CLASSES, COLUMNS))
    roots = rng.normal(np.eye(COLUMNS), 0.3, (DRAWS, covariances, COLUMNS, COLUMNS))
    x = rng.normal(size=(rows, COLUMNS))
    x[rng.random(x.shape) < np.linspace(0, 1, rows)[:, None]] = np.nan
    x[0, 1] = np.nan
    if twin_columns:  # The precision then has no digits left, though every margin here is sound.
        roots[..., 1, :], x[:, 1] = roots[..., 0, :] + 1e-7 * roots[..., 1, :], np.nan
    dims = ("chain", "draw", "a", "b", "d")
    draws = xr.Dataset({"mu": ((*dims[:2], "k", "b"), mu[None]), "root": (dims, roots[None])})
    with warnings.catch_warnings(action="ignore", category=dp.DataWarning):  # Of so many gaps.
        found = dp.predict_proba(model_with(covariances), draws, {"x": x}, keep_draws=True)
    expected = [[by_scipy(m, r, row) for row in x] for m, r in zip(mu, roots, strict=True)]
    np.testing.assert_allclose(found[0], expected, rtol=1e-7, atol=1e-12)
