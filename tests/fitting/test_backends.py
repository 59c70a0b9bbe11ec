"""Which backend is chosen, and that JAX gives the right number or steps aside."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.sparse
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.raise_op import Assert
from scipy import stats
from scipy.special import expit
from support import visits
from support.checks import PYTHON
from support.zoo import CASES

import pymc_discpost as dp
from pymc_discpost.fitting import backends
from pymc_discpost.fitting.density import Density


@pytest.fixture
def unconfigured(monkeypatch):
    """PyTensor as it comes, except that whatever is not JAX runs on the Python linker."""
    monkeypatch.setattr(backends, "mode_of", lambda backend: PYTHON)
    with pytensor.config.change_flags(mode="Mode", linker="auto"):
        yield


def assert_jax_equals_python(model, rng):
    on_jax = Density(model, backend="jax")
    with pytensor.config.change_flags(mode=PYTHON, cxx=""):
        reference = Density(model)
    position = reference.jittered_start(rng)
    for found, expected in zip(on_jax(position), reference(position), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.usefixtures("unconfigured")
def test_the_choice_follows_pytensors_configuration_and_what_is_installed(monkeypatch):
    assert backends.why_not_jax() is None
    with pytensor.config.change_flags(linker="py"):
        assert "configured" in backends.why_not_jax()
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    assert "not installed" in backends.why_not_jax()


class Doubled(Op):
    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0])

    def pullback(self, inputs, outputs, gradients):
        return [2 * gradients[0]]

    L_op = pullback


@pytest.mark.usefixtures("unconfigured")
def test_an_op_that_jax_lacks_falls_back_unless_jax_was_asked_for():
    with pm.Model() as model:
        pm.Potential("tilt", Doubled()(pm.Flat("x")))
    density = Density(model, max_treedepth=10)
    assert density.kernel is None
    assert density(np.array([3.0])) == (6, [2])
    with pytest.raises(dp.ModelError, match="JAX cannot"):
        Density(model, backend="jax")


def test_an_assertion_holds_on_jax():
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Potential("tilt", Assert("x is too large")(x, x < 2))
    density = Density(model, backend="jax")
    assert density(np.array([1.5]))[0] == 1.5
    with pytest.raises(AssertionError, match="too large"):
        density(np.array([2.5]))


def test_an_index_out_of_range_is_not_read_as_the_last():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("u", shape=3)[pm.Data("g", [0, 3])], observed=[1.0, 2.0])
    with pytest.raises(IndexError):
        Density(model, backend="jax")


def test_jax_keeps_double_precision_and_computed_shapes(rng):
    with pm.Model() as model:
        x, counts = pm.Normal("x", shape=6), pm.Data("counts", np.array([3, 7], "int32"))
        rows = x.reshape((counts.shape[0], -1))[:, : counts[0] - 1]
        positive = pm.TruncatedNormal("t", x[0], 1, lower=0)
        pm.Potential(
            "tilt",
            (rows * pt.log(counts + (x[:2] > 0))).sum() + x[np.arange(6) > 3].sum() * positive,
        )
    assert_jax_equals_python(model, rng)


def test_other_data_of_the_same_shape_compile_nothing_on_jax():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=pm.Data("values", [0.1, 0.2]))
        first = Density(model, backend="jax")
        pm.set_data({"values": [3.0, 4.0]})
        second = Density(model, backend="jax")
    assert second._function.traceable is first._function.traceable
    assert second(np.zeros(1))[1] == pytest.approx([7])
    assert first(np.zeros(1))[1] == pytest.approx([0.3])


@pytest.mark.slow
@pytest.mark.every_version
@pytest.mark.parametrize("name", ["pymc_dims", "nan_mvnormal"])
def test_jax_agrees_on_rewritten_models(name, rng):
    assert_jax_equals_python(dp.discriminative(CASES[name]().model, "c"), rng)


def test_a_density_that_loses_its_digits_unless_stabilised_stays_on_jax():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") + np.array([35, 36]), observed=[0, 0])
    for _ in range(2):  # The second comes from the cache.
        assert Density(model, backend="jax")(np.zeros(1))[0] == pytest.approx(-71.919, abs=1e-3)


@pytest.mark.slow
def test_jax_agrees_on_long_data_in_closed_form(rng):
    assert_jax_equals_python(dp.generative(visits.model(), "c", weights=rng.random(5)), rng)


@pytest.mark.slow
@pytest.mark.every_version
@pytest.mark.parametrize(
    "latent",
    [
        lambda mean: pm.Normal("u", mean, shape=(6, 2)).sum(axis=1),
        lambda mean: pm.Poisson("u", pm.math.exp(mean[:, 0])),
    ],
)
def test_jax_agrees_on_nodes_that_follow_each_rows_mode(latent, rng):
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=np.arange(6) % 2)
        u = latent(pm.Normal("mu", shape=(2, 1))[c])
        pm.StudentT("x", nu=4, mu=u[:, None], observed=rng.normal(size=(6, 2)))
    assert_jax_equals_python(dp.discriminative(model, "c"), rng)


@pytest.mark.slow
@pytest.mark.every_version
@pytest.mark.parametrize("backend", ["jax", None])
def test_a_continuous_target_of_long_data_compiles(backend):
    with pm.Model() as plain:
        t = pm.Normal("t", observed=[0.3, np.nan, -1.0])
        pm.Bernoulli("x", logit_p=pm.Normal("b") * t[[2, 0, 0, 1]], observed=[0, 1, 1, 0])
    model, grid = dp.discriminative(plain, "t"), np.linspace(-8, 8, 1601)

    def expected(b):
        def conditional(t, hits):
            joint = stats.norm.pdf([t, *grid]) * expit(b * np.append(t, grid)) ** hits
            return np.log(joint[0] / joint[1:].sum() / 0.01)

        return stats.norm.logpdf(b) + conditional(0.3, 2) + conditional(1.0, 1)

    if backend:
        function = Density(model, backend=backend)
    else:
        function = model.logp_dlogp_function(ravel_inputs=True)
        function.set_extra_values({})
    value, [slope] = function(np.array([1.5]))
    assert value == pytest.approx(expected(1.5))
    assert slope == pytest.approx((expected(1.5001) - expected(1.4999)) / 2e-4, 1e-5)


@pytest.mark.slow
def test_a_small_sparse_matrix_runs_on_jax(rng):
    counts = scipy.sparse.csr_array(rng.poisson(1, (6, 3)))
    plain = dp.families.mixture_of_unigrams(counts, np.arange(6) % 2)
    assert_jax_equals_python(dp.discriminative(plain, "c"), rng)


@pytest.mark.slow
def test_numba_gives_the_gradient():
    with pm.Model() as model:
        pm.Normal("x", 1, 2)
    density = Density(model, backend="numba")
    assert density(np.zeros(1))[1] == pytest.approx([0.25])
