"""NUTS on a closed form, or on a model whose density may have been compiled for an earlier fit."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import ancestors

from pymc_discpost.compat.sampling import python_linker, uses_nuts
from pymc_discpost.compat.traces import make_trace, trace_group
from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.as_model import as_model
from pymc_discpost.fitting.backends import NoGradientError
from pymc_discpost.fitting.chains import Chain, every_draw
from pymc_discpost.fitting.cores import available_cores, run_on_cores
from pymc_discpost.fitting.density import Density
from pymc_discpost.fitting.protocol import LogDensity, jittered_start
from pymc_discpost.fitting.through_pymc import can_fork, pymc_sample
from pymc_discpost.joint.marginals.monte_carlo import MonteCarloAverage
from pymc_discpost.types import Seed, Trace

# The depth of a usual tree, from which the work of a fit is foretold.
_USUAL_DEPTH = 5


@dataclass(frozen=True)
class Nuts:
    """The settings of a fit.

    Attributes
    ----------
    progressbar
        With None, a bar appears only if the fit takes long.
    jitter
        How far from the start a chain may begin, in each coordinate.
    cores
        The most chains that run at once; by default, one for each core. It changes no draw.
    fits
        How many fits will share the compilation, which can make a slower compiler pay.
    """

    draws: int = 1000
    tune: int = 1000
    chains: int = 4
    target_accept: float = 0.9
    progressbar: bool | None = False
    max_treedepth: int = 10
    jitter: float = 1.0
    cores: int | None = None
    fits: int = 1

    def __post_init__(self) -> None:
        counts = (self.draws, self.tune, self.chains)
        if not (
            all(map(_is_count, counts))
            and isinstance(self.target_accept, float | np.floating)
            and 0 < self.target_accept < 1
        ):
            raise ModelError(
                f"draws, tune and chains are {counts}, and target_accept is {self.target_accept!r}."
                " Use positive integers, and a number between 0 and 1."
            )
        if not (_is_count(self.max_treedepth) and (self.cores is None or _is_count(self.cores))):
            raise ModelError(
                f"The tree depth is {self.max_treedepth!r}, and cores is {self.cores!r}. Use "
                "positive integers."
            )

    @property
    def gradients(self) -> int:
        """About how many gradients the fit will take."""
        return self.chains * (self.tune + self.draws) * 2 ** min(self.max_treedepth, _USUAL_DEPTH)

    def __call__(self, model: pm.Model | LogDensity, random_seed: Seed = None) -> Trace:
        """Sample. What NUTS cannot sample alone goes to the steps that `pm.sample` assigns."""
        rng = np.random.default_rng(random_seed)
        try:
            is_model = isinstance(model, pm.Model)
            density = Density(model, gradients=self.fits * self.gradients) if is_model else model
        except NoGradientError:
            return self._with_pymc(model, rng, **(self._steps() if uses_nuts(model) else {}))
        positions, statistics = separate(self.run(density, rng).isel(draw=slice(self.tune, None)))
        return make_trace({"posterior": density.constrained(positions), "sample_stats": statistics})

    def run(
        self,
        density: LogDensity,
        rng: np.random.Generator,
        centres: Sequence[np.ndarray] | None = None,
        with_nutpie: bool = True,
    ) -> xr.Dataset:
        """The statistics and "position" of every draw, those of tuning first.

        Each chain begins near its own of the `centres`, and has a generator to itself.
        """
        centres = centres or [density.start] * self.chains
        rngs = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=self.chains)]
        starts = [
            jittered_start(density, own, self.jitter, centre)
            for own, centre in zip(rngs, centres, strict=True)
        ]
        if not (with_nutpie and find_spec("nutpie")):
            return self._without_nutpie(density, starts, rng)
        settings = {"draws": int(self.draws), "tune": int(self.tune)}
        steps = {"target_accept": float(self.target_accept), "maxdepth": int(self.max_treedepth)}
        chains = [
            Chain(number, start, int(own.integers(2**31)), settings | steps)
            for number, (start, own) in enumerate(zip(starts, rngs, strict=True))
        ]
        draws = run_on_cores(
            density,
            chains,
            self.cores or available_cores(),
            draws=self.chains * (self.tune + self.draws),
            gradients=self.gradients,
            progressbar=self.progressbar,
        )
        return xr.concat(draws, "chain", join="override").assign_coords(chain=range(self.chains))

    def _without_nutpie(
        self, density: LogDensity, starts: list[np.ndarray], rng: np.random.Generator
    ) -> xr.Dataset:
        trace = self._with_pymc(
            as_model(density),
            rng,
            nuts_sampler="pymc",
            init="adapt_diag",
            initvals=[{"position": start} for start in starts],
            discard_tuned_samples=False,
            compile_kwargs={"mode": Mode(python_linker(), "merge")},
            **self._steps(),
        )
        return every_draw(trace)

    def _steps(self) -> dict[str, object]:
        return {"nuts": {"target_accept": self.target_accept, "max_treedepth": self.max_treedepth}}

    def _with_pymc(self, model: pm.Model, rng: np.random.Generator, **options: object) -> Trace:
        return pymc_sample(
            self.draws,
            model,
            tune=self.tune,
            chains=self.chains,
            # A spawned worker would import and compile anew, which takes longer than most fits.
            cores=(self.cores or available_cores()) if can_fork() else 1,
            random_seed=int(rng.integers(2**31)),
            progressbar=bool(self.progressbar),
            quiet=not self.progressbar,
            compute_convergence_checks=False,
            **options,
        )


def separate(draws: xr.Dataset) -> tuple[np.ndarray, xr.Dataset]:
    """The positions and the statistics in some of the result of `Nuts.run`."""
    statistics = draws.drop_dims(draws["position"].dims[2])
    return draws["position"].to_numpy(), statistics.assign_coords(draw=range(draws.sizes["draw"]))


def _is_count(number: object) -> bool:
    return isinstance(number, numbers.Integral) and int(number) > 0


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
