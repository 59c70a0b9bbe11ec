"""NUTS on a closed form, or on a model whose density may have been compiled for an earlier fit."""

import numbers
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pymc as pm
import xarray as xr
from pymc.exceptions import SamplingError
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import ancestors
from pytensor.link.vm import VMLinker
from rich.progress import Progress

from pymc_discpost.aliases import Seed, Trace
from pymc_discpost.compat.traces import make_trace, trace_group
from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.as_model import as_model
from pymc_discpost.fitting.chains import Chain
from pymc_discpost.fitting.density import Density, NoGradientError
from pymc_discpost.fitting.interrupts import interruptible
from pymc_discpost.fitting.protocol import LogDensity, jittered_start
from pymc_discpost.joint.marginals.monte_carlo import MonteCarloAverage


@dataclass(frozen=True)
class Nuts:
    """The settings of a fit. Chains begin within `jitter` of the start, in each coordinate."""

    draws: int = 1000
    tune: int = 1000
    chains: int = 4
    target_accept: float = 0.9
    progressbar: bool = False
    max_depth: int = 10
    jitter: float = 1.0

    def __post_init__(self) -> None:
        counts = (self.draws, self.tune, self.chains)
        is_counted = all(isinstance(n, numbers.Integral) and n > 0 for n in counts)
        if not (
            is_counted and isinstance(self.target_accept, float) and 0 < self.target_accept < 1
        ):
            raise ModelError(
                f"draws, tune and chains are {counts}, and target_accept is {self.target_accept!r}."
                " Use positive integers, and a number between 0 and 1."
            )

    def __call__(self, model: pm.Model | LogDensity, random_seed: Seed = None) -> Trace:
        """Sample. What has no gradient goes to the step methods that `pm.sample` assigns."""
        rng = np.random.default_rng(random_seed)
        try:
            density = Density(model) if isinstance(model, pm.Model) else model
        except NoGradientError:
            return self._with_pymc(model, rng)
        starts = [jittered_start(density, rng, self.jitter) for _ in range(self.chains)]
        run = self._with_nutpie if find_spec("nutpie") else self._without_nutpie
        draws = run(density, starts, rng)
        return make_trace(
            {
                "posterior": density.constrained(draws["position"].to_numpy()),
                "sample_stats": draws.drop_dims(draws["position"].dims[2]),
            }
        )

    def _with_nutpie(
        self, density: LogDensity, starts: list[np.ndarray], rng: np.random.Generator
    ) -> xr.Dataset:
        settings = {"draws": int(self.draws), "tune": int(self.tune), "save_warmup": False}
        settings |= {"target_accept": self.target_accept, "maxdepth": self.max_depth}
        chains = [Chain(start, int(rng.integers(2**31)), settings) for start in starts]
        with Progress(disable=not self.progressbar) as bar:
            task = bar.add_task("Sampling", total=self.chains * (self.tune + self.draws))
            draws = [chain.run(density, lambda: bar.advance(task)) for chain in chains]
        return xr.concat(draws, "chain").assign_coords(chain=range(self.chains))

    def _without_nutpie(
        self, density: LogDensity, starts: list[np.ndarray], rng: np.random.Generator
    ) -> xr.Dataset:
        trace = self._with_pymc(
            as_model(density),
            rng,
            init="adapt_diag",
            initvals=[{"position": start} for start in starts],
            nuts={"target_accept": self.target_accept, "max_treedepth": self.max_depth},
            compile_kwargs={"mode": Mode(VMLinker(use_cloop=False, c_thunks=False), "merge")},
        )
        statistics = trace_group(trace, "sample_stats")
        assert statistics is not None
        return statistics.assign(position=trace.posterior["position"])

    def _with_pymc(self, model: pm.Model, rng: np.random.Generator, **options: object) -> Trace:
        try:
            with interruptible():
                return pm.sample(
                    self.draws,
                    tune=self.tune,
                    chains=self.chains,
                    cores=1,
                    model=model,
                    random_seed=int(rng.integers(2**31)),
                    progressbar=self.progressbar,
                    compute_convergence_checks=False,
                    **options,
                )
        except SamplingError as error:
            raise ModelError(str(error)) from error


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
