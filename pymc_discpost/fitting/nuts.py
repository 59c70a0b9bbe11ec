"""NUTS on a density that may have been compiled for an earlier fit."""

import numbers
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from pymc_discpost.compat.traces import make_trace, trace_group
from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.density import Density
from pymc_discpost.joint.marginals.monte_carlo import MonteCarloAverage

_STATISTICS = ("diverging", "energy", "n_steps", "step_size", "depth", "logp")


@dataclass(frozen=True)
class Nuts:
    """The settings of a fit."""

    draws: int = 1000
    tune: int = 1000
    chains: int = 4
    target_accept: float = 0.9
    progressbar: bool = False
    max_depth: int = 10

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

    def __call__(self, model: pm.Model, random_seed: Any = None) -> Any:
        """Sample with nutpie. Without it, or without a gradient, `pm.sample` compiles anew."""
        seed = int(np.random.default_rng(random_seed).integers(2**31))
        if find_spec("nutpie") and not model.discrete_value_vars and has_gradient(model):
            return self._with_nutpie(Density(model), seed)
        steps = {"target_accept": self.target_accept, "max_treedepth": self.max_depth}
        return pm.sample(
            self.draws,
            tune=self.tune,
            chains=self.chains,
            cores=1,
            model=model,
            random_seed=seed,
            progressbar=self.progressbar,
            compute_convergence_checks=False,
            **({"nuts": steps} if has_gradient(model) else {}),
        )

    def _with_nutpie(self, density: Density, seed: int) -> Any:
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        size = density.start.size
        compiled = from_pyfunc(
            size,
            lambda: density,
            lambda *seeds: lambda position: {"position": position.copy()},
            [np.dtype("float64")],
            [(size,)],
            ["position"],
            make_initial_point_fn=lambda s: density.jittered_start(np.random.default_rng(s)),
        )
        trace = nutpie.sample(
            compiled,
            draws=self.draws,
            tune=self.tune,
            chains=self.chains,
            # The density holds the interpreter's lock, so more threads would only contend.
            cores=1,
            seed=seed,
            target_accept=self.target_accept,
            maxdepth=self.max_depth,
            save_warmup=False,
            progress_bar=self.progressbar,
        )
        statistics = trace_group(trace, "sample_stats")
        assert statistics is not None
        return make_trace(
            {
                "posterior": density.constrained(trace.posterior["position"].to_numpy()),
                "sample_stats": statistics[
                    [name for name in _STATISTICS if name in statistics]
                ].drop_attrs(),
            }
        )


def divergences(idata: Any) -> int | None:
    """The number of draws that diverged, if the sampler reports it."""
    statistics = trace_group(idata, "sample_stats")
    if statistics is None or "diverging" not in statistics:
        return None
    return int(statistics["diverging"].sum())


def has_gradient(model: pm.Model) -> bool:
    """Whether the model is free of Monte Carlo integrals."""
    steps = ancestors([*model.basic_RVs, *model.potentials])
    return not any(step.owner and isinstance(step.owner.op, MonteCarloAverage) for step in steps)
