"""The sampler on closed forms, and what becomes of each kind of fault."""

import _thread
import itertools
import signal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from pytensor.compile.ops import wrap_py

import pymc_discpost as dp
from pymc_discpost.fitting.nuts import Nuts, divergences

MEAN, SPREAD = np.array([1.0, -2.0]), np.array([0.5, 3.0])


class Gaussian:
    start = np.zeros(2)

    def __init__(self, check=lambda position: None):
        self.check = check

    def __call__(self, position):
        self.check(position)
        z = (position - MEAN) / SPREAD
        return -0.5 * z @ z, -z / SPREAD

    def constrained(self, positions):
        return xr.Dataset({"x": (("chain", "draw", "axis"), positions)})


@pytest.fixture(params=["nutpie", "pymc"])
def either_sampler(request, monkeypatch):
    if request.param == "pymc":
        monkeypatch.setattr("pymc_discpost.fitting.in_python.find_spec", lambda name: None)


def after(calls, action):
    count = itertools.count()
    return lambda position: action() if next(count) == calls else None


@pytest.mark.usefixtures("either_sampler")
def test_a_closed_form_is_sampled_with_the_statistics_that_arviz_reads():
    trace = Nuts(500, 200, 2)(Gaussian(), 0)
    z = (trace.posterior["x"].to_numpy().reshape(-1, 2) - MEAN) / SPREAD
    np.testing.assert_allclose([z.mean(axis=0), z.std(axis=0)], [[0, 0], [1, 1]], atol=0.15)
    assert {"diverging", "energy", "tree_depth", "reached_max_treedepth"} <= {*trace.sample_stats}
    np.testing.assert_allclose(trace.sample_stats["lp"].values.ravel(), -0.5 * (z**2).sum(axis=1))


@pytest.mark.usefixtures("either_sampler")
def test_a_linear_algebra_error_is_a_divergence():
    density = Gaussian(lambda position: np.linalg.cholesky([[1.2 - position[0]]]))
    trace = Nuts(100, 50, 1)(density, 0)
    assert divergences(trace) > 0
    assert trace.posterior["x"][..., 0].max() < 1.2


@pytest.mark.parametrize("calls", [1, 2, 3, 200])
def test_any_other_error_is_raised_as_it_is(calls, capfd):
    with pytest.raises(KeyError, match="lost"):
        Nuts(10**6, 50, 1)(Gaussian(after(calls, lambda: {}["lost"])), 0)
    assert "panic" not in capfd.readouterr().err


def test_a_bad_start_is_a_model_error():
    with pytest.raises(dp.ModelError, match="initial point"):
        Nuts()(Gaussian(lambda position: np.linalg.cholesky([[-1.0]])), 0)


@pytest.mark.usefixtures("either_sampler")
def test_ctrl_c_stops_a_fit(request):
    # A job in a shell's background inherits a handler that ignores it.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with pytest.raises(KeyboardInterrupt):
        Nuts(10**4, 20, 2, cores=1)(Gaussian(after(500, _thread.interrupt_main)), 0)


def test_an_op_without_a_gradient_is_sampled():
    with pm.Model() as model:
        pm.Normal("y", wrap_py([pt.dscalar], [pt.dscalar])(np.asarray)(pm.Normal("mu")), observed=2)
    assert Nuts(300, 50, 1)(model, 0).posterior["mu"].mean() == pytest.approx(1, abs=0.2)


def test_discrete_parameters_are_sampled():
    with pm.Model() as model:
        pm.Bernoulli("b", 0.8)
    assert Nuts(300, 50, 1)(model, 0).posterior["b"].mean() == pytest.approx(0.8, abs=0.1)


def test_ctrl_c_stops_pymcs_own_steps(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    interrupt = after(100, _thread.interrupt_main)

    @wrap_py([pt.dscalar], [pt.dscalar])
    def interrupting(x):
        interrupt(x)
        return np.array(x)

    with pm.Model() as model:
        pm.Normal("y", interrupting(pm.Normal("mu")), observed=2)
    with pytest.raises(KeyboardInterrupt):
        Nuts(10**5, 20, 2)(model, 0)


def test_a_start_from_the_prior_is_drawn_for_each_chain():
    with pm.Model() as model:
        pm.Normal("x", 0, 1000, initval="prior")
    draws = Nuts(1, 1, 8, max_treedepth=1)(model, 0).posterior["x"]
    assert draws.std() > 300


def test_slow_gradients_run_in_threads_and_give_the_same_draws(monkeypatch):
    density = Gaussian()
    one = Nuts(50, 50, 2)(density, 0)
    monkeypatch.setattr("pymc_discpost.fitting.in_python._THREADS_PAY_SECONDS", 0)
    two = Nuts(50, 50, 2, cores=2)(density, 0)
    np.testing.assert_array_equal(one.posterior["x"], two.posterior["x"])
