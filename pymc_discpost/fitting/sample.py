"""`pm.sample` by the quickest road."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from importlib import import_module
from importlib.util import find_spec
from typing import Any, get_args

import numpy as np
import pymc as pm
from pymc.model.transform.optimization import freeze_dims_and_data

from pymc_discpost.compat.sampling import data_groups, log_convergence
from pymc_discpost.compat.traces import make_trace
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.fitting.backends import Backend, NoGradientError, mode_of
from pymc_discpost.fitting.density import Density
from pymc_discpost.fitting.nuts import Nuts, separate
from pymc_discpost.fitting.through_pymc import pymc_sample
from pymc_discpost.types import Point, Seed, Trace

# Under PyMC's own logger, so that it is shown and silenced along with PyMC's messages.
_log = logging.getLogger("pymc.discpost")
_CHAINS = 4
_USUAL = {"init": "auto", "return_inferencedata": True}


def sample(draws: int = 1000, *, model: pm.Model | None = None, **kwargs: Any) -> Trace:
    """``pm.sample``, with its arguments and its result, by the quickest road to the answer.

    It chooses the backend that will finish first, which for most fits is JAX, and logs its choice.
    What it compiles serves later models of the same form. The sampler is nutpie's NUTS, or PyMC's
    if nutpie is not installed. A model or an argument that needs more goes to ``pm.sample`` itself.

    Parameters
    ----------
    draws : int, default 1000
        For each chain.
    model : pm.Model, optional
        Rewritten or not. By default, the model in whose ``with`` block this is called.
    **kwargs
        As in ``pm.sample``, and whatever is given here wins. ``chains`` is 4 by default, so that
        ``random_seed`` gives the same draws on any number of ``cores``. ``backend`` is "jax",
        "numba" or "c", on PyMC 5 too.

    Returns
    -------
    InferenceData or DataTree

    Raises
    ------
    ModelError
        If the density is not finite near the initial point.
    KeyboardInterrupt
        At Ctrl-C, where ``pm.sample`` would return the draws so far.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     y = pm.Normal("y", pm.Normal("mu"), observed=2.0)
    ...     idata = sample(300, tune=100, chains=2, random_seed=0, quiet=True)
    >>> round(float(idata.posterior["mu"].mean()))
    1
    """
    model = pm.modelcontext(model)
    kwargs = {name: value for name, value in kwargs.items() if not _is_default(name, value)}
    kwargs.setdefault("chains", _CHAINS)
    obstacle = _obstacle(draws, model, kwargs)
    if obstacle is None:
        request = _Request(**kwargs)
        nuts = request.settings(draws)
        try:
            density = Density(model, gradients=nuts.gradients, backend=request.backend)
            # Found out now, a Deterministic that cannot be computed loses no draws.
            trial = np.tile(density.start, (1, 2, 1))
            density.constrained(trial, request.var_names)
            if names := request.likelihoods(model):
                density.log_likelihood(trial, names)
        except NoGradientError as error:
            obstacle = error.cause
        except (ModelError, DataError, AssertionError, IndexError):
            raise  # nutpie would panic at the first three, and Numba would not notice the last.
        except Exception as error:  # If the fault is the model's, pm.sample will raise it again.
            obstacle = f"its graph cannot be prepared here ({type(error).__name__})"
        else:
            return _sample_density(density, nuts, request)
    if not kwargs.get("quiet"):
        _log.info("Sampling with pm.sample, as %s.", obstacle)
    return _pass_on(draws, model, kwargs)


@dataclass(frozen=True)
class _Request:
    """The arguments of `pm.sample` that the quick road honours, with their defaults there."""

    chains: int
    tune: int = 1000
    cores: int | None = None
    random_seed: Seed | Sequence[int] = None
    progressbar: bool | str = True
    quiet: bool = False
    var_names: Sequence[str] | None = None
    nuts_sampler: str | None = None
    initvals: Point | Sequence[Point | None] | None = None
    discard_tuned_samples: bool = True
    compute_convergence_checks: bool = True
    idata_kwargs: Mapping[str, bool | Sequence[str]] = field(default_factory=dict)
    backend: Backend | None = None
    target_accept: float = 0.8
    max_treedepth: int = 10
    nuts: Mapping[str, float] = field(default_factory=dict)

    def settings(self, draws: int) -> Nuts:
        return Nuts(
            draws,
            self.tune,
            self.chains,
            self.nuts.get("target_accept", self.target_accept),
            bool(self.progressbar) and not self.quiet,
            int(self.nuts.get("max_treedepth", self.max_treedepth)),
            cores=self.cores,
        )

    def likelihoods(self, model: pm.Model) -> Sequence[str]:
        names = self.idata_kwargs.get("log_likelihood") or []
        return [rv.name for rv in model.observed_RVs] if isinstance(names, bool) else names

    def centres(self, density: Density) -> list[np.ndarray] | None:
        if self.initvals is None:
            return None
        if isinstance(self.initvals, Mapping):
            return [density.position_of(self.initvals)] * self.chains
        if len(self.initvals) != self.chains:
            raise ModelError(
                f"There are {len(self.initvals)} initvals for {self.chains} chains. Pass one "
                "dictionary, or one for each chain."
            )
        return [density.position_of(point or {}) for point in self.initvals]


def _is_default(name: str, value: object) -> bool:
    if name == "blas_cores":  # None asks for no limit.
        return value == "auto"
    return value is None or (name in _USUAL and value == _USUAL[name])


def _obstacle(draws: int, model: pm.Model, options: Mapping[str, Any]) -> str | None:
    """What the caller asks that only `pm.sample` can do, if anything."""
    stored = {variable.name for variable in model.free_RVs + model.deterministics}
    samplers = ("pymc", "nutpie") if find_spec("nutpie") else ("pymc",)
    is_honoured = {
        **dict.fromkeys((option.name for option in fields(_Request)), True),
        "tune": options.get("tune") != 0,
        "var_names": set(options.get("var_names", ())) <= stored,
        "nuts_sampler": options.get("nuts_sampler") in samplers,
        "backend": options.get("backend") in get_args(Backend),
        "idata_kwargs": set(options.get("idata_kwargs", ())) <= {"log_likelihood"},
        "nuts": set(options.get("nuts", ())) <= {"target_accept", "max_treedepth"} - set(options),
    }
    if asked := [name for name in options if not is_honoured.get(name)]:
        return f"{asked[0]}= asks for it"
    return None if draws and model.free_RVs else "there is nothing to draw"


def _sample_density(density: Density, nuts: Nuts, request: _Request) -> Trace:
    model, began = density.model, time.perf_counter()
    library = request.nuts_sampler or ("nutpie" if find_spec("nutpie") else "pymc")
    if not request.quiet:
        _log.info("Sampling with NUTS[%s] on %s.", library, density.road)
    rng = np.random.default_rng(request.random_seed)
    draws = nuts.run(density, rng, request.centres(density), with_nutpie=library == "nutpie")
    attrs = {
        "sampling_time": time.perf_counter() - began,
        "tuning_steps": nuts.tune,
        "inference_library": library,
        "inference_library_version": import_module(library).__version__,
    }
    stages = {"": slice(nuts.tune, None)}
    stages |= {} if request.discard_tuned_samples else {"warmup_": slice(nuts.tune)}
    groups = {}
    for prefix, stage in stages.items():
        positions, statistics = separate(draws.isel(draw=stage))
        posterior = density.constrained(positions, request.var_names)
        groups[f"{prefix}posterior"] = posterior.assign_attrs(attrs)
        groups[f"{prefix}sample_stats"] = statistics.assign_attrs(attrs)
        if not prefix and (names := request.likelihoods(model)):
            groups["log_likelihood"] = density.log_likelihood(positions, names)
    trace = make_trace(groups | data_groups(model))
    has_parameters = any(rv.name in groups["posterior"] for rv in model.free_RVs)
    if request.compute_convergence_checks and has_parameters and not request.quiet:
        log_convergence(trace, model)
    return trace


def _pass_on(draws: int, model: pm.Model, options: dict[str, Any]) -> Trace:
    if (backend := options.get("backend")) in get_args(Backend):
        del options["backend"]  # PyMC 5 has no such argument.
        options["compile_kwargs"] = {"mode": mode_of(backend), **options.get("compile_kwargs", {})}
    if backend == "jax" and "step" not in options:
        with suppress(NotImplementedError):  # PyMC cannot copy a model that has initial values.
            model = freeze_dims_and_data(model)
    return pymc_sample(draws, model, **options)
