"""`pm.sample`, with NUTS inside XLA wherever the model and the arguments allow it."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, get_args

import numpy as np
import pymc as pm
from pymc.exceptions import SamplingError
from pymc.model.transform.optimization import freeze_dims_and_data

from pymc_discpost.compat.sampling import (
    data_groups,
    log_convergence,
    trace_attributes,
    with_treedepth,
)
from pymc_discpost.compat.traces import make_trace
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.fitting.backends import (
    Backend,
    NoGradientError,
    NotOnJaxError,
    has_blackjax,
    mode_of,
    why_not_jax,
)
from pymc_discpost.fitting.density import Density
from pymc_discpost.fitting.nuts import Nuts
from pymc_discpost.types import Point, Seed, Trace

# Under PyMC's own logger, so that it is shown and silenced along with PyMC's messages.
_log = logging.getLogger("pymc.discpost")
_CHAINS = 4
_USUAL = {"init": "auto", "return_inferencedata": True}


def sample(draws: int = 1000, *, model: pm.Model | None = None, **kwargs: Any) -> Trace:
    """``pm.sample``, with its arguments and its result, but sooner.

    BlackJAX's NUTS runs inside one compiled program on JAX's default device, in coordinates that
    are whitened where tuning shows that it helps. That program serves later models of the same
    form and shapes. A model or an argument that needs more goes to ``pm.sample`` itself, as all do
    without JAX and BlackJAX. The log says which.

    Parameters
    ----------
    draws : int, default 1000
        For each chain.
    model : pm.Model, optional
        Rewritten or not. By default, the model in whose ``with`` block this is called.
    **kwargs
        As in ``pm.sample``, and whatever is given here wins. ``chains`` is 4 by default, so that
        ``random_seed`` gives the same draws on any number of ``cores``, and inside XLA ``tune``
        is 400. ``backend`` is "jax", "numba" or "c", on PyMC 5 too.

    Returns
    -------
    InferenceData or DataTree

    Raises
    ------
    ModelError
        If the density is not finite near the initial point.
    KeyboardInterrupt
        At Ctrl-C inside XLA, where ``pm.sample`` would return the draws so far.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     y = pm.Normal("y", pm.Normal("mu"), observed=2.0)
    ...     idata = sample(500, tune=100, chains=1, random_seed=0, quiet=True)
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
            density = Density(model, backend="jax", max_treedepth=nuts.max_treedepth)
        except NoGradientError as error:
            obstacle = error.cause
        except NotOnJaxError as error:
            if request.backend == "jax":
                raise
            obstacle = error.cause
        except (ModelError, DataError, AssertionError, IndexError):
            raise  # nutpie would panic at the first three, and Numba would not notice the last.
        except Exception as error:  # If the fault is the model's, pm.sample will raise it again.
            obstacle = f"its graph cannot be prepared here ({type(error).__name__})"
        else:
            return _sample_in_xla(density, nuts, request)
    if not kwargs.get("quiet"):
        _log.info("Sampling with pm.sample, as %s.", obstacle)
    return _pass_on(draws, model, kwargs)


@dataclass(frozen=True)
class _Request:
    """The arguments of `pm.sample` that are honoured inside XLA, with their defaults."""

    chains: int
    tune: int = 400
    cores: int | None = None
    random_seed: Seed | Sequence[int] = None
    progressbar: bool | str = True
    quiet: bool = False
    var_names: Sequence[str] | None = None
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

    def initial_points(self) -> list[Point]:
        if self.initvals is None or isinstance(self.initvals, Mapping):
            return [self.initvals or {}] * self.chains
        if len(self.initvals) != self.chains:
            raise ModelError(
                f"There are {len(self.initvals)} initvals for {self.chains} chains. Pass one "
                "dictionary, or one for each chain."
            )
        return [point or {} for point in self.initvals]


def _is_default(name: str, value: object) -> bool:
    if name == "blas_cores":  # None asks for no limit.
        return value == "auto"
    return value is None or (name in _USUAL and value == _USUAL[name])


def _obstacle(draws: int, model: pm.Model, options: Mapping[str, Any]) -> str | None:
    """What the caller asks that only `pm.sample` can do, if anything."""
    stored = {variable.name for variable in model.free_RVs + model.deterministics}
    is_honoured = {
        **dict.fromkeys((option.name for option in fields(_Request)), True),
        "tune": options.get("tune") != 0,
        "var_names": set(options.get("var_names", ())) <= stored,
        "backend": options.get("backend") == "jax",
        "idata_kwargs": set(options.get("idata_kwargs", ())) <= {"log_likelihood"},
        "nuts": set(options.get("nuts", ())) <= {"target_accept", "max_treedepth"} - set(options),
    }
    if asked := [name for name in options if not is_honoured.get(name)]:
        return f"{asked[0]}= asks for it"
    if not (draws and model.free_RVs):
        return "there is nothing to draw"
    if "backend" not in options and (reason := why_not_jax()):
        return reason
    return None if has_blackjax() else "BlackJAX, whose NUTS runs inside XLA, is not installed"


def _sample_in_xla(density: Density, nuts: Nuts, request: _Request) -> Trace:
    model = density.model
    likelihoods = [model[name].name for name in request.likelihoods(model)]
    if not request.quiet:
        _log.info("Sampling with BlackJAX's NUTS, inside XLA.")
    began = time.perf_counter()
    rng = np.random.default_rng(request.random_seed)
    keep_tuning = not request.discard_tuned_samples
    draws = nuts.in_xla(density, rng, request.initial_points(), keep_tuning=keep_tuning)
    attrs = trace_attributes() | {
        "sampling_time": time.perf_counter() - began,
        "tuning_steps": nuts.tune,
    }
    stages = {"": draws.part(slice(-nuts.draws, None))}
    if keep_tuning:
        stages["warmup_"] = draws.part(slice(nuts.tune))
    groups = {}
    for prefix, stage in stages.items():
        posterior = density.constrained(stage.positions, request.var_names, rng=rng)
        groups[f"{prefix}posterior"] = posterior.assign_attrs(attrs)
        groups[f"{prefix}sample_stats"] = stage.statistics.assign_attrs(attrs)
    if likelihoods:
        terms = density.log_likelihood(stages[""].positions, likelihoods)
        groups["log_likelihood"] = terms.assign_attrs(trace_attributes())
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
    try:
        return pm.sample(draws, model=model, **with_treedepth(options, model))
    except SamplingError as error:
        raise ModelError(str(error)) from error
