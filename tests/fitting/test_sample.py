"""`dp.sample` gives what `pm.sample` would, by whichever road."""

import contextlib
import logging
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from pytensor.compile.ops import wrap_py
from support.checks import PYTHON

import pymc_discpost as dp
from pymc_discpost.compat.traces import trace_group
from pymc_discpost.fitting import cores

SHORT = {"draws": 20, "tune": 20, "chains": 2, "random_seed": 1, "progressbar": False}


def regression():
    with pm.Model(coords={"row": list("abc"), "term": ["level", "slope"]}) as model:
        x = pm.Data("x", [0.0, 1.0, 3.0], dims="row")
        b, sd = pm.Normal("b", dims="term"), pm.LogNormal("sd", 0, 0.3)
        mean = pm.Deterministic("mean", b[0] + b[1] * x, dims="row")
        pm.Normal("y", mean, sd, observed=[0.2, 0.9, 2.5], dims="row")
    return model


@pytest.fixture
def passed_on(monkeypatch):
    calls = []
    monkeypatch.setattr(pm, "sample", lambda draws, **options: calls.append(options))
    return calls


def test_the_result_has_pymcs_groups_labels_and_values():
    with regression():
        found = dp.sample(**SHORT, idata_kwargs={"log_likelihood": True})
        expected = pm.sample(**SHORT, cores=1, nuts_sampler="pymc")
        terms = pm.compute_log_likelihood(found, extend_inferencedata=False, progressbar=False)
    assert type(found) is type(expected)
    for name in ("observed_data", "constant_data"):
        xr.testing.assert_equal(trace_group(found, name), trace_group(expected, name))
    posterior = trace_group(found, "posterior")
    xr.testing.assert_equal(0 * posterior, 0 * trace_group(expected, "posterior"))
    line = (
        posterior["b"].sel(term="level") + posterior["b"].sel(term="slope") * found.constant_data.x
    )
    np.testing.assert_allclose(posterior["mean"], line)
    np.testing.assert_allclose(found.log_likelihood["y"], terms["y"])


@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_what_the_caller_specifies_is_honoured(sampler):
    with pm.Model():
        modes = pm.NormalMixture("m", [0.5, 0.5], [-50, 50], 1)
        pm.Deterministic("twice", 2 * modes)
        trace = dp.sample(
            **SHORT,
            nuts_sampler=sampler,
            initvals=[{"m": -50}, {"m": 50}],
            var_names=["twice"],
            discard_tuned_samples=False,
            nuts={"max_treedepth": 1},
        )
    assert list(trace.posterior.data_vars) == ["twice"]
    assert trace.posterior.attrs["inference_library"] == sampler
    np.testing.assert_allclose(trace.posterior["twice"].mean("draw"), [-100, 100], atol=6)
    assert trace.warmup_posterior.sizes["draw"] == trace.posterior.sizes["draw"] == 20
    assert trace.sample_stats["tree_depth"].max() == 1


@pytest.mark.parametrize(
    "options",
    [{"init": "adapt_full"}, {"nuts_sampler": "numpyro"}, {"nuts": {"step_scale": 1}}, {"tune": 0}],
    ids=str,
)
def test_other_arguments_reach_pm_sample_and_the_log_says_so(options, passed_on, caplog):
    with caplog.at_level(logging.INFO, "pymc"):
        dp.sample(model=regression(), **options)
    assert options.items() <= passed_on[0].items()
    assert next(iter(options)) in caplog.messages[0]


def discrete():
    pm.Normal("y", pm.Bernoulli("b", 0.5), observed=1.0)


def without_gradient():
    pm.Normal("y", wrap_py([pt.dscalar], [pt.dscalar])(np.asarray)(pm.Normal("mu")), observed=2)


def minibatch():
    pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(np.ones(9), batch_size=3), total_size=9)


@pytest.mark.parametrize("build", [discrete, without_gradient, minibatch])
def test_a_model_that_nuts_cannot_sample_alone_goes_to_pm_sample(build, passed_on):
    with pm.Model() as model:
        build()
        dp.sample()
    assert passed_on[0]["model"] is model


def test_a_start_that_is_impossible_is_a_model_error():
    with pm.Model(), pytest.raises(dp.ModelError, match="initial point"):
        pm.Exponential("y", pm.HalfNormal("rate"), observed=-1.0)
        dp.sample(**SHORT)


@pytest.mark.slow
@pytest.mark.every_version
@pytest.mark.parametrize("way", ["jax in threads", "jax in processes", "python in processes"])
def test_a_seed_gives_the_same_draws_on_any_number_of_cores(way, monkeypatch):
    backend, _, workers = way.split()
    monkeypatch.setattr(cores, "_gradient_seconds", lambda *arguments: 1e-4)
    monkeypatch.setattr(cores, "_PROCESSES_PAY", -1 if workers == "processes" else np.inf)
    # Or a density that cannot be sent would pass, sampled in this process.
    monkeypatch.setattr(cores, "suppress", lambda *errors: contextlib.nullcontext())
    flags = {} if backend == "jax" else {"mode": PYTHON, "cxx": ""}
    with pytensor.config.change_flags(**flags):
        one, two = (dp.sample(model=regression(), cores=n, **SHORT | {"chains": 3}) for n in (1, 2))
    xr.testing.assert_equal(trace_group(one, "posterior"), trace_group(two, "posterior"))
    assert len(np.unique(one.posterior["sd"][:, -1])) == 3


@pytest.mark.slow
@pytest.mark.every_version
def test_a_script_needs_no_guard_where_processes_are_spawned(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, pymc as pm, pymc_discpost as dp, pytensor\n"
        "multiprocessing.set_start_method('spawn')\n"
        "with pm.Model():\n"
        "    pm.Normal('x')\n"
        "    dp.sample(10, tune=10, chains=2, cores=2)\n"
        "    pm.Bernoulli('b', 0.5)\n"
        "    options = {'compile_kwargs': {'mode': 'FAST_COMPILE'}}\n"
        "    print(dp.sample(10, tune=10, chains=2, cores=2, **options).posterior['b'].shape)\n"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert result.stdout.strip().endswith("(2, 10)"), result.stderr
    assert "on JAX" in result.stderr
    assert "fork" not in result.stderr
