"""The paper's sampler: Metropolis with Gaussian jumps of one width.

`pm.Metropolis` would compile for every fit of a study, and tunes each coordinate apart.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import xarray as xr

from pymc_discpost.compat.traces import make_trace
from pymc_discpost.fitting.density import Density
from pymc_discpost.types import Seed, Trace

_ACCEPTANCE = 0.3
_PILOT_STEPS = 1000


@dataclass(frozen=True)
class Metropolis:
    """A schedule. Before its burn-in, each chain has a pilot run that sets the width."""

    draws: int = 900
    burn_in: int = 500
    thin: int = 5
    chains: int = 3

    def __call__(self, model: pm.Model, random_seed: Seed = None) -> Trace:
        density, rng = Density(model), np.random.default_rng(random_seed)
        positions = np.empty((self.chains, self.draws, density.start.size))
        accepted = np.empty((self.chains, self.draws))
        for chain in range(self.chains):
            walk = _Walk(density, rng)
            width = _pilot_width(walk)
            walk.run(self.burn_in, width)
            for draw in range(self.draws):
                accepted[chain, draw] = walk.run(self.thin, width)
                positions[chain, draw] = walk.position
        posterior = density.constrained(positions)
        coords = {dim: posterior[dim] for dim in ("chain", "draw")}
        statistics = xr.Dataset({"accepted": (tuple(coords), accepted)}, coords)
        return make_trace({"posterior": posterior, "sample_stats": statistics})


class _Walk:
    def __init__(self, density: Density, rng: np.random.Generator) -> None:
        self._density, self._rng = density, rng
        self.position = density.jittered_start(rng)
        self._value = density(self.position)[0]

    def run(self, steps: int, width: float) -> float:
        """Take some steps, and return the share that were accepted."""
        accepted = 0
        for _ in range(steps):
            proposal = self._rng.normal(self.position, width)
            value = self._density(proposal)[0]
            if value - self._value > -self._rng.exponential():
                self.position, self._value, accepted = proposal, value, accepted + 1
        return accepted / max(steps, 1)


def _pilot_width(walk: _Walk) -> float:
    width, batch = 0.1, 25
    for done in range(0, 3 * _PILOT_STEPS, batch):
        gain = 2.0 if done < _PILOT_STEPS else 0.3
        width *= np.exp(gain * (walk.run(batch, width) - _ACCEPTANCE))
    return width
