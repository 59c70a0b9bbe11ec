"""What `dp.sample` hands to `pm.sample`, and that the log says why."""

import contextlib
import logging

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from support.checks import PYTHON

import pymc_discpost as dp
from pymc_discpost.fitting import backends

SHORT = {"draws": 20, "tune": 20, "chains": 1, "random_seed": 1, "progressbar": False}


@pytest.fixture
def passed_on(monkeypatch, caplog):
    """PyTensor as it comes, but `pm.sample` compiles nothing. Yields the arguments that it got."""
    calls = []
    sample = pm.sample

    def on_python(draws, **options):
        calls.append(options)
        with pytensor.config.change_flags(mode=PYTHON):
            return sample(draws, **options | {"compile_kwargs": None})

    monkeypatch.setattr(pm, "sample", on_python)
    caplog.set_level(logging.INFO, "pymc")
    with pytensor.config.change_flags(mode="Mode", linker="auto"):
        yield calls


def smooth():
    pm.Normal("y", pm.Normal("mu", 0, [1, 100]), 10, observed=[1.0, 2.0])


def discrete():
    pm.Normal("y", pm.Bernoulli("b", 0.5), observed=1.0)


def without_gradient():
    pm.Normal("y", wrap_py([pt.dscalar], [pt.dscalar])(np.asarray)(pm.Normal("mu")), observed=2)


def minibatch():
    pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(np.ones(9), batch_size=3), total_size=9)


def discrete_and_smooth():
    smooth()
    pm.Bernoulli("b", 0.5)


def of_varying_shape():
    x = pm.Normal("x", shape=2)
    pm.Potential("tilt", -(x[x >= x[0]].prod() ** 2))


@pytest.mark.parametrize(
    "options",
    [{"init": "adapt_diag"}, {"nuts_sampler": "pymc"}, {"nuts": {"step_scale": 1}}, {"tune": 0}],
    ids=str,
)
def test_other_arguments_reach_pm_sample_and_the_log_says_so(options, passed_on, caplog):
    with pm.Model():
        smooth()
        assert dp.sample(**SHORT | options).posterior.sizes["draw"] == 20
    assert options.items() <= passed_on[0].items()
    assert next(iter(options)) in caplog.messages[0]


def test_metropolis_is_pymcs_own():
    with pm.Model():
        smooth()
        found, expected = (f(**SHORT, step=pm.Metropolis()) for f in (dp.sample, pm.sample))
    np.testing.assert_array_equal(found.posterior["mu"], expected.posterior["mu"])


@pytest.mark.parametrize(
    ("build", "reason"),
    [(discrete, "discrete"), (without_gradient, "gradient"), (of_varying_shape, "JAX cannot")],
)
def test_a_model_that_xla_cannot_sample_goes_to_pm_sample(build, reason, passed_on, caplog):
    with pm.Model() as model:
        build()
        assert dp.sample(**SHORT).posterior.sizes["draw"] == 20
    assert passed_on[0]["model"] is model
    assert reason in caplog.messages[0]


@pytest.mark.usefixtures("passed_on")
def test_a_minibatch_is_left_to_pymc(caplog):
    with pm.Model(), contextlib.suppress(ValueError):  # PyMC may refuse it.
        minibatch()
        dp.sample(**SHORT)
    assert "minibatch" in caplog.messages[0]


@pytest.mark.parametrize("missing", ["jax", "blackjax"])
def test_without_jax_or_blackjax_it_is_pm_sample(missing, passed_on, monkeypatch, caplog):
    monkeypatch.setattr(backends, "find_spec", lambda name: None if name == missing else name)
    with pm.Model():
        smooth()
        dp.sample(**SHORT)
    assert len(passed_on) == 1
    assert "not installed" in caplog.messages[0]


@pytest.mark.parametrize("backend", ["numba", "c"])
def test_another_backend_is_pytensors_mode(backend, passed_on):
    with pm.Model():
        smooth()
        dp.sample(**SHORT, backend=backend)
    linker = passed_on[0]["compile_kwargs"]["mode"].linker
    assert type(linker).__name__ == {"numba": "NumbaLinker", "c": "VMLinker"}[backend]


@pytest.mark.parametrize("build", [smooth, discrete_and_smooth])
@pytest.mark.parametrize("options", [{"max_treedepth": 1}, {"nuts": {"max_treedepth": 1}}], ids=str)
def test_the_tree_depth_reaches_pymcs_nuts(build, options):
    with pm.Model():
        build()
        assert dp.sample(**SHORT, **options).sample_stats["n_steps"].max() == 1


@pytest.mark.slow
@pytest.mark.every_version
@pytest.mark.parametrize("sampler", ["nutpie", "numpyro"])
def test_the_tree_depth_reaches_other_samplers(sampler):
    with pm.Model():
        smooth()
        trace = dp.sample(**SHORT, nuts_sampler=sampler, max_treedepth=1)
    assert trace.sample_stats["n_steps"].max() == 1


def test_a_start_that_is_impossible_is_a_model_error():
    with pm.Model(), pytest.raises(dp.ModelError, match=r"(?i)initial"):
        pm.Exponential("y", pm.HalfNormal("rate"), observed=-1.0)
        dp.sample(**SHORT)
