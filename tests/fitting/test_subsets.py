"""Folds that keep their held-out rows at a weight of 0 must still forget them."""

import jax
import joblib
import numpy as np
import pymc as pm
import pytest
from support import grid

import pymc_discpost as dp
from pymc_discpost.compat.traces import pointwise_elpd
from pymc_discpost.fitting.jobs import run_jobs
from pymc_discpost.fitting.nuts import Nuts
from pymc_discpost.fitting.subsets import SubsetFitter
from pymc_discpost.rewriting.record import rewrite_of


@pytest.mark.slow
@pytest.mark.every_version
def test_warm_fits_match_exact_and_cold_ones_and_compile_nothing(caplog):
    cold = SubsetFitter(rewrite_of(dp.discriminative(grid.model(), "c")), Nuts(4000, 400, 2))
    warm = cold.warmed_on(np.arange(24), 0)
    assert warm.nuts.warm is not None
    subsets = [np.arange(3, 24), np.flatnonzero(grid.Y == 0), np.array([0, 1, 1, 1, 5])]
    with jax.log_compiles():
        fits = [warm(rows, 1) for rows in subsets]
    assert not caplog.messages
    for rows, fit in zip([*subsets, subsets[1]], [*fits, cold(subsets[1], 2)], strict=True):
        exact = grid.posterior(0, rows) @ np.exp(grid.CONDITIONAL)
        found = dp.predict_proba(cold.rewrite.model, fit).to_numpy()[np.arange(24), grid.Y]
        np.testing.assert_allclose(found, exact, atol=0.015)


@pytest.mark.slow
def test_a_held_out_row_does_not_bound_the_parameters():
    def logp(value, edge):
        return pm.math.log(pm.math.sqrt(edge - value)) - 1.5 * pm.math.log(edge)

    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("c", 0.5, observed=[0, 1, 0]), observed=[0.0, 1.0, 0.5])
        pm.CustomDist("x", pm.Uniform("edge", 0.2, 4), logp=logp, observed=[0.1, 0.15, 1.5])
    fitter = SubsetFitter(rewrite_of(dp.generative(model, "c")), Nuts(4000, 400, 2))
    fit = fitter.warmed_on(np.arange(3), 0)(np.arange(2), 0)
    edges = np.linspace(0.2, 4, 2000)
    density = np.sqrt((edges - 0.1) * (edges - 0.15)) / edges**3
    assert fit.posterior["edge"].mean() == pytest.approx(edges @ density / density.sum(), rel=0.08)


def test_jobs_run_under_the_multiprocessing_backend():
    with joblib.parallel_config("multiprocessing", n_jobs=1):
        assert list(run_jobs(pow, [(2, 3), (3, 2)], None, None)) == [8, 9]


@pytest.mark.slow
def test_folds_under_the_multiprocessing_backend_equal_a_serial_run():
    model = dp.discriminative(grid.model(), "c")
    options = {"folds": 2, "draws": 50, "tune": 200, "chains": 1}
    serial = dp.kfold(model, **options)
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        parallel = dp.kfold(model, **options)
    np.testing.assert_allclose(pointwise_elpd(parallel), pointwise_elpd(serial), rtol=1e-12)
