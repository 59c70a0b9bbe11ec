"""NUTS inside XLA. Models share their forms where they can, since each form compiles."""

import _thread
import os
import signal
import subprocess
import sys
import threading

import arviz as az
import jax
import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from pytensor.raise_op import Assert
from scipy import stats
from support.checks import PYTHON

import pymc_discpost as dp
from pymc_discpost.compat.traces import trace_group
from pymc_discpost.fitting import in_xla
from pymc_discpost.fitting.density import Density
from pymc_discpost.fitting.metric import MOST_DENSE
from pymc_discpost.fitting.nuts import Nuts, divergences

pytestmark = pytest.mark.slow
SHORT = {"draws": 20, "tune": 20, "chains": 2, "random_seed": 1, "progressbar": False}
# Two columns are nearly the same, so only a dense metric suits the posterior.
DESIGN = np.random.default_rng(0).normal(size=(30, 1)) + np.random.default_rng(1).normal(
    0, [0.02, 0.02, 3, 3], (30, 4)
)


def regression():
    with pm.Model(coords={"row": list("abc"), "term": ["level", "slope"]}) as model:
        x = pm.Data("x", [0.0, 1.0, 3.0], dims="row")
        b, sd = pm.Normal("b", dims="term"), pm.LogNormal("sd", 0, 0.3)
        mean = pm.Deterministic("mean", b[0] + b[1] * x, dims="row")
        pm.Normal("y", mean, sd, observed=[0.2, 0.9, 2.5], dims="row")
    return model


def linear(design=DESIGN, y=None):
    with pm.Model() as model:
        y = np.linspace(-3, 3, 30) if y is None else y
        pm.Normal("y", design @ pm.Normal("b", 0, 3, shape=4), 0.3, observed=y)
    precision = design.T @ design / 0.3**2 + np.eye(4) / 9
    covariance = np.linalg.inv(precision)
    return model, covariance @ design.T @ y / 0.3**2, covariance


def assert_is_normal(draws, mean, covariance):
    z = np.linalg.solve(np.linalg.cholesky(covariance), (np.asarray(draws) - mean)[..., None])
    for coordinate in np.moveaxis(z[..., 0], -1, 0):
        for values, expected in [(coordinate, 0), (coordinate**2, 1)]:
            assert abs(values.mean() - expected) < 4 * az.mcse(values)


@pytest.mark.every_version
def test_the_result_has_pymcs_groups_labels_attributes_and_values():
    with regression():
        found = dp.sample(**SHORT, idata_kwargs={"log_likelihood": True})
        with pytensor.config.change_flags(mode=PYTHON, cxx=""):
            expected = pm.sample(**SHORT, cores=1, nuts_sampler="pymc")
            terms = pm.compute_log_likelihood(found, extend_inferencedata=False, progressbar=False)
    assert type(found) is type(expected)
    for name in ("observed_data", "constant_data"):
        xr.testing.assert_equal(trace_group(found, name), trace_group(expected, name))
    posterior = trace_group(found, "posterior")
    xr.testing.assert_equal(0 * posterior, 0 * trace_group(expected, "posterior"))
    assert posterior.attrs.keys() == expected.posterior.attrs.keys()
    b, sd = posterior["b"], posterior["sd"]
    line = b.sel(term="level") + b.sel(term="slope") * found.constant_data.x
    np.testing.assert_allclose(posterior["mean"], line)
    np.testing.assert_allclose(found.log_likelihood["y"], terms["y"])

    statistics = trace_group(found, "sample_stats")
    assert set(statistics) - set(expected.sample_stats) <= {"undefined_gradient", "divergences"}
    assert statistics["diverging"].dtype == bool
    prior = stats.norm.logpdf(b).sum(axis=-1) + stats.norm.logpdf(np.log(sd), 0, 0.3)
    np.testing.assert_allclose(statistics["lp"], prior + terms["y"].sum("row"))
    assert (statistics["step_size"].std("draw") < 1e-12).all()
    assert (statistics["energy"] > -statistics["lp"]).all()
    assert abs(statistics["energy_error"]).median() < 1


@pytest.mark.every_version
def test_a_seed_gives_the_same_draws_on_any_cores_and_in_any_chunks(monkeypatch):
    options = SHORT | {"chains": 3, "tune": 200}
    one = dp.sample(model=regression(), cores=1, **options)
    monkeypatch.setattr(in_xla, "_CHUNK_SECONDS", 0)
    two = dp.sample(model=regression(), cores=2, **options)
    xr.testing.assert_equal(trace_group(one, "posterior"), trace_group(two, "posterior"))
    assert len(np.unique(one.posterior["sd"][:, -1])) == 3


def test_what_the_caller_specifies_is_honoured():
    with pm.Model():
        pm.Deterministic("twice", 2 * pm.NormalMixture("m", [0.5, 0.5], [-50, 50], 1))
        trace = dp.sample(
            **SHORT,
            initvals=[{"m": -50}, {"m": 50}],
            var_names=["twice"],
            discard_tuned_samples=False,
            nuts={"max_treedepth": 1},
        )
    assert list(trace.posterior.data_vars) == ["twice"]
    np.testing.assert_allclose(trace.posterior["twice"].mean("draw"), [-100, 100], atol=6)
    assert trace.warmup_posterior.sizes["draw"] == trace.posterior.sizes["draw"] == 20
    assert trace.sample_stats["tree_depth"].max() == 1
    assert trace.sample_stats["reached_max_treedepth"].any()


@pytest.mark.parametrize("tune", [1, 2, 9, 17])
def test_any_length_of_tuning_runs(tune):
    trace = dp.sample(model=regression(), **SHORT | {"tune": tune}, discard_tuned_samples=False)
    assert trace.warmup_posterior.sizes["draw"] == tune
    assert np.isfinite(trace.posterior["b"]).all()


@pytest.mark.every_version
def test_a_correlated_posterior_is_whitened_and_sampled_exactly():
    model, mean, covariance = linear()
    trace = Nuts(2000, 300, 2, target_accept=0.8)(model, 0)
    assert_is_normal(trace.posterior["b"], mean, covariance)
    assert trace.sample_stats["n_steps"].mean() < 8
    assert not divergences(trace)


def test_whitening_that_diverges_in_its_trial_is_dropped(monkeypatch):
    monkeypatch.setattr(in_xla.XlaChain, "_has_diverged", lambda *arguments: True)
    model, mean, covariance = linear()
    trace = Nuts(2000, 300, 2, target_accept=0.8)(model, 0)
    assert_is_normal(trace.posterior["b"], mean, covariance)
    assert trace.sample_stats["n_steps"].mean() > 16


def test_too_many_parameters_for_a_dense_metric_get_a_diagonal_one():
    scales = np.geomspace(0.01, 100, MOST_DENSE + 1)
    with pm.Model() as model:
        pm.Normal("x", 0, scales)
    trace = Nuts(500, 200, 1, target_accept=0.8)(model, 0)
    assert (
        stats.kstest((trace.posterior["x"][0, ::10] / scales).values.ravel(), "norm").pvalue > 1e-3
    )
    assert trace.sample_stats["n_steps"].mean() < 32


def test_ranks_of_the_truth_are_uniform_and_other_data_compile_nothing(rng, caplog):
    nuts = Nuts(95, 100, 1, target_accept=0.8)
    nuts(linear()[0], 0)
    ranks = []
    with jax.log_compiles():
        for truth in rng.normal(0, 3, (60, 4)):
            draws = nuts(linear(y=rng.normal(DESIGN @ truth, 0.3))[0], rng).posterior["b"]
            ranks.append((draws[0, ::5].to_numpy() < truth).sum(axis=0))
    assert not caplog.messages
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 4, minlength=5)).pvalue > 1e-3


@pytest.mark.parametrize(("scale", "made"), [(1.1, 100), (0.02, 400)], ids=["like", "unlike"])
def test_a_warm_chain_tunes_briefly_unless_the_metric_is_wrong(scale, made, monkeypatch):
    nuts = Nuts(2000, 400, 2).warmed_on(linear()[0], 0)
    tuned = []
    sample = in_xla.XlaChain.sample
    monkeypatch.setattr(in_xla.XlaChain, "sample", lambda c: (tuned.append(c.made), sample(c)))
    model, mean, covariance = linear(scale * DESIGN, np.linspace(3, -3, 30))
    assert_is_normal(nuts(model, 1).posterior["b"], mean, covariance)
    assert tuned == [made, made]


def test_an_assertion_that_fails_far_from_the_start_is_raised():
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Potential("tilt", Assert("x is too large")(-((x - 9) ** 2), x < 5))
    assert Density(model, max_treedepth=10).kernel is not None
    with pytest.raises(AssertionError, match="too large"):
        dp.sample(model=model, **SHORT)


def test_an_undefined_density_is_a_divergence_and_a_loop_runs_in_xla(caplog):
    with pm.Model() as model:
        x = pm.Normal("x")
        total = pytensor.scan(
            lambda s, x: s + x, outputs_info=x, non_sequences=x, n_steps=3, return_updates=False
        )
        pm.Potential("tilt", 0.001 * pm.math.log(total[-1]))
    assert Density(model, max_treedepth=10).kernel is not None
    trace = Nuts(2000, 200, 2)(model, 0)
    assert divergences(trace) > 0
    assert trace.posterior["x"].min() > 0
    assert trace.posterior["x"].mean() == pytest.approx(stats.halfnorm.mean(), abs=0.1)


def test_ctrl_c_stops_every_chain(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    dp.sample(model=regression(), **SHORT)
    threads = threading.active_count()
    timer = threading.Timer(2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        dp.sample(model=regression(), **SHORT | {"draws": 10**6}, cores=2)
    timer.join()
    assert threading.active_count() == threads


@pytest.mark.every_version
def test_it_runs_on_the_default_device_and_leaves_jax_as_it_was(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import jax, pytensor.link.jax.dispatch, pymc as pm, pymc_discpost as dp\n"
        "from pymc_discpost.fitting.density import Density\n"
        "before = dict(jax.config.values)\n"
        "with pm.Model() as model, jax.default_device(jax.devices()[1]):\n"
        "    pm.Normal('x')\n"
        "    dp.sample(10, tune=10, cores=4)\n"
        "    assert Density(model)._function.arguments[0].devices() == {jax.devices()[1]}\n"
        "assert before.items() <= jax.config.values.items()\n"
    )
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for _ in range(2):  # The second reads the cache.
        result = subprocess.run(
            [sys.executable, script], env=os.environ | settings, capture_output=True, timeout=300
        )
        assert result.returncode == 0, result.stderr
        assert b"inside XLA" in result.stderr
