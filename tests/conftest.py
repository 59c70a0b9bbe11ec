"""A sampler that costs next to nothing, for the tests of everything around sampling."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.optimize import minimize

from pymc_discpost.compat.traces import make_trace
from pymc_discpost.fitting.density import Density


@pytest.fixture
def near_the_mode(monkeypatch):
    """In place of NUTS: draws scattered about a few steps of L-BFGS."""

    def sample(self, model, random_seed=None):
        density = Density(model) if isinstance(model, pm.Model) else model
        rng = np.random.default_rng(random_seed)

        def loss(position):
            value, gradient = density(position)
            return -value, -gradient

        mode = minimize(loss, density.start, jac=True, method="L-BFGS-B", options={"maxiter": 8}).x
        posterior = density.constrained(rng.normal(mode, 0.05, (2, 30, mode.size)))
        never = xr.zeros_like(posterior.chain * posterior.draw, bool)
        statistics = xr.Dataset({"diverging": never, "acceptance_rate": never + 0.9})
        return make_trace({"posterior": posterior, "sample_stats": statistics})

    monkeypatch.setattr("pymc_discpost.fitting.nuts.Nuts.__call__", sample)


@pytest.fixture
def table():
    rng, n = np.random.default_rng(0), 40
    y = np.array(["ill", "well"])[np.arange(n) % 2]
    frame = pd.DataFrame(
        {
            "age": rng.normal(50 + 15 * (y == "ill"), 8).round(),
            "colour": rng.choice(["red", "green", "blue"], n),
            "smokes": rng.random(n) < np.where(y == "ill", 0.8, 0.2),
            "weight": rng.normal(70, 10, n),
        }
    )
    frame.loc[[3, 7], "age"], frame.loc[5, "colour"] = np.nan, None
    return frame, y
