"""Point estimates: maximum likelihood and MAP, conditional or joint."""

import warnings
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pymc as pm
import xarray as xr
from scipy.optimize import minimize

from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.density import Density
from pymc_discpost.fitting.nuts import has_gradient
from pymc_discpost.joint.log_probabilities import all_log_probabilities
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.rewriting.assemble import assemble
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.types import Seed

# The search stops at each of these gradients in turn. A finite optimum has stopped moving by
# the first; one at infinity moves as far again for each factor.
_ROUGH, _FINE = 1e-3, 1e-8
_CERTAIN = -1e-6
# On a log scale, a parameter this far from its start has collapsed or exploded.
_COLLAPSED = 15.0


@dataclass(frozen=True)
class PointEstimate:
    """The result of :func:`conditional_ml`, which :func:`predict_proba` takes in place of a trace.

    Attributes
    ----------
    point : dict
        Each parameter and Deterministic, on its own scale.
    objective : float
        The log-likelihood there, plus the log prior for a MAP.
    at_infinity : bool
        Whether the objective keeps rising towards infinity, or towards the edge of a parameter's
        support. The point then shows only where the search stopped.
    converged : bool
        Whether the search ended before its last iteration.
    restarts : ndarray
        The objective that each start reached.
    """

    point: dict[str, np.ndarray]
    objective: float
    at_infinity: bool
    converged: bool
    restarts: np.ndarray


@dataclass(frozen=True)
class _Search:
    positions: tuple[np.ndarray, np.ndarray]
    values: tuple[float, float]
    converged: bool


def conditional_ml(
    model: pm.Model,
    target: str | None = None,
    *,
    likelihood: Literal["conditional", "joint"] = "conditional",
    prior: bool = False,
    restarts: int = 4,
    max_iterations: int = 2000,
    random_seed: Seed = 0,
) -> PointEstimate:
    """Find the parameters that maximise p(c | x, θ), by L-BFGS.

    No Jacobian enters, so the result does not depend on the sampler's transforms.

    Parameters
    ----------
    model : pm.Model
        A generative model, or a rewritten one, whose `latents` and `order` then apply.
    target : str
        The class variable; a rewritten model knows its own.
    likelihood : {"conditional", "joint"}
    prior : bool, default False
        Add the log prior, which gives the MAP.
    restarts : int, default 4
        The number of random starts. The best is returned.
    max_iterations : int, default 2000
    random_seed : int or numpy.random.Generator, default 0

    Returns
    -------
    PointEstimate

    Warns
    -----
    RuntimeWarning
        If the optimum is at infinity, as it is for separable classes, or was not reached.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", shape=2)
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1, 1])
    ...     x = pm.Normal("x", mu[c], 1, observed=[-2.0, 1.0, 0.0, 3.0])
    >>> conditional_ml(model, "c", likelihood="joint").point["mu"].round(3)
    array([-0.5,  1.5])
    """
    if likelihood not in ("conditional", "joint"):
        raise ModelError(f'likelihood is {likelihood!r}; use "conditional" or "joint".')
    if restarts < 1:
        raise ModelError(f"restarts is {restarts}; use 1 or more.")
    rewrite = rewrite_of(model, target)
    rewrite = replace(rewrite, weight=float(likelihood == "joint"), tie=None, as_potential=False)
    table, row = rewrite.table(), rewrite.analysis.row
    if row.total_size and row.total_size != len(table):
        weights = np.ones(len(table)) if table.weights is None else table.weights
        table = replace(table, weights=weights * row.total_size / len(table))
    fitted = assemble(model, rewrite, table)
    if not has_gradient(fitted):
        raise ModelError('integration="monte_carlo" gives no gradient to climb. Use quadrature.')
    terms = [fitted[name] for name in sorted(rewrite_of(fitted).replaced)]
    density = Density(fitted, fitted.logp(None if prior else terms, jacobian=False))

    rng = np.random.default_rng(random_seed)
    searches = [
        _climb(density, density.jittered_start(rng), max_iterations) for _ in range(restarts)
    ]
    best = max(searches, key=lambda search: search.values[1])
    stages = density.constrained(np.stack(best.positions)[None])
    is_conditional_ml = likelihood == "conditional" and not prior
    at_infinity = _keeps_rising(density, best) or _has_collapsed(density, best.positions[1])
    if is_conditional_ml and rewrite.analysis.target.classes and not at_infinity:
        at_infinity = best.values[1] > _CERTAIN or _log_odds_diverge(fitted, stages)
    if at_infinity:
        _warn(
            "The optimum is at infinity, or on the edge of a parameter's support, as when some "
            "rows can be classified with certainty. The point depends on when the search stopped. "
            "Use prior=True, or sample the posterior."
        )
    elif not best.converged:
        _warn(
            f"The search was still climbing after {max_iterations} iterations; the optimum may be "
            "at infinity. Raise max_iterations, or use prior=True."
        )
    return PointEstimate(
        point={str(name): values.to_numpy()[0, 1] for name, values in stages.items()},
        objective=best.values[1],
        at_infinity=at_infinity,
        converged=best.converged,
        restarts=np.array([search.values[1] for search in searches]),
    )


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=3)


def _climb(density: Density, position: np.ndarray, max_iterations: int) -> _Search:
    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(position)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -gradient
        # L-BFGS backs off from a high value, but gives up at an infinite one.
        return 10 * abs(first) + 1e3, np.zeros_like(gradient)

    first, results = density(position)[0], []
    for tolerance in (_ROUGH, _FINE):
        options = {"gtol": tolerance, "ftol": 0.0, "maxiter": max_iterations, "maxcor": 30}
        results.append(minimize(loss, position, jac=True, method="L-BFGS-B", options=options))
        position = results[-1].x
    rough, fine = results
    converged = fine.nit < max_iterations or bool(np.abs(fine.jac).max() <= _ROUGH)
    return _Search((rough.x, fine.x), (-float(rough.fun), -float(fine.fun)), converged)


def _keeps_rising(density: Density, search: _Search) -> bool:
    """Past a finite optimum the objective falls as it rose; past an asymptote it does not."""
    (rough, fine), gain = search.positions, search.values[1] - search.values[0]
    if np.abs(fine - rough).max() < 1 or gain <= 0:
        return False
    return density(2 * fine - rough)[0] > search.values[1] - gain / 4


def _has_collapsed(density: Density, position: np.ndarray) -> bool:
    moved = np.abs(position - density.start)
    return bool(
        np.any(moved[density.is_transformed] > _COLLAPSED)
        and np.abs(density(position)[1]).max() > _ROUGH
    )


def _log_odds_diverge(model: pm.Model, stages: xr.Dataset) -> bool:
    rewrite = rewrite_of(model)
    joint = build_joint(rewrite.analysis, rewrite.table(), rewrite.integration)
    logs = all_log_probabilities(joint, rewrite.draws(stages))
    rough, fine = np.maximum(logs, np.log(1e-300)).swapaxes(0, 1)
    return bool(np.any(np.abs(fine - rough) > 1 + 0.05 * np.abs(rough)))
