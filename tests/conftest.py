"""A small table, and short chains for the tests of everything around sampling."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pymc_discpost.fitting.nuts import Nuts


@pytest.fixture
def short_chains(monkeypatch):
    """NUTS itself, with few draws and steps, whatever a test or an example asks for."""
    sample = Nuts.__call__

    def briefly(self, *arguments):
        return sample(replace(self, draws=25, tune=15, chains=2, max_treedepth=2), *arguments)

    monkeypatch.setattr(Nuts, "__call__", briefly)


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
