"""One compilation serves every model of the same form, and gives each its own numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.raise_op import Assert
from support.zoo import CASES

import pymc_discpost as dp
from pymc_discpost.fitting.density import Density
from pymc_discpost.rewriting.assemble import assemble
from pymc_discpost.rewriting.record import read_plain


def assert_equals_pymc(model):
    density = Density(model)
    position = density.jittered_start(np.random.default_rng(0))
    reference = model.logp_dlogp_function(ravel_inputs=True)
    reference.set_extra_values({})
    for found, expected in zip(density(position), reference(position), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "name", ["data_containers", "pymc_dims", "nan_mvnormal", "latent_per_cell"]
)
def test_it_equals_pymcs_own_density(name):
    assert_equals_pymc(dp.generative(CASES[name]().model, "c"))


def mixed_table(rows, columns, levels, gaps):
    rng = np.random.default_rng(rows)
    table = pd.DataFrame(rng.normal(size=(rows, columns)))
    for j in range(columns):
        table[f"category {j}"] = rng.choice(list("abcdef"[:levels]), rows)
    model = dp.families.naive_bayes(table.mask(rng.random(table.shape) < gaps), np.arange(rows) % 3)
    return assemble(model, replace(read_plain(model, "c"), reusable=True))


def test_other_rows_gaps_columns_and_levels_compile_nothing(monkeypatch):
    Density(mixed_table(30, 2, 3, gaps=0.0))
    later = mixed_table(45, 5, 6, gaps=0.2)
    with monkeypatch.context() as patch:
        patch.setattr(pytensor, "function", None)
        dp.predict_proba(
            later, Density(later).constrained(np.zeros((1, 1, Density(later).start.size)))
        )
    assert_equals_pymc(later)


DOSES = np.arange(-2.0, 3)
OF_VARYING_SHAPE = {
    "masked sum": (lambda x: x[x > 0].sum(), lambda x: x[x > 0].sum()),
    "masked mean": (lambda x: x[x >= x[0]].mean(), lambda x: x[x >= x[0]].mean()),
    "size": (lambda x: pt.as_tensor(DOSES)[x[0] < DOSES].size, lambda x: (x[0] < DOSES).sum()),
    "slice": (lambda x: x[: x.argmax() + 1].mean(), lambda x: x[: x.argmax() + 1].mean()),
    "range": (lambda x: pt.arange(x.argmin()).size, lambda x: x.argmin()),
    "unique": (lambda x: pt.unique(x.round()).size, lambda x: np.unique(x.round()).size),
}


@pytest.mark.parametrize("name", OF_VARYING_SHAPE)
def test_a_shape_that_depends_on_the_draw_is_read_at_each(name, rng):
    graph, by_numpy = OF_VARYING_SHAPE[name]
    with pm.Model() as model:
        x = pm.Flat("x", shape=3)
        pm.Potential("tilt", x[0] * pm.Deterministic("found", graph(x)))
    density = Density(model)
    positions = rng.normal(size=(20, 3))
    expected = np.array([by_numpy(x) for x in positions])
    np.testing.assert_allclose(density.constrained(positions[None])["found"][0], expected)
    np.testing.assert_allclose([density(x)[0] for x in positions], positions[:, 0] * expected)


def test_a_random_deterministic_is_drawn_anew_from_the_seed():
    with pm.Model() as model:
        pm.Deterministic("noisy", pm.Normal("x") + pm.Normal.dist(0, 5))
    density = Density(model)
    first, again = (
        density.constrained(np.zeros((2, 200, 1)), rng=np.random.default_rng(0))["noisy"]
        for _ in range(2)
    )
    assert first.std() == pytest.approx(5, rel=0.15)
    assert first.equals(again)


@pytest.mark.parametrize("graph", [lambda x: Assert()(x, (x < 1).all()), lambda x: x[x > 1]])
def test_a_deterministic_that_fails_costs_no_draws(graph):
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        pm.Deterministic("faulty", graph(x))
        pm.Deterministic("twice", 2 * x)
    positions = np.array([[[0.0, 0.5], [3.0, 0.5]]])
    with pytest.warns(RuntimeWarning, match='"faulty" is left out'):
        posterior = Density(model).constrained(positions)
    assert list(posterior) == ["x", "twice"]
    np.testing.assert_array_equal(posterior["twice"], 2 * positions)
