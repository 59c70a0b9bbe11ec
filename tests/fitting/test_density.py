"""One compilation serves every model of the same form, and gives each its own numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor
import pytest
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
