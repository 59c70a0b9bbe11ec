"""NUTS on a closed form, or on a model whose density may have been compiled for an earlier fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Self

import numpy as np
import pymc as pm
import xarray as xr
from pymc.exceptions import SamplingError
from pytensor.graph.traversal import ancestors

from pymc_discpost.compat.sampling import uses_nuts
from pymc_discpost.compat.traces import make_trace, trace_group
from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.backends import NoGradientError
from pymc_discpost.fitting.chains import (
    Chain,
    Report,
    Result,
    Settings,
    available_cores,
    run_chains,
)
from pymc_discpost.fitting.density import Density
from pymc_discpost.fitting.in_python import gains_from_threads, run_in_python
from pymc_discpost.fitting.metric import Tuned
from pymc_discpost.fitting.protocol import LogDensity, jittered_start
from pymc_discpost.joint.marginals.monte_carlo import MonteCarloAverage
from pymc_discpost.types import Point, Seed, Trace


@dataclass(frozen=True)
class Draws:
    """Positions of shape (chain, draw, size), and the sampler's statistics for each."""

    positions: np.ndarray
    statistics: xr.Dataset

    @classmethod
    def of_chains(cls, positions: np.ndarray, chains: Sequence[Mapping[str, np.ndarray]]) -> Self:
        dims = ("chain", "draw")
        statistics = xr.Dataset(
            {name: (dims, np.stack([chain[name] for chain in chains])) for name in chains[0]},
            {dim: range(length) for dim, length in zip(dims, positions.shape, strict=False)},
        )
        so_far = statistics["diverging"].to_numpy().cumsum(axis=1)
        return cls(positions, statistics.assign(divergences=(dims, so_far)))

    def part(self, draws: slice) -> Self:
        statistics = self.statistics.isel(draw=draws)
        chains = [
            {str(name): x.to_numpy()[chain] for name, x in statistics.items()}
            for chain in range(len(self.positions))
        ]
        return self.of_chains(self.positions[:, draws], chains)


@dataclass(frozen=True)
class Nuts(Settings):
    """A sampler.

    Attributes
    ----------
    warm
        What was tuned for a like posterior. Chains for which it proves right tune only briefly.
    """

    warm: Tuned | None = None

    def __call__(self, model: pm.Model | LogDensity, random_seed: Seed = None) -> Trace:
        """Sample. What NUTS cannot sample alone goes to the steps that `pm.sample` assigns."""
        rng = np.random.default_rng(random_seed)
        if not isinstance(model, pm.Model):
            draws = self._in_python(model, self._chains(model, rng))
            posterior = model.constrained(draws.positions)
        else:
            try:
                density = Density(model, max_treedepth=self.max_treedepth)
            except NoGradientError:
                return self._with_pymc(model, rng)
            if density.kernel is None:
                draws = self._in_python(density, self._chains(density, rng))
            else:
                draws = self.in_xla(density, rng)
            posterior = density.constrained(draws.positions, rng=rng)
        return make_trace({"posterior": posterior, "sample_stats": draws.statistics})

    def warmed_on(self, model: pm.Model, random_seed: Seed = None) -> Self:
        """A sampler that starts from the metric and step size that suit this model.

        It takes over no draws: where a chain goes is decided by its own posterior alone.
        """
        try:
            density = Density(model, max_treedepth=self.max_treedepth)
        except NoGradientError:
            return self
        if (kernel := density.kernel) is None:
            return self
        from pymc_discpost.fitting.in_xla import XlaChain

        chain = self._chains(density, np.random.default_rng(random_seed))[0]

        def run(report: Report) -> Tuned:
            return XlaChain(kernel, chain, report, tune=self.tune, draws=0).tune(self.target_accept)

        [warm] = run_chains([run], threads=1, draws=self.tune, progressbar=False)
        return replace(self, warm=warm)

    def in_xla(
        self,
        density: Density,
        rng: np.random.Generator,
        initvals: Sequence[Point] | None = None,
        *,
        keep_tuning: bool = False,
    ) -> Draws:
        """Sample a density that has a kernel. Any draws of tuning come first."""
        from pymc_discpost.fitting.in_xla import XlaChain

        kernel = density.kernel
        assert kernel is not None and not (keep_tuning and self.warm)
        length = self.draws + self.tune * keep_tuning
        positions = np.empty((self.chains, length, density.start.size))

        def run(chain: Chain, results: np.ndarray, report: Report) -> dict[str, np.ndarray]:
            running = XlaChain(kernel, chain, report, tune=self.tune, draws=self.draws)
            running.tune(self.target_accept, self.warm)
            running.sample()
            kept = slice(running.made - length, running.made)
            results[:] = running.positions[kept]
            return {name: values[kept] for name, values in running.statistics.items()}

        chains = zip(self._chains(density, rng, initvals), positions, strict=True)
        statistics = self._run([partial(run, *pair) for pair in chains], in_threads=True)
        return Draws.of_chains(positions, statistics)

    def _in_python(self, density: LogDensity, chains: Sequence[Chain]) -> Draws:
        positions = np.empty((self.chains, self.draws, density.start.size))
        pairs = zip(chains, positions, strict=True)
        statistics = self._run(
            [partial(run_in_python, density, self, *pair) for pair in pairs],
            in_threads=self.chains > 1 and gains_from_threads(density, chains[0].start),
        )
        return Draws.of_chains(positions, statistics)

    def _with_pymc(self, model: pm.Model, rng: np.random.Generator) -> Trace:
        steps = {"target_accept": self.target_accept, "max_treedepth": self.max_treedepth}

        def run(report: Report) -> Trace:
            return pm.sample(
                self.draws,
                model=model,
                tune=self.tune,
                chains=self.chains,
                # Unasked, a library should not start processes that run the caller's script again.
                cores=self.cores or 1,
                random_seed=int(rng.integers(2**31)),
                callback=lambda **_: report(1),
                compute_convergence_checks=False,
                quiet=True,
                **({"nuts": steps} if uses_nuts(model) else {}),
            )

        try:
            # In the main thread, PyMC would catch Ctrl-C and return the draws so far.
            return self._run([run], in_threads=False)[0]
        except SamplingError as error:
            raise ModelError(str(error)) from error

    def _chains(
        self, density: LogDensity, rng: np.random.Generator, initvals: Sequence[Point] | None = None
    ) -> list[Chain]:
        chains = []
        for point, seed in zip(
            initvals or repeat({}), rng.integers(2**63, size=self.chains), strict=False
        ):
            chain_rng = np.random.default_rng(seed)
            centre = density.position_of(point, chain_rng) if isinstance(density, Density) else None
            start = jittered_start(density, chain_rng, centre)
            chains.append(Chain(start, int(chain_rng.integers(2**63))))
        return chains

    def _run(
        self, chains: Sequence[Callable[[Report], Result]], *, in_threads: bool
    ) -> list[Result]:
        return run_chains(
            chains,
            threads=(self.cores or available_cores()) if in_threads else 1,
            draws=self.chains * (self.tune + self.draws),
            progressbar=self.progressbar,
        )


def divergences(idata: Trace) -> int | None:
    """The number of draws that diverged, if the sampler reports it."""
    statistics = trace_group(idata, "sample_stats")
    if statistics is None or "diverging" not in statistics:
        return None
    return int(statistics["diverging"].sum())


def has_gradient(model: pm.Model) -> bool:
    """Whether the model is free of Monte Carlo integrals."""
    steps = ancestors([*model.basic_RVs, *model.potentials])
    return not any(step.owner and isinstance(step.owner.op, MonteCarloAverage) for step in steps)
